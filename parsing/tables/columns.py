"""A column's cells as numbers, dates or text. The whole column decides what a cell means."""

import re
import unicodedata
from contextlib import suppress
from datetime import date
from typing import Any, NamedTuple

from mullover.parsing.errors import LineError

SPREADSHEET_ERROR = re.compile(r"#(?:N/A|(?:DIV/0|VALUE|REF|NUM|NULL)!|NAME\?|#{2,})")
EITHER = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")
COMMA = re.compile(r"(?:\d+|\d{1,3}(?:[. \xa0\u202f]\d{3})+),\d+|\d{1,3}(?:\.\d{3}){2,}")
POINT = re.compile(r"(?:\d+|\d{1,3}(?:,\d{3})+)\.\d+|\d{1,3}(?:,\d{3}){2,}")
_MISSING = {"na", "n/a", "nan", "null", "none", "-", "–", "—"}
_UNIT = r"[$€£¥￥%元]|USD|EUR|GBP|CNY"
_NUMBER = re.compile(
    rf"(?P<open>\()?(?P<sign>[-−+])?(?:(?P<before>{_UNIT})\s?)?(?P<inner>[-−])?"
    r"(?P<digits>[.,]?\d(?:[\d.,．]|[\s'’](?=\d{3}))*+)(?P<power>[eE][-+]?\d{1,2})?"
    rf"(?P<minus>-)?(?:\s?(?P<after>{_UNIT}))?(?(open)\))"
)
_PLAIN = re.compile(r"-?(?:0|[1-9][0-9]{0,14})(?:\.[0-9]+)?")
_WITH_POINT = re.compile(r"(?:\d*|[1-9]\d{0,2}(?:,\d\d\d?)*,\d{3})(?:\.\d+)?")
_GROUPED = re.compile(r"[1-9]\d{0,2}(?:[\s'’]\d{3})+(?:[.,]\d+)?")
_DATE = re.compile(r"(\d{1,4})[-/.年] ?(\d\d?)[-/.月] ?(\d{1,4})日?((?:[ T]\d\d:\d\d(?::\d\d)?)?)")
_SWAPPED = str.maketrans(",.", ".,")


class Column(NamedTuple):
    name: str
    kind: str  # As SQL names it.
    values: list[Any]


def read_column(
    name: str, cells: list[str], lines: list[int], delimiter: str, notes: list[str]
) -> Column:
    distinct = [cell for cell in dict.fromkeys(cells) if cell]
    missing = {c for c in distinct if c.lower() in _MISSING or SPREADSHEET_ERROR.fullmatch(c)}
    given = [cell for cell in distinct if cell not in missing]
    try:
        values = _numbers(name, given, delimiter, notes) or _dates(name, given, notes)
    except _Unclear as unclear:
        cause = f"{unclear} in the column {name} can be read in two ways"
        fix = "Write its numbers as 1250 or 1.2500"
        raise LineError(lines[cells.index(str(unclear))], cause, fix) from None
    if not values:
        return Column(name, "TEXT", [cell or None for cell in cells])
    if missing:
        notes.append(f"In {name}, NULL stands for {', '.join(sorted(missing))}.")
    kinds = set(map(type, values.values()))
    kind = "REAL" if float in kinds else "INTEGER"
    if str in kinds:
        kind = "TEXT" if len(kinds) == 1 else "NUMERIC"
    return Column(name, kind, list(map(values.get, cells)))


class _Unclear(Exception):
    pass


def _numbers(name: str, cells: list[str], delimiter: str, notes: list[str]) -> dict[str, Any]:
    """Empty unless most are numbers. An id with a leading zero or too many digits is none."""
    if delimiter != ";" and all(map(_PLAIN.fullmatch, cells)):
        return {cell: float(cell) if "." in cell else int(cell) for cell in cells}
    if 2 * sum(1 for cell in cells[:100] if _NUMBER.fullmatch(cell)) < len(cells[:100]):
        return {}
    found = [match for match in map(_NUMBER.fullmatch, cells) if match]
    if len(units := {match["before"] or match["after"] for match in found} - {None}) > 1:
        notes.append(f"{name} is text, since it mixes {' and '.join(sorted(units))}.")
        return {}
    comma = _has_decimal_comma(found, delimiter)
    values: dict[str, Any] = {}
    for match in found:
        digits = unicodedata.normalize("NFKC", match["digits"])
        digits = digits.translate(_SWAPPED) if comma else digits
        digits = re.sub(r"[\s'’]", "", digits) if _GROUPED.fullmatch(digits) else digits
        if re.match(r"0\d|\d{19}", digits) or not _WITH_POINT.fullmatch(digits):
            return {}
        if match["sign"] == "+" and re.fullmatch(r"\d{8,}", digits):  # A telephone number.
            return {}
        text = digits.replace(",", "") + (match["power"] or "")
        value = int(text) if text.isdigit() and len(text) < 19 else float(text)
        negative = match["sign"] in ("-", "−") or any(match.group("open", "inner", "minus"))
        values[match[0]] = -value if negative else value
    if others := [cell for cell in cells if cell not in values]:
        notes.append(f"{name} also holds text, such as {others[0][:40]!r}, which is no number.")
        values.update(zip(others, others, strict=True))
    if units:
        notes.append(f"{name} is in {units.pop()}.")
    return values


def _has_decimal_comma(found: list[re.Match[str]], delimiter: str) -> bool:
    unclear = [match[0] for match in found if EITHER.fullmatch(match["digits"])]
    clear = [match["digits"] for match in found if not EITHER.fullmatch(match["digits"])]
    commas, points = (any(map(style.fullmatch, clear)) for style in (COMMA, POINT))
    if unclear and commas == points and (commas or delimiter == ";"):
        raise _Unclear(unclear[0])
    if commas and points:
        raise _Unclear(next(match[0] for match in found if COMMA.fullmatch(match["digits"])))
    return commas


def _dates(name: str, cells: list[str], notes: list[str]) -> dict[str, Any]:
    """As 2024-03-05, which sorts and which SQL's functions read, if just one reading fits all."""
    if not cells or not all(map(_DATE.fullmatch, cells)):
        return {}
    parts = [match.groups() for match in map(_DATE.fullmatch, cells) if match]
    readings = []
    for order in ((0, 1, 2), (2, 1, 0), (2, 0, 1)):
        if all(len(each[order[0]]) == 4 for each in parts):
            with suppress(ValueError):
                readings.append([f"{date(*(int(p[at]) for at in order))}{p[3]}" for p in parts])
    if not readings:
        return {}
    if readings[0] != readings[-1]:
        notes.append(f"{name} is as written: {cells[0]} may have its day or its month first.")
        return {}
    return dict(zip(cells, readings[0], strict=True))
