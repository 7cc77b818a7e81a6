"""A paused node's steps in the journal.

Each resume loads every earlier pause, and a node has nearly the same steps at each. So an entry
holds only the `steps` that its `base` lacks. Its `spans` pick the whole list from the base's steps
followed by those.
"""

from collections import defaultdict
from collections.abc import Iterable
from itertools import chain
from typing import Any

from mullover.runtime.durability.timeline import JournalEntry
from mullover.state.contract import Step


class Pauses:
    """Those among the entries of one checkpoint."""

    def __init__(self, entries: Iterable[JournalEntry]) -> None:
        self._by_id = {entry.id: entry for entry in entries if entry.name.startswith("paused/")}
        self.entries = list(self._by_id.values())

    def steps(self, entry: JournalEntry) -> list[Step]:
        line = [entry.value]
        while "base" in line[-1]:
            line.append(self._by_id[line[-1]["base"]].value)
        steps: list[Step] = line.pop()["steps"]
        for value in reversed(line):
            known, steps = steps + value["steps"], []
            for start, stop in value["spans"]:
                steps += known[start:stop]
        return steps

    def stored(self, steps: list[Step], base: JournalEntry | None) -> dict[str, Any]:
        """The keys of a new entry with these `steps`."""
        if base is None:
            return {"steps": steps}
        earlier = self.steps(base)
        places = defaultdict[str, list[int]](list)
        for at, step in enumerate(earlier):
            places[str(step["text"])].append(at)
        new: list[Step] = []
        spans: list[list[int]] = []
        for step in steps:
            likely = [spans[-1][1]] if spans and spans[-1][1] < len(earlier) else []
            equal = (at for at in chain(likely, places[str(step["text"])]) if earlier[at] == step)
            if (at := next(equal, -1)) < 0:
                at = len(earlier) + len(new)
                new.append(step)
            if spans and spans[-1][1] == at:
                spans[-1][1] += 1
            else:
                spans.append([at, at + 1])
        return {"steps": new, "base": base.id, "spans": spans}
