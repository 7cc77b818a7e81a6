"""Tools under the names that providers take, for the length of one exchange."""

from collections.abc import Callable, Iterable
from typing import Any, TypeVar, cast

from langchain_core.messages import AIMessage, BaseMessage, ToolMessage

from mullover.parsing.calls.by_name import safe_name
from mullover.runtime.model_calls.reply import Reply

M = TypeVar("M", bound=BaseMessage)


def with_safe_names(messages: list[BaseMessage]) -> list[BaseMessage]:
    names = {
        call["name"] for m in messages if m.type == "ai" for call in cast(AIMessage, m).tool_calls
    }
    names |= {m.name for m in messages if m.type == "tool" and m.name}
    if all(safe_name(name) == name for name in names):
        return messages
    return [_renamed(message, safe_name) for message in messages]


def safe_choice(choice: Any) -> Any:
    """A `tool_choice`, in any provider's form."""
    if isinstance(choice, dict):
        return {k: safe_choice(v) if k in ("name", "function") else v for k, v in choice.items()}
    return safe_name(choice) if isinstance(choice, str) else choice


def with_own_names(reply: Reply, names: Iterable[str]) -> Reply:
    own = {safe_name(name): name for name in names}
    reply.message = _renamed(reply.message, lambda name: own.get(name, name))
    for call in reply.calls:
        call.name = own.get(call.name, call.name)
    return reply


def _renamed(message: M, rename: Callable[[str], str]) -> M:
    if isinstance(message, ToolMessage) and message.name and rename(message.name) != message.name:
        return message.model_copy(update={"name": rename(message.name)})
    if isinstance(message, AIMessage):
        calls = [{**call, "name": rename(call["name"])} for call in message.tool_calls]
        if calls != message.tool_calls:
            return message.model_copy(update={"tool_calls": calls})
    return message
