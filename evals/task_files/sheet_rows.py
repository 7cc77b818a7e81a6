"""The rows of an Excel workbook."""

import io
import warnings
import zipfile
from datetime import datetime
from typing import Any

import openpyxl

from mullover.evals.task_files.rows import LineError, Row
from mullover.evals.task_files.table_rows import MAX_TITLE_LINES, find_header, no_header, rows_below

MAX_UNPACKED_BYTES = 200_000_000

_Records = list[tuple[int, list[str]]]


def sheet_rows(data: bytes, task_names: tuple[str, ...], notes: list[str]) -> list[Row]:
    """The rows of the first sheet that has a header. A note names the sheets left out."""
    try:
        sheets = _sheets(data)
    except LineError:
        raise
    except Exception as error:  # openpyxl lets those of zipfile and its XML parser through.
        cause = f"this is no readable .xlsx workbook ({error})"
        raise LineError(1, cause, "Save it again as .xlsx or CSV") from error
    for title, records in sheets.items():
        head = [{",": cells} for _, cells in records[:MAX_TITLE_LINES]]
        if header := find_header(head, task_names):
            if others := [name for name in sheets if name != title and sheets[name]]:
                notes.append(f"The tasks are from the sheet {title}. Ignored: {', '.join(others)}.")
            return rows_below(iter(records[header[0] :]), ",")
    raise no_header(task_names)


def _sheets(data: bytes) -> dict[str, _Records]:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        if sum(entry.file_size for entry in archive.infolist()) > MAX_UNPACKED_BYTES:
            raise LineError(1, f"it unpacks to more than {MAX_UNPACKED_BYTES:,} bytes", "Split it")
    sheets: dict[str, _Records] = {}
    with warnings.catch_warnings(action="ignore"):  # About styles and the like, which are not read.
        values, formulas = (
            openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=computed)
            for computed in (True, False)
        )
        both: list[Any]
        for title in [sheet.title for sheet in values.worksheets]:
            both = [values[title], formulas[title]]
            for sheet in both:
                sheet.reset_dimensions()  # Some programs state a wrong size.
            rows = enumerate(zip(*(sheet.iter_rows() for sheet in both), strict=True), 1)
            records = ((line, list(map(_text, *cells))) for line, cells in rows)
            sheets[title] = [record for record in records if any(record[1])]
    return sheets


def _text(cell: Any, source: Any) -> str:
    value = cell.value
    if value is None and source.data_type == "f" and cell.data_type == "n":
        cause = f"the formula in {source.coordinate} has no saved value"
        raise LineError(source.row, cause, "Open the workbook in a spreadsheet and save it")
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, int | float) and cell.number_format.endswith("%"):
        return f"{value * 100:.15g}%"
    if isinstance(value, float):
        return f"{value:.15g}"
    if isinstance(value, datetime):
        return value.isoformat(" ").removesuffix(" 00:00:00")
    return "" if value is None else str(value).strip()
