"""A comparison's judge, which may take the expected answer as well."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any

from mullover.evals.task_files.tasks import Task
from mullover.runtime.concurrency.modes import call
from mullover.runtime.nesting.judging import Judge, as_verdict
from mullover.state.contract import Verdict

Grader = Callable[..., Any]


def takes_expected(grader: Grader | None) -> bool:
    return _parameter(grader) is not None


def needs_expected(grader: Grader | None) -> bool:
    return (found := _parameter(grader)) is not None and found.default is found.empty


def for_grading(grader: Grader, known: Task) -> Judge:
    given = takes_expected(grader) and known.expected
    return partial(grader, expected=known.expected) if given else grader


def for_pattern(grader: Grader | None, known: Task) -> Judge | None:
    """Feedback from a judge that knows the answer could give it away, so only the score passes."""
    if grader is None or not takes_expected(grader):
        return grader

    async def judge(task: str, answer: str) -> Verdict:
        score = as_verdict(await call(for_grading(grader, known), task, answer)).score
        return Verdict(score, f"The answer scored {score:g} out of 1.")

    return judge


def _parameter(grader: Grader | None) -> inspect.Parameter | None:
    if grader is None or (isinstance(grader, partial) and "expected" in grader.keywords):
        return None
    try:
        return inspect.signature(grader).parameters.get("expected")
    except ValueError:  # Some functions written in C have no signature.
        return None
