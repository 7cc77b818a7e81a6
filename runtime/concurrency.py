"""Write a node once, as a coroutine, and run it under both `invoke` and `ainvoke`.

Under `ainvoke` it is an ordinary coroutine. Under `invoke`, `run_blocking` drives it with no
event loop: the functions here then block where they would have suspended, and use threads where
they would have used tasks. So node code awaits nothing but these, and what is built on them.

Threads are daemons, one for each job. A pool would cap parallel work at its size, and a hung
call in one would stop the process from exiting.
"""

import asyncio
import concurrent.futures
import inspect
import threading
import time
from collections.abc import Awaitable, Callable, Coroutine, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from functools import partial
from typing import Any, Generic, TypeVar, cast

T = TypeVar("T")
K = TypeVar("K")
Work = Callable[[], Coroutine[Any, Any, T]]

_blocking = ContextVar("blocking", default=False)
blocking = _blocking.get
_deadline: ContextVar[float | None] = ContextVar("deadline", default=None)


class DeadlineExceeded(Exception):
    """`within` stopped waiting. Not TimeoutError, which the work itself may raise."""


@contextmanager
def mode(*, blocking: bool) -> Iterator[None]:
    token = _blocking.set(blocking)
    try:
        yield
    finally:
        _blocking.reset(token)


def run_blocking(coroutine: Coroutine[Any, Any, T]) -> T:
    with mode(blocking=True):
        try:
            coroutine.send(None)
        except StopIteration as stop:
            return cast(T, stop.value)
    coroutine.close()
    raise RuntimeError("A node awaited something that needs an event loop.")


async def either(target: Any, method: str, *args: Any, **kwargs: Any) -> Any:
    """Call `target.method`, or its async twin `target.amethod`."""
    if blocking():
        return getattr(target, method)(*args, **kwargs)
    return await getattr(target, f"a{method}")(*args, **kwargs)


async def sleep(seconds: float) -> None:
    if blocking():
        time.sleep(seconds)
    else:
        await asyncio.sleep(seconds)


async def result_of(future: concurrent.futures.Future[T]) -> T:
    if blocking():
        return future.result()
    return await asyncio.shield(asyncio.wrap_future(future))


async def call(function: Callable[..., T | Awaitable[T]], *args: Any, **kwargs: Any) -> T:
    """Call a user's function, sync or async, without blocking an event loop."""
    if blocking() or inspect.iscoroutinefunction(function):
        result = function(*args, **kwargs)
    else:
        result = await asyncio.wrap_future(_thread(partial(function, *args, **kwargs)))
    if not inspect.isawaitable(result):
        return result
    if blocking():  # In a thread, since this one may have a loop already, as in a notebook.
        return _thread(lambda: asyncio.run(_awaited(result))).result()
    return cast(T, await result)


async def _awaited(awaitable: Awaitable[T]) -> T:
    deadline = _deadline.get()
    with mode(blocking=False):
        # Just after the thread that waits for it has given up.
        async with asyncio.timeout(deadline and deadline - time.monotonic() + 0.05):
            return await awaitable


def _thread(function: Callable[[], T]) -> concurrent.futures.Future[T]:
    future: concurrent.futures.Future[T] = concurrent.futures.Future()
    future.set_running_or_notify_cancel()

    def work() -> None:
        try:
            future.set_result(function())
        except StopIteration as error:  # An asyncio future cannot hold one.
            future.set_exception(RuntimeError(repr(error)))
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=copy_context().run, args=(work,), daemon=True).start()
    return future


class Pool(Generic[K, T]):
    """Jobs under way. Leaving the `with` block cancels or abandons those that still are."""

    def __init__(self) -> None:
        self._jobs: dict[Any, K] = {}

    def __len__(self) -> int:
        return len(self._jobs)

    def __enter__(self) -> "Pool[K, T]":
        return self

    def __exit__(self, *_: object) -> None:
        for job in self._jobs:
            job.cancel()
            job.add_done_callback(lambda ended: ended.cancelled() or ended.exception())

    def start(self, key: K, work: Work[T]) -> None:
        if blocking():
            self._jobs[_thread(lambda: run_blocking(work()))] = key
        else:
            self._jobs[asyncio.ensure_future(work())] = key

    async def next(self, seconds: float | None = None) -> tuple[K, Callable[[], T]]:
        """The key of a job that has ended, and a function that returns or raises as it did."""
        ended: set[Any]
        if blocking():
            seconds = seconds and min(seconds, threading.TIMEOUT_MAX)
            ended, _ = concurrent.futures.wait(self._jobs, seconds, "FIRST_COMPLETED")
        else:
            ended, _ = await asyncio.wait(
                self._jobs, timeout=seconds, return_when="FIRST_COMPLETED"
            )
        if not ended:
            raise DeadlineExceeded
        job = next(job for job in self._jobs if job in ended)
        return self._jobs.pop(job), job.result


async def within(seconds: float | None, work: Work[T]) -> T:
    """The result of `work`, or DeadlineExceeded once `seconds` have passed, even if it hangs."""
    if seconds is None:
        return await work()
    with Pool[None, T]() as pool:
        token = _deadline.set(time.monotonic() + seconds)
        pool.start(None, work)
        _deadline.reset(token)
        _, result = await pool.next(seconds)
        return result()


async def gather(jobs: Iterable[Work[T]], limit: int) -> list[T]:
    """Results in order, with `limit` jobs under way at once.

    After an error no job starts, but those under way finish, so that what they cost is saved.
    """
    waiting = list(enumerate(jobs))[::-1]
    if len(waiting) == 1:
        return [await waiting[0][1]()]
    results: dict[int, T] = {}
    errors: dict[int, Exception] = {}
    with Pool[int, T]() as pool:
        while pool or (waiting and not errors):
            while waiting and not errors and len(pool) < limit:
                pool.start(*waiting.pop())
            index, result = await pool.next()
            try:
                results[index] = result()
            except Exception as error:
                errors[index] = error
    if errors:
        raise errors[min(errors)]
    return [results[index] for index in range(len(results))]
