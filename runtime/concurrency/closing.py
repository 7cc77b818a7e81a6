"""Closing what another thread may still be opening."""

import threading
from collections.abc import Callable


def close_without_waiting(lock: threading.Lock, close: Callable[[], None]) -> None:
    """`close` takes `lock`. One that hangs while it opens must not hold up a run that has run out
    of time."""
    if lock.locked():
        threading.Thread(target=close, daemon=True).start()
    else:
        close()
