"""One run at a time on a thread, among the tasks, threads and processes that share it."""

import asyncio
import os
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver, CheckpointTuple

from mullover.runtime.concurrency.modes import T, blocking, call, either, sleep
from mullover.runtime.concurrency.threads import in_thread
from mullover.runtime.durability import locks
from mullover.runtime.graph import internals
from mullover.runtime.running.session import Session

_WAIT_SECONDS = 60  # Two runs whose tools call each other's threads would wait for ever.
_IDLE_SECONDS = 2  # A stream that does nothing and is not read gives up its turn after this,
_PAUSED_SECONDS = 0.1  # or after this at an interrupt, which its reader may be answering.

_holders: dict[tuple[Any, str], "Turn"] = {}
_watching = threading.Lock()


class Turn:
    def __init__(
        self, saver: BaseCheckpointSaver[Any], thread: str, namespace: str, session: Session
    ) -> None:
        self._saver, self._thread, self._session = saver, thread, session
        self._place: RunnableConfig = {
            "configurable": {"thread_id": thread, "checkpoint_ns": namespace}
        }
        self._name = f"{namespace}/{thread}"
        self._key: tuple[Any, str] = (None, "")
        self._locks, self._mutex = locks.NONE, threading.Lock()
        self._locked = self._ended = False
        self._loop: asyncio.AbstractEventLoop | None = None
        self._idle_since: float | None = None
        self._leaving: Future[CheckpointTuple | None] | None = None
        self._left = False
        self.relieved = False  # Whether it took over from a stream that was left unread.

    async def latest(self) -> CheckpointTuple | None:
        saved: CheckpointTuple | None = await either(self._saver, "get_tuple", self._place)
        return saved

    async def take(self) -> bool:
        """Wait for the turn. Whether another run had it."""
        database, self._locks = await locks.locks_of(self._saver)
        self._key = database, self._name
        self._loop = None if blocking() else asyncio.get_running_loop()
        end, waited = time.monotonic() + _WAIT_SECONDS, None
        while True:
            holder = _holders.setdefault(self._key, self)
            if holder is self:
                if _watching.acquire(blocking=False):
                    in_thread(_watch)
                if await self._calling(self._lock):
                    self.relieved = bool(waited and waited._left)
                    return waited is not None
            elif self._session.is_within(holder._session):
                if isinstance(database, type) and holder._saver is not self._saver:
                    return False  # Another checkpointer of the same class.
                raise ValueError(
                    f"A run on thread {self._thread!r} cannot start another on the same thread, "
                    "since each would overwrite the other: give the inner run a thread_id of its "
                    "own, or none."
                )
            if time.monotonic() > end:
                raise ValueError(
                    f"Thread {self._thread!r} is busy: another run has had it for {_WAIT_SECONDS} "
                    "seconds. Nothing was run or saved, so send this again later."
                )
            waited = holder
            await sleep(0.02)

    def rest(self) -> None:
        """The caller holds a chunk, and may never ask for the next."""
        self._idle_since = time.monotonic()

    def wake(self) -> bool:
        """The caller is back. Whether the turn was given up meanwhile."""
        with self._mutex:
            self._idle_since = None
            if not self._left:
                self._leaving = None
            return self._left

    async def retake(self) -> bool:
        """After `wake`: whether the stream has more to do."""
        if self._session.paused:  # It has only chunks left to give.
            return True
        assert self._leaving
        left, self._leaving, self._left = self._leaving.result(), None, False
        await self.take()
        if mark(await self.latest()) == mark(left):
            return True
        status = left and left.checkpoint["channel_values"].get("status")
        if self._session.stopped and status != "running":
            return False
        raise ValueError(
            f"This stream was not read for {_IDLE_SECONDS} seconds, and another run has gone on "
            f"with thread {self._thread!r}: read the thread's state again."
        )

    async def end(self) -> None:
        self._ended = True
        await self._calling(self._end)

    async def _calling(self, function: Callable[[], T]) -> T:
        """A call that has begun goes on to its end, even if the run is cancelled."""
        return await call(function) if self._locks.remote else function()

    def _lock(self) -> bool:
        with self._mutex:
            self._locked = not self._ended and self._locks.try_lock(self._name)
            return self._locked

    def _end(self) -> None:
        with self._mutex:
            self._release()

    def _release(self) -> None:
        try:
            if self._locked:
                self._locked = False
                self._locks.unlock(self._name)
        finally:
            if _holders.get(self._key) is self:
                del _holders[self._key]

    def leave_if_idle(self) -> None:
        """Note how the thread stands, and at a later call give up the turn."""
        if self._idle_since is None:
            return
        with self._mutex:
            if self._idle_since is None or self._session.working:
                return
            idle = time.monotonic() - max(self._idle_since, self._session.worked_at)
            if idle < (_PAUSED_SECONDS if self._session.paused else _IDLE_SECONDS):
                return
            if self._leaving is None:
                self._leaving = in_thread(partial(self._read_from_outside, self._loop))
            elif self._leaving.done():
                self._left = True
                self._release()

    def _read_from_outside(self, loop: asyncio.AbstractEventLoop | None) -> CheckpointTuple | None:
        if loop is None:
            return self._saver.get_tuple(self._place)
        if not loop.is_running():
            return None
        return asyncio.run_coroutine_threadsafe(self._saver.aget_tuple(self._place), loop).result()


def mark(saved: CheckpointTuple | None) -> Any:
    """What differs once any run has worked on the thread."""
    if saved is None:
        return None
    return saved.checkpoint["id"], len(saved.pending_writes or ()), internals.interrupt_ids(saved)


def _watch() -> None:
    while True:
        try:
            while _holders or not locks.close_unused():
                time.sleep(0.05)
                for turn in list(_holders.values()):
                    turn.leave_if_idle()
                locks.close_unused()
        finally:
            _watching.release()
        if not (_holders and _watching.acquire(blocking=False)):  # One may have just come.
            return


def _forget() -> None:
    global _watching
    _holders.clear()
    _watching = threading.Lock()


if hasattr(os, "register_at_fork"):  # A child has none of its parent's runs.
    os.register_at_fork(after_in_child=_forget)
