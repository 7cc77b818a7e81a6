"""A comparison's judge, which is also given what it names of `expected`, `row`, `result` and
`state`."""

import inspect
from collections.abc import Callable, Mapping
from copy import deepcopy
from functools import partial
from typing import Any

from langchain_core.runnables.config import ensure_config

from mullover.evals.setups import Equipment
from mullover.evals.task_files.tasks import Task
from mullover.runtime.concurrency.modes import call
from mullover.runtime.graph import internals
from mullover.runtime.nesting.judging import Judge, as_verdict
from mullover.state.contract import Verdict

Grader = Callable[..., Any]

NOT_THE_LAST = Verdict(1, "Only the last turn has an expected answer.")
_NAMES = ("expected", "row", "result", "state")


def named(grader: Grader | None) -> dict[str, bool]:
    """What the judge asks for, and whether it cannot do without."""
    if grader is None:
        return {}
    try:
        parameters = inspect.signature(grader).parameters
    except ValueError:  # Some functions written in C have no signature.
        return {}
    bound = grader.keywords if isinstance(grader, partial) else {}
    first = [p.name for p in parameters.values() if p.kind <= p.POSITIONAL_OR_KEYWORD][:2]
    return {
        name: parameters[name].default is inspect.Parameter.empty
        for name in _NAMES
        if name in parameters and name not in (*bound, *first)
    }


def knows_answers(grader: Grader | None) -> bool:
    """A task's row holds its answer too."""
    return bool(named(grader).keys() & {"expected", "row"})


def needs_expected(grader: Grader | None) -> bool:
    return named(grader).get("expected", False)


def for_grading(grader: Grader, known: Task, result: Mapping[str, Any]) -> Judge:
    """It gets copies, so that it cannot change what is reported."""
    offered: dict[str, Any] = {"row": known.row, "result": result}
    offered |= {"expected": known.expected} if known.expected else {}
    offered |= {"state": result["state"]} if "state" in result else {}
    return partial(grader, **{k: deepcopy(v) for k, v in offered.items() if k in named(grader)})


def for_pattern(grader: Grader | None, known: Task, equipment: Equipment) -> Judge | None:
    """Feedback from a judge that knows the answer could give it away, so only the score passes."""
    if grader is None or not (names := named(grader)):
        return grader

    async def judge(task: str, answer: str) -> Verdict:
        if "expected" in names and known.is_earlier_turn(task):
            return NOT_THE_LAST
        result = _so_far(answer) if "result" in names else {}
        result |= await equipment.state() if "state" in names else {}
        verdict = as_verdict(await call(for_grading(grader, known, result), task, answer))
        if knows_answers(grader):
            return Verdict(verdict.score, f"The answer scored {verdict.score:g} out of 1.")
        return verdict

    return judge


def _so_far(answer: str) -> dict[str, Any]:
    """The result of the run that is asking its judge, were it to end with this answer."""
    run = ensure_config()["configurable"][internals.ENCLOSING].run
    steps = [*run.state["steps"], *run.steps]
    ending = {"answer": answer, "status": "done", "reason": "", "checked": False}
    return ending | {"steps": steps, "usage": run.budget.usage()}
