"""A JSON schema as a short type in Python's style, such as `list[{id: int, name: str}]`."""

import json
from collections.abc import Iterator
from typing import Any

from mullover.parsing.schemas.json_types import Schema, target

_NAMES = {"string": "str", "integer": "int", "number": "float", "boolean": "bool", "null": "None"}
_FORMATS = ("date", "date-time", "time", "duration", "uuid", "uri")
_DEPTH = 12
_FIELDS = 100
# Keywords that the type itself shows, or that tell a model nothing.
_SHOWN = {"type", "enum", "const", "$ref", "$defs", "definitions", "title", "description"}
_SHOWN |= {"properties", "required", "additionalProperties", "prefixItems"}


def type_text(schema: Schema, root: Schema | None = None) -> str:
    """`root` is the schema that holds the definitions, if `schema` is a part of it.

    `name?` is a field that may be absent, and `...` stands for further fields. A definition that
    is used twice, as a recursive one is, is written once as `Name{...}`, and then as `Name`.
    """
    first = _Writer(root or schema, set())
    first.text(schema)
    return _Writer(root or schema, first.repeated).text(schema)


def remarks(path: str, schema: Any, root: Schema, seen: set[str]) -> Iterator[str]:
    """What `type_text` leaves out, at every depth: `rows[].age: In years (minimum=0)`."""
    if not isinstance(schema, dict):
        return
    keyword, options = _options(schema)
    shown = _SHOWN | {keyword}
    if schema.get("format") in _FORMATS:
        shown.add("format")
    if not isinstance(schema.get("items"), list):  # A list is draft 7's form of a tuple.
        shown.add("items")
    rules = ", ".join(
        f"{key}={json.dumps(value, ensure_ascii=False, default=str)}"
        for key, value in schema.items()
        if key not in shown
    )
    words = [*str(schema.get("description") or "").split(), *([f"({rules})"] if rules else [])]
    if words:
        yield f"{path}: {' '.join(words)}"
    fields = list((schema.get("properties") or {}).items())
    yield from (f"{path}.{key}: {type_text(field, root)}" for key, field in fields[_FIELDS:])
    inner = [("", option) for option in options]
    if "$ref" in schema and schema["$ref"] not in seen:
        seen.add(schema["$ref"])
        inner.append(("", target(schema["$ref"], root)))
    inner += [(f".{key}", field) for key, field in fields]
    inner += [(f"[{place}]", item) for place, item in enumerate(schema.get("prefixItems") or ())]
    inner += [("[]", schema.get("items")), (".*", schema.get("additionalProperties"))]
    for step, part in inner:
        yield from remarks(path + step, part, root, seen)


def _options(schema: Schema) -> tuple[str, list[Any]]:
    """The schemas that are written as a union, and the keyword that holds them."""
    for keyword in () if "properties" in schema else ("anyOf", "oneOf", "allOf"):
        if (options := schema.get(keyword)) and (keyword != "allOf" or len(options) == 1):
            return keyword, options
    return "", []


class _Writer:
    def __init__(self, root: Schema, named: set[str]) -> None:
        self.root, self.named = root, named
        self.seen: set[str] = set()
        self.repeated: set[str] = set()

    def text(self, schema: Any, depth: int = 0) -> str:
        if not isinstance(schema, dict) or depth > _DEPTH:
            return "Any"
        if "$ref" in schema:
            return self._definition(schema["$ref"], depth)
        if values := [schema["const"]] if "const" in schema else schema.get("enum"):
            return f"Literal{json.dumps(values, ensure_ascii=False)}"
        kind, (_, options) = schema.get("type"), _options(schema)
        if isinstance(kind, list):
            options = [schema | {"type": each} for each in kind]
        if options:
            return " | ".join(dict.fromkeys(self.text(each, depth + 1) for each in options))
        if kind == "array":
            if fixed := schema.get("prefixItems"):
                return f"tuple[{', '.join(self.text(each, depth + 1) for each in fixed)}]"
            return f"list[{self.text(schema.get('items'), depth + 1)}]"
        if kind == "object" or "properties" in schema:
            return self._object(schema, depth + 1)
        name = _NAMES.get(str(kind), "Any")
        return f"{name} ({schema['format']})" if schema.get("format") in _FORMATS else name

    def _definition(self, pointer: str, depth: int) -> str:
        name = "Self" if pointer == "#" else pointer.rpartition("/")[2]
        if pointer in self.seen:
            self.repeated.add(pointer)
            return name
        self.seen.add(pointer)
        text = self.text(target(pointer, self.root), depth)
        if pointer not in self.named:
            return text
        return f"{name}{text}" if text.startswith("{") else f"{name}({text})"

    def _object(self, schema: Schema, depth: int) -> str:
        fields, others = schema.get("properties"), schema.get("additionalProperties")
        if not fields:
            return "{}" if others is False else f"dict[str, {self.text(others, depth)}]"
        required = set(schema.get("required", ()))
        shown = [
            (key if key.isidentifier() else json.dumps(key, ensure_ascii=False))
            + ("" if key in required or (isinstance(field, dict) and "default" in field) else "?")
            + f": {self.text(field, depth)}"
            for key, field in list(fields.items())[:_FIELDS]
        ]
        is_open = others not in (None, False) or len(fields) > _FIELDS
        return f"{{{', '.join([*shown, *(['...'] if is_open else [])])}}}"
