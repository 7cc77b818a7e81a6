"""Which journal entries count, once a caller has gone back to an interrupt and answered it anew.

LangGraph then runs the same task on the same checkpoint again, where the journal already holds what
followed the first answer. So each invocation stamps its entries with an epoch, and one that goes
back continues from the epoch of that interrupt.
"""

from collections.abc import Collection, Iterable, Mapping
from typing import Any, NamedTuple

_FIRST_EPOCH = 2


class JournalEntry(NamedTuple):
    id: str
    name: str
    value: Any
    epoch: int

    @classmethod
    def read(cls, write_id: str, saved: list[Any]) -> "JournalEntry":
        if len(saved) == 4:
            return cls(saved[3], saved[0], saved[1], saved[2])
        # Format 1 has no epochs: its pauses count as earlier than its results.
        missing: list[Any] = [int(not saved[0].startswith("pause ")), write_id]
        name, value, epoch, id_ = (saved + missing)[:4]
        return cls(id_, name, value, epoch)


class Timeline:
    """Shared by the nodes of the outermost graph's superstep, and by the graphs nested in them."""

    def __init__(self, entries: Collection[JournalEntry] = ()) -> None:
        self.epoch = max([_FIRST_EPOCH, *(entry.epoch + 1 for entry in entries)])
        self._entries = entries
        self._continues = {e.epoch: e.value for e in entries if e.name.startswith("rewind/")}

    def rewind(self, answered: Mapping[str, Any] | None) -> int | None:
        """Go back to where the `answered` interrupts, or else the last, were raised."""
        epochs = [
            entry.epoch
            for entry in self._entries
            if entry.name.startswith(("pause ", "paused/"))
            and (answered is None or answered.keys() & entry.value["ids"])
        ]
        if epochs:
            self._continues[self.epoch] = max(epochs)
        return self._continues.get(self.epoch)

    @property
    def branch(self) -> int:
        """0, or the epoch that last went back."""
        return max(self._continues, default=0)

    def current(self, entries: Iterable[JournalEntry]) -> list[JournalEntry]:
        """Those of `entries` that lead up to now, oldest first."""
        epochs, epoch = set(), self.epoch
        while epoch >= 0:
            epochs.add(epoch)
            epoch = self._continues.get(epoch, epoch - 1)
        return sorted((entry for entry in entries if entry.epoch in epochs), key=lambda e: e.epoch)

    def paused_checkpoint(self, namespace: str) -> str | None:
        """Where a nested graph stands on this branch, if that may not be its latest checkpoint."""
        paused = appended(self.current(self._entries), "paused") if self.branch else []
        found = (each["at"][namespace] for each in reversed(paused) if namespace in each["at"])
        return next(found, None)


def appended(entries: Iterable[JournalEntry], kind: str) -> list[Any]:
    """What any node of the checkpoint has appended."""
    prefix = f"{kind}/"
    return [entry.value for entry in entries if entry.name.startswith(prefix)]
