"""A tool's signature, as every prompt shows it. A program sees it with Python's names."""

import keyword
import re
import unicodedata
from collections.abc import Iterable, Iterator
from typing import Protocol

from mullover.parsing.schemas.json_types import Schema
from mullover.parsing.schemas.type_text import remarks, type_text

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
    shown = [_definition(tool) for tool in tools]
    if any("{" in type_text(tool.returns or {}) for tool in tools):
        shown.insert(0, _PLAIN_DATA)
    return "\n\n".join(shown)


def listing(tools: Iterable[Described]) -> str:
    """A line for each tool. A small model that is shown `def` writes the function's body."""
    return "\n".join(f"- {line(tool, python=True)}" for tool in tools)


def line(tool: Described, *, typed: bool = True, python: bool = False) -> str:
    header = _header(tool, typed, python)
    text = " ".join([*tool.description.split(), "; ".join(_notes(tool, python))]).strip()
    return f"{header}: {text}" if text else header


def parameters(schema: Schema, python: bool = False) -> str:
    """`= ...` marks one that may be left out, and has no stated default."""
    shown: list[str] = []
    after_optional = False
    for key, given in (schema.get("properties") or {}).items():
        field = given if isinstance(given, dict) else {}
        text = f"{python_name(key) if python else key}: {type_text(field, schema)}"
        if key not in (schema.get("required") or ()):
            after_optional = True
            text += f" = {field['default']!r}" if "default" in field else " = ..."
        elif python and after_optional and "*" not in shown:
            shown.append("*")
        shown.append(text)
    if others := schema.get("additionalProperties"):
        shown.append(f"**others: {type_text(others, schema)}")
    return ", ".join(shown)


def _definition(tool: Described) -> str:
    header = _header(tool, typed=True, python=True)
    text = "\n".join([tool.description.strip(), *_notes(tool, python=True)]).strip()
    text = re.sub(r"\s*\n", "\n    ", text).replace('"""', "'''")
    return f'def {header}:\n    """{text}"""' if text else f"def {header}: ..."


def _header(tool: Described, typed: bool, python: bool) -> str:
    name = python_name(tool.name) if python else tool.name
    returns = f" -> {type_text(tool.returns or {})}" if typed and (python or tool.returns) else ""
    return f"{name}({parameters(tool.schema, python)}){returns}"


def _notes(tool: Described, python: bool) -> Iterator[str]:
    schema = tool.schema
    for key, field in (schema.get("properties") or {}).items():
        if isinstance(field, dict):
            if key not in (schema.get("required") or ()):  # The header has its default.
                field = {word: value for word, value in field.items() if word != "default"}
            name = python_name(key) if python else key
            yield from dict.fromkeys(remarks(name, field, schema, set()))
    if python and tool.returns:  # Code uses a result that the model may never see.
        yield from dict.fromkeys(remarks("result", tool.returns, tool.returns, set()))
