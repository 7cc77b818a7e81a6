"""Reading a reply as a value of a user's type."""

import json
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from pydantic import PydanticUserError, TypeAdapter, ValidationError

from mullover.parsing.errors import FormatError
from mullover.parsing.lenient_json import find_object, read_value, unfenced
from mullover.parsing.text import plain

OutputType = Any  # Anything that pydantic's TypeAdapter takes.

_KEY = "value"


class Typed:
    """A type, with its JSON schema, unless that is given. `argument` names it in an error."""

    def __init__(
        self, kind: OutputType, argument: str, schema: dict[str, Any] | None = None
    ) -> None:
        try:
            self._adapter: TypeAdapter[Any] = TypeAdapter(kind)
            self.schema = self._adapter.json_schema() if schema is None else schema
        except PydanticUserError as error:
            raise TypeError(
                f"{argument} must be a type that pydantic can read from JSON, not {kind!r}: "
                f"{error.message}"
            ) from error
        root = dict(self.schema)
        definitions = {"$defs": root.pop("$defs")} if "$defs" in root else {}
        if root.get("$ref", "").startswith("#/$defs/"):
            root = self.schema["$defs"][root["$ref"].rpartition("/")[2]]
        self.is_object = root.get("type") == "object"
        if not self.is_object:
            root = {"type": "object", "properties": {_KEY: root}, "required": [_KEY]}
            root["additionalProperties"] = False
        # For a provider's JSON mode, which needs an object at the root.
        self.object_schema: dict[str, Any] = definitions | root

    def read(self, text: str) -> Any:
        """The first reading of `text` that is valid. Raises FormatError with the first's faults."""
        errors = []
        for value in [find_object(text)] if self.is_object else _readings(text):
            try:
                return self._adapter.validate_json(json.dumps(value))
            except ValidationError as error:
                errors.append(error)
        faults = (f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in errors[0].errors())
        raise FormatError("; ".join(faults).lstrip(": ")) from errors[0]

    def read_json(self, text: str) -> Any:
        """`read`, as plain JSON."""
        return plain(self._adapter.dump_python(self.read(text), mode="json"))


def _readings(text: str) -> Iterator[Any]:
    """The text as JSON, as a string, and as prose around one block of code or around an object."""
    with suppress(FormatError):
        yield from _unwrapped(read_value(unfenced(text)))
    yield text.strip()
    with suppress(FormatError):
        if text.count("```") == 2:
            block = text[text.index("```") : text.rindex("```") + 3]
            yield from _unwrapped(read_value(unfenced(block)))
        elif "[" not in text.partition("{")[0]:  # An item must not stand for its list.
            yield from _unwrapped(find_object(text))


def _unwrapped(value: Any) -> list[Any]:
    return [value[_KEY], value] if isinstance(value, dict) and value.keys() == {_KEY} else [value]
