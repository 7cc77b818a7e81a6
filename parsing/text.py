"""Turning any value into JSON or text that a checkpoint and a prompt can hold."""

import hashlib
import json
import math
import re
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

from pydantic_core import to_jsonable_python

MAX_NESTING = 50
_UNSTORABLE = re.compile("[\0\ud800-\udfff]")
_TEXT, _SORTED = json.JSONEncoder(ensure_ascii=False), json.JSONEncoder(sort_keys=True)

# Finds the spans of a text that are to be redacted: no detector would know half of one.
indivisible: ContextVar[Callable[[str], list[tuple[int, int]]] | None] = ContextVar(
    "indivisible", default=None
)
LONGEST_SPAN = 5000


def plain(value: Any, depth: int = 0) -> Any:
    """`value` as plain JSON. Raises ValueError past MAX_NESTING."""
    if depth > MAX_NESTING:
        raise ValueError(f"the value is nested more than {MAX_NESTING} levels deep")
    match value:
        case None | bool():
            return value
        case str():  # Half a surrogate pair cannot be stored or sent.
            return _whole_characters(value)
        case int():  # Checkpoints hold 64 bits.
            return int(value) if -(2**63) <= value < 2**63 else str(value)
        case float():
            return float(value) if math.isfinite(value) else str(value)
        case bytes():
            return value.decode(errors="replace")
        case dict():
            return {plain(str(key)): plain(item, depth + 1) for key, item in value.items()}
        case list() | tuple():
            return [plain(item, depth + 1) for item in value]
    return plain(to_jsonable_python(value, fallback=str, bytes_mode="base64"), depth + 1)


def _whole_characters(text: str) -> str:
    try:
        return text.encode().decode()
    except UnicodeEncodeError:  # Two halves become their character, and one alone becomes U+FFFD.
        return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def is_storable(text: str) -> bool:
    return not _UNSTORABLE.search(text)


def whole_text(value: Any) -> Any:
    """`value` with no half of a surrogate pair, which cannot be sent."""
    return _with_strings(value, _whole_characters)


def storable(value: Any) -> Any:
    """`whole_text` with the sign ␀ for each NUL character, which PostgreSQL's JSON refuses."""
    return _with_strings(value, lambda text: _whole_characters(text).replace("\0", "␀"))


def _with_strings(value: Any, change: Callable[[str], str]) -> Any:
    match value:
        case str():
            return change(value)
        case dict():
            return {_with_strings(k, change): _with_strings(v, change) for k, v in value.items()}
        case list() | tuple():
            return [_with_strings(item, change) for item in value]
    return value


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else _TEXT.encode(value)


def clip(text: str, limit: int) -> str:
    """At most `limit` characters of `text`, from both ends, with a mark where it was cut."""
    if len(text) <= limit:
        return text
    tail = limit // 4
    start, end = cut_at(text, limit - tail)[0], cut_at(text, len(text) - tail)[1]
    return f"{text[:start]}\n[... truncated: {end - start} characters cut ...]\n{text[end:]}"


def cut_at(text: str, at: int) -> tuple[int, int]:
    """The nearest places before and after `at` that split nothing which is `indivisible`."""
    if not (find := indivisible.get()):
        return at, at
    base = max(at - LONGEST_SPAN, 0)
    spans = find(text[base : at + LONGEST_SPAN])
    split = [base + edge for span in spans if span[0] < at - base < span[1] for edge in span]
    return min(split, default=at), max(split, default=at)


def digest(*parts: Any) -> str:
    return hashlib.sha256(_SORTED.encode(parts).encode()).hexdigest()[:32]
