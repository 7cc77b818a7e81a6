"""Tools as the Python functions that a program calls."""

import keyword
import re
import unicodedata
from collections.abc import Iterable
from typing import Any, Protocol

from mullover.parsing.schemas.json_types import Schema
from mullover.parsing.schemas.type_text import type_text

_PLAIN_DATA = '# A {...} is a plain dict: write row["id"], not row.id. A key with ? may be absent.'


class Described(Protocol):
    @property
    def name(self) -> str: ...
    @property
    def description(self) -> str: ...
    @property
    def schema(self) -> Schema: ...
    @property
    def returns(self) -> Schema | None: ...


def python_name(name: str) -> str:
    """`depot.count` gives `depot_count`, `from` gives `from_`, and `库存` stays as it is."""
    # Python reads an identifier in this normal form.
    text = unicodedata.normalize("NFKC", name)
    text = "".join(letter if f"_{letter}".isidentifier() else "_" for letter in text)
    if not text.isidentifier():
        return f"_{text}"
    return f"{text}_" if keyword.iskeyword(text) else text


def signatures(tools: Iterable[Described]) -> str:
    """Each tool's header and docstring. Positional arguments follow the order of its schema."""
    tools = list(tools)
    shown = [_definition(*_signature(tool)) for tool in tools]
    if any("{" in type_text(tool.returns or {}) for tool in tools):
        shown.insert(0, _PLAIN_DATA)
    return "\n\n".join(shown)


def listing(tools: Iterable[Described]) -> str:
    """A line for each tool. A small model that is shown `def` writes the function's body."""
    return "\n".join(
        f"- {header}: {text}" if text else f"- {header}" for header, text in map(_signature, tools)
    )


def _definition(header: str, text: str) -> str:
    text = text.replace('"""', "'''")
    return f'def {header}:\n    """{text}"""' if text else f"def {header}: ..."


def _signature(tool: Described) -> tuple[str, str]:
    required = tool.schema.get("required", ())
    parameters: list[str] = []
    notes = [tool.description.strip()]
    after_optional = False
    for key, given in tool.schema.get("properties", {}).items():
        field: dict[str, Any] = given if isinstance(given, dict) else {}
        text = f"{python_name(key)}: {type_text(field, tool.schema)}"
        if key not in required:
            after_optional = True
            text += f" = {field['default']!r}" if "default" in field else " = ..."
        elif after_optional and "*" not in parameters:
            parameters.append("*")
        parameters.append(text)
        if note := field.get("description"):
            notes.append(f"{python_name(key)}: {' '.join(note.split())}")
    if tool.schema.get("additionalProperties"):
        parameters.append(
            f"**others: {type_text(tool.schema['additionalProperties'], tool.schema)}"
        )
    header = f"{python_name(tool.name)}({', '.join(parameters)}) -> {type_text(tool.returns or {})}"
    return header, re.sub(r"\s*\n", "\n", "\n".join(notes).strip()).replace("\n", "\n    ")
