"""A tool call through middleware. Approval is inside, so a person sees the call as it will run."""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

from langchain_core.messages import ToolMessage, convert_to_messages
from langchain_core.tools import ToolException
from langgraph.config import get_config
from langgraph.prebuilt.tool_node import ToolCallRequest
from langgraph.types import Command

from mullover.parsing.errors import FormatError
from mullover.parsing.lenient_json import read_value
from mullover.parsing.text import as_text, digest, plain
from mullover.runtime.concurrency.modes import Escape, Work
from mullover.runtime.middleware.hooks import Handler, wrapped
from mullover.runtime.middleware.outside_calls import OutsideCalls
from mullover.runtime.running.budget import BudgetExceeded
from mullover.runtime.running.node_run import NodeRun
from mullover.runtime.tool_calls.tool import Outcome, Tool, tool_runtime
from mullover.runtime.tool_calls.values import ResultReader

Perform = Callable[[Tool, dict[str, Any]], Awaitable[Outcome]]


async def perform_through_middleware(
    run: NodeRun, tool: Tool, args: dict[str, Any], call_id: str, perform: Perform
) -> Outcome:
    from langchain.agents.middleware import PIIMiddleware

    outside = OutsideCalls(run, "middleware")
    may_pause = tool.is_graph or any(level.options.approve for level in run.levels())
    started: list[str] = []
    outcomes: list[Outcome] = []
    raised: list[Exception] = []

    async def attempt(given: ToolCallRequest, errors: list[Exception]) -> Outcome:
        name, changed = given.tool_call["name"], given.tool_call["args"]
        try:
            if name != tool.name and (given.tool is None or given.tool.name != name):
                used = (await run.tools()).find(name)
            elif given.tool is None or given.tool is tool.langchain_tool:
                used = tool
            else:
                used = Tool(given.tool)
            fitted = used.parameters.fit(changed)
        except FormatError as fault:
            text = f"Error: middleware changed the call, and it was not run: {fault}"
            return Outcome(status="error", value=text, args=args)
        outcome = await perform(used, fitted)
        errors += [outcome.pop("exception")] if "exception" in outcome else []
        return outcome

    async def handler(given: ToolCallRequest) -> ToolMessage:
        if outside.escape:  # The hook has caught it.
            raise outside.escape
        started.append(key := digest(call_id, given.tool_call["name"], given.tool_call["args"]))
        errors: list[Exception] = []
        try:
            work: Work[Outcome] = partial(attempt, given, errors)
            if may_pause:  # The hook then starts again, and must not repeat its earlier calls.
                work = partial(run.journal.durable, f"handler {key} {started.count(key)}", work)
            outcome = await work()
        except Exception as error:  # A pause or an outage; a tool's own error is in its outcome.
            outside.escape = Escape(error)
            raise outside.escape from None
        outcomes.append(outcome)
        if outcome["status"] == "error":
            raised.append(errors[0] if errors else ToolException(outcome["value"]))
            raise raised[-1]
        return _as_message(outcome, call_id, given.tool_call["name"])

    async def through() -> ToolMessage:
        call: Any = {"type": "tool_call", "name": tool.name, "args": plain(args), "id": call_id}
        runtime = tool_runtime(call_id, run.state, get_config())
        request = ToolCallRequest(call, tool.langchain_tool, run.state, runtime)
        chain: Handler = handler
        for middleware in reversed(run.middleware):
            chain = wrapped(middleware, "wrap_tool_call", chain)
        async with outside:
            try:
                message = _message_of(await chain(request))
            except Exception as error:
                if error not in raised:
                    raise
                message = _as_message(outcomes[-1], call_id, tool.name)
        for each in run.middleware if raised else ():
            if isinstance(each, PIIMiddleware):  # It lets an exception pass, with all of its text.
                message = _message_of(each.wrap_tool_call(request, partial(_given, message)))
        return message

    try:
        message = await run.budget.in_time(through, grace=0.1)
    except BudgetExceeded as spent:
        if not started:
            return Outcome(status="error", value=f"Error: not run, because {spent}.", args=args)
        text = f"Error: {spent} in middleware, so the call's outcome is unknown."
        return Outcome(status="unknown", value=text, args=args)
    outcome = _as_outcome(message, outcomes or [Outcome(status="ok", value=None, args=args)])
    if steps := [step for each in outcomes for step in each.get("steps", ())]:
        outcome["steps"] = steps
    return outcome


def _given(message: ToolMessage, request: ToolCallRequest) -> ToolMessage:
    return message


def _as_message(outcome: Outcome, call_id: str, name: str) -> ToolMessage:
    status = "success" if outcome["status"] == "ok" else "error"
    return ToolMessage(as_text(outcome["value"]), tool_call_id=call_id, name=name, status=status)


def _as_outcome(message: ToolMessage, outcomes: list[Outcome]) -> Outcome:
    failed, text = message.status == "error", plain(str(message.text))
    reader = ResultReader()
    if isinstance(message.content, list):
        text = as_text(reader.read(message.content))
    for outcome in outcomes[::-1]:
        if text == as_text(outcome["value"]) and failed == (outcome["status"] != "ok"):
            return outcome.copy()
    changed = outcomes[-1].copy()
    if reader.images:
        changed["images"] = changed.get("images", {}) | reader.images
    if not failed or changed["status"] == "ok":
        changed["status"] = "error" if failed else "ok"
    changed["value"] = text if failed or isinstance(changed["value"], str) else _value(text)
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
