"""The column `turns`: the user's messages, in order."""

import json
from contextlib import suppress

from mullover.evals.task_files.cells import cell_text, unpacked
from mullover.evals.task_files.rows import TURNS, Row
from mullover.parsing.errors import LineError

_FIX = 'Write it as ["first message", "second message"]'


def read_turns(row: Row) -> tuple[str, ...]:
    """Empty if the row has none. A number there counts turns, and is a column like any other."""
    value = row.get(TURNS)
    if isinstance(value, str):
        if (value := value.strip()).replace(".", "", 1).isdigit():
            return ()
        with suppress(ValueError, RecursionError):
            value = json.loads(value)
    if (value := unpacked(value)) in (None, "", []):
        return ()
    if not (isinstance(value, list) and all(isinstance(v, str) and v.strip() for v in value)):
        raise LineError(row.line, "'turns' is not a list of messages, each with text", _FIX)
    return tuple(cell_text(text, TURNS, row.line) for text in value)
