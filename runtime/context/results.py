"""Long results, kept whole and once for the thread. State and journals hold only their ids."""

import hashlib
import re
from collections import ChainMap
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any, cast

from mullover.parsing.text import as_text, clip
from mullover.runtime.durability.journal import Journal

_REFERENCE = "mullover:result"
_NOTE = '\n[To read the rest, call read_result with id="{id}" and an offset or a query.]'
_NOTED = re.compile(r'\n\[To read the rest, call read_result with id="(\w+)"[^\n]*')


class Results:
    """The outermost graph's, shared by all that is nested in it."""

    def __init__(self, saved: Mapping[str, Any], journalled: Iterable[list[Any]]) -> None:
        self.unwritten: dict[str, Any] = dict(journalled)  # What the state lacks.
        self._new = dict(self.unwritten)
        self.all: ChainMap[str, Any] = ChainMap(self._new, cast(Any, saved))
        self._unsaved: list[str] = []

    def __bool__(self) -> bool:
        return any(self.all.maps)

    def get(self, id_: str) -> Any:
        return self.all.get(id_)

    def keep(self, value: Any, id_: str = "") -> str:
        """An id for `value`, which is saved with the node's update, or sooner by `save`."""
        if not id_:
            text = value if isinstance(value, str) else f"JSON {as_text(value)}"
            id_ = "r" + hashlib.sha256(text.encode()).hexdigest()[:10]
        if id_ not in self.all:
            self._new[id_] = self.unwritten[id_] = value
            self._unsaved.append(id_)
        return id_

    async def save(self, journal: Journal, *ids: str) -> None:
        """Put these results, or else all, in the outermost graph's `journal`."""
        for id_ in ids or list(self._unsaved):
            if id_ in self._unsaved:
                await journal.put(f"result/{id_}", [id_, self.all[id_]])
                with suppress(ValueError):  # A call beside this one had the same result.
                    self._unsaved.remove(id_)

    def take_unwritten(self) -> dict[str, Any]:
        taken, self.unwritten = self.unwritten, {}
        return taken

    def value(self, stored: Any) -> Any:
        return self.all.get(stored[_REFERENCE], stored) if is_reference(stored) else stored

    def shown(self, stored: Any, limit: int) -> str:
        """A result as a model sees it: whole, or cut to `limit` and ending with its id."""
        text, id_ = as_text(self.value(stored)), stored[_REFERENCE] if is_reference(stored) else ""
        if noted := None if id_ else self._noted(text):  # It has been cut before.
            id_, text = noted[1], self.whole(text)
        if len(text) <= limit:
            return text
        note = _NOTE.format(id=id_ or self.keep(text))
        return clip(text, max(limit - len(note), limit // 2)) + note

    def whole(self, shown: str) -> str:
        return as_text(self.all[noted[1]]) if (noted := self._noted(shown)) else shown

    def bare(self, shown: str) -> str:
        """Without the note at the end of a cut result."""
        return shown[: noted.start()] if (noted := self._noted(shown)) else shown

    def id_of(self, shown: str) -> str:
        return noted[1] if (noted := self._noted(shown)) else self.keep(shown)

    def _noted(self, shown: str) -> re.Match[str] | None:
        """The note at the end of a cut result. Text that only looks like one names no result."""
        noted = _NOTED.search(shown, max(len(shown) - 500, 0))
        return noted if noted and noted[1] in self.all else None


def reference(id_: str) -> dict[str, str]:
    return {_REFERENCE: id_}


def is_reference(value: Any) -> bool:
    return type(value) is dict and len(value) == 1 and isinstance(value.get(_REFERENCE), str)


def restored(value: Any, results: Mapping[str, Any]) -> Any:
    """`value` with each reference in it replaced by its result."""
    if is_reference(value):
        return results.get(value[_REFERENCE], value)
    if type(value) is dict:
        return {key: restored(item, results) for key, item in value.items()}
    return [restored(item, results) for item in value] if type(value) is list else value
