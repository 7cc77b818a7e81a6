"""The records of CSV text, and the table that they hold."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from mullover.parsing.errors import LineError
from mullover.parsing.tables.columns import Column, read_column

MAX_TITLE_LINES = 50
SEP_LINE = re.compile(r'"?sep=([^"\n ])"?[,;\t]*\n', re.IGNORECASE)
TOTALS = ("total", "totals", "grand total", "sum", "合计", "总计")


def split_line(line: str, delimiter: str) -> list[str]:
    return next(csv.reader([line[:20_000]], delimiter=delimiter, skipinitialspace=True))


def read_records(lines: list[str], start: int, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(lines[start:], delimiter=delimiter, skipinitialspace=True, strict=True)
    line = start + 1
    try:
        for cells in reader:
            yield line, [cell.strip() for cell in cells]
            line = start + reader.line_num + 1
    except csv.Error as error:
        raise LineError(
            line,
            f"a cell is badly quoted or too long ({error})",
            'Quote the whole cell and double each quote in it, as in "say ""hi"""',
        ) from None


class Table(NamedTuple):
    columns: list[Column]
    notes: list[str]  # What was left out, and how cells were read.


def read_table(text: str) -> Table:
    """A table whose columns may have any names."""
    declared = SEP_LINE.match(text)
    lines = io.StringIO(text).readlines()
    delimiter = declared[1] if declared else _delimiter(lines[:MAX_TITLE_LINES])
    start, notes = _header_line(lines, int(bool(declared)), delimiter), []
    if above := " ".join("".join(lines[bool(declared) : start]).replace(delimiter, " ").split()):
        notes.append(f"Above the header, and not in the table: {above[:300]}")
    records = read_records(lines, start, delimiter)
    header = next(records)[1]
    width, numbers, cells = len(header), list[int](), list[str]()
    for line, row in records:
        if not any(row) or row == header:
            continue
        if len(row) != width:
            if any(row[width:]):
                fix = f"Put double quotes around a cell that holds {delimiter!r}, or add a name"
                raise LineError(line, "this row has more cells than the header has names", fix)
            row = (row + [""] * width)[:width]
        numbers.append(line)
        cells += row
    if (label := next(filter(None, cells[-width:]), "")).casefold().rstrip(":") in TOTALS:
        raise LineError(numbers[-1], f"{label!r} looks like a total, not a record", "Remove it")
    columns, taken = [], set()
    for at, written in enumerate(header):
        name, values = " ".join(written.split()) or f"column_{at + 1}", cells[at::width]
        while name.lower() in taken:
            name += "_"
        if written or any(values):
            taken.add(name.lower())
            columns.append(read_column(name, values, numbers, delimiter, notes))
    return Table(columns, notes)


def _delimiter(head: list[str]) -> str:
    """The one that gives most lines the same number of cells. Text holds commas most often."""

    def agreement(mark: str) -> tuple[int, int]:
        widths = Counter(len(split_line(line, mark)) for line in head if mark in line)
        return max(((count, width) for width, count in widths.items() if width > 1), default=(0, 0))

    best = max("\t;|,", key=agreement)
    return best if 2 * agreement(best)[0] > sum(bool(line.strip()) for line in head) else ","


def _header_line(lines: list[str], start: int, delimiter: str) -> int:
    """A title fills at most half of the table's width. An index column may have no name."""
    head = list(islice(read_records(lines, start, delimiter), MAX_TITLE_LINES))
    filled = [(line, row, sum(map(bool, row))) for line, row in head if any(row)]
    if not filled:
        raise LineError(1, "there is no table", "Start with a line of column names")
    width = Counter(count for *_, count in reversed(filled)).most_common(1)[0][0]
    line, row = next(
        (line, row) for line, row, count in filled if 2 * (count + (not row[0])) > width
    )
    if all(re.fullmatch(r"[-\d.,]*", cell) for cell in row):
        raise LineError(line, "the first row holds only numbers", "Add a line of column names")
    return line - 1
