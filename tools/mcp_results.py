"""The value in an MCP tool's result."""

import json
from typing import Any

Json = dict[str, Any]


def result_schema(schema: Json | None) -> Json | None:
    """An output schema, without the object in which SDKs wrap a result that is no object."""
    if not schema or not _is_wrapper(schema):
        return schema
    inner: Json = schema["properties"]["result"]
    return inner | {key: schema[key] for key in schema.keys() & {"$defs"}}


def _is_wrapper(schema: Json) -> bool:
    """SDKs give a wrapper no title or a function's, and the user's own class its name."""
    is_class = str(schema.get("title", ""))[:1].isupper() and "x-fastmcp-wrap-result" not in schema
    return list(schema.get("properties", ())) == ["result"] and not is_class


def value_of(parts: list[Json], structured: Any, schema: Json | None) -> Any:
    """The structured result, with any other parts under `content`; else the parts."""
    items = [_item(part) for part in parts]
    if structured is None:
        if len(items) < 2:
            return items[0] if items else ""
        if any(part["type"] != "text" for part in parts):
            return [{"type": "text", "text": i} if isinstance(i, str) else i for i in items]
        values = list(map(_parsed, items))  # SDKs send a list as one part for each item.
        return items if any(isinstance(value, str) for value in values) else values
    fields = structured if isinstance(structured, dict) else {"result": structured}
    only = next(iter(fields.values())) if len(fields) == 1 else structured
    # An object whose own sole field is `result` is told from a wrapper by its text.
    wrapped = schema and _is_wrapper(schema) and structured not in map(_parsed, items)
    value = only if wrapped or items == [only] else structured
    repeats = {_key(each) for each in [structured, only, *(only if isinstance(only, list) else ())]}
    more = [
        item
        for item, part in zip(items, parts, strict=True)
        if not repeats & {_key(item), _key(_parsed(item)), _key(part)}
    ]
    if not more:
        return value
    return {"result": value, "content": more} if "content" in fields else fields | {"content": more}


def _item(part: Json) -> Any:
    """Text, or a content block for binary data."""
    source = part.get("resource", part)
    if "text" in source:
        return source["text"]
    if data := source.get("data") or source.get("blob"):
        return {"type": "file", "base64": data, "mime_type": source.get("mimeType")}
    about = ", ".join(source[key] for key in ("name", "description", "mimeType") if key in source)
    return f"{source.get('uri', part['type'])} ({about})"


def _parsed(item: Any) -> Any:
    try:
        return json.loads(item) if isinstance(item, str) else item
    except (ValueError, RecursionError):
        return item


def _key(value: Any) -> str:
    """The same for equal values, where 1 is 1.0."""
    return json.dumps(json.loads(json.dumps(value), parse_int=float), sort_keys=True)
