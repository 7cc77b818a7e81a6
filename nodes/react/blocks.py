"""A turn as history holds it. Some providers repeat each tool call in a block of the content."""

from collections.abc import Mapping, Sequence
from typing import Any

from langchain_core.messages import AIMessage

from mullover.parsing.text import as_text

_STANDARD = ("tool_call", "tool_call_chunk", "invalid_tool_call")
_AS_WRITTEN = ("arguments", "partial_json", "error")


def turn_with(message: Mapping[str, Any], calls: Sequence[dict[str, Any]]) -> AIMessage:
    """The model's `message` with the calls as they ran, which a decision may have edited."""
    content, by_id = message["content"], {call["id"]: call for call in calls}
    if isinstance(content, list):
        content = [new for block in content if (new := _as_run(block, by_id))]
    return AIMessage(**{**message, "content": content}, tool_calls=list(calls))


def _as_run(block: Any, calls: dict[str, dict[str, Any]]) -> Any:
    kind = block.get("type") if isinstance(block, dict) else None
    if kind not in ("tool_use", "function_call", *_STANDARD):
        return block
    if not (call := calls.pop(block.get("call_id") or block.get("id"), None)):
        return None  # It was given another id. The client writes a block for a call with none.
    kept = _without_arguments(block)
    if kind == "tool_use":
        return kept | {"input": call["args"]}
    if kind == "function_call":
        return kept | {"arguments": as_text(call["args"])}
    extras = {"extras": _without_arguments(block["extras"])} if block.get("extras") else {}
    return kept | extras | {"type": "tool_call", "args": call["args"]}


def _without_arguments(block: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in block.items() if key not in _AS_WRITTEN}
