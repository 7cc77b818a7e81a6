"""The rows of a JSON or JSON Lines file."""

import json
import re
from collections.abc import Iterator

from mullover.evals.task_files.rows import ANY_TASK_NAME, Integer, Real, Row, column_name
from mullover.parsing.errors import LineError

MAX_NESTING = 50

_FORM = 'Write each task as {"task": "...", "answer": "..."}'
_BRACKET_OR_STRING = re.compile(r'[\[\]{}\n]|"(?:[^"\\\n]|\\.)*+"?')
_GROUPS = ("paragraphs", "qas", "qa_pairs")
_NOT_SPACE = re.compile(r"\S")


def json_rows(text: str, task_names: tuple[str, ...] = ANY_TASK_NAME) -> Iterator[Row]:
    """Objects one after another, in a list, or in the one list of an enclosing object."""
    lines = iter(_object_lines(text))
    decoder = json.JSONDecoder(
        object_pairs_hook=lambda fields: Row(next(lines), fields),
        # Numbers stay as written, however long. NaN is how pandas writes an empty cell.
        parse_int=Integer,
        parse_float=Real,
        parse_constant=lambda name: None if name == "NaN" else name,
    )
    line, start, end = 1, 0, 0
    while found := _NOT_SPACE.search(text, end):
        line += text.count("\n", start, found.start())
        start = found.start()
        try:
            value, end = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            # A line that was cut short is noticed only on the next one.
            cut = error.lineno == line + 1 and error.colno == 1
            raise LineError(
                line if cut else error.lineno,
                f"this is not valid JSON ({error.msg.removesuffix(' at')})",
                "Close every bracket and double quote, and remove comments and trailing commas",
            ) from None
        for row in _unwrap(value, line, task_names):
            yield from _questions(row)


def _object_lines(text: str) -> list[int]:
    """The line on which each object opens, in the order that the decoder finishes them."""
    line = 1
    opened: list[int] = []
    closed: list[int] = []
    for found in _BRACKET_OR_STRING.finditer(text):
        token = found[0]
        if token == "\n":
            line += 1
        elif token in ("{", "["):
            opened.append(line)
            if len(opened) > MAX_NESTING:
                raise LineError(line, f"values are nested more than {MAX_NESTING} deep", _FORM)
        elif token in ("}", "]") and opened:
            first = opened.pop()
            if token == "}":
                closed.append(first)
    return closed


def _unwrap(value: object, line: int, task_names: tuple[str, ...]) -> Iterator[Row]:
    if isinstance(value, Row) and not any(column_name(k) in task_names for k, _ in value.fields):
        lists = [
            (name, item)
            for name, item in value.fields
            if isinstance(item, list)
            and column_name(name) not in _GROUPS
            and any(isinstance(entry, Row) for entry in item)
        ]
        if len(lists) > 1:
            cause = f"several lists could hold the tasks: {', '.join(name for name, _ in lists)}"
            raise LineError(line, cause, "Keep one list in a file")
        if lists:
            value = lists[0][1]
        elif value.fields and all(isinstance(item, Row) for _, item in value.fields):
            value = [item for _, item in value.fields]  # Each under its id.
    for number, item in enumerate(value if isinstance(value, list) else [value], start=1):
        if not isinstance(item, Row):
            what = f"item {number} of the list" if isinstance(value, list) else "this"
            raise LineError(line, f"{what} is not an object", _FORM)
        yield item


def _questions(row: Row) -> Iterator[Row]:
    """SQuAD and DROP nest several questions under one passage. Each gets the fields around it."""
    group = row.get(*_GROUPS)
    if not isinstance(group, list) or not all(isinstance(item, Row) for item in group):
        yield row
        return
    shared = [field for field in row.fields if field[1] is not group]
    for item in group:
        yield from _questions(Row(item.line, item.fields + shared))
