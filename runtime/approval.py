"""Pausing for a person's decision."""

from typing import Any, Literal

from langgraph.errors import GraphInterrupt
from langgraph.types import Interrupt, interrupt
from pydantic import BaseModel, ConfigDict, ValidationError

from mullover.parsing.text import plain
from mullover.runtime.concurrency import call
from mullover.runtime.node_run import NodeRun
from mullover.runtime.tool import Tool


class PauseError(ValueError):
    """A pause cannot be made, or was answered wrongly."""


class Decision(BaseModel):
    model_config = ConfigDict(extra="forbid")

    decision: Literal["approve", "edit", "reject"]
    args: dict[str, Any] | None = None
    plan: dict[str, Any] | None = None
    feedback: str | None = None


async def needs_approval(run: NodeRun, tool: Tool, args: dict[str, Any]) -> bool:
    """Whether this graph, or one around it, asks before such a call."""
    for level in run.levels():
        rule = level.options.approve.get(tool.name, False)
        if await call(rule, plain(tool.parameters.with_defaults(args))) if callable(rule) else rule:
            return True
    return False


def decide(run: NodeRun, request: dict[str, Any]) -> Decision:
    """Pause until `request` is answered. Call it inside `run.journal.durable`."""
    if not run.journal.saver:
        raise PauseError(
            "The run must pause for a decision, but has no checkpointer: build the graph with "
            "checkpointer=, and give the run a thread_id."
        )
    try:
        answer = interrupt(request)
    except GraphInterrupt as pause:
        id_ = pause.args[0][0].id
        raise GraphInterrupt((Interrupt({"id": id_, **request}, id_),)) from None
    try:
        decision = Decision.model_validate(answer)
    except ValidationError:
        raise PauseError(
            'Answer a pause with Command(resume={id: {"decision": "approve" | "edit" | "reject", '
            f'"args"?, "plan"?, "feedback"?}}}}), not with {answer!r}.'
        ) from None
    edited = "plan" if request["kind"] == "plan" else "args"
    if decision.decision == "edit" and getattr(decision, edited) is None:
        raise PauseError(f'The decision "edit" needs "{edited}".')
    return decision
