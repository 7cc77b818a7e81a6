"""`${s1}` and `${s1.field}`: how a step of a plan names another's result."""

import re
from collections.abc import Container, Iterator, Mapping
from typing import Any

from mullover.parsing.lenient_json import FormatError, read_value
from mullover.parsing.text import as_text, clip

# `$${x}` is the text `${x}`.
_REFERENCE = re.compile(r"\$(\$?)\{([^{}$]++)\}")


def has_reference(value: Any) -> bool:
    return isinstance(value, str) and any(not m[1] for m in _REFERENCE.finditer(value))


def referenced_steps(value: Any, ids: Container[str]) -> Iterator[str]:
    if isinstance(value, str):
        yield from (_split(m[2], ids)[0] for m in _REFERENCE.finditer(value) if not m[1])
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from referenced_steps(item, ids)


def resolve(value: Any, results: Mapping[str, Any]) -> Any:
    """`value` with its references filled in, in one pass: a result is never searched for more."""
    if isinstance(value, dict):
        return {key: resolve(item, results) for key, item in value.items()}
    if isinstance(value, list):
        return [resolve(item, results) for item in value]
    if not isinstance(value, str):
        return value
    if (whole := _REFERENCE.fullmatch(value)) and not whole[1]:
        return _look_up(whole[2], results)
    return _REFERENCE.sub(lambda m: m[0][1:] if m[1] else as_text(_look_up(m[2], results)), value)


def _split(reference: str, ids: Container[str]) -> tuple[str, list[str]]:
    parts = re.sub(r"\[(-?\d+)\]", r".\1", reference.strip()).split(".")
    # An id such as 1.2 has dots of its own.
    length = next((n for n in (3, 2) if ".".join(parts[:n]) in ids), 1)
    return ".".join(parts[:length]), parts[length:]


def _look_up(reference: str, results: Mapping[str, Any]) -> Any:
    step, path = _split(reference, results)
    value = results[step]
    for key in path:
        found = value
        if isinstance(value, str) and value.lstrip().startswith(("{", "[")):
            found = read_value(value)
        index = int(key) if re.fullmatch(r"-?\d{1,9}", key) else None
        if isinstance(found, dict) and key in found:
            value = found[key]
        elif isinstance(found, list) and index is not None and -len(found) <= index < len(found):
            value = found[index]
        else:
            shown = clip(as_text(value), 300)
            raise FormatError(f"${{{reference}}} does not exist: there is no {key!r} in {shown}")
    return value
