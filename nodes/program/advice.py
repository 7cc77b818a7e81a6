"""What to write instead, for errors that come from the sandbox, or that models often make."""

import json
import re
from collections.abc import Iterable
from typing import Any

_INSTEAD = {
    "dateutil|pytz|arrow|pendulum": "Use datetime, calendar and zoneinfo.",
    "pandas|polars": "Use lists, dicts, csv and statistics, or sqlite3 with ':memory:'.",
    "numpy|scipy": "Use lists, math, statistics and fractions.",
    "sympy": "Use fractions, work out the formula yourself, or search for the value with a loop.",
}
_AS_DICT = "string indices must be|'str' object has no attribute '(get|keys|values|items)'"
_ADVICE = {
    **{rf"No module named '({names})\b": text for names, text in _INSTEAD.items()},
    "No module named": (
        "Call the tools by name, with no import. Only the standard library can be imported."
    ),
    "^StopIteration": "Nothing was found. To allow for that, give next a default: next(..., None).",
    "'dict' object has no attribute": "A dict is read by key: write row['name'], not row.name.",
    _AS_DICT: (
        "That value is a str, not a dict. If it is an id, first pass it to the function that "
        "returns its record."
    ),
    "list indices must be": "That value is a list, not a dict. Loop over it, or take one item.",
    "^KeyError": "Use only the keys that the function's return type lists.",
    "^EOFError: EOF when": "Nobody can type here. Take the values from the task or from a tool.",
    "^(FileNotFound|Permission|OS)Error|URLError|unable to open database|'os' has no attr": (
        "There are no files, network or processes here. Get the data from the tools."
    ),
    "can't start new thread": "There are no threads. Use a loop, or parallel(tool, [{...}, ...]).",
    r"^NameError: name '\w+(Error|Exception)'": "A tool that fails raises RuntimeError.",
    "^SystemExit|'return' outside function": "To end the task, call final_answer(value).",
}
_JSON_TEXT = "That value is a str. A tool returned JSON as text: read it with json.loads(text)."


def explain(error_text: str, results: Iterable[Any]) -> str:
    """The error, followed by advice if there is any. Source lines, being indented, don't count."""
    said = "\n".join(line[:500] for line in error_text.splitlines() if not line.startswith(" "))
    found = {sign: text for sign, text in _ADVICE.items() if re.search(sign, said, re.MULTILINE)}
    if _AS_DICT in found and any(map(_holds_json, results)):
        found[_AS_DICT] = _JSON_TEXT
    return "\n".join([error_text, *found.values()])


def _holds_json(result: Any) -> bool:
    if isinstance(result, list | dict):
        return any(map(_holds_json, result.values() if isinstance(result, dict) else result))
    try:
        return isinstance(result, str) and isinstance(json.loads(result), list | dict)
    except (ValueError, RecursionError):
        return False
