"""One resume of a run at a time, within a process, so that two cannot both act on one approval."""

import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.types import Command

from mullover.runtime.concurrency.modes import call, either, sleep
from mullover.runtime.graph import internals
from mullover.runtime.running.session import Session

_IDLE_SECONDS = 2  # A stream that nobody has read for this long gives up its turn.
_holders: dict[tuple[Any, ...], "Resume"] = {}
_lock = threading.Lock()


class Resume:
    """The turn of one `stream` of the outermost graph. Any other `stream` passes through."""

    def __init__(self, checkpointer: Any, session: Session, keys: Mapping[str, Any]) -> None:
        self._session, self._keys = session, keys
        self._saver = internals.checkpointer(keys, checkpointer) if session.outermost else None
        self._run: tuple[Any, ...] = ()
        self._answered_outside = False
        self._idle_since: float | None = None

    async def start(self, input: Any) -> Any:
        """Wait for the run's turn, and return `input` as it then applies."""
        keys, session = self._keys, self._session
        answer = input.resume if isinstance(input, Command) else None
        if not self._saver or "thread_id" not in keys:
            return input
        if internals.is_resuming(keys):  # Ours is a node of the graph that is resumed.
            session.sole_answer = internals.enclosing_sole_answer(keys)
            self._answered_outside = bool(session.sole_answer)
            if await self._wait(keys["checkpoint_ns"]):
                session.sole_answer = []
        elif (input is None or isinstance(input, Command)) and not keys.get("checkpoint_ns"):
            thread: RunnableConfig = {"configurable": {"thread_id": str(keys["thread_id"])}}
            saved = await either(self._saver, "get_tuple", thread)
            if not saved:
                return input
            asked = keys.get("checkpoint_id")
            session.goes_back = answer is not None and asked not in (None, saved.checkpoint["id"])
            waited = await self._wait(saved.checkpoint["channel_values"].get("origin"))
            if waited and asked and not session.goes_back:
                raise ValueError(
                    "Another call has just resumed this checkpoint: read the thread's state again."
                )
            by_id = isinstance(answer, dict) and answer.keys() & internals.interrupt_ids(saved)
            if waited and answer is not None and not (by_id or asked):
                session.sole_answer = []  # Its interrupt is answered, and the next is another.
                return None
        return input

    @contextmanager
    def idle(self) -> Iterator[None]:
        """While the caller holds a chunk."""
        self._idle_since = time.monotonic()
        yield
        self._idle_since = None

    async def end(self) -> None:
        try:
            if self._answered_outside and self._session.paused:
                await either(self._saver, "put_writes", *internals.sole_answer_erasure(self._keys))
        finally:
            with _lock:
                if _holders.get(self._run) is self:
                    del _holders[self._run]
            try:
                if self._session.resources.used:
                    await call(self._session.resources.close)
            finally:
                if self._session.outermost and self._session.connections.used:
                    await call(self._session.connections.close)

    async def _wait(self, run: str | None) -> bool:
        """Whether another resume had the turn."""
        self._run, waited = (str(self._keys["thread_id"]), run), False
        while True:
            with _lock:
                other = _holders.get(self._run)
                idle = other and other._idle_since and time.monotonic() - other._idle_since
                if not other or (idle or 0) > _IDLE_SECONDS:
                    _holders[self._run] = self
                    # One that was left at an interrupt has shown it, and this resume answers it.
                    return waited and not other
            waited = True
            await sleep(0.01)
