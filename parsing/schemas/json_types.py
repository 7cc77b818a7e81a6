"""What a JSON schema says of a value's parts. The empty schema is a type that is not known."""

import re
from collections import defaultdict
from typing import Any

Schema = dict[str, Any]

_KINDS = {bool: "boolean", int: "integer", float: "number", str: "string", type(None): "null"}
_COMPOSED = {"allOf", "patternProperties", "unevaluatedProperties", "if", "dependentSchemas"}


def target(pointer: str, root: Schema) -> Schema:
    """What a `$ref` names within `root`."""
    base, *path = pointer.split("/")
    found: Any = root if base == "#" else {}
    for key in path:
        found = found.get(key.replace("~1", "/").replace("~0", "~"))
        if not isinstance(found, dict):
            return {}
    return dict(found)


def schema_of(*values: Any) -> Schema:
    """The type that these JSON values have between them."""
    kinds = dict.fromkeys(_KINDS[type(value)] for value in values if type(value) in _KINDS)
    options: list[Schema] = [{"type": kind} for kind in kinds]
    if lists := [value for value in values if isinstance(value, list)]:
        options.append({"type": "array", "items": schema_of(*(i for each in lists for i in each))})
    if objects := [value for value in values if isinstance(value, dict)]:
        fields = defaultdict(list)
        for key, value in (pair for each in objects for pair in each.items()):
            fields[key].append(value)
        options.append(
            {
                "type": "object",
                "properties": {key: schema_of(*found) for key, found in fields.items()},
                "required": [key for key, found in fields.items() if len(found) == len(objects)],
                "additionalProperties": False,
            }
        )
    return _any_of(options) or {}


def field_of(schema: Schema, key: str, root: Schema) -> Schema | None:
    """The type of a field or index, or None if no value of this type can have it."""
    found = []
    for option in _options(schema, root):
        if _is_open(option):
            return {}
        if option["type"] == "array" and re.fullmatch(r"-?\d{1,9}", key):
            fixed = option.get("prefixItems", ())
            found.append(fixed[int(key)] if 0 <= int(key) < len(fixed) else _element(option))
        elif option["type"] == "object":
            fields, others = option.get("properties") or {}, option.get("additionalProperties")
            if key in fields:
                found.append(fields[key])
            elif others is not False and (others is not None or not fields):
                found.append(others)
    return _any_of(found)


def element_of(schema: Schema, root: Schema) -> Schema | None:
    """The type of a list's elements, or None if no value of this type is a list."""
    options = _options(schema, root)
    if any(map(_is_open, options)):
        return {}
    return _any_of([_element(option) for option in options if option["type"] == "array"])


def is_text(schema: Schema, root: Schema) -> bool:
    return {option.get("type") for option in _options(schema, root)} - {"null"} == {"string"}


def _is_open(option: Schema) -> bool:
    """Text may hold JSON, which references read."""
    return option.get("type", "string") == "string" or not _COMPOSED.isdisjoint(option)


def _element(array: Schema) -> Any:
    fixed = array.get("prefixItems", ())
    whole = fixed and array.get("maxItems") == len(fixed)
    return _any_of([*fixed, *([] if whole else [array.get("items")])])


def _any_of(options: list[Any]) -> Schema | None:
    known = [option if isinstance(option, dict) else {} for option in options]
    return {"anyOf": known} if len(known) > 1 else next(iter(known), None)


def _options(schema: Schema, root: Schema) -> list[Schema]:
    """The members of a union, without `$ref`s."""
    found: list[Schema] = []
    waiting: list[Any] = [schema]
    seen = set()
    while waiting:
        if not isinstance(each := waiting.pop(), dict):
            found.append({})
        elif options := each.get("anyOf") or each.get("oneOf"):
            waiting += [{}] if "properties" in each else reversed(options)
        elif "$ref" in each:
            if "properties" in each:
                found.append({})
            elif each["$ref"] not in seen:
                seen.add(each["$ref"])
                waiting.append(target(each["$ref"], root))
        elif isinstance(each.get("type"), list):
            waiting += [each | {"type": kind} for kind in each["type"]]
        else:
            found.append(each)
    return found
