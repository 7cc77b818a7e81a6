"""What to write instead, for each error that comes from a limit of the sandbox."""

import re

_MODULES = (
    "math, statistics, decimal, random, re, json, csv, datetime, time, collections, itertools, "
    "functools, bisect, copy, dataclasses, hashlib and base64"
)
_METHODS = "get|keys|values|items|pop"
_INSTEAD = {
    "fractions": "Use decimal.Decimal, or a numerator and a denominator with math.gcd.",
    "operator": "Use a lambda, such as key=lambda row: row['id'].",
    "heapq": "Use sorted(items)[:n], min(items) or bisect.insort.",
    "calendar|dateutil|pytz|zoneinfo": "Use datetime's date, timedelta, strptime and strftime.",
    "numpy|pandas|scipy": "Use lists, dicts, math and statistics.",
    "sympy": "Work out the formula yourself, or search for the value with a loop.",
}
_ADVICE = {
    **{rf"No module named '({names})\b": text for names, text in _INSTEAD.items()},
    "No module named": f"Call the tools by name, with no import. You can import {_MODULES}.",
    "OrderedDict": "Use a dict, which keeps its order.",
    "cannot import name|module '.*' has no attribute": (
        "The sandbox has only a part of this module. Write it with plain functions and dicts."
    ),
    "support yield": "Collect the values in a list, and return the list.",
    "'del' statement": "Build a new value without that part.",
    "support subclassing '.*(Exception|Error)'": (
        "Raise a built-in exception, such as ValueError('why'), and tell cases apart by str(error)."
    ),
    "support subclassing|method decorators|name 'super'": "Use plain functions and dicts.",
    "exceptions can only be called with": "Give the exception one string.",
    rf"type object 'str' has no attribute|'dict' object has no attribute '({_METHODS})'": (
        "Call a method on its value, as in text.lower(). To pass it on, wrap it in a lambda."
    ),
    "^StopIteration": "Nothing was found. To allow for that, give next a default: next(..., None).",
    "'dict' object has no attribute": "A dict is read by key: write row['name'], not row.name.",
    "string indices must be|'str' object has no attribute '(get|keys|values|items)'": (
        "That value is a str, not a dict. If it is an id, first pass it to the function that "
        "returns its record."
    ),
    "list indices must be": "That value is a list, not a dict. Loop over it, or take one item.",
    "^KeyError": "Use only the keys that the function's return type lists.",
    "'list' object is not an iterator": "Write items = iter(items) first, then next(items).",
    "cannot suspend": "Call the tool in a for loop or a list comprehension, and use the results.",
    "name 'input' is not": "Nobody can type here. Take the values from the task or from a tool.",
    "^PermissionError: Permission denied|not supported in this environment": (
        "There are no files, network or environment here. Get the data from the tools."
    ),
    "^SystemExit|name '(exit|quit)' is not": "To end the task, call final_answer(value).",
    "name '(globals|vars|dir|help|callable)' is not": "Print a value to see what it holds.",
    "^SyntaxError.*f-string": (
        "Inside the braces of an f-string, use the other kind of quotes and no backslash."
    ),
}
# In a traceback: the prelude's frames, the prefix of a tool's second name, and underlining.
_NOT_THE_MODELS = re.compile(
    r'^  File "<python-input-0>".*\n(    .*\n)*|\b_tool_(?=\w+\()|^ +[~^]+\n', re.MULTILINE
)


def explain(error_text: str) -> str:
    """The error, followed by advice if there is any. Source lines, being indented, don't count."""
    said = "\n".join(line[:500] for line in error_text.splitlines() if not line.startswith(" "))
    found = [text for sign, text in _ADVICE.items() if re.search(sign, said, re.MULTILINE)]
    return "\n".join([_NOT_THE_MODELS.sub("", error_text), *found])
