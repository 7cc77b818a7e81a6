"""Accuracy for groups of tasks: by a column of the file, or by a vote's confidence."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from mullover.evals.statistics import interval
from mullover.evals.task_files.rows import column_name
from mullover.evals.task_files.tasks import Task
from mullover.evals.trial import Trial, marks_by_task
from mullover.state.tally import Tally

_LEVELS = (0.99, 0.95, 0.9, 0.8, 0.6, 0.0)


def find_column(by: str, tasks: Sequence[Task]) -> str:
    """The column as the file spells it."""
    names = list(dict.fromkeys(name for task in tasks for name in task.columns))
    if found := [name for name in names if column_name(name) == column_name(by)]:
        return by if by in found else found[0]
    others = f"their other columns are {', '.join(names)}" if names else "they have no others"
    raise ValueError(f"The tasks have no column {by!r} to break the results down by; {others}.")


def by_column(trials: Sequence[Trial], column: str) -> dict[str, list[Trial]]:
    groups = defaultdict(list)
    for trial in trials:
        groups[trial.task.columns.get(column, "")].append(trial)
    return groups


def by_confidence(trials: Sequence[Trial]) -> list[dict[str, Any]]:
    """The levels that have graded runs, from the highest. Empty if nothing was voted on."""
    graded = [trial for trial in trials if trial.graded]
    levels = defaultdict(list)
    for trial in graded:
        if isinstance(confidence := _confidence(trial.result), int | float):
            levels[next((low for low in _LEVELS if confidence >= low), 0.0)].append(trial)
    rows = []
    above: list[Trial] = []
    for low, high in zip(_LEVELS, (1.0, *_LEVELS), strict=False):
        if own := levels[low]:
            above += own
            at, at_least = (scores(t) | {"share": len(t) / len(graded)} for t in (own, above))
            rows.append({"from": low, "to": high, **at, "at_least": at_least})
    return rows


def _confidence(result: dict[str, Any]) -> Any:
    """The first release saved a vote's answers, but no confidence."""
    match result["steps"][-1:]:
        case [{"kind": "vote", "path": [], "data": {"answers": [*answers], "agreement": _}}]:
            return result.get("confidence") or Tally(map(str, answers)).confidence
    return result.get("confidence")


def scores(trials: Sequence[Trial]) -> dict[str, Any]:
    correct, graded = sum(t.grade == "correct" for t in trials), sum(t.graded for t in trials)
    tasks = len(marks_by_task(trials))  # Runs of one task are not independent.
    return {
        "graded": graded,
        "correct": correct,
        "accuracy": correct / graded if graded else None,
        "interval": list(interval(correct * tasks / (graded or 1), tasks)),
    }
