"""Answers that are dates, as a spreadsheet saves them."""

import re
from contextlib import suppress
from datetime import date, timedelta

from mullover.evals.task_files.choices import read_choices
from mullover.evals.task_files.rows import ANY_TASK_NAME, Row, answer_cells
from mullover.parsing.errors import LineError

_DOTTED = re.compile(r"(\d\d?)\. ?(\d\d?)\. ?([12]\d{3})\.?(?: 0?0:00(?::00)?)?")
_DATE = re.compile(r"\d{4}[-/.年]\d\d?[-/.月]\d\d?日?|\d\d?[-/.]\d\d?[-/.]\d{4}")
_SERIAL = re.compile(r"([1-6]\d{4})(?:\.0+)?")  # From 1927 to 2091.
_ASKS_FOR_DATE = re.compile(
    r"(?i)\b(?:what|which)(?: is| was)?(?: the)? date\b|^when (?:is|was|did|does|will)\b"
    r"|日期是|哪一?天|几月几[日号]"
)


def write_dates_plainly(rows: list[Row]) -> None:
    """Rewrite answers such as 05.03.2024 as 2024-03-05. The others say which part is the day."""
    dotted = [
        (row, at, cell, days)
        for row, at, cell in answer_cells(rows)
        if (days := _readings(cell)) and not read_choices(row)
    ]
    orders = {order for *_, days in dotted if len(days) == 1 for order in days}
    for row, at, cell, days in dotted:
        meant = {day for order, day in days.items() if order in orders} or set(days.values())
        if len(meant) > 1:
            cause = f"the date {cell!r} can be read in two ways"
            raise LineError(row.line, cause, f"Write it as {' or '.join(days.values())}")
        row.fields[at] = (row.fields[at][0], meant.pop())


def _readings(cell: str) -> dict[str, str]:
    days = {}
    if found := _DOTTED.fullmatch(cell.strip()):
        first, second, year = map(int, found.groups())
        for order, month, day in [("day first", second, first), ("month first", first, second)]:
            with suppress(ValueError):
                days[order] = date(year, month, day).isoformat()
    return days


def check_serial_numbers(rows: list[Row], notes: list[str]) -> None:
    """A date that has lost its format is a count of days, which nothing tells from a number."""
    answers = [(row, cell) for row, _, cell in answer_cells(rows)]
    serials = [(row, int(found[1])) for row, cell in answers if (found := _SERIAL.fullmatch(cell))]
    for row, number in serials:
        if _ASKS_FOR_DATE.search(" ".join(str(row.get(*ANY_TASK_NAME)).split())):
            raise _may_be_date(row, number)
    if serials and (len(serials) == len(answers) or any(_DATE.fullmatch(c) for _, c in answers)):
        notes.append(f"Answers of five digits were read as numbers. On {_may_be_date(*serials[0])}")


def _may_be_date(row: Row, number: int) -> LineError:
    day = date(1899, 12, 30) + timedelta(number)
    cause = f"the answer {number} may be a spreadsheet's serial number for the date {day}"
    return LineError(row.line, cause, f'Write the date, or "{number:,}" if it is a number')
