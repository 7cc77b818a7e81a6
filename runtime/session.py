"""What lives as long as one `invoke` or `stream` of one graph."""

import threading
import time
from collections.abc import Iterator, Mapping
from concurrent.futures import Future
from functools import reduce
from typing import Any

from mullover.runtime.budget import Meter
from mullover.runtime.concurrency import EventLoop
from mullover.runtime.connections import Connections
from mullover.runtime.journal import Entries, Journal, appended
from mullover.runtime.settings import RunSettings
from mullover.runtime.slots import Slots
from mullover.runtime.turns import Turns
from mullover.state.contract import add_usage, no_usage


class Superstep:
    """What the nodes that run side by side share, since none sees another's update."""

    def __init__(self, number: int, entries: Entries, meter: Meter) -> None:
        self.number, self.entries, self.meter = number, entries, meter
        self.slots, self.turns = Slots(), Turns()
        self.draws: dict[str, Iterator[int]] = {}  # Numbers for equal requests to a cache.
        self.ended = False  # Whether a node has ended the run for want of budget.
        # The outermost graph's alone: `once` outcomes that its state lacks, and calls under way.
        self.once: dict[str, Any] = dict(appended(entries, "once"))
        self.once_under_way: dict[str, Future[None]] = {}


class Session:
    def __init__(self, enclosing: "Session | None" = None) -> None:
        self.connections: Connections = enclosing.connections if enclosing else Connections()
        self.outermost = enclosing is None
        self.sole_answer: list[Any] = enclosing.sole_answer if enclosing else []
        self.loop = EventLoop()
        self.settings: RunSettings | None = None
        self.tools_met: set[str] = set()  # Here or in a graph within, if any tool is guarded.
        self.stopped = False  # Whether a node has ended or paused the run.
        self.superstep: Superstep | None = None
        self._origin = time.monotonic()  # When the run would have started, had it never stopped.
        self._lock = threading.Lock()

    async def enter(self, number: int, state: Mapping[str, Any], journal: Journal) -> Superstep:
        # Only the first superstep can have been under way before.
        entries = await journal.load() if self.superstep is None else {}
        with self._lock:
            if self.superstep is None or self.superstep.number != number:
                saved = state.get("usage") or no_usage()
                usage = reduce(add_usage, appended(entries, "spent"), saved)
                # A server's client can edit the state, and so lift the operator's budgets.
                if any(isinstance(spent, int | float) and spent < 0 for spent in usage.values()):
                    raise ValueError("The usage in this thread's state is below zero.")
                if self.superstep is None:
                    self._origin -= usage["seconds"]
                self.superstep = Superstep(number, entries, Meter(usage, self._origin))
            journal.entries = self.superstep.entries
            return self.superstep
