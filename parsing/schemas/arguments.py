"""Fitting a model's arguments to a tool's JSON schema, without guessing."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

import regex
from jsonschema import Draft202012Validator
from jsonschema.exceptions import ValidationError, best_match
from jsonschema.validators import extend, validator_for
from referencing import Registry

from mullover.parsing.errors import FormatError
from mullover.parsing.lenient_json import read_value
from mullover.parsing.text import as_text, clip, plain

_COMBINED = ("allOf", "anyOf", "oneOf")
_SUBSCHEMAS = (*_COMBINED, "items", "additionalProperties")


class Parameters:
    def __init__(self, schema: dict[str, Any]) -> None:
        self.schema = schema
        self.properties: dict[str, Any] = schema.get("properties") or {}
        self.required: list[str] = schema.get("required") or []
        kind = extend(validator_for(schema, Draft202012Validator), {"pattern": _pattern})  # type: ignore[no-untyped-call]
        # An empty registry, so that a $ref is never fetched.
        self._validator = kind(schema, registry=Registry())

    def sole(self) -> str | None:
        """The parameter that one bare value fills."""
        names = self.required or list(self.properties)
        return names[0] if len(names) == 1 else None

    def fit(
        self, arguments: dict[str, Any], unknown_yet: Callable[[Any], bool] = lambda value: False
    ) -> dict[str, Any]:
        """`arguments`, converted where nothing is lost. Raises FormatError with every fault.

        Values that are `unknown_yet`, as references in a plan are, pass.
        """
        try:
            fitted: dict[str, Any] = _convert(plain(arguments), self.schema)
        except ValueError as error:
            raise FormatError(str(error)) from error
        faults = [f"there is no argument {k!r}" for k in fitted if not _takes(self.schema, k)]
        for found in self.errors(fitted):
            found = best_match([found])
            if found.absolute_path and unknown_yet(found.instance):
                continue
            if _is_long_number(found.instance) and types_of(found.schema) & {"integer", "number"}:
                continue
            where = ".".join(map(str, found.absolute_path))
            faults.append(clip(f"{where}: {found.message}" if where else found.message, 300))
        if faults:
            raise FormatError("; ".join(faults[:10]))
        return fitted

    def errors(self, arguments: Any) -> Iterator[ValidationError]:
        # A pattern that cannot be read here is no fault of the call: the tool's own check applies.
        with suppress(re.error):
            yield from self._validator.iter_errors(arguments)

    def with_defaults(self, arguments: dict[str, Any]) -> dict[str, Any]:
        fields = (item for item in self.properties.items() if isinstance(item[1], dict))
        return {name: field["default"] for name, field in fields if "default" in field} | arguments

    def closed_schema(self) -> dict[str, Any]:
        """For constrained decoding, which would otherwise allow made-up arguments."""
        return {"type": "object", "properties": {}, "additionalProperties": False, **self.schema}


def object_schema(schema: dict[str, Any]) -> dict[str, Any]:
    """A tool's schema, with the parts that may go without saying but that providers insist on."""
    given = {k: v for k, v in schema.items() if v is not None or k in ("default", "const")}
    given.setdefault("type", "object")
    given.setdefault("properties", {})
    return dict(_with_items(given))


def _with_items(schema: Any) -> Any:
    if isinstance(schema, list):
        return [_with_items(each) for each in schema]
    if not isinstance(schema, dict):
        return schema
    inner = {key: _with_items(schema[key]) for key in _SUBSCHEMAS if key in schema}
    if isinstance(fields := schema.get("properties"), dict):
        inner["properties"] = {name: _with_items(field) for name, field in fields.items()}
    if schema.get("type") == "array" and "items" not in schema:
        inner["items"] = {}
    return schema | inner


def _takes(schema: Any, name: str) -> bool:
    """Whether the schema provides for this argument. The validator checks its value."""
    if not isinstance(schema, dict):
        return False
    if name in (schema.get("properties") or ()) or name in (schema.get("required") or ()):
        return True
    if schema.get("additionalProperties") not in (None, False) or schema.get("patternProperties"):
        return True
    return any(_takes(part, name) for key in _COMBINED for part in schema.get(key) or ())


def _pattern(validator: Any, pattern: str, value: Any, schema: Any) -> Iterator[ValidationError]:
    """Schemas use ECMAScript's patterns, of which `re` lacks Unicode properties and more."""
    with suppress(regex.error):
        if isinstance(value, str) and not regex.search(pattern, value):
            yield ValidationError(f"{value!r} does not match {pattern!r}")


def _is_long_number(value: Any) -> bool:
    """One past 64 bits, which is kept as text, and which the tool's own schema converts back."""
    return isinstance(value, str) and bool(re.fullmatch(r"-?\d{19,}", value))


def _options(schema: Any) -> list[dict[str, Any]]:
    if not isinstance(schema, dict):
        return []
    return [
        o for o in schema.get("anyOf") or schema.get("oneOf") or [schema] if isinstance(o, dict)
    ]


def types_of(schema: Any) -> set[str]:
    kinds: list[Any] = [option.get("type") for option in _options(schema)]
    if None in kinds:
        return set()
    return {name for kind in kinds for name in (kind if isinstance(kind, list) else [kind])}


def _convert(value: Any, schema: Any) -> Any:
    if not (types := types_of(schema)):
        return value
    if isinstance(value, str) and "string" not in types:
        value = _from_text(value)
    if (
        isinstance(value, float)
        and value.is_integer()
        and types & {"integer", "number"} == {"integer"}
    ):
        value = int(value)
    if type(value) in (int, float) and "string" in types and not types & {"integer", "number"}:
        return as_text(value)
    shapes = [option for option in _options(schema) if {"items", "properties"} & option.keys()]
    if len(shapes) == 1 and isinstance(value, list):
        return [_convert(item, shapes[0].get("items")) for item in value]
    if len(shapes) == 1 and isinstance(value, dict):
        fields, required = shapes[0].get("properties") or {}, shapes[0].get("required") or ()
        # A null for an optional argument that cannot be null means "leave it out".
        absent = {
            name
            for name, field in fields.items()
            if name not in required and "null" not in (types_of(field) or {"null"})
        }
        converted = ((name, _convert(item, fields.get(name))) for name, item in value.items())
        return {name: item for name, item in converted if item is not None or name not in absent}
    return value


def _from_text(text: str) -> Any:
    try:
        return read_value(re.sub(r"\A\s*\+(?=\d)", "", text))
    except FormatError:
        return text  # The validator says what is wrong with it.
