"""Settings given by name, checked against the context schema of the graph that they are for."""

import json
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

from pydantic import BaseModel, ValidationError, create_model


def read_pairs(pairs: Iterable[str]) -> dict[str, str]:
    """`NAME=VALUE` each. A hyphen in a name is an underscore."""
    values: dict[str, str] = {}
    for pair in pairs:
        name, _, value = pair.partition("=")
        if (name := name.strip().replace("-", "_")) in values or not value.strip():
            raise ValueError(f"Give {name} one value, as {name}=VALUE.")
        values[name] = value.strip()
    return values


def read_values(schema: type[BaseModel], values: Mapping[str, Any]) -> dict[str, Any]:
    """One field at a time, since the graph may hold the schema's other required fields."""
    if unknown := sorted(values.keys() - schema.model_fields.keys()):
        known = ", ".join(schema.model_fields)
        raise ValueError(f"There is no key {unknown[0]!r}; the settings are {known}.")
    return {name: _read(schema, name, value) for name, value in values.items()}


def _read(schema: type[BaseModel], name: str, value: Any) -> Any:
    field = schema.model_fields[name]
    only: Any = {"value": (field.rebuild_annotation(), ...)}
    model = create_model(schema.__name__, __config__=schema.model_config, **only)
    readings = [value]
    with suppress(TypeError, ValueError, RecursionError):
        readings.append(json.loads(value))
    for reading in readings:
        try:
            return dict(model(value=reading))["value"]
        except ValidationError as error:
            fault = error.errors()[0]
    hint = ", written as JSON" if fault["type"] in ("dict_type", "list_type", "model_type") else ""
    raise ValueError(f"{name}: {fault['msg']}{hint}.")
