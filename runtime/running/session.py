"""What lives as long as one `invoke` or `stream` of one graph."""

import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import reduce
from typing import Any

from langchain_core.runnables import RunnableConfig

from mullover.runtime.concurrency.modes import EventLoop, Signal
from mullover.runtime.concurrency.order import Order
from mullover.runtime.concurrency.slots import Caller, Slots
from mullover.runtime.context.conversation import Reading
from mullover.runtime.context.results import Results
from mullover.runtime.durability.journal import Journal
from mullover.runtime.durability.timeline import JournalEntry, Timeline, appended
from mullover.runtime.durability.writes import SavedLedger, by_key
from mullover.runtime.environments.sharing import Holds
from mullover.runtime.environments.states import States
from mullover.runtime.graph import internals
from mullover.runtime.running.budget import Meter, Stopwatch
from mullover.runtime.running.resources import Resources
from mullover.runtime.running.settings import RunSettings
from mullover.runtime.tool_calls.connections import Connections
from mullover.state.contract import Usage, add_usage, no_usage


class Superstep:
    """What the nodes that run side by side share, since none sees another's update."""

    def __init__(
        self,
        number: int,
        entries: list[JournalEntry],
        timeline: Timeline,
        meter: Meter,
        results: Results,
        caller: Caller,
    ) -> None:
        self.number, self.timeline, self.meter = number, timeline, meter
        self.slots, self.order = Slots(caller), Order()
        self.draws: dict[str, Iterator[int]] = {}  # Numbers for equal requests to a cache.
        self.results = results  # Only the outermost graph's are used.
        self.compaction: dict[str, Any] = {}  # If a node has made a new one.
        self.ended = False  # Whether a node has ended the run for want of budget.
        self.entries: dict[str, JournalEntry] = {}
        # What nodes had done at an interrupt before `update_state` made them start again.
        self.restarted: list[dict[str, Any]] = []
        # The outermost graph's alone: the latest outcomes of `once` calls that its state lacks,
        # and of the ledger's events.
        self.once: dict[str, Any] = {}
        self.tried: list[int] = []  # The events before `update_state`, which are of an earlier try.
        if entries:
            self._resume(entries)

    def _resume(self, entries: list[JournalEntry]) -> None:
        self.entries = {entry.id: entry for entry in self.timeline.current(entries)}
        self.restarted = appended(entries, "restarted")
        once = sorted(appended(entries, "once"), key=lambda saved: saved[2:])
        self.once = {key: outcome for key, outcome, *_ in once}
        earlier = appended(entries, "earlier write")
        self.once |= by_key([*earlier, *appended(self.entries.values(), "write")])
        self.tried = [event["at"] for event in earlier]


class Session:
    def __init__(self, enclosing: "Session | None" = None, caller: "Session | None" = None) -> None:
        """`caller` is the run whose code started this one, even on a thread of its own."""
        self._started_by = enclosing or caller
        self.working: list[None] = []  # An item for each node under way.
        self.worked_at = 0.0
        self.connections: Connections = enclosing.connections if enclosing else Connections()
        self.outermost = enclosing is None
        self.sole_answer: list[Any] = enclosing.sole_answer if enclosing else []
        # Tools' images by their notes, and the notes whose images a model was not given.
        self.images: dict[str, str] = enclosing.images if enclosing else {}
        self.images_refused: set[tuple[int, str]] = enclosing.images_refused if enclosing else set()
        self.has_breakpoints = False  # Whether the caller stops it before or after some node.
        self.goes_back = False  # Whether it answers an interrupt that the thread has moved past.
        self.loop, self.resources = EventLoop(), Resources()
        self.readings: list[Reading] = []
        self.prompt_limit: int | None = None  # The latest that a model call was fitted to.
        # By model and part: the most tokens of a reply, and of a prompt for each estimated one.
        self.largest_calls: dict[tuple[str, str], tuple[int, float]] = {}
        self.compacting: dict[None, Signal] = {}
        self.settings: RunSettings | None = None
        self.tools_met: set[str] = set()  # Here or in a graph within, for `once` and `approve`.
        self.stopped = False  # Whether a node has ended or paused the run.
        self.paused: list[dict[str, Any]] = []  # What each paused node has done so far.
        self.superstep: Superstep | None = None
        self.ledger, self.states = SavedLedger({}), States()  # The outermost graph's are used.
        self.holds = Holds()
        self.warned: set[str] = set()  # The roles whose examples have had a warning.
        self._stopwatch = Stopwatch()
        self._lock, self._caller = threading.Lock(), Caller()

    def is_within(self, other: "Session") -> bool:
        caller = self._started_by
        return caller is not None and (caller is other or caller.is_within(other))

    @contextmanager
    def at_work(self) -> Iterator[None]:
        """Around a node, which goes on even if nobody reads the stream."""
        self.working.append(None)
        try:
            yield
        finally:
            self.worked_at = time.monotonic()
            self.working.pop()

    async def enter(
        self,
        config: RunnableConfig,
        state: Mapping[str, Any],
        journal: Journal,
        outer: Timeline | None,
    ) -> Superstep:
        number, first = config["metadata"]["langgraph_step"], self.superstep is None
        # Only the first superstep can have been under way before.
        entries = await journal.load(None if outer else state.get("origin")) if first else []
        rewound = None
        with self._lock:
            if self.superstep is None or self.superstep.number != number:
                usage = state.get("usage") or no_usage()
                timeline = outer or Timeline(entries)
                if first:
                    usage = _spent_so_far(usage, entries)
                    self._stopwatch.origin -= usage["seconds"]
                if first and self.goes_back:
                    rewound = timeline.rewind(internals.answers_by_id(config["configurable"]))
                results = Results(state.get("results", {}), appended(entries, "result"))
                self.superstep = Superstep(
                    number, entries, timeline, Meter(usage, self._stopwatch), results, self._caller
                )
                if first and not outer:
                    self.states = States(appended(entries, "snapshot"))
                    self.ledger = SavedLedger(state.get("once", {}) | self.superstep.once)
                self.ledger.unwritten = self.superstep.once
        journal.entries, journal.timeline = self.superstep.entries, self.superstep.timeline
        if rewound is not None:
            await journal.append("rewind", rewound)
        return self.superstep


def _spent_so_far(saved: Usage, entries: list[JournalEntry]) -> Usage:
    spent = appended(entries, "spent")
    clock = {"seconds": max((each.get("seconds", 0) for each in spent), default=0)}
    counts = (each for each in spent if each.keys() != clock.keys())
    usage = reduce(add_usage, counts, add_usage(saved, clock))
    # A server's client can edit the state, and so lift the operator's budgets.
    numbers = (*saved.values(), *usage.values(), *(m["cost"] for m in usage["models"].values()))
    if not all(n >= 0 for n in numbers if isinstance(n, int | float)):
        raise ValueError("The usage in this thread's state is below zero.")
    return usage
