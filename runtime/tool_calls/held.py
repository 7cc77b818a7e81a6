"""Connections that stay open between two calls of a graph, for a bounded time and number."""

import atexit
import threading
from collections.abc import Hashable
from typing import Generic, Protocol, TypeVar

SECONDS, RUNS = 900.0, 32


class Closable(Protocol):
    def close(self) -> None: ...


T = TypeVar("T", bound=Closable)


class Held(Generic[T]):
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._waiting: dict[Hashable, tuple[T, threading.Timer]] = {}
        atexit.register(self.close)

    def put(self, key: Hashable, item: T) -> None:
        """Keep `item` until it is taken. It is closed after SECONDS, or by RUNS newer ones."""
        timer = threading.Timer(SECONDS, lambda: self._drop(key, timer))
        timer.daemon = True
        with self._lock:
            replaced = [self._waiting.pop(key)] if key in self._waiting else []
            self._waiting[key] = item, timer
            oldest = [self._waiting.pop(each) for each in list(self._waiting)[:-RUNS]]
            timer.start()
        for other, its_timer in [*replaced, *oldest]:
            its_timer.cancel()
            if other is not item:  # A server may be slow to stop, and this run must not wait.
                threading.Thread(target=other.close, daemon=False).start()

    def take(self, key: Hashable) -> T | None:
        with self._lock:
            found = self._waiting.pop(key, None)
        if not found:
            return None
        found[1].cancel()
        return found[0]

    def close(self) -> None:
        for key in list(self._waiting):
            if item := self.take(key):
                item.close()

    def _drop(self, key: Hashable, timer: threading.Timer) -> None:
        with self._lock:
            if key not in self._waiting or self._waiting[key][1] is not timer:
                return
            item = self._waiting.pop(key)[0]
        item.close()
