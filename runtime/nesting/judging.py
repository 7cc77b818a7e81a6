"""Calling a user's judge, or another function of theirs, inside a run."""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

from mullover.parsing.text import plain
from mullover.runtime.concurrency.modes import call
from mullover.runtime.middleware.outside_calls import OutsideCalls
from mullover.runtime.middleware.redaction import Redaction
from mullover.runtime.model_calls.hidden import hiding
from mullover.runtime.running.node_run import Enclosing, NodeRun
from mullover.state.contract import Verdict, checked_score

Judge = Callable[[str, str], bool | float | Verdict | Awaitable[bool | float | Verdict]]


async def call_own(run: NodeRun, label: str, function: Callable[..., Any], *args: Any) -> Any:
    """Call a user's function within max_seconds. A graph that it invokes shares the budget."""
    with Enclosing(run, label, shows_steps=False)(), hiding():
        return await run.budget.in_time(partial(call, function, *args))


async def call_judge(run: NodeRun, judge: Judge, answer: str, name: str = "judge") -> Verdict:
    async def verdict() -> list[Any]:
        task = Redaction(run).task(run.bare_task)  # The judge may ask a model of its own.
        async with OutsideCalls(run, "judge", tools=False):
            given = await call_own(run, "judge", judge, task, answer)
        return list(as_verdict(given))

    return Verdict(*await run.journal.durable(name, verdict))


def as_verdict(result: object) -> Verdict:
    score, feedback = result if isinstance(result, Verdict) else (result, "")
    return Verdict(checked_score(score, "A judge"), plain(str(feedback or "")))
