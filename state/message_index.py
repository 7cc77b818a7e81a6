"""Look-ups in a thread's messages that do not pass over a long thread's earlier turns."""

from collections.abc import Sequence
from typing import Any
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
            known, rest = _split(self.messages)
            self.ids = known.ids | {message.id for message in rest}
            self.call_ids = known.call_ids | _call_ids(rest)
            self.system = known.system + _system(rest)
            _indexes[id(messages[0])] = self


_NONE = MessageIndex()
_indexes: WeakValueDictionary[int, MessageIndex] = WeakValueDictionary()  # By their first message.


def has_any_id(messages: list[Any], ids: set[str]) -> bool:
    known, rest = _split(messages)
    return not (ids.isdisjoint(known.ids) and ids.isdisjoint([message.id for message in rest]))


def answered_call_ids(messages: list[Any]) -> set[str]:
    known, rest = _split(messages)
    return known.call_ids | _call_ids(rest)


def system_messages(messages: list[BaseMessage], end: int) -> list[BaseMessage]:
    """Those before `end`."""
    known, _ = _split(messages)
    if len(known.messages) > end:
        return _system(messages[:end])
    return known.system + _system(messages[len(known.messages) : end])


def starts_with(messages: list[BaseMessage], start: list[BaseMessage]) -> bool:
    """Whether `messages` begins with the messages in `start`, or with equal ones."""
    try:
        # Lists skip the items that they share without reading them, which in a long thread is
        # a hundred times as fast as any loop. Two messages that differ have no order.
        return start <= messages
    except (TypeError, ValueError):  # The second is from an array in one of them.
        return False


def _split(messages: list[BaseMessage]) -> tuple[MessageIndex, list[BaseMessage]]:
    known = _indexes.get(id(messages[0])) if messages else None
    if known and starts_with(messages, known.messages):
        return known, messages[len(known.messages) :]
    return _NONE, messages


def _call_ids(messages: Sequence[BaseMessage]) -> set[str]:
    return {message.tool_call_id for message in messages if isinstance(message, ToolMessage)}


def _system(messages: Sequence[BaseMessage]) -> list[BaseMessage]:
    return [message for message in messages if message.type == "system"]
