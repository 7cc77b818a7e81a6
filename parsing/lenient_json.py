"""Reading the JSON, or nearly JSON, that models write.

Repair libraries close a broken string or number, and so invent a value that the model never
finished. This reader forgives only what has one meaning (single quotes, bare keys, a trailing
comma, Python's constants, comments), tells cut-off text from wrong text, and takes linear time.
"""

import json
import re
from collections.abc import Iterator
from typing import Any

from mullover.parsing.errors import FormatError, TruncatedError
from mullover.parsing.text import MAX_NESTING, plain

_GAP = re.compile(r"(?:\s+|//[^\n]*)*+")
_STRINGS = {
    opening: re.compile(rf"{opening}((?:[^{closing}\\]+|\\.)*+){closing}", re.S)
    for opening, closing in ('""', "''", "“”")
}
_ESCAPE = re.compile(r"(?:\\u[0-9a-fA-F]{4})+|\\(.)", re.S)
_ESCAPED = dict(zip("ntrbf\"'\\/", "\n\t\r\b\f\"'\\/", strict=True))
_NUMBER = re.compile(r"-?(?:0|[1-9]\d{0,999})(\.\d+)?([eE][-+]?\d+)?", re.A)
_WORD = re.compile(r"\w+")
_KEYWORD = re.compile(r"(\w++)\s*+[=:]")
_OBJECT_START = re.compile(r"""\{(?=\s*+(?:["'“}/]|\w++\s*+[:：]|\Z))""")
_CONSTANTS = {"true": True, "false": False, "null": None, "none": None}


class Reader:
    def __init__(self, text: str, at: int = 0) -> None:
        self.text, self.at = text, at

    def value(self, depth: int = 0) -> Any:
        if depth > MAX_NESTING:
            raise FormatError(f"it is nested more than {MAX_NESTING} levels deep")
        first = self._peek()
        if first in _STRINGS:
            return self._string()
        if first == "{":
            return {self._key(): self.value(depth + 1) for _ in self._items("}")}
        if first == "[":
            return [self.value(depth + 1) for _ in self._items("]")]
        if number := _NUMBER.match(self.text, self.at):
            self.at = number.end()
            return plain(float(number[0]) if number[1] or number[2] else int(number[0]))
        if (word := _WORD.match(self.text, self.at)) and word[0].lower() in _CONSTANTS:
            self.at = word.end()
            return _CONSTANTS[word[0].lower()]
        raise self._expected("a value")

    def call_arguments(self) -> tuple[list[Any], dict[str, Any]]:
        """Read `("a", count=2)`."""
        positional, named = [], {}
        self._peek()
        for _ in self._items(")"):
            if keyword := _KEYWORD.match(self.text, self.at):
                self.at = keyword.end()
                named[keyword[1]] = self.value(1)
            else:
                positional.append(self.value(1))
        return positional, named

    def enter_list(self, key: str) -> None:
        """Go into the list that starts here, or that the object which starts here has as `key`."""
        if self._peek() == "{":
            for _ in self._items("}"):
                if self._key() == key:
                    break
                self.value(1)
        if self._peek() != "[":
            raise self._expected("a list")
        self.at += 1

    def has_element(self) -> bool:
        """Go on to the next element of a list that has been entered."""
        if self._peek() in ",，":
            self.at += 1
        return self._peek() != "]"

    def _peek(self) -> str:
        gap = _GAP.match(self.text, self.at)
        self.at = gap.end() if gap else self.at
        if self.at >= len(self.text):
            raise TruncatedError
        return self.text[self.at]

    def _items(self, closing: str) -> Iterator[None]:
        self.at += 1
        while self._peek() != closing:
            yield
            if self._peek() in ",，":
                self.at += 1
            elif self._peek() != closing:
                raise self._expected(f"',' or '{closing}'")
        self.at += 1

    def _key(self) -> str:
        if self._peek() in _STRINGS:
            key = self._string()
        elif word := _WORD.match(self.text, self.at):
            key, self.at = word[0], word.end()
        else:
            raise self._expected("a key")
        if self._peek() not in ":：":
            raise self._expected("':'")
        self.at += 1
        return key

    def _string(self) -> str:
        match = _STRINGS[self.text[self.at]].match(self.text, self.at)
        if not match:
            raise TruncatedError
        self.at = match.end()
        return str(plain(_ESCAPE.sub(_unescape, match[1])))

    def _expected(self, what: str) -> FormatError:
        return FormatError(f"expected {what} at {self.text[self.at : self.at + 20]!r}")


def _unescape(match: re.Match[str]) -> str:
    return str(json.loads(f'"{match[0]}"')) if not match[1] else _ESCAPED.get(match[1], match[0])


def read_value(text: str) -> Any:
    """The one value that is the whole of `text`."""
    reader = Reader(text)
    value = reader.value()
    if rest := text[reader.at :].strip():
        raise FormatError(f"unexpected text after the value: {rest[:20]!r}")
    return value


def find_object(text: str, *keys: str, first: bool = False) -> dict[str, Any]:
    """The last JSON object in `text` that has one of `keys`, as an earlier one is a draft."""
    return locate_object(text, *keys, first=first)[0]


def locate_object(text: str, *keys: str, first: bool = False) -> tuple[dict[str, Any], slice]:
    """As `find_object`, with the object's place in `text`."""
    found, at = None, 0
    wanted = " with " + " or ".join(f'"{key}"' for key in keys) if keys else ""
    fault = FormatError(f"it holds no JSON object{wanted}")
    while not (first and found) and (start := _OBJECT_START.search(text, at)):
        reader = Reader(text, start.start())
        try:
            value = reader.value()
        except TruncatedError:
            raise
        except FormatError as error:
            # Skipped whole: a part of a broken object would be mistaken for a reply.
            fault = FormatError(f"its JSON is broken: {error}")
            at = max(reader.at, past_braces(text, start.start()) or len(text))
            continue
        at = reader.at
        if not keys or any(key in value for key in keys):
            found = dict(value), slice(start.start(), at)
    if found is None:
        raise fault
    return found


def past_braces(text: str, start: int) -> int | None:
    """Where the first `{` from `start` on has been closed, or None if it never is."""
    depth = 0
    for brace in re.compile(r"[{}]").finditer(text, start):
        depth += 1 if brace[0] == "{" else -1
        if depth == 0:
            return brace.end()
    return None


def unfenced(text: str) -> str:
    """`text` without a code fence that wraps all of it."""
    text = text.strip()
    if text.startswith("```") and text.endswith("```") and text.count("```") == 2:
        return re.sub(r"\A[\w-]*+[ \t]*+\r?\n|\Ajson\b", "", text[3:-3]).strip()
    return text
