"""Task files: JSON Lines, JSON, CSV and TSV."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from mullover.evals.decoding import decode
from mullover.evals.json_rows import json_rows
from mullover.evals.rows import ANSWER_NAMES, TASK_NAMES, LineError, Row, column_name
from mullover.evals.table_rows import table_rows

MAX_BYTES = 50_000_000

_SURROGATE = re.compile("[\ud800-\udfff]")


@dataclass(frozen=True)
class Task:
    task: str
    expected: str | None
    """None where the file gives no answer, which leaves the grading to a judge."""


def read_tasks(path: str | Path) -> list[Task]:
    """Every task in the file, in order.

    The task stands under `task`, `question` or `input`, and its answer under `answer`,
    `expected` or `target`, in any letter case. Other columns are ignored. A file may hold 50 MB,
    JSON may nest 50 deep, and a table's cell may hold 131,072 characters.

    Raises ValueError, with the line and the fix, for a file that is broken, ambiguous or empty,
    and OSError for one that cannot be opened.
    """
    path = Path(path)
    with path.open("rb") as file:
        data = file.read(MAX_BYTES + 1)
    if len(data) > MAX_BYTES:
        raise ValueError(f"{path}: the file is larger than {MAX_BYTES:,} bytes. Split it.")
    try:
        tasks = [_task(row) for row in _rows(decode(data), path.suffix.lower())]
        if not tasks:
            raise LineError(1, "the file holds no tasks", "Add at least one")
    except LineError as error:
        raise ValueError(f"{path}, {error}") from None
    return tasks


def _rows(text: str, suffix: str) -> Iterable[Row]:
    # Pasted from a chat. The fence's line stays, empty, so that line numbers hold.
    if fence := re.match(r"```\w*(?=\n)", text):
        text = text[fence.end() :].rstrip().removesuffix("```")
    if not text.strip():
        return []
    if suffix in (".json", ".jsonl", ".ndjson") or re.match(r'\s*+\[?\s*+\{\s*+"', text):
        return json_rows(text)
    return table_rows(text, "\t" if suffix == ".tsv" else ",")


def _task(row: Row) -> Task:
    task, expected = _field(row, TASK_NAMES), _field(row, ANSWER_NAMES)
    if task is None:
        fix = "Give it under task, question or input, or remove the row"
        raise LineError(row.line, "the task is missing or empty", fix)
    # GSM8K gives a worked solution, with the result after #### on its last line.
    if expected and (result := re.search(r"(?<!#)#### *+([^#\n]++)\Z", expected)):
        expected = result[1]
    return Task(task, expected)


def _field(row: Row, names: tuple[str, ...]) -> str | None:
    found: dict[str, str] = {}
    for name, value in row.fields:
        if value is None or column_name(name) not in names:
            continue
        if isinstance(value, bool):
            value = str(value).lower()
        if not isinstance(value, str):
            raise LineError(row.line, f"{name!r} is a list or an object", "Give one text or number")
        if _SURROGATE.search(value):
            raise LineError(row.line, f"{name!r} holds half a character", r"Fix its \u escape")
        if value.strip():
            found[value.strip()] = name
    if len(found) > 1:
        cause = f"both {' and '.join(map(repr, found.values()))} could be the {names[0]}"
        raise LineError(row.line, cause, "Rename or remove one")
    return next(iter(found), None)
