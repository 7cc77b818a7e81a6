"""`asyncio` with no sockets, and with a clock that only sleeping moves."""

import asyncio
from typing import Any

from . import host
from .tools import awaitable

_gather = asyncio.gather


class Loop(asyncio.BaseEventLoop):
    def __init__(self) -> None:
        super().__init__()
        self._selector, self._now = self, 0.0

    def time(self) -> float:
        return self._now

    def select(self, timeout: float | None) -> None:
        if timeout is None:
            raise RuntimeError("every task is waiting, and nothing can wake one")
        if timeout:
            host.sleep(timeout)
            self._now += timeout

    def _process_events(self, events: None) -> None:
        """There are none."""

    def _write_to_self(self) -> None:
        """No other thread could wake it."""


def gather(*values: Any, return_exceptions: bool = False) -> Any:
    """Takes the results of tools too."""
    return _gather(*map(awaitable, values), return_exceptions=return_exceptions)


def install() -> None:
    vars(asyncio.events)["_get_event_loop_policy"]()._loop_factory = Loop
    vars(asyncio)["gather"] = gather
