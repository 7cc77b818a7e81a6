"""A limit on the calls under way, shared by the nodes that run side by side."""

import asyncio
import gc
import os
import sys
import threading
from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager

from mullover.runtime.concurrency.modes import Signal, blocking

# For LangGraph's pool, which else has only a few threads. It starts them as they are needed.
ANY_CONCURRENCY = 10**6

_looking = threading.Lock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_looking.acquire, after_in_parent=_looking.release, after_in_child=_looking.release
    )


class Caller:
    """The thread that runs a graph. After Ctrl-C, LangGraph keeps it waiting for every task, and
    tells neither the tasks nor the graph, so a task has to look."""

    def __init__(self) -> None:
        self._thread, self._handling = threading.get_ident(), sys.exception()

    def raise_if_interrupted(self) -> None:
        if self._thread == threading.get_ident() or self._thread != threading.main_thread().ident:
            return  # This thread would be interrupted itself, and no other is by Ctrl-C.
        found = _exceptions().get(self._thread)
        error = found[1] if isinstance(found, tuple) else found  # A tuple before Python 3.12.
        if isinstance(error, KeyboardInterrupt) and error is not self._handling:
            raise KeyboardInterrupt


def _exceptions() -> Mapping[int, object]:
    """By thread. In Python 3.11, a collection within this call can deadlock the whole process."""
    with _looking:
        was_on = gc.isenabled()
        gc.disable()
        try:
            return sys._current_exceptions()
        finally:
            if was_on:
                gc.enable()


class Slots:
    def __init__(self, caller: Caller) -> None:
        self._caller = caller
        self._for_threads: dict[str, threading.Semaphore] = {}
        self._for_tasks: dict[str, asyncio.Semaphore] = {}
        self._under_way: set[Signal] = set()
        self._error: Exception | None = None

    @asynccontextmanager
    async def take(self, kind: str, limit: int) -> AsyncIterator[None]:
        """Wait until fewer than `limit` blocks of this kind are running."""
        async with AsyncExitStack() as stack:
            if blocking():
                stack.enter_context(self._for_threads.setdefault(kind, threading.Semaphore(limit)))
                self._caller.raise_if_interrupted()
            else:
                semaphore = self._for_tasks.setdefault(kind, asyncio.Semaphore(limit))
                await stack.enter_async_context(semaphore)
            self._under_way.add(ended := Signal())
            stack.callback(ended.set)
            stack.callback(self._under_way.remove, ended)
            if self._error:
                raise self._error
            yield

    async def close(self, error: Exception) -> None:
        """Start no more calls, and let those under way finish, so that what they cost is saved.
        LangGraph would cancel them as soon as it saw the error."""
        self._error = self._error or error
        for ended in self._under_way.copy():
            await ended.wait()
