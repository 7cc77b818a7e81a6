"""What a comparison found, as data, as sentences and as CSV."""

import csv
import io
import re
from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from mullover.evals.advice import difference, recommend
from mullover.evals.breakdowns import by_column, by_confidence, scores
from mullover.evals.statistics import pass_k
from mullover.evals.trial import Trial, marks_by_task

_COSTS = ("model_calls", "input_tokens", "output_tokens", "seconds")
_FORMULA = re.compile(r"[\t\r\n]|\s*[=+\-@＝＋－＠]")
_NEGATIVE = re.compile(r"-[0-9]+(\.[0-9]+)?")
_HELP = {
    "expected": "was told whether its answers matched the expected one",
    "grader": "could ask the judge that also graded it",
}


@dataclass(frozen=True, repr=False)
class Comparison:
    trials: list[Trial]
    """Task by task, then repeat by repeat, and then in the order of the patterns."""
    setups: dict[str, dict[str, Any]] = field(default_factory=dict)
    """For each label: its `pattern`, `model`, `settings` and `judge`."""
    notes: list[str] = field(default_factory=list)
    """What was assumed or left out when the tasks were read."""
    by: str | None = None
    """The column that `breakdown` goes by."""

    @property
    def baseline(self) -> str:
        return self.trials[0].label

    @property
    def repeats(self) -> int:
        return max(trial.repeat for trial in self.trials)

    @property
    def reused(self) -> int:
        return sum(trial.reused for trial in self.trials)

    @property
    def ambiguous(self) -> list[Trial]:
        """The wrong runs whose answer names the expected one without plainly giving it."""
        return [trial for trial in self.trials if trial.ambiguous]

    @cached_property
    def patterns(self) -> dict[str, dict[str, Any]]:
        """For each label, its setup and its figures. Counts are summed over the tasks."""
        return {label: setup | self._figures(label) for label, setup in self.setups.items()}

    @cached_property
    def recommendation(self) -> dict[str, Any] | None:
        """The cheapest `pattern` within noise of the `best`, with a `text` and any `caution`."""
        return recommend(self.patterns, {label: self._of(label) for label in self.setups})

    @cached_property
    def breakdown(self) -> dict[str, dict[str, dict[str, Any]]]:
        """For each value of the column `by`, and each label: its accuracy and `means`."""
        found: dict[str, dict[str, dict[str, Any]]] = {}
        for label in self.setups if self.by else ():
            for value, trials in by_column(self._of(label), self.by or "").items():
                figures = {"total": len(trials), **scores(trials), "means": _means(trials)}
                found.setdefault(value, {})[label] = figures
        return found

    @property
    def advice(self) -> list[str]:
        """The recommendation and its caution, in plain words."""
        found = self.recommendation or {}
        return [found[key] for key in ("text", "caution") if found.get(key)]

    @cached_property
    def findings(self) -> list[str]:
        """The differences in plain words, and whatever a reader of the figures must know."""
        found = [
            _difference(label, self.baseline, figures["difference"])
            for label, figures in self.patterns.items()
            if figures["difference"]
        ]
        for label, setup in self.setups.items():
            if setup["judge"]:
                found.append(f"{label} {_HELP[setup['judge']]}, so its accuracy is a best case.")
            for grade, what in (("error", "ended in an error"), ("ungraded", "went ungraded")):
                if left := [trial for trial in self._of(label) if trial.grade == grade]:
                    found.append(
                        f"{label}: {len(left)} of {len(self._of(label))} runs {what}, and its "
                        f"accuracy leaves them out. Task {left[0].number}: {left[0].remark}"
                    )
            if unclear := dict.fromkeys(str(t.number) for t in self._of(label) if t.ambiguous):
                found.append(
                    f"{label}: ambiguous answers count as wrong (see --grading-model). "
                    f"Check task{'s' * (len(unclear) > 1)} {', '.join(unclear)}."
                )
        return found + self.notes

    def to_dict(self) -> dict[str, Any]:
        """Plain JSON: what `mullover compare --json` prints."""
        return {
            "patterns": self.patterns,
            "baseline": self.baseline,
            "findings": self.findings,
            "recommendation": self.recommendation,
            "by": self.by,
            "breakdown": self.breakdown,
            "reused": self.reused,
            "runs": [_row(trial) for trial in self.trials],
        }

    def to_csv(self) -> str:
        """One row a run. A cell that a spreadsheet would run as a formula starts with `'`."""
        rows, text = [_row(trial) for trial in self.trials], io.StringIO()
        writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
        names = dict.fromkeys(name for trial in self.trials for name in trial.task.columns)
        for row in rows:
            cells = row.pop("columns")
            row |= {f"{n} (file)" if n in row else n: cells.get(n, "") for n in names}
        writer.writerow(map(_cell, rows[0]))
        writer.writerows([_cell(value) for value in row.values()] for row in rows)
        return text.getvalue()

    def __repr__(self) -> str:
        lines = [
            f"{label}: {figures['correct']} of {figures['graded']} correct, "
            f"{figures['model_calls']} model calls"
            + (
                f" ({figures['means']['model_calls']:.1f} for a run that did not raise)"
                if figures["errors"] and figures["means"]
                else ""
            )
            for label, figures in self.patterns.items()
        ]
        return "\n".join([*lines, *self.findings, *self.advice])

    def _of(self, label: str) -> list[Trial]:
        return [trial for trial in self.trials if trial.label == label]

    def _figures(self, label: str) -> dict[str, Any]:
        trials = self._of(label)
        grades, usages = Counter(t.grade for t in trials), [t.result["usage"] for t in trials]
        marks = list(marks_by_task(trials).values())
        return {
            "total": len(trials),
            **scores(trials),
            "pass_k": [pass_k(marks, k) for k in range(1, self.repeats + 1)],
            "wrong": grades["wrong"],
            "ambiguous": sum(trial.ambiguous for trial in trials),
            "ungraded": grades["ungraded"],
            "errors": grades["error"],
            "difference": None
            if label == self.baseline
            else difference(self._of(self.baseline), trials),
            **{cost: round(sum(usage[cost] for usage in usages), 3) for cost in _COSTS},
            "tool_calls": _tool_calls(usages),
            "cost": _cost(usages),
            "means": _means(trials),
            "confidence": by_confidence(trials),
            "statuses": dict(Counter(trial.result["status"] for trial in trials)),
        }


def _cost(usages: list[dict[str, Any]]) -> float | None:
    """Unknown if any is. The first release saved no cost."""
    costs: list[Any] = [usage.get("cost") for usage in usages]
    return None if None in costs else float(sum(costs))


def _tool_calls(usages: list[dict[str, Any]]) -> dict[str, int]:
    return dict(sum((Counter(usage["tool_calls"]) for usage in usages), Counter[str]()))


def _means(trials: list[Trial]) -> dict[str, Any] | None:
    if not (usages := [trial.result["usage"] for trial in trials if trial.grade != "error"]):
        return None
    tools = _tool_calls(usages)
    means = {cost: sum(usage[cost] for usage in usages) / len(usages) for cost in _COSTS}
    means["cost"] = None if (total := _cost(usages)) is None else total / len(usages)
    return means | {"tool_calls": {name: calls / len(usages) for name, calls in tools.items()}}


def _difference(label: str, baseline: str, test: dict[str, Any]) -> str:
    points, (low, high) = 100 * test["difference"], test["interval"]
    side = "above" if points > 0 else "below"
    size = f"{abs(points):.1f} points {side}" if points else "level with"
    verdict = "within noise" if test["within_noise"] else "more than noise"
    tasks = f"{test['tasks']} task{'s' * (test['tasks'] != 1)}"
    p = "p < 0.001" if test["p_value"] < 0.001 else f"p = {test['p_value']:.3f}"
    return (
        f"{label} is {size} {baseline} on {tasks}: {verdict} "
        f"(exact test: {p}; 95% interval {100 * low:+.0f} to {100 * high:+.0f})."
    )


def _row(trial: Trial) -> dict[str, Any]:
    result = trial.result
    return {
        "pattern": trial.label,
        "number": trial.number,
        "task": trial.task.task,
        "expected": trial.task.expected,
        "answer": result["answer"],
        "grade": trial.grade,
        "remark": trial.remark,
        "status": result["status"],
        "reason": result["reason"],
        **{name: result["usage"][name] for name in (*_COSTS, "tool_calls")},
        "ambiguous": trial.ambiguous,
        "cost": result["usage"].get("cost"),
        "confidence": result.get("confidence"),
        "repeat": trial.repeat,
        "turns": len(result["turns"]) if "turns" in result else 1,
        "restores": len(trial.steps_of("restore")),
        "columns": trial.task.columns,
    }


def _cell(value: object) -> object:
    if isinstance(value, dict):
        value = ", ".join(f"{name}: {count}" for name, count in value.items())
    if isinstance(value, str) and _FORMULA.match(value) and not _NEGATIVE.fullmatch(value):
        return f"'{value}"
    return value
