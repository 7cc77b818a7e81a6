"""What nodes keep open for one `invoke` or `stream` of their graph."""

import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from typing import Any, cast

from mullover.runtime.concurrency.closing import close_without_waiting
from mullover.runtime.concurrency.modes import T


class Resources:
    def __init__(self) -> None:
        self._stack, self._lock = ExitStack(), threading.Lock()
        self._open: dict[object, Any] = {}
        self._closed = False
        self.used = False

    def get(self, opener: Callable[[], AbstractContextManager[T]]) -> T:
        """What `opener` gives, opened at the first call with it."""
        with self._lock:
            if self._closed:
                raise RuntimeError("The run has ended.")
            if opener not in self._open:
                self._open[opener] = self._stack.enter_context(opener())
            return cast(T, self._open[opener])

    def close(self) -> None:
        close_without_waiting(self._lock, self._close)

    def _close(self) -> None:
        with self._lock:
            self._closed = True
            self._stack.close()
