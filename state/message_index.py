"""Look-ups in a thread's messages that do not pass over a long thread's earlier turns."""

from collections.abc import Sequence
from operator import is_
from weakref import WeakValueDictionary

from langchain_core.messages import BaseMessage, ToolMessage


class MessageIndex:
    """Of the start of a thread. It serves the functions below for as long as its maker keeps it."""

    def __init__(self, messages: Sequence[BaseMessage] = ()) -> None:
        self.messages = list(messages)
        self.ids: set[str | None] = set()
        self.call_ids: set[str] = set()
        self.system: list[BaseMessage] = []
        if messages:
            known, rest = _split(messages)
            self.ids = known.ids | {message.id for message in rest}
            self.call_ids = known.call_ids | _call_ids(rest)
            self.system = known.system + _system(rest)
            _indexes[id(messages[0])] = self


_NONE = MessageIndex()
_indexes: WeakValueDictionary[int, MessageIndex] = WeakValueDictionary()  # By their first message.


def has_any_id(messages: Sequence[BaseMessage], ids: set[str]) -> bool:
    known, rest = _split(messages)
    return not (ids.isdisjoint(known.ids) and ids.isdisjoint([message.id for message in rest]))


def answered_call_ids(messages: Sequence[BaseMessage]) -> set[str]:
    known, rest = _split(messages)
    return known.call_ids | _call_ids(rest)


def system_messages(messages: Sequence[BaseMessage]) -> list[BaseMessage]:
    known, rest = _split(messages)
    return known.system + _system(rest)


def starts_with(items: Sequence[object], start: Sequence[object]) -> bool:
    """Whether `items` begins with the very objects in `start`."""
    return len(start) <= len(items) and all(map(is_, start, items))


def _split(messages: Sequence[BaseMessage]) -> tuple[MessageIndex, Sequence[BaseMessage]]:
    known = _indexes.get(id(messages[0])) if messages else None
    if known and starts_with(messages, known.messages):
        return known, messages[len(known.messages) :]
    return _NONE, messages


def _call_ids(messages: Sequence[BaseMessage]) -> set[str]:
    return {message.tool_call_id for message in messages if isinstance(message, ToolMessage)}


def _system(messages: Sequence[BaseMessage]) -> list[BaseMessage]:
    return [message for message in messages if message.type == "system"]
