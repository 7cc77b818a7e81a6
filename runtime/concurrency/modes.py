"""Write a node once, as a coroutine, and run it under both `invoke` and `ainvoke`.

Under `ainvoke` it is an ordinary coroutine. Under `invoke`, `run_blocking` drives it with no
event loop: the functions here then block where they would have suspended, and use threads where
they would have used tasks. A user's node may await anything, so under `invoke` it is bridged: it
runs on an `EventLoop`, and reaches models and checkpointers by their sync methods, in threads.
"""

import asyncio
import concurrent.futures
import inspect
import threading
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Iterator
from contextlib import asynccontextmanager, contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any, Generic, Literal, TypeVar, cast

from mullover.runtime.concurrency.threads import in_thread

T = TypeVar("T")
Work = Callable[[], Coroutine[Any, Any, T]]

Mode = Literal["async", "blocking", "bridged"]

mode: ContextVar[Mode] = ContextVar("mode", default="async")
deadline: ContextVar[float | None] = ContextVar("deadline", default=None)


class Escape(BaseException):
    """Carries a pause or a spent budget through a user's code, which must not catch it."""

    def __init__(self, error: Exception) -> None:
        super().__init__(str(error))
        self.error = error


@contextmanager
def escaping(*kinds: type[Exception]) -> Iterator[None]:
    try:
        yield
    except kinds as error:
        raise Escape(error) from None


class setting(Generic[T]):
    """A block in which `variable` has `value`. Not a generator: a step enters a dozen."""

    __slots__ = ("_token", "_value", "_variable")

    def __init__(self, variable: ContextVar[T], value: T) -> None:
        self._variable, self._value = variable, value

    def __enter__(self) -> None:
        self._token = self._variable.set(self._value)

    def __exit__(self, *_: object) -> None:
        self._variable.reset(self._token)


def blocking() -> bool:
    return mode.get() == "blocking"


def run_blocking(coroutine: Coroutine[Any, Any, T]) -> T:
    with setting(mode, "blocking"):
        try:
            coroutine.send(None)
        except StopIteration as stop:
            return cast(T, stop.value)
    coroutine.close()
    raise RuntimeError("A node awaited something that needs an event loop.")


async def either(target: Any, method: str, *args: Any, **kwargs: Any) -> Any:
    """Call `target.method`, or its async twin `target.amethod`."""
    if mode.get() == "async":
        return await getattr(target, f"a{method}")(*args, **kwargs)
    return await call(getattr(target, method), *args, **kwargs)


async def sleep(seconds: float) -> None:
    if blocking():
        time.sleep(seconds)
    else:
        await asyncio.sleep(seconds)


async def result_of(future: concurrent.futures.Future[T]) -> T:
    if blocking():
        return future.result()
    return await asyncio.shield(asyncio.wrap_future(future))


class Signal:
    """Something that happens once, for which threads and event loops can both wait. Every call
    has one and few are waited for, so only a waiter pays for a `Future`."""

    __slots__ = ("_value", "_waiters", "is_set")

    def __init__(self) -> None:
        self.is_set = False
        self._value: object = None
        self._waiters: list[concurrent.futures.Future[None]] = []

    def set(self, value: object = None) -> None:
        self._value, self.is_set = value, True
        while self._waiters:
            self._waiters.pop().set_result(None)

    async def wait(self) -> object:
        """The value that it was set with."""
        if not self.is_set:
            self._waiters.append(woken := concurrent.futures.Future[None]())
            if not self.is_set:  # Else `set` may have missed this waiter.
                await result_of(woken)
        return self._value


@asynccontextmanager
async def one_at_a_time(holders: dict[T, Signal], key: T) -> AsyncIterator[None]:
    """A lock on `key` that threads and event loops can share."""
    mine = Signal()
    while (other := holders.setdefault(key, mine)) is not mine:
        await other.wait()
    try:
        yield
    finally:
        del holders[key]
        mine.set()


async def call(function: Callable[..., T | Awaitable[T]], *args: Any, **kwargs: Any) -> T:
    """Call a user's function, sync or async, without blocking an event loop."""
    if blocking() or inspect.iscoroutinefunction(function):
        result = function(*args, **kwargs)
    else:
        result = await asyncio.wrap_future(in_thread(partial(function, *args, **kwargs)))
    if not inspect.isawaitable(result):
        return result
    if blocking():  # In a thread, since this one may have a loop already, as in a notebook.
        return in_thread(lambda: asyncio.run(_awaited(result))).result()
    return cast(T, await result)


async def _awaited(awaitable: Awaitable[T]) -> T:
    end = deadline.get()
    with setting(mode, "async"):
        # Just after the thread that waits for it has given up.
        async with asyncio.timeout(end and end - time.monotonic() + 0.05):
            return await awaitable


class EventLoop:
    """A loop in a thread of its own, from its first use until `close`."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._loop: concurrent.futures.Future[asyncio.AbstractEventLoop] | None = None
        self._closed = Signal()

    def run(self, work: Work[T]) -> T:
        with self._lock:
            if self._loop is None:
                self._loop = started = concurrent.futures.Future[asyncio.AbstractEventLoop]()
                in_thread(lambda: asyncio.run(self._serve(started)))
        with setting(mode, "bridged"):
            return asyncio.run_coroutine_threadsafe(work(), self._loop.result()).result()

    def close(self) -> None:
        self._closed.set()

    async def _serve(self, started: concurrent.futures.Future[asyncio.AbstractEventLoop]) -> None:
        started.set_result(asyncio.get_running_loop())
        with setting(mode, "async"):
            await self._closed.wait()
