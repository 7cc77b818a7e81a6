"""Pausing for a person's decision."""

import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.config import get_config
from langgraph.errors import GraphInterrupt
from langgraph.types import Command

from mullover.parsing.text import plain
from mullover.runtime.concurrency.modes import call, either
from mullover.runtime.graph import internals
from mullover.runtime.graph.options import ApprovalRule
from mullover.runtime.running.node_run import NodeRun
from mullover.runtime.tool_calls.tool import Tool, tool_runtime
from mullover.tools.pauses import PauseError, by_position

_NO_CHECKPOINTER = (
    "The run must pause for {}, but has no checkpointer: build the graph with "
    "checkpointer=, and give the run a thread_id."
)


async def needs_approval(run: NodeRun, tool: Tool, args: dict[str, Any], call_id: str) -> bool:
    """Whether this graph, or one around it, asks before the call. The verdict is saved: a
    rule that said otherwise after the resume would skip the person's decision."""
    if (name := f"approval {call_id} {tool.key(args)}") in run.journal:
        return bool(run.journal[name])
    rules = [rule for level in run.levels() if (rule := level.options.approve.get(tool.name))]
    if not rules:
        return False
    # A pause that was stored with no verdict is known by its answer.
    answers = internals.scope_answers(get_config()["configurable"])
    asks = any(isinstance(answer, dict) and "decision" in answer for answer in answers)
    for rule in rules:
        asks = asks or await _applies(
            rule, tool, args, tool_runtime(call_id, run.state, get_config())
        )
    await run.journal.put(name, asks)
    return asks


async def _applies(rule: ApprovalRule, tool: Tool, args: dict[str, Any], runtime: Any) -> bool:
    if not callable(rule):
        return rule
    try:
        given = plain(tool.parameters.with_defaults(args))
        return bool(await call(rule, given, **dict.fromkeys(_runtime_parameter(rule), runtime)))
    except Exception as error:
        raise PauseError(
            f"The `approve` function for {tool.name} raised {error!r}, so the call was not run."
        ) from error


def _runtime_parameter(rule: Callable[..., Any]) -> list[str]:
    """Its second, unless that only holds a default, as in `lambda args, limit=100`."""
    others = list(inspect.signature(rule).parameters.values())[1:]
    named = (p for p in others if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD))
    return [p.name for p in named if p.name == "runtime" or p.default is p.empty][:1]


@contextmanager
def answerable(run: NodeRun) -> Iterator[None]:
    """A pause that nobody could ever answer is an error."""
    try:
        yield
    except GraphInterrupt as raised:
        values = [each.value for each in raised.args[0] if isinstance(each.value, dict)]
        for kind in (
            () if run.journal.saver else (v.get("kind") for v in values if "action_requests" in v)
        ):
            if kind:
                what = "the answer to ask_user" if kind == "question" else "a decision"
                raise PauseError(_NO_CHECKPOINTER.format(what)) from None
        raise


async def addressed(graph: Any, input: Any, config: RunnableConfig | None) -> Any:
    """`input`, with a list of decisions for several pauses turned into answers by id. Only one
    node's pauses have an order that the caller has surely seen."""
    resume = input.resume if isinstance(input, Command) else None
    if not (config and isinstance(resume, dict)):
        return input
    lists = {key: found for key, answer in resume.items() if len(found := _listed(answer)) > 1}
    if not (lists or _listed(resume)):
        return input
    state = await either(graph, "get_state", config)
    paused = [task.interrupts for task in state.tasks if task.interrupts and task.result is None]
    if lists:  # Under the id of the pause that lists the actions of all.
        for waiting in paused:
            dealt = by_position(lists.get(waiting[0].id, []), waiting) or {}
            for id_ in list(dealt)[1:]:
                if resume.get(id_, dealt[id_]) != dealt[id_]:
                    raise PauseError(f"The interrupt {id_} was given two different decisions.")
            resume = resume | dealt
        return replace(input, resume=resume)
    if len(paused) != 1 or len(paused[0]) == 1:
        return input
    if not (answers := by_position(_listed(resume), paused[0])):
        raise PauseError(
            f"{len(paused[0])} requests are waiting. Send one decision for each (in Agent Chat UI, "
            "from the first tab), or answer by interrupt id."
        )
    return replace(input, resume=answers)


def _listed(answer: Any) -> list[Any]:
    decisions = answer.get("decisions") if isinstance(answer, dict) else None
    return decisions if isinstance(decisions, list) else []
