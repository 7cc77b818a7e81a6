"""Running jobs side by side, or within a time."""

import asyncio
import concurrent.futures
import itertools
import threading
import time
import uuid
from collections import deque
from collections.abc import Callable, Container, Iterable
from contextlib import suppress
from contextvars import ContextVar
from functools import cached_property
from queue import Empty, PriorityQueue
from typing import Any, Generic, TypeVar

from langgraph.errors import GraphInterrupt

from mullover.runtime.concurrency.modes import (
    Escape,
    T,
    Work,
    blocking,
    deadline,
    run_blocking,
    setting,
)
from mullover.runtime.concurrency.order import Order, Place
from mullover.runtime.concurrency.threads import in_thread

K = TypeVar("K")

batch = ContextVar("batch", default="")  # The same for jobs that have started side by side.


class DeadlineExceeded(Exception):
    """`within` stopped waiting. Not TimeoutError, which the work itself may raise."""


class Pool(Generic[K, T]):
    """Jobs under way. Leaving the `with` block cancels or abandons those that still are."""

    def __init__(self) -> None:
        self._jobs: dict[Any, K] = {}
        self._numbers = itertools.count()

    @cached_property
    def _ended(self) -> PriorityQueue[tuple[int, Any]]:
        """Threads that have ended, by when they started. `futures.wait` locks all the others."""
        return PriorityQueue()

    def __len__(self) -> int:
        return len(self._jobs)

    async def __aenter__(self) -> "Pool[K, T]":
        return self

    async def __aexit__(self, kind: object, *_: object) -> None:
        for job in self._jobs:
            job.cancel()
            job.add_done_callback(lambda ended: ended.cancelled() or ended.exception())
        if kind is asyncio.CancelledError and self._jobs:  # They save what they leave running.
            await asyncio.wait(self._jobs, timeout=1)

    def start(self, key: K, work: Work[T]) -> None:
        if blocking():
            ended, number = self._ended, next(self._numbers)
            self._jobs[job := in_thread(lambda: run_blocking(work()))] = key
            job.add_done_callback(lambda job: ended.put((number, job)))
        else:
            self._jobs[asyncio.ensure_future(work())] = key

    async def next(self, seconds: float | None = None) -> tuple[K, Callable[[], T]]:
        """The key of a job that has ended, and a function that returns or raises as it did."""
        if blocking():
            try:
                _, job = self._ended.get(timeout=seconds and min(seconds, threading.TIMEOUT_MAX))
            except Empty:
                raise DeadlineExceeded from None
        else:
            await asyncio.wait(self._jobs, timeout=seconds, return_when="FIRST_COMPLETED")
            if (job := next((job for job in self._jobs if job.done()), None)) is None:
                raise DeadlineExceeded
        return self._jobs.pop(job), job.result


async def within(seconds: float | None, work: Work[T], more: Callable[[], float] = float) -> T:
    """The result of `work`, or DeadlineExceeded once `seconds` have passed, even if it hangs.
    `more` says how many seconds it has gained by then."""
    if seconds is None:
        return await work()
    async with Pool[None, T]() as pool:
        with setting(deadline, time.monotonic() + seconds):
            pool.start(None, work)
        while True:
            try:
                _, result = await pool.next(seconds)
            except DeadlineExceeded:
                if (seconds := more()) <= 0:
                    raise
            else:
                return result()


async def result_within(seconds: float, running: concurrent.futures.Future[T]) -> T:
    """The result of a thread, or DeadlineExceeded. The thread goes on in any case."""
    if blocking():
        with suppress(TimeoutError):  # The thread's own is returned, not raised.
            running.exception(min(seconds, threading.TIMEOUT_MAX))
    else:
        waiting = asyncio.wrap_future(running)
        waiting.add_done_callback(lambda ended: ended.exception())
        await asyncio.wait([waiting], timeout=seconds)
    if not running.done():
        raise DeadlineExceeded
    return running.result()


async def schedule(
    ready: deque[K],
    start: Callable[[K], Work[T] | None],
    ended: Callable[[K, T], object],
    limit: int,
    alone: Container[K] = (),
) -> None:
    """Run the jobs in `ready`, `limit` at once. `ended` gets each result, and may add more jobs.
    `start` gives None for a job that it has ended itself.

    A job that pauses holds up no other, and the pauses are raised as one at the end. After an
    error no job starts, but those under way finish, so that what they cost is saved.
    A job in `alone` starts when those before it have ended, and holds up those after it.
    """
    pauses: dict[int, GraphInterrupt] = {}
    errors: dict[int, BaseException] = {}
    started, order, together = 0, Order(), ""
    async with Pool[tuple[int, K, Place], T]() as pool:
        while (due := ready and not errors and order.admits(ready[0] in alone)) or pool:
            number, started = started, started + 1
            try:
                if not due or len(pool) >= limit:
                    (number, key, place), result = await pool.next()
                    value = result()
                else:
                    place, _ = order.join((key := ready.popleft()) in alone)
                    if not (work := start(key)):
                        order.leave(place)
                        continue
                    if pool or ready:
                        together = together if pool else uuid.uuid4().hex[:12]
                        with setting(batch, together):
                            pool.start((number, key, place), work)
                        continue
                    value = await work()  # By itself, it needs no thread or task.
                ended(key, value)
                order.leave(place)
            except (Exception, Escape) as error:
                cause = error.error if isinstance(error, Escape) else error
                if isinstance(cause, GraphInterrupt):
                    pauses[number] = cause
                else:
                    errors[number] = error
    if errors:
        raise errors[min(errors)]
    if pauses:
        raise GraphInterrupt(tuple(r for number in sorted(pauses) for r in pauses[number].args[0]))


async def gather(jobs: Iterable[Work[T]], limit: int, alone: Container[int] = ()) -> list[T]:
    """The results of `jobs`, in order. `alone` has the indexes of those that run alone."""
    listed = list(jobs)
    results: dict[int, T] = {}
    ready = deque(range(len(listed)))
    await schedule(ready, listed.__getitem__, results.__setitem__, limit, alone)
    return [results[index] for index in range(len(listed))]
