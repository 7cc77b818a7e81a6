"""Text that PostgreSQL's JSON cannot hold: a NUL character, or half a surrogate pair.

Its checkpointer keeps a state key's value as JSON if that is a string, and else in binary.
"""

from typing import Any

import ormsgpack
from langgraph.checkpoint.base import Checkpoint

from mullover.parsing.text import is_storable, storable


def with_binary_text(checkpoint: Checkpoint) -> Checkpoint:
    """A packed string is no `str`, so it is kept in binary, but any reader gets a `str` back."""
    values = checkpoint["channel_values"]
    packed = {
        key: ormsgpack.Fragment(ormsgpack.packb(value, option=ormsgpack.OPT_REPLACE_SURROGATES))
        for key, value in values.items()
        if isinstance(value, str) and not is_storable(value)
    }
    return {**checkpoint, "channel_values": values | packed} if packed else checkpoint


def with_marked_text(result: dict[str, Any]) -> dict[str, Any]:
    """For a graph around ours, which saves the result by itself."""
    return {k: storable(v) if isinstance(v, str) else v for k, v in result.items()}
