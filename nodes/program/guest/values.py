"""Values that leave the sandbox, as JSON that is the same in every process."""

import dataclasses
import datetime
import enum
from collections import UserString
from collections.abc import Iterable, Mapping
from typing import Any

_MOST, _ITEM = 10_000_000, 10  # In characters, and how many of them an item counts for.
_DEEPEST = 50
_JSON = {type(None), bool, int, float, str, list, dict}


def as_data(value: Any) -> Any:
    """Raises ValueError. Shared parts can make a small value a very large text."""
    room = _MOST
    seen: dict[int, tuple[Any, int, Any]] = {}  # By id: the result, its size, and the original.

    def convert(given: Any, depth: int) -> Any:
        nonlocal room
        value = given if type(given) in _JSON else _simple(given)
        if isinstance(value, str):
            room -= _ITEM + len(value)
        elif isinstance(value, int):
            room -= _ITEM + value.bit_length() // 3
        elif value is None or isinstance(value, float):
            room -= _ITEM
        elif id(given) in seen:
            value, size, _ = seen[id(given)]
            room -= size
        else:
            before, room = room, room - _ITEM
            seen[id(given)] = (value := container(value, depth)), before - room, given
        if room < 0:
            raise ValueError(f"the value is too large: over about {_MOST:,} characters")
        return value

    def container(value: Any, depth: int) -> Any:
        if depth > _DEEPEST:
            raise ValueError(f"the value is nested more than {_DEEPEST} levels deep")
        if isinstance(value, Mapping):
            return {convert(str(k), depth): convert(v, depth + 1) for k, v in value.items()}
        items = [convert(item, depth + 1) for item in value]
        if isinstance(value, set | frozenset):
            numbers = all(isinstance(item, int | float) for item in items)
            return sorted(items) if numbers else sorted(items, key=repr)
        return items

    return convert(value, -2)  # The lists that hold the arguments do not count.


def _simple(value: Any) -> Any:
    """None, a string, a number, a mapping or another iterable."""
    match value:
        case enum.Enum():
            return _simple(value.value)
        case None | str() | int() | float() | dict() | list():
            return value
        case bytes() | bytearray():
            return value.decode(errors="replace")
        case datetime.date() | datetime.time():
            return value.isoformat()
        case type() | UserString():
            return str(value)
        case _ if dataclasses.is_dataclass(value):
            return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        case Iterable():
            return value
    if callable(value):
        return getattr(value, "__name__", None) or str(value)
    kind: Any = type(value)
    has_text = kind.__str__ is not object.__str__
    return str(value) if has_text else getattr(value, "__dict__", None) or str(value)
