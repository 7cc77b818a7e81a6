"""Tool calls that start side by side, of which some must run alone."""

from collections.abc import AsyncIterator
from concurrent.futures import Future
from contextlib import asynccontextmanager
from threading import Lock

from langgraph.errors import GraphInterrupt

from mullover.runtime.concurrency.modes import result_of


class Turns:
    """First come, first served. With `holds_at_pause`, a call that would have waited for one that
    has paused is put off until the run resumes."""

    def __init__(self, *, holds_at_pause: bool = False) -> None:
        self._holds_at_pause, self._lock = holds_at_pause, Lock()
        self._all: set[Future[bool]] = set()  # Each ends with whether its call has paused.
        self._alone: set[Future[bool]] = set()

    @asynccontextmanager
    async def take(self, alone: bool) -> AsyncIterator[None]:
        mine, paused = Future[bool](), False
        mine.set_running_or_notify_cancel()  # So that a waiter that is cancelled leaves it be.
        with self._lock:
            earlier = list(self._all if alone else self._alone)
            self._all.add(mine)
            if alone:
                self._alone.add(mine)
        try:
            for other in earlier:
                if await result_of(other):
                    raise GraphInterrupt(())
            yield
        except GraphInterrupt:
            paused = self._holds_at_pause
            raise
        finally:
            if not paused:
                with self._lock:
                    self._all.discard(mine)
                    self._alone.discard(mine)
            mine.set_result(paused)
