"""The rows of an Excel workbook."""

import io
import warnings
import zipfile
from typing import Any

import openpyxl

from mullover.evals.task_files.rows import Row, answer_cells
from mullover.evals.task_files.sheet_cells import Unclear, formatted
from mullover.evals.task_files.table_rows import find_header, no_header, rows_below
from mullover.parsing.errors import LineError
from mullover.parsing.tables.records import MAX_TITLE_LINES

MAX_UNPACKED_BYTES = 200_000_000

_Records = list[tuple[int, list[str]]]


def sheet_rows(data: bytes, task_names: tuple[str, ...], notes: list[str]) -> list[Row]:
    """The rows of the first visible sheet that has a header. A note names the sheets left out."""
    try:
        sheets, hidden = _sheets(data)
    except LineError:
        raise
    except Exception as error:  # openpyxl lets those of zipfile and its XML parser through.
        cause = f"this is no readable .xlsx workbook ({error})"
        raise LineError(1, cause, "Save it again as .xlsx or CSV") from error
    for title, records in sheets.items():
        head = [{",": cells} for _, cells in records[:MAX_TITLE_LINES]]
        if header := find_header(head, task_names):
            if others := [name for name in sheets if name != title and sheets[name]] + hidden:
                notes.append(f"The tasks are from the sheet {title}. Ignored: {', '.join(others)}.")
            rows = rows_below(iter(records[header[0] :]), ",")
            _check_formats(rows, notes)
            return rows
    if hidden:
        cause = f"no visible sheet has a header such as task,answer. Not read: {', '.join(hidden)}"
        raise LineError(1, cause, "Unhide the sheet with the tasks, or add a header")
    raise no_header(task_names)


def _check_formats(rows: list[Row], notes: list[str]) -> None:
    for row, _, cell in answer_cells(rows):
        if isinstance(cell, Unclear):
            cause = f"the answer's cell holds {cell}, but its format shows {cell.shown}"
            raise LineError(row.line, cause, "Format the cell as text, and type what is meant")
    unclear = ((row.line, c) for row in rows for _, c in row.fields if isinstance(c, Unclear))
    if first := next(unclear, None):
        line, cell = first
        notes.append(
            f"Cells were read in full: line {line} has {cell}, where its format shows {cell.shown}."
        )


def _sheets(data: bytes) -> tuple[dict[str, _Records], list[str]]:
    """The visible sheets by title, and the names of the others."""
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
        hidden = [f"{s.title} (hidden)" for s in values.worksheets if s.sheet_state != "visible"]
        for title in [s.title for s in values.worksheets if s.sheet_state == "visible"]:
            both = [values[title], formulas[title]]
            for sheet in both:
                sheet.reset_dimensions()  # Some programs state a wrong size.
            rows = enumerate(zip(*(sheet.iter_rows() for sheet in both), strict=True), 1)
            records = ((line, list(map(_text, *cells))) for line, cells in rows)
            sheets[title] = [record for record in records if any(record[1])]
    return sheets, hidden


def _text(cell: Any, source: Any) -> str:
    value = cell.value
    if value is None and source.data_type == "f" and cell.data_type == "n":
        cause = f"the formula in {source.coordinate} has no saved value"
        raise LineError(source.row, cause, "Open the workbook in a spreadsheet and save it")
    return formatted(value, cell.number_format or "")
