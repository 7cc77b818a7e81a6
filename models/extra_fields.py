"""Fields that a server adds to a message or a tool call. They go back to it, and to no other."""

from collections.abc import Iterable
from functools import lru_cache
from hashlib import sha256
from typing import Any

from langchain_core.messages import BaseMessage

KEY = "server_fields"  # In a message's additional_kwargs, and so a stored format.
_REASONING = ("reasoning_content", "reasoning")
_PROSE = {*_REASONING, "text", "summary", "thinking"}
_OF_MESSAGE = {"role", "content", "tool_calls", "function_call", "refusal", "annotations"}
_OF_MESSAGE |= {"audio", "parsed", "name", "id", "index"}
_OF_CALL = {"id", "type", "function", "custom", "index"}
Fields = dict[str, Any]


@lru_cache(64)
def server_id(url: str) -> str:
    """A digest, since a URL may hold a password."""
    return sha256(url.rstrip("/").encode()).hexdigest()[:16]


def reasoning_of(message: Fields) -> dict[str, str]:
    text = message.get("reasoning_content") or message.get("reasoning")
    return {"reasoning_content": text} if isinstance(text, str) else {}


def kept(message: Fields, server: str) -> Fields:
    """The additional_kwargs for a message as the server sent it."""
    fields, reasoning = _extra(message, _OF_MESSAGE), reasoning_of(message)
    calls = [[call.get("id"), _extra(call, _OF_CALL)] for call in message.get("tool_calls") or ()]
    calls = calls if any(extra for _, extra in calls) else []
    if not (fields or calls):
        return {}
    # The reasoning is long, so it is stored once, and here are only the names that it had.
    names = [n for n in _REASONING if fields.get(n) == reasoning.get("reasoning_content", "")]
    fields = {name: value for name, value in fields.items() if name not in names}
    record = {"server": server, "reasoning": names, "message": fields, "calls": calls}
    return {**reasoning, KEY: record}


def send_back(message: BaseMessage, sent: Fields, server: str, refused: set[str]) -> set[str]:
    """Add the fields of `message` to its form on the wire, and return their names."""
    record = message.additional_kwargs.get(KEY)
    reasoning = message.additional_kwargs.get("reasoning_content") or ""
    names: set[str] = set()
    if record and record["server"] == server:
        fields = dict.fromkeys(record["reasoning"], reasoning) | record["message"]
        for target, extra in [(sent, fields), *_paired(sent.get("tool_calls") or [], record)]:
            taken = {name: extra[name] for name in extra if f"field {name}" not in refused}
            target.update(taken)
            names.update(taken)
    if "omitting_reasoning" in refused:
        # The first release stored reasoning with no word of its server.
        maker = message.response_metadata.get("model_provider")
        own = not record and maker in (None, "openai", "deepseek")
        sent.setdefault("reasoning_content", reasoning if own else "")
    return names


def assembled(deltas: list[Fields]) -> Fields:
    """The extra fields of a streamed message, as if it had come whole."""
    calls: list[list[Fields]] = []
    latest: dict[Any, list[Fields]] = {}
    for part in (part for delta in deltas for part in delta.get("tool_calls") or ()):
        parts = latest.get(part.get("index"))
        if parts is None or _starts_another(parts, part):
            calls.append(parts := [])
            latest[part.get("index")] = parts
        parts.append(part)
    whole = [_joined([_extra(p, _OF_CALL - {"id"}) for p in parts]) for parts in calls]
    return {**_joined([_extra(delta, _OF_MESSAGE) for delta in deltas]), "tool_calls": whole}


def _starts_another(parts: list[Fields], part: Fields) -> bool:
    """Some servers give every call the same index, and some no id."""
    if part["id"] and parts[0]["id"] and part["id"] != parts[0]["id"]:
        return True
    return bool(part["function"]["name"]) and parts[-1]["function"]["arguments"].endswith("}")


def _extra(fields: Fields, usual: set[str]) -> Fields:
    return {name: v for name, v in fields.items() if name not in usual and v is not None}


def _joined(pieces: list[Any], name: str = "") -> Any:
    """Text comes in pieces, while a label or a signature may be repeated in every chunk."""
    if all(isinstance(piece, str) for piece in pieces) and pieces:
        repeated = name not in _PROSE and len(set(pieces) - {""}) == 1
        return max(pieces) if repeated else "".join(pieces)
    if all(isinstance(piece, dict) for piece in pieces):
        fields = _grouped(pair for piece in pieces for pair in piece.items())
        return {key: _joined(values, key) for key, values in fields.items()}
    if len(pieces) > 1 and all(isinstance(piece, list) for piece in pieces):
        return [_joined(parts) for parts in _blocks(item for piece in pieces for item in piece)]
    given = [piece for piece in pieces if piece is not None]
    return _joined(given, name) if 0 < len(given) < len(pieces) else pieces[-1]


def _blocks(items: Iterable[Any]) -> list[list[Any]]:
    """The pieces of each item of a list. OpenRouter gives every reasoning block the index 0."""
    blocks: list[list[Any]] = []
    latest: dict[str, list[Any]] = {}
    for item in items:
        place = str(item.get("index")) if isinstance(item, dict) else ""
        if place in latest and _continues(latest[place], item):
            latest[place].append(item)
        else:
            blocks.append([item])
            latest |= {place: blocks[-1]} if place else {}
    return blocks


def _continues(parts: list[Fields], item: Fields) -> bool:
    kind, first, signed = item.get("type"), parts[0], parts[-1].get("signature")
    if kind == "reasoning.encrypted":  # It comes whole.
        return False
    if any(item.get(key) and first.get(key) not in (None, item[key]) for key in ("type", "id")):
        return False
    # A signature ends its block.
    if signed and item.get("signature") != signed and (item.get("signature") or item.get("text")):
        return False
    return "index" in item or kind in ("reasoning.text", "reasoning.summary")


def _grouped(pairs: Iterable[tuple[Any, Any]]) -> dict[Any, list[Any]]:
    groups: dict[Any, list[Any]] = {}
    for key, value in pairs:
        groups.setdefault(key, []).append(value)
    return groups


def _paired(calls: list[Fields], record: Fields) -> list[tuple[Fields, Fields]]:
    """By id, and in order for the calls whose missing or repeated id has been replaced."""
    unpaired = {call["id"]: call for call in calls}
    pairs, others = [], []
    for id_, extra in record["calls"]:
        if id_ in unpaired:
            pairs.append((unpaired.pop(id_), extra))
        else:
            others.append(extra)
    return [*pairs, *zip(unpaired.values(), others, strict=False)]
