"""The tool calls that came before the running one, read from the run's messages."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from langchain_core.messages import AIMessage, ToolMessage
from langgraph.prebuilt import ToolRuntime


@dataclass
class EarlierCall:
    name: str
    args: Mapping[str, Any]
    result: str | None = None
    """None for a call of the same reply, which runs in parallel with this one."""
    failed: bool = False


def earlier_calls(runtime: ToolRuntime[Any, Any] | None) -> list[EarlierCall]:
    """The calls before this one that have not failed, oldest first, with names in lower case."""
    if runtime is None:
        return []
    state = runtime.state
    messages = (
        state.get("messages") if isinstance(state, Mapping) else getattr(state, "messages", ())
    )
    calls: list[EarlierCall] = []
    turn: dict[str | None, EarlierCall] = {}  # By turn, because some servers reuse call ids.
    for message in messages or ():
        if isinstance(message, AIMessage):
            calls += (call for call in turn.values() if call.result is not None)
            turn = {c["id"]: EarlierCall(c["name"].lower(), c["args"]) for c in message.tool_calls}
        elif isinstance(message, ToolMessage) and (call := turn.get(message.tool_call_id)):
            call.result, call.failed = message.text, message.status == "error"
    own = turn.get(runtime.tool_call_id)
    for call in turn.values():
        if call is own and call.result is None:
            break
        if call.result is not None or own is not None:
            calls.append(call)
    return [call for call in calls if not call.failed]
