"""Learning worked examples from a pattern's own right runs."""

import json
import os
import sys
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cache, partial
from pathlib import Path
from typing import Any

from mullover.evals.candidates import Candidate, read_candidates
from mullover.evals.comparison import (
    TaskLike,
    check_acting,
    check_judges,
    listed_tasks,
    with_models,
)
from mullover.evals.contest import Contest, described
from mullover.evals.graders import Grader, named
from mullover.evals.report import Comparison
from mullover.evals.setups import Equipment, Setup, equip
from mullover.evals.task_files.tasks import IGNORED, Task
from mullover.evals.trial import Trial
from mullover.evals.worked_examples import worked_example
from mullover.parsing.text import digest
from mullover.runtime.concurrency.modes import run_blocking
from mullover.runtime.graph.compiled import CompiledPattern
from mullover.runtime.graph.options import Subgraph, options_of, tools_in
from mullover.runtime.model_calls.model import ModelLike
from mullover.runtime.tool_calls.connections import ToolSource
from mullover.runtime.tool_calls.tool import Tool
from mullover.runtime.tool_calls.toolbox import ToolLike
from mullover.state.learned import FORMAT, LearnedExample, kinds_first, same_task
from mullover.state.settings import Settings
from mullover.tools.environment import Environment


@dataclass(frozen=True, repr=False)
class Learned:
    """What `learn` found."""

    examples: list[LearnedExample]
    """What will be shown, each with its `task`. Empty if the held-back tasks got worse."""
    comparison: Comparison | None = None
    """`before` and `after`, on the held-back tasks. None if there were none, or no examples."""
    notes: list[str] = field(default_factory=list)
    """What each round gave, and what was left out."""

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Write the examples as JSON, which a person can read, edit and commit."""
        text = json.dumps(
            {"format": FORMAT, "examples": self.examples}, ensure_ascii=False, indent=2
        )
        (path := Path(path).expanduser()).write_text(f"{text}\n", "utf-8")
        return path

    def __repr__(self) -> str:
        lines = list(self.notes)
        for label, figures in self.comparison.patterns.items() if self.comparison else ():
            low, high = figures["interval"] or (0, 1)
            right = f"{figures['correct']} of {figures['graded']} right"
            lines.append(f"{label}: {right} (95% interval {low:.0%} to {high:.0%})")
        lines += self.comparison.findings if self.comparison else ()
        lines.append(f"Examples kept: {len(self.examples)}.")
        return "\n".join("".join(filter(str.isprintable, line)) for line in lines)


def learn(
    graph: str | Subgraph | Callable[..., CompiledPattern],
    tasks: str | os.PathLike[str] | Iterable[TaskLike],
    *,
    holdout: float = 0.3,
    rounds: int = 3,
    model: ModelLike = None,
    tools: Iterable[ToolLike] = (),
    judge: Grader | None = None,
    setup: Setup | None = None,
    settings: Settings | Mapping[str, Any] | None = None,
    template: str | None = None,
    encoding: str | None = None,
    limit: int | None = None,
    workers: int = 4,
    fresh: bool = False,
    revision: str | None = None,
    progress: bool = True,
) -> Learned:
    """Run a pattern on tasks with known answers, and keep its right runs as worked examples.

    The arguments that are not listed here are those of `compare`.

    Args:
        graph: A pattern's graph, or a spec or a builder as in `compare`.
        holdout: The share of the tasks that is held back, to compare the pattern there with and
            without the examples. 0 turns that check off.
        rounds: How often a task may be tried. Each round shows the examples found so far.
        progress: Whether to print the progress and the result on stderr.
    """
    if not 0 <= holdout < 1:
        raise ValueError(f"holdout is a share of the tasks, from 0 to below 1, not {holdout!r}.")
    if min(rounds, workers, 1 if limit is None else limit) < 1:
        raise ValueError("rounds, workers and limit must be at least 1.")
    notes: list[str] = []
    reads_rows = bool(setup or "row" in named(judge))
    listed = listed_tasks(tasks, template, encoding, notes, reads_rows)[:limit]
    notes = [note for note in notes if not (reads_rows and note.startswith(IGNORED))]
    practice, held = _split(_usable(listed, judge, notes), holdout)
    sample = cache(lambda: run_blocking(equip(setup, listed[0]))) if setup else None
    options = {"tools": list(tools), "problem": None}
    candidates = read_candidates({"before": graph}, model, options, settings or {}, sample)
    check_judges(candidates, listed, judge)
    check_acting(candidates, judge, setup, False)
    [before] = with_models(candidates)
    shared = _environments(before, listed[0], judge, sample() if sample else Equipment())
    contest = Contest(
        judge, setup, None, 1, None, settings, workers, fresh, revision, progress, shared
    )
    examples, comparison = _practise(contest, before, practice, rounds, notes), None
    if examples and held:
        both = [before, replace(before, label="after", learned=examples)]
        comparison = Comparison(contest.run(both, held), described(both, judge))
        if comparison.patterns["after"]["correct"] < comparison.patterns["before"]["correct"]:
            notes.append("The examples made the held-back tasks worse, so none is kept.")
            examples = []
    learned = Learned(examples, comparison, notes)
    if progress:
        print(learned, file=sys.stderr)
    return learned


def _usable(tasks: list[Task], judge: Grader | None, notes: list[str]) -> list[Task]:
    if any(task.turns for task in tasks):
        raise ValueError("An example is one task, so `learn` takes no tasks with turns.")
    usable = [task for task in tasks if judge or task.assess("") is not None]
    if not usable:
        raise ValueError("To learn, give the tasks their answers, or give a judge.")
    if len(usable) < len(tasks):
        notes.append(f"Tasks left out, as they have no answer: {len(tasks) - len(usable)}.")
    return usable


def _split(tasks: list[Task], holdout: float) -> tuple[list[Task], list[Task]]:
    """By a hash of the text, so that the order does not matter and copies stay together."""
    texts = sorted({same_task(task.task) for task in tasks}, key=digest)
    if holdout and len(texts) < 2:
        raise ValueError("One task is too few to hold any back: give more, or set holdout to 0.")
    held = set(texts[: min(max(1, round(holdout * len(texts))), len(texts) - 1) if holdout else 0])
    practice = [task for task in tasks if same_task(task.task) not in held]
    return practice, [task for task in tasks if same_task(task.task) in held]


def _environments(
    candidate: Candidate, task: Task, judge: Grader | None, made: Equipment
) -> list[Environment]:
    """Those that all runs share. Raises ValueError for a tool whose writes nothing would undo."""
    graph = candidate.graph(task, judge, made)
    own = options_of(graph)
    tools = list(tools_in(graph))
    for options in filter(None, own.family if own else ()):
        for source in options.toolbox.given:
            if isinstance(source, ToolSource) and source not in made.tools:
                with source.connect() as served:
                    tools += map(Tool, served)
    given = (each.tools if isinstance(each, Environment) else [each] for each in made.tools)
    fresh = {Tool(tool).name for some in given for tool in some if not isinstance(tool, ToolSource)}
    writers = [t for t in tools if t.may_write and not t.is_graph and t.name not in fresh]
    if names := sorted({tool.name for tool in writers if not tool.environment}):
        raise ValueError(
            f"`learn` runs each task several times, and these tools may write: {', '.join(names)}. "
            "Mark them read_only, put them in an Environment, or make them anew with `setup`."
        )
    return list(dict.fromkeys(tool.environment for tool in writers if tool.environment))


def _practise(
    contest: Contest, candidate: Candidate, tasks: list[Task], rounds: int, notes: list[str]
) -> list[LearnedExample]:
    found: dict[str, LearnedExample] = {}
    total = len({same_task(task.task) for task in tasks})
    for number in range(1, rounds + 1):
        if not (left := [task for task in tasks if same_task(task.task) not in found]):
            break
        shown = kinds_first(found.values()) or candidate.learned
        trials = contest.run(
            [replace(candidate, learned=shown, practice=number)], left, f"Round {number}"
        )
        failed = [trial for trial in trials if not trial.graded]
        if len(failed) == len(trials) and not found:
            raise ValueError(f"No practice run could be graded. {failed[0].remark}")
        if not found and not any(trial.steps_of("practice") for trial in trials):
            raise ValueError(
                "The graph's result has no `steps` of a pattern. Learn from the pattern inside it, "
                "and build the graph with that pattern's `with_learned`."
            )
        unfit = 0
        for trial in trials:
            is_right = partial(_is_right, trial, contest.judge)
            if example := worked_example(trial.task.task, trial.result["steps"], is_right):
                found.setdefault(same_task(trial.task.task), example)
            unfit += not example and trial.grade == "correct"
        note = f"After round {number}, {len(found)} of {total} practice tasks have an example."
        note += f" Right runs that were unfinished or relied on a dead end: {unfit}." * bool(unfit)
        if spent := [trial for trial in trials if trial.result["status"] == "exhausted"]:
            note += f" {len(spent)} ended exhausted: {spent[0].result['reason'].rstrip('.')}."
        notes.append(note + (f" {len(failed)} failed: {failed[0].remark}" if failed else ""))
    return kinds_first(found.values())


def _is_right(trial: Trial, judge: Grader | None, answer: str) -> bool:
    if answer == trial.result["answer"]:
        return trial.grade == "correct"
    return judge is None and trial.task.assess(answer) == "right"
