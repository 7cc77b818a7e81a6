"""Turning any value into JSON or text that a checkpoint and a prompt can hold."""

import hashlib
import json
import math
from typing import Any

from pydantic_core import to_jsonable_python

MAX_NESTING = 50


def plain(value: Any, depth: int = 0) -> Any:
    """`value` as plain JSON. Raises ValueError past MAX_NESTING."""
    if depth > MAX_NESTING:
        raise ValueError(f"the value is nested more than {MAX_NESTING} levels deep")
    match value:
        case None | bool():
            return value
        case str():  # Half a surrogate pair cannot be stored or sent.
            return value.encode(errors="replace").decode()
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


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def clip(text: str, limit: int) -> str:
    """At most `limit` characters of `text`, from both ends, with a mark where it was cut."""
    if len(text) <= limit:
        return text
    tail = limit // 4
    mark = f"\n[... truncated: {len(text) - limit} characters cut ...]\n"
    return text[: limit - tail] + mark + text[len(text) - tail :]


def digest(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:32]
