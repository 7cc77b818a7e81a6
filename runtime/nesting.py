"""Running another graph, or a user's judge, inside a run."""

import math
from collections.abc import Awaitable, Callable
from functools import partial
from numbers import Real
from typing import Any

from langchain_core.runnables import Runnable
from langgraph.config import get_config

from mullover.parsing.text import plain
from mullover.runtime.concurrency import call, either
from mullover.runtime.journal import configured
from mullover.runtime.run import Enclosing, Run
from mullover.state.contract import Verdict
from mullover.state.settings import Settings

Graph = Runnable[Any, Any]
Judge = Callable[[str, str], bool | float | Verdict | Awaitable[bool | float | Verdict]]

# Our own graphs stop at max_seconds by themselves, and hand back what they have.
_GRACE = 0.4


async def run_graph(
    run: Run, graph: Graph, label: str, task: str, notes: str = ""
) -> dict[str, Any]:
    """The result of `graph` on `task` followed by `notes`. The caller keeps its steps."""
    request: dict[str, Any] = {"task": f"{task}\n\n{notes}" if notes else task}
    if run.history:
        request["messages"] = run.history
    if getattr(graph, "context_schema", None) is not Settings:
        run.budget.check()  # It will not do so itself.
    enclosing = Enclosing(run, label, run.bare_task if task == run.task else task)
    config = run.inner_config(get_config(), enclosing)
    with configured(config):
        result = await run.budget.in_time(partial(either, graph, "invoke", request), _GRACE)
    if not isinstance(result, dict) or not {"answer", "status"} <= result.keys():
        raise TypeError(f"The graph for {label} must return a dict with `answer` and `status`.")
    if not enclosing.entered:
        # A graph that is not ours knows no budget: what it reports is counted afterwards.
        part = " / ".join([*run.path, label])
        await run.budget.record({**result.get("usage", {}), "seconds": 0, "part": part})
        result["steps"] = [
            {"data": {}, **step, "path": [*run.path, label, *(step.get("path") or ())]}
            for step in result.get("steps", ())
        ]
        for step in result["steps"]:
            run.stream(step)
    kept = {key: result.get(key) for key in ("status", "output", "plan", "tree")}
    texts = {key: plain(str(result.get(key) or "")) for key in ("answer", "reason")}
    return kept | texts | {"steps": result.get("steps", [])}


async def call_own(run: Run, label: str, function: Callable[..., Any], *args: Any) -> Any:
    """Call a user's function within max_seconds. A graph that it invokes shares the budget."""
    with configured(run.inner_config(get_config(), Enclosing(run, label, shows_steps=False))):
        return await run.budget.in_time(partial(call, function, *args))


async def call_judge(run: Run, judge: Judge, answer: str) -> Verdict:
    async def verdict() -> list[Any]:
        return list(as_verdict(await call_own(run, "judge", judge, run.bare_task, answer)))

    return Verdict(*await run.journal.durable("judge", verdict))


def as_verdict(result: object) -> Verdict:
    score, feedback = result if isinstance(result, Verdict) else (result, "")
    return Verdict(checked_score(score, "A judge"), plain(str(feedback or "")))


def checked_score(score: Any, source: str) -> float:
    score = score.item() if hasattr(score, "item") else score  # numpy's numbers and bools
    if not isinstance(score, Real) or math.isnan(score) or not 0 <= float(score) <= 1:
        raise ValueError(f"{source} must give a score from 0 to 1, not {score!r}.")
    return float(score)
