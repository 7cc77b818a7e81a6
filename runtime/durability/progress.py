"""A paused node's steps in the journal.

Each resume loads every earlier pause, and a node has nearly the same steps at each. So an entry
holds only the `steps` that its `base` lacks. Its `spans` pick the whole list from the base's steps
followed by those.
"""

from collections.abc import Iterable
from typing import Any

from mullover.runtime.durability.timeline import JournalEntry
from mullover.state.contract import Step


class Pauses:
    """Those among the entries of one checkpoint."""

    def __init__(self, entries: Iterable[JournalEntry]) -> None:
        self._by_id = {entry.id: entry for entry in entries if entry.name.startswith("paused/")}
        self.entries = list(self._by_id.values())

    def steps(self, entry: JournalEntry) -> list[Step]:
        chain = [entry.value]
        while "base" in chain[-1]:
            chain.append(self._by_id[chain[-1]["base"]].value)
        steps: list[Step] = chain.pop()["steps"]
        for value in reversed(chain):
            known, steps = steps + value["steps"], []
            for start, stop in value["spans"]:
                steps += known[start:stop]
        return steps

    def stored(self, steps: list[Step], base: JournalEntry | None) -> dict[str, Any]:
        """The keys of a new entry with these `steps`."""
        if base is None:
            return {"steps": steps}
        earlier = self.steps(base)
        places = {repr(step): at for at, step in enumerate(earlier)}
        new: list[Step] = []
        spans: list[list[int]] = []
        for step in steps:
            if (at := places.get(repr(step))) is None:
                at = len(earlier) + len(new)
                new.append(step)
            if spans and spans[-1][1] == at:
                spans[-1][1] += 1
            else:
                spans.append([at, at + 1])
        return {"steps": new, "base": base.id, "spans": spans}
