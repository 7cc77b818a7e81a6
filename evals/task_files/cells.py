"""A cell's value as text, or as a list."""

import ast
import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress

from mullover.evals.task_files.json_rows import json_rows
from mullover.evals.task_files.rows import Row
from mullover.parsing.errors import LineError
from mullover.parsing.text import plain as plain_json

_SURROGATE = re.compile("[\ud800-\udfff]")
_QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_ITEM = re.compile(rf"{_QUOTED}|-?[\d.]++")
_LIST = re.compile(rf"\[\s*+(?:(?:{_ITEM.pattern})[,\s]*+)++\]")


def cell_text(value: object, name: str, line: int) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if not isinstance(value, str | None):
        raise LineError(line, f"{name!r} is a list or an object", "Give one text or number")
    if _SURROGATE.search(value or ""):
        raise LineError(line, f"{name!r} holds half a character", r"Fix its \u escape")
    return (value or "").strip()


def named_texts(fields: Iterable[tuple[str, object]]) -> Iterator[tuple[str, str]]:
    """Each cell as text, whatever it holds. The field `b` of an object `a` is named `a.b`."""
    for name, value in fields:
        if isinstance(value, Row):
            yield from named_texts((f"{name}.{inner}", item) for inner, item in value.fields)
        else:
            yield plain_json(name.strip()), plain_json(_any_text(value))


def _any_text(value: object) -> str:
    if isinstance(value, Row):
        return "{" + ", ".join(f"{name}: {_any_text(item)}" for name, item in value.fields) + "}"
    if isinstance(value, list):
        return ", ".join(map(_any_text, value))
    return str(value).lower() if isinstance(value, bool) else str(value or "").strip()


def unpacked(value: object) -> object:
    """The list or object that JSON, Python or NumPy wrote into a table's cell, else `value`."""
    if not isinstance(value, str) or not value.startswith(("[", "{")):
        return value
    # Text that only starts with a bracket stays text.
    with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        if _LIST.fullmatch(value):
            return [ast.literal_eval(v) if v[0] in "'\"" else v for v in _ITEM.findall(value)]
        # Outside quoted text, NumPy's array(['a'], dtype=object) is a list.
        plain = re.sub(rf"({_QUOTED})|\barray\(|,\s*dtype=\w+\)", lambda m: m[1] or "", value)
        row: Row = next(json_rows(json.dumps({"task": ast.literal_eval(plain)})))
        return row.get("task")
    return value
