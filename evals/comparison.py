"""Several patterns on the same tasks, at the same budget."""

import json
import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from langgraph.pregel import Pregel

from mullover.evals.breakdowns import find_column
from mullover.evals.candidates import Candidate, Patterns, read_candidates
from mullover.evals.contest import Contest, described
from mullover.evals.conversations import User
from mullover.evals.graders import Grader, named, needs_expected
from mullover.evals.report import Comparison
from mullover.evals.setups import Setup, equip
from mullover.evals.task_files.json_rows import json_rows
from mullover.evals.task_files.tasks import (
    IGNORED,
    Task,
    expected_answer,
    read_tasks,
    task_names,
    tasks_of,
)
from mullover.graphs.builders import Builder
from mullover.models.providers import load_model
from mullover.parsing.answers.matching import matches
from mullover.parsing.errors import LineError
from mullover.runtime.concurrency.modes import run_blocking
from mullover.runtime.graph.options import options_of, tools_in
from mullover.runtime.model_calls.model import ModelLike
from mullover.runtime.nesting.judging import Judge
from mullover.runtime.tool_calls.tool import Tool
from mullover.runtime.tool_calls.toolbox import ToolLike
from mullover.state.problem import Problem
from mullover.state.settings import Settings
from mullover.tools.environment import Environment

TaskLike = str | tuple[str, object] | Mapping[str, object]

_ARGUMENTS = {
    "judge": "the task and the answer",
    "setup": "a task's row",
    "user": "a task's row and the messages",
}


def compare(
    tasks: str | os.PathLike[str] | Iterable[TaskLike],
    patterns: Patterns = ("direct", "cot"),
    *,
    model: ModelLike = None,
    tools: Iterable[ToolLike] = (),
    problem: Problem | None = None,
    judge: Grader | None = None,
    grading_model: ModelLike = None,
    settings: Settings | Mapping[str, Any] | None = None,
    limit: int | None = None,
    workers: int = 4,
    fresh: bool = False,
    revision: str | None = None,
    progress: bool = True,
    template: str | None = None,
    encoding: str | None = None,
    by: str | None = None,
    setup: Setup | None = None,
    user: User | None = None,
    repeats: int = 1,
) -> Comparison:
    """Run every pattern on every task, and grade the answers. The first pattern is the baseline.

    Args:
        tasks: A task file, or texts, `(task, expected)` pairs, or dicts with `task` and `answer`.
        patterns: `[LABEL=]PATTERN[,key=value...]` each, or a dict from labels to those, graphs
            or builders. A PATTERN is a built-in name, `file.py:name`, `module:name`, `vote(...)`
            or `cascade(...)`.
        model: For the patterns that are given by name. Without it, your own keep their model.
        tools: For the patterns that take tools.
        problem: For `tree`.
        judge: Grades in place of the expected answers. It is given those that it names of
            `expected`, `row`, `result` and `state`, the last snapshot of `setup`'s environment.
        grading_model: Grades only the ambiguous answers, which otherwise count as wrong.
        settings: For every run. A field of a subclass goes to the patterns that have it.
        limit: Use only this many tasks, from the first.
        workers: How many runs go in parallel.
        fresh: Discard the saved results of these runs first.
        revision: Part of what saved results are found by: change it when your code changes.
            The results of your own graphs are saved only if it is given.
        template: Builds each task from a file's columns or a dict's keys: `"{Body} {Question}"`.
        encoding: The task file's encoding, where it is detected wrongly.
        by: A column of the tasks, for each of whose values the results are also given.
        setup: `setup(row)` returns tools, or an `Environment`, for one run alone.
        user: `user(row, messages)` returns the user's next message, or None to end.
        repeats: How often each task is run, for `pass_k`.
    """
    if workers < 1 or (limit is not None and limit < 1):
        raise ValueError("workers and limit must be at least 1.")
    if not isinstance(repeats, int) or repeats < 1:
        raise ValueError(f"repeats must be a whole number, at least 1, not {repeats!r}.")
    for name, function in (("judge", judge), ("setup", setup), ("user", user)):
        if function is not None and not callable(function):
            raise TypeError(f"A {name} is a function of {_ARGUMENTS[name]}, not {function!r}.")
    if judge is not None and grading_model is not None:
        raise ValueError("A judge grades every answer, so give either it or a grading model.")
    notes: list[str] = []
    reads_rows = bool(setup or user or "row" in named(judge))
    listed = listed_tasks(tasks, template, encoding, notes, reads_rows or bool(by))[:limit]
    notes = [note for note in notes if not (reads_rows and note.startswith(IGNORED))]
    by = by if by is None else find_column(by, listed)
    options = {"tools": list(tools), "problem": problem}
    sample = cache(lambda: run_blocking(equip(setup, listed[0]))) if setup else None
    candidates = read_candidates(patterns, model, options, settings or {}, sample)
    check_judges(candidates, listed, judge)
    check_acting(candidates, judge, setup, bool(user) or any(task.turns for task in listed))
    if setup and (idle := [each.label for each in candidates if not each.takes_tools]):
        notes.append(f"These patterns take no tools, so they could not act: {', '.join(idle)}.")
    candidates = with_models(candidates)
    grading_model = load_model(grading_model) if isinstance(grading_model, str) else grading_model
    if shared := _shared_environments(candidates):
        notes.append("The runs shared an environment, so they took turns and each was undone.")
    how = grading_model, settings, workers, fresh, revision, progress, shared
    trials = Contest(judge, setup, user, repeats, *how).run(candidates, listed)
    return Comparison(trials, described(candidates, judge), notes, by)


def _shared_environments(candidates: list[Candidate]) -> list[Environment]:
    """Those in `tools`, or in a graph that is given ready, which a run may change."""
    tools: list[Tool] = []
    for each in candidates:
        if not isinstance(each.pattern, Builder) and (own := options_of(each.pattern)):
            tools += tools_in(own)
        for given in each.options.get("tools", ()):
            if isinstance(given, Environment):
                tools += (Tool(tool, environment=given) for tool in given.tools)
    return list(dict.fromkeys(t.environment for t in tools if t.environment and t.may_write))


def listed_tasks(
    tasks: str | os.PathLike[str] | Iterable[TaskLike],
    template: str | None,
    encoding: str | None,
    notes: list[str],
    wants_columns: bool,
) -> list[Task]:
    if isinstance(tasks, str | os.PathLike):
        return read_tasks(Path(tasks), template=template, encoding=encoding, notes=notes)
    items = list(tasks)
    dicts = [dict(item) for item in items if isinstance(item, Mapping)]
    if encoding is not None or (template is not None and len(dicts) < len(items)):
        raise ValueError("encoding needs a task file, and template needs a file or dicts.")
    # Dicts with more in them than a task and its answer are read as the rows of a file are.
    wide = any(
        "task" not in row or "turns" in row or {"answer"} < row.keys() - {"task"} for row in dicts
    )
    if dicts and len(dicts) == len(items) and (wide or wants_columns or template is not None):
        lines = "\n".join(json.dumps(row, default=str) for row in dicts)
        try:
            read = tasks_of(json_rows(lines, task_names(template)), template, notes)
        except LineError as error:
            raise ValueError(f"Task {str(error).removeprefix('line ')}") from None
        if len(read) != len(dicts):  # A dict held several questions.
            return read
        return [replace(task, row=row) for task, row in zip(read, dicts, strict=True)]
    if listed := [_task(item, number) for number, item in enumerate(items, 1)]:
        return listed
    raise ValueError("There are no tasks to compare on.")


def _task(item: object, number: int) -> Task:
    match (item, None) if isinstance(item, str) else item:
        case (str(task), expected) | {"task": str(task), "answer": expected} if task.strip():
            answer = None if expected is None else expected_answer(str(expected))
            return Task(task, answer, row={"task": task, "answer": expected})
        case {"task": str(task), **others} if task.strip() and not others:
            return Task(task, None, row={"task": task})
    forms = 'text, a (task, expected) pair, or {"task": ..., "answer": ...}'
    raise ValueError(f"Task {number} must be {forms}, and not empty.")


def check_judges(candidates: list[Candidate], tasks: list[Task], judge: Judge | None) -> None:
    """Refuse now what would otherwise fail after calls have been paid for."""
    blank = [n for n, task in enumerate(tasks, 1) if matches("", task.expected or "") is None]
    for candidate in candidates:
        if "grader" in candidate.judges and not judge:
            raise ValueError(f"{candidate.label} has judge=grader, but no judge was given.")
        if "grader" in candidate.judges and needs_expected(judge) and blank:
            raise ValueError(f"The judge needs `expected`, but task {blank[0]} has none.")
        if "expected" in candidate.judges and blank:
            raise ValueError(f"{candidate.label} has judge=expected, but task {blank[0]} has none.")


def check_acting(
    candidates: list[Candidate], judge: Grader | None, setup: Setup | None, converses: bool
) -> None:
    if named(judge).get("state") and not setup:
        raise ValueError("The judge needs `state`, so give a setup that returns an Environment.")
    for each in candidates:
        if setup and not (each.takes_tools or each.built_in):
            raise ValueError(
                f"The tools of setup cannot reach {each.label}. Give a pattern that takes tools, "
                "or a function of `tools` that returns one."
            )
        if converses and not isinstance(each.pattern, Builder | Pregel):
            raise ValueError(f"{each.label} is no LangGraph graph, so it has no thread for turns.")


def with_models(candidates: list[Candidate]) -> list[Candidate]:
    """Load each model once, so that a missing key stops the start, and no run's time has it."""
    load = cache(load_model)
    return [
        replace(candidate, model=load(candidate.model))
        if candidate.built_in
        and candidate.built_in.needs_model
        and isinstance(candidate.model, str | None)
        else candidate
        for candidate in candidates
    ]
