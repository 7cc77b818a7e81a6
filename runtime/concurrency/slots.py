"""A limit on the calls under way, shared by the nodes that run side by side."""

import asyncio
import sys
import threading
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

from mullover.runtime.concurrency.modes import Signal, blocking

# For LangGraph's pool, which else has only a few threads. It starts them as they are needed.
ANY_CONCURRENCY = 10**6


class Caller:
    """The thread that runs a graph. After Ctrl-C, LangGraph keeps it waiting for every task, and
    tells neither the tasks nor the graph, so a task has to look."""

    def __init__(self) -> None:
        self._thread, self._handling = threading.get_ident(), sys.exception()

    def raise_if_interrupted(self) -> None:
        found: object = sys._current_exceptions().get(self._thread)
        error = found[1] if isinstance(found, tuple) else found  # A tuple before Python 3.12.
        if isinstance(error, KeyboardInterrupt) and error is not self._handling:
            raise KeyboardInterrupt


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
