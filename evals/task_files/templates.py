"""A task's text, put together from the columns that a template names."""

import re

from mullover.evals.task_files.cells import cell_text
from mullover.evals.task_files.choices import Choices
from mullover.evals.task_files.rows import Row, column_name
from mullover.parsing.errors import LineError

_PLACEHOLDER = re.compile(r"\{\{|\}\}|\{([^{}]+)\}")


def template_columns(template: str) -> tuple[str, ...]:
    if names := tuple(column_name(name) for name in _PLACEHOLDER.findall(template) if name):
        return names
    raise ValueError('The template names no column. Write it as in "{Body} {Question}".')


def check_columns(template: str, rows: list[Row]) -> None:
    known = {column_name(name): name for row in rows for name, _ in row.fields}
    for name in template_columns(template):
        if name not in known and not any(row.get(name) for row in rows):
            cause = f"the template names {name!r}, but the columns are {', '.join(known.values())}"
            raise LineError(rows[0].line, cause, "Correct it, or write a plain brace as {{ or }}")


def fill(template: str, row: Row, choices: Choices | None) -> str:
    """In one pass, so that braces in a cell stay as they are. Empty if all its cells are."""

    def text(name: str) -> str:
        if choices and choices.columns == [name]:
            return choices.lines()
        value = row.get(name)
        items = value if isinstance(value, list) else [value]
        return "\n".join(cell_text(item, name, row.line) for item in items)

    cells = {name: text(name) for name in template_columns(template)}
    filled = _PLACEHOLDER.sub(lambda m: cells[column_name(m[1])] if m[1] else m[0][0], template)
    return filled.strip() if any(cells.values()) else ""
