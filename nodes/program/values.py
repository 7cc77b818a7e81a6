"""Values that leave the sandbox. Shared parts can make one far larger here than it was there."""

from typing import Any

from mullover.parsing.text import MAX_NESTING, plain

_MOST, _ITEM = 10_000_000, 10  # In characters, and how many of them an item counts for.


def check_size(value: Any) -> None:
    """Raise ValueError for a value that is too large or too deep to write out."""
    room, todo = _MOST, [(value, 0)]
    while todo:
        value, depth = todo.pop()
        parts = _parts(value)
        room -= _ITEM * len(parts) + (len(value) if isinstance(value, str | bytes) else 0)
        room -= value.bit_length() // 3 if isinstance(value, int) else 0
        if room < 0:
            raise ValueError(f"the value is too large: over about {_MOST:,} characters")
        if depth > MAX_NESTING:
            raise ValueError(f"the value is nested more than {MAX_NESTING} levels deep")
        todo += [(part, depth + 1) for part in parts]


def as_data(value: Any) -> Any:
    """`value` as JSON, the same in every process. Raises ValueError."""
    check_size(value)
    return plain(_ordered(value))


def _parts(value: Any) -> list[Any]:
    value = _fields(value)
    if isinstance(value, dict):
        return [*value, *value.values()]
    return list(value) if isinstance(value, list | tuple | set | frozenset) else []


def _ordered(value: Any) -> Any:
    match value := _fields(value):
        case dict():
            return {key: _ordered(item) for key, item in value.items()}
        case list() | tuple():
            return [_ordered(item) for item in value]
        case set() | frozenset():
            items = [_ordered(item) for item in value]
            numbers = all(isinstance(item, int | float) for item in items)
            return sorted(items) if numbers else sorted(items, key=repr)
    return value


def _fields(value: Any) -> Any:
    """Those of an instance of the code's own class; any other value stands for itself."""
    return value if isinstance(value, tuple) else getattr(value, "attributes", value)
