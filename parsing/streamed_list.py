"""The elements of a JSON list in a reply that is still being written."""

import re
from typing import Any

from mullover.parsing.errors import FormatError, TruncatedError
from mullover.parsing.lenient_json import Reader

_THOUGHT = re.compile(r"\s*+<(think|thinking)>")
_FENCE = re.compile(r"\s*+(?:```[\w-]*+\s*+)?")
_SHORT = 4000  # A longer element is read again only when it has grown by a tenth.


class StreamedList:
    """The reply must begin with the list, or with an object that has it under `key`. After other
    text an object may be a draft or a quotation, so such a reply gives nothing."""

    def __init__(self, key: str) -> None:
        self._key = key
        self._pieces: list[str] = []  # What has not been read.
        self._size = self._next_try = 0
        self._inside = self._over = False
        self._closing = ""  # The tag that ends the thought under way.

    def add(self, piece: str) -> list[Any]:
        """The elements that `piece` completes."""
        if self._over:
            return []
        self._pieces.append(piece)
        self._size += len(piece)
        if "}" not in piece or self._size < self._next_try:
            return []
        text, found = self._after_thoughts("".join(self._pieces)), list[Any]()
        # Up to a brace, so that no number or word is read in part.
        reader, done = Reader("" if self._closing else text[: text.rfind("}") + 1]), 0
        try:
            if not self._inside:
                reader.at = len(fence[0]) if (fence := _FENCE.match(reader.text)) else 0
                reader.enter_list(self._key)
                self._inside, done = True, reader.at
            while reader.has_element():
                found.append(reader.value(1))
                done = reader.at
            self._over = True
        except TruncatedError:
            pass
        except FormatError:  # The reader of the whole reply reports it.
            self._over = True
        self._pieces, self._size = [text[done:]], len(text) - done
        self._next_try = int(self._size * 1.1) if self._size > _SHORT else 0
        return found

    def _after_thoughts(self, text: str) -> str:
        while not self._inside:
            if self._closing:
                _, closed, rest = text.partition(self._closing)
                if not closed:
                    return text[-len(self._closing) :]
                text, self._closing = rest, ""
            if not (opened := _THOUGHT.match(text)):
                break
            text, self._closing = text[opened.end() :], f"</{opened[1]}>"
        return text
