"""The rows of a CSV or TSV file, as people and spreadsheets save them."""

import io
import re
from collections.abc import Iterable, Iterator

from mullover.evals.task_files.rows import (
    ANSWER_NAMES,
    ANY_ANSWER_NAME,
    TASK_NAMES,
    Row,
    answer_cells,
    column_name,
)
from mullover.parsing.errors import LineError
from mullover.parsing.tables.columns import COMMA, EITHER, POINT, SPREADSHEET_ERROR
from mullover.parsing.tables.records import (
    MAX_TITLE_LINES,
    SEP_LINE,
    TOTALS,
    read_records,
    split_line,
)

_ACCOUNTING = re.compile(r"\([$€£¥]?\d+(?:,\d{3})*(?:\.\d+)?\)|\d[\d.,]*-")
_AROUND_NUMBER = "+-−$€£¥% \xa0\u202f"


def table_rows(text: str, usual_delimiter: str, task_names: tuple[str, ...]) -> list[Row]:
    """The rows below the header. `usual_delimiter` decides where the header shows none."""
    declared = SEP_LINE.match(text)
    lines = io.StringIO(text).readlines()
    delimiters = declared[1] if declared else usual_delimiter + ",;\t|"
    head = [
        {mark: split_line(line, mark) for mark in delimiters} for line in lines[:MAX_TITLE_LINES]
    ]
    if header := find_header(head, task_names):
        start, delimiter = header
        return _with_decimal_points(
            rows_below(read_records(lines, start, delimiter), delimiter), delimiter
        )
    # MMLU is published with no header: a question, four options and a letter.
    if len(first := head[0].get(",", [])) == 6 and first[5] in ("A", "B", "C", "D"):
        return rows_below(
            iter([(0, ["question", *"ABCD", "answer"]), *read_records(lines, 0, ",")]), ","
        )
    raise no_header(task_names)


def rows_below(records: Iterator[tuple[int, list[str]]], delimiter: str) -> list[Row]:
    """`records` are line numbers and cells, with the header first."""
    written = next(records)[1]
    names = [column_name(cell) for cell in written]
    while not names[-1]:  # Spreadsheets pad rows to the widest.
        names.pop()
    rows = []
    for line, cells in records:
        if not any(cells) or [column_name(cell) for cell in cells[: len(names)]] == names:
            continue
        if any(cells[len(names) :]):
            raise LineError(
                line,
                "this row has more cells than the header has names",
                f"Put double quotes around a cell that holds {delimiter!r}, or name the column",
            )
        if _is_full_header([column_name(cell) for cell in cells]):
            raise LineError(line, "a second, different header starts here", "Keep one table a file")
        fields = zip(written[: len(names)], cells + [""] * len(names), strict=False)
        rows.append(
            Row(line, [(name, _cell(column_name(name), cell, line)) for name, cell in fields])
        )
    for name, cell in rows[-1].fields if rows else []:
        if column_name(name) in TASK_NAMES and column_name(str(cell)) in TOTALS:
            raise LineError(rows[-1].line, f"{cell!r} looks like a total, not a task", "Remove it")
    return rows


def _cell(name: str, cell: str, line: int) -> str | None:
    if name in TASK_NAMES + ANSWER_NAMES and SPREADSHEET_ERROR.fullmatch(cell):
        raise LineError(line, f"{cell!r} is a spreadsheet error", "Fix or empty the cell")
    if name in ANSWER_NAMES and _ACCOUNTING.fullmatch(cell):
        cause = f"the answer {cell!r} may be a negative number"
        raise LineError(line, cause, "Write it plainly, as 3 or -3")
    return None if name in ANSWER_NAMES and cell == "NaN" else cell


def _is_full_header(names: list[str]) -> bool:
    return any(name in TASK_NAMES for name in names) and any(name in ANSWER_NAMES for name in names)


def find_header(
    head: Iterable[dict[str, list[str]]], task_names: tuple[str, ...]
) -> tuple[int, str] | None:
    """The header's place and delimiter. `head` has each line's cells by each delimiter."""
    without_answers = None
    for at, readings in enumerate(head):
        named = {
            delimiter: names
            for delimiter, cells in readings.items()
            if (names := set(map(column_name, cells))).intersection(task_names)
        }
        for delimiter, names in named.items():
            if names.intersection(ANY_ANSWER_NAME):
                return at, delimiter
        # A lone "Question" may be a title, so the line after it was tried first.
        if without_answers and all("".join(cells).strip() for cells in readings.values()):
            break
        if named and not without_answers:
            without_answers = at, next(iter(named))
    return without_answers


def no_header(task_names: tuple[str, ...]) -> LineError:
    return LineError(
        1,
        f"none of the first {MAX_TITLE_LINES} lines names a {' or '.join(task_names[:3])} column",
        "Add a header such as task,answer, or name your columns with --template",
    )


def _with_decimal_points(rows: list[Row], delimiter: str) -> list[Row]:
    """Rewrite answers such as 1.250,5 as 1250.5. The other answers say what 1,250 means."""
    numbers = [(row, at, cell, cell.strip(_AROUND_NUMBER)) for row, at, cell in answer_cells(rows)]
    clear = [digits for *_, digits in numbers if not EITHER.fullmatch(digits)]
    commas, points = (any(map(style.fullmatch, clear)) for style in (COMMA, POINT))
    for row, at, cell, digits in numbers:
        if EITHER.fullmatch(digits):
            unclear, comma = delimiter == ";" and commas == points, commas
        else:
            comma = bool(COMMA.fullmatch(digits))
            # Only semicolons show a decimal-comma locale: elsewhere 2,5 may be a list.
            unclear = comma and "," in digits and delimiter != ";"
        if unclear:
            raise LineError(
                row.line,
                f"the answer {cell!r} can be read in two ways",
                "Write it as 1250 or 1.2500 if it is a number, or as 2, 5 if it is a list",
            )
        if comma and delimiter == ";":
            plain = re.sub(r"[.\s]", "", digits).replace(",", ".")
            row.fields[at] = (row.fields[at][0], cell.replace(digits, plain))
    return rows
