"""Which of the jobs that are ready may start."""

import heapq
import itertools
from collections import deque
from collections.abc import Mapping
from typing import Generic, TypeVar

K = TypeVar("K")


class Queue(Generic[K]):
    """Jobs start as they come into `ready`, unless `alone` marks some. Then they keep its order:
    a marked job starts when no other is under way or paused, and holds up those after it."""

    def __init__(self, ready: deque[K], alone: Mapping[K, bool]) -> None:
        self._ready, self._alone, self._arrivals = ready, alone, itertools.count()
        self._ranks = {key: rank for rank, key in enumerate(alone)} if any(alone.values()) else {}
        self._barriers = deque(rank for key, rank in self._ranks.items() if alone[key])
        self._waiting: list[tuple[int, int, K]] = []
        self._holder: list[K] = []  # The marked job that is under way or paused.

    def __len__(self) -> int:
        return len(self._waiting)

    def due(self, idle: bool) -> bool:
        """Whether the next job may start. `idle` says that none is under way or paused."""
        while self._ready:
            key = self._ready.popleft()
            heapq.heappush(self._waiting, (self._ranks.get(key, -1), next(self._arrivals), key))
        if not self._waiting:
            return False
        rank, _, key = self._waiting[0]
        behind = self._barriers and self._barriers[0] < rank
        return idle or not (self._holder or self._alone.get(key) or behind)

    def pop(self) -> K:
        rank, _, key = heapq.heappop(self._waiting)
        while self._barriers and self._barriers[0] <= rank:  # An earlier one cannot start yet.
            self._barriers.popleft()
        self._holder = [key] if self._alone.get(key) else []
        return key

    def ended(self, key: K) -> None:
        if key in self._holder:
            self._holder = []
