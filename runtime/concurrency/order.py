"""Work that starts side by side, of which some must run alone."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from threading import Lock

from langgraph.errors import GraphInterrupt

from mullover.runtime.concurrency.modes import Signal

Place = Signal  # It is set with its owner if the work has paused, and else with None.


class Order:
    """First come, first served: work that runs alone waits for all before it, and holds up all
    after it. Work that has paused keeps its place until the run resumes."""

    def __init__(self) -> None:
        self._lock = Lock()
        self._all: set[Place] = set()
        self._alone: set[Place] = set()

    def admits(self, alone: bool) -> bool:
        return not (self._all if alone else self._alone)

    def join(self, alone: bool) -> tuple[Place, list[Place]]:
        """A new place, and those that it has to wait for."""
        place = Place()
        with self._lock:
            earlier = list(self._all if alone else self._alone)
            self._all.add(place)
            if alone:
                self._alone.add(place)
        return place, earlier

    def leave(self, place: Place) -> None:
        with self._lock:
            self._all.discard(place)
            self._alone.discard(place)
        place.set()

    @asynccontextmanager
    async def take(self, alone: bool, owner: object) -> AsyncIterator[None]:
        """Wait for a place. Behind a pause of the same `owner`, the block is put off too."""
        place, earlier = self.join(alone)
        try:
            for other in earlier:
                if await other.wait() is owner:
                    raise GraphInterrupt(())
            yield
        except GraphInterrupt:
            place.set(owner)
            raise
        finally:
            if not place.is_set:
                self.leave(place)
