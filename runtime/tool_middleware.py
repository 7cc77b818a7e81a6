"""A tool call through middleware. Approval is inside, so a person sees the call as it will run."""

from collections.abc import Awaitable, Callable
from typing import Any

from langchain_core.messages import ToolMessage, convert_to_messages
from langgraph.config import get_config
from langgraph.prebuilt.tool_node import ToolCallRequest
from langgraph.types import Command

from mullover.parsing.lenient_json import FormatError, read_value
from mullover.parsing.text import as_text, plain
from mullover.runtime.budget import BudgetExceeded
from mullover.runtime.concurrency import escaping
from mullover.runtime.middleware import wrapped
from mullover.runtime.node_run import NodeRun
from mullover.runtime.outside_calls import OutsideCalls
from mullover.runtime.tool import Outcome, Tool, tool_runtime

Perform = Callable[[Tool, dict[str, Any]], Awaitable[Outcome]]


async def perform_through_middleware(
    run: NodeRun, tool: Tool, args: dict[str, Any], call_id: str, perform: Perform
) -> Outcome:
    outcomes: list[Outcome] = []

    async def handler(given: ToolCallRequest) -> ToolMessage:
        used, name = tool, given.tool_call["name"]
        if given.tool is not None and given.tool is not tool.langchain_tool:
            used = Tool(given.tool)
        elif name != tool.name:
            used = (await run.tools()).find(name)
        with escaping(Exception):  # A tool's own error is in its outcome.
            outcomes.append(outcome := await perform(used, given.tool_call["args"]))
        if "exception" in outcome:
            raise outcome["exception"]
        text, status = (
            as_text(outcome["value"]),
            "success" if outcome["status"] == "ok" else "error",
        )
        return ToolMessage(text, tool_call_id=call_id, name=used.name, status=status)

    async def through() -> Any:
        call: Any = {"type": "tool_call", "name": tool.name, "args": plain(args), "id": call_id}
        runtime = tool_runtime(call_id, run.state, get_config())
        request = ToolCallRequest(call, tool.langchain_tool, run.state, runtime)
        async with OutsideCalls(run, "middleware"):
            return await wrapped(run, "wrap_tool_call", handler, lambda result: result)(request)

    try:
        message = _message_of(await run.budget.in_time(through, grace=0.1))
    except BudgetExceeded as spent:
        text = f"Error: {spent} in middleware, so the call's outcome is unknown."
        return Outcome(status="unknown", value=text, args=args)
    except Exception as error:
        if outcomes and error is outcomes[-1].get("exception"):
            return outcomes[-1]
        raise
    last = outcomes[-1] if outcomes else Outcome(status="ok", value=None, args=args)
    failed, text = message.status == "error", plain(str(message.text))
    if outcomes and text == as_text(last["value"]) and failed == (last["status"] != "ok"):
        return last
    changed = last.copy()
    if failed:
        changed["status"] = "error" if last["status"] == "ok" else last["status"]
    else:
        changed["status"] = "ok"
    changed["value"] = text if failed or isinstance(last["value"], str) else _value(text)
    return changed


def _message_of(result: Any) -> ToolMessage:
    update = result.update if isinstance(result, Command) else None
    if isinstance(update, dict) and update.keys() == {"messages"} and not result.goto:
        result = convert_to_messages(update["messages"])[-1]
    if not isinstance(result, ToolMessage):
        raise TypeError(f"In a pattern, wrap_tool_call must return a ToolMessage, not {result!r}.")
    return result


def _value(text: str) -> Any:
    """A result that was no text stays a value, for a plan's references, if it reads as one."""
    try:
        return read_value(text)
    except FormatError:
        return text
