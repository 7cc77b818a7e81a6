"""One count of what a run spends, across nested and parallel work."""

import math
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from mullover.runtime.concurrency.modes import Signal, T, Work
from mullover.runtime.concurrency.scheduler import DeadlineExceeded, within
from mullover.runtime.durability.journal import Journal
from mullover.state.contract import Usage, add_usage


class BudgetExceeded(Exception):
    """A budget has run out. The message names its setting, and becomes the run's `reason`."""


class UnknownPrice(ValueError):
    """max_cost cannot be enforced."""


class RunCancelled(BaseException):
    """Stops a thread whose run was cancelled. No node may turn it into a result."""


@dataclass(eq=False)
class Reservation:
    """What a call is likely to spend, by the setting that limits it."""

    amounts: dict[str, float]
    held: bool = False


# Those of the calls that this code is itself in the middle of, and so cannot wait for.
_own: ContextVar[tuple[Reservation, ...]] = ContextVar("own", default=())


class Stopwatch:
    """How long a run has worked. It is stopped and started under the budget's lock."""

    def __init__(self) -> None:
        self.origin = time.monotonic()  # When the run would have started, had it never stopped.
        self._stops, self._stopped_at = 0, 0.0

    def seconds(self) -> float:
        return (self._stopped_at if self._stops else time.monotonic()) - self.origin

    def stop(self) -> None:
        if not self._stops:
            self._stopped_at = time.monotonic()
        self._stops += 1

    def start(self) -> None:
        if self._stops == 1:
            self.origin += time.monotonic() - self._stopped_at
        self._stops -= 1


@dataclass
class Meter:
    usage: Usage
    stopwatch: Stopwatch
    reserved: set[Reservation] = field(default_factory=set)
    released: Signal = field(default_factory=Signal)  # Set when the next one is.
    lock: threading.RLock = field(default_factory=threading.RLock)


class Budget:
    """What a run may still spend, within its own limits and those of the graphs around it.

    A node that sets `held_back` leaves that many model calls for later nodes.
    """

    def __init__(
        self, limits: Mapping[str, Any], meter: Meter, journal: Journal, enclosing: "Account | None"
    ) -> None:
        self._limits, self._meter, self._journal = limits, meter, journal
        self._enclosers: list[Budget] = enclosing._chain if enclosing else []
        self._lock: threading.RLock = enclosing._lock if enclosing else meter.lock
        self.held_back = 0
        self._closed = False

    @property
    def _chain(self) -> list["Budget"]:
        return [self, *self._enclosers]

    def seconds(self) -> float:
        """How long the run has worked."""
        with self._lock:
            return self._meter.stopwatch.seconds()

    @contextmanager
    def off_the_clock(self) -> Iterator[None]:
        """A block whose time does not count, for set-up that a machine needs only once."""
        with self._lock:
            for budget in self._chain:
                budget._meter.stopwatch.stop()
        try:
            yield
        finally:
            with self._lock:
                for budget in self._chain:
                    budget._meter.stopwatch.start()

    def usage(self) -> Usage:
        """What it has spent."""
        usage = self._meter.usage
        return usage | {"seconds": max(usage["seconds"], round(self.seconds(), 4))}

    def calls_left(self) -> float:
        """How many model calls may still start."""
        return self._calls_left()[0]

    def out_of_calls(self) -> BudgetExceeded:
        """The error for a run that has too few left."""
        return BudgetExceeded(f"max_model_calls ({self._calls_left()[1]}) was reached")

    def check_time(self) -> None:
        """Raise BudgetExceeded once max_seconds has passed."""
        if any(budget._closed for budget in self._chain):
            raise RunCancelled
        if self._seconds_left()[0] <= 0:
            raise self._out_of_time()

    def check(self) -> None:
        """Raise BudgetExceeded unless a model call may start."""
        self.check_time()
        for budget in self._chain:
            for name, left in budget._amounts_left().items():
                if left <= 0:
                    raise BudgetExceeded(f"{name} ({budget._limits[name]:.15g}) was reached")
        if self.calls_left() <= 0:
            raise self.out_of_calls()

    def why_spent(self) -> str:
        """Why no model call may start, or nothing if one may."""
        try:
            self.check()
        except BudgetExceeded as spent:
            return str(spent)
        return ""

    async def in_time(self, work: Work[T], grace: float = 0) -> T:
        """The result of `work`, or BudgetExceeded when max_seconds passes first."""
        self.check_time()
        left, _ = self._seconds_left()
        try:
            seconds = None if math.isinf(left) else max(left, 0) + grace
            return await within(seconds, work, lambda: self._seconds_left()[0] + grace)
        except DeadlineExceeded:
            raise self._out_of_time() from None

    def _amounts_left(self) -> dict[str, float]:
        usage = self._meter.usage
        amounts = {
            "max_tokens": usage["input_tokens"] + usage["output_tokens"],
            "max_output_tokens": usage["output_tokens"],
            "max_cost": usage["cost"],
        }
        return {
            name: limit - spent
            for name, spent in amounts.items()
            if (limit := self._limits.get(name)) is not None and spent is not None
        }

    def _calls_left(self) -> tuple[float, int]:
        tightest, held_back = (math.inf, 0), 0
        for budget in self._chain:
            held_back += budget.held_back
            if (limit := budget._limits.get("max_model_calls")) is not None:
                tightest = min(
                    tightest, (limit - budget._meter.usage["model_calls"] - held_back, limit)
                )
        return tightest

    def _seconds_left(self) -> tuple[float, float]:
        limits = ((budget, budget._limits.get("max_seconds")) for budget in self._chain)
        left = ((limit - budget.seconds(), limit) for budget, limit in limits if limit is not None)
        return min(left, default=(math.inf, 0))

    def _out_of_time(self) -> BudgetExceeded:
        return BudgetExceeded(f"max_seconds ({self._seconds_left()[1]:g}) was reached")


class Account(Budget):
    """A node's budget, as the runtime charges it. Whatever it spends, its enclosers spend too."""

    def close(self) -> None:
        """The node has ended, so a thread that it has left behind may spend no more."""
        self._closed = True

    def seconds_left(self) -> float | None:
        left, _ = self._seconds_left()
        return None if math.isinf(left) else max(left, 0)

    def limits_amounts(self) -> bool:
        return any(budget._amounts_left() for budget in self._chain)

    def reserve_call(
        self, counts: dict[str, Any], unpriced: list[str], likely: Reservation, may_wait: bool
    ) -> Signal | None:
        """Count a call before it is made. If the calls under way may use up a limit, return what
        to wait for before asking again: only what they really spend can refuse this one."""
        with self._lock:
            self.check()
            self._check_prices(unpriced)
            own = [each for each in _own.get() if each.held]
            for budget in self._chain if may_wait else ():
                reserved = budget._meter.reserved
                for name, left in budget._amounts_left().items():
                    taken = sum(each.amounts.get(name, 0) for each in reserved)
                    if taken >= left and reserved.difference(own):
                        return budget._meter.released
            self.add(counts)
            if likely.amounts:
                likely.held = True
                _own.set((*own, likely))
                for budget in self._chain:
                    budget._meter.reserved.add(likely)
        return None

    def release(self, likely: Reservation) -> None:
        """The call has ended, and what it spent has been added."""
        with self._lock:
            for meter in (budget._meter for budget in self._chain if likely.held):
                meter.reserved.remove(likely)
                released, meter.released = meter.released, Signal()
                released.set()
            likely.held = False

    async def record(self, counts: dict[str, Any]) -> None:
        self.add(counts)
        await self.save(counts)

    async def record_with_result(self, counts: dict[str, Any]) -> None:
        """`record`, for work whose result this node's journal is about to save."""
        self.add(counts)
        self._journal.defer("spent", {**counts, "seconds": self.seconds()})
        await self.save(counts, self._enclosers)

    async def save(self, counts: dict[str, Any], levels: list[Budget] | None = None) -> None:
        """At every level, for a resume in mid-node."""
        for budget in self._chain if levels is None else levels:
            await budget._journal.append("spent", {**counts, "seconds": budget.seconds()})

    def add(self, counts: dict[str, Any]) -> None:
        with self._lock:
            for budget in self._chain:
                budget._meter.usage = add_usage(budget._meter.usage, counts)

    def _check_prices(self, unpriced: list[str]) -> None:
        for budget in self._chain:
            if budget._limits.get("max_cost") is None:
                continue
            if unpriced:
                raise UnknownPrice(
                    f"max_cost needs the price of the model {unpriced[0]!r}, which is unknown. "
                    f'Give it in the setting `prices`, as {{"{unpriced[0]}": {{"input": 0.3, '
                    '"output": 1.2}}, in US dollars for a million tokens.'
                )
            models = budget._meter.usage["models"]
            if names := [name for name in models if models[name]["cost"] is None]:
                raise UnknownPrice(
                    f"max_cost cannot be enforced: this run has made calls with no known price, "
                    f"which usage lists under {names[0]!r}. Use max_tokens or max_model_calls."
                )
