"""JSON schemas for the replies that nodes ask for."""

from typing import Any


def closed(**fields: Any) -> dict[str, Any]:
    """An object with exactly these fields, which a constrained model writes in this order."""
    return {
        "type": "object",
        "properties": fields,
        "required": list(fields),
        "additionalProperties": False,
    }


def text(limit: int | None = None) -> dict[str, Any]:
    return {"type": "string", "maxLength": limit} if limit else {"type": "string"}
