"""Calls that must not be repeated in a run, on any branch of its thread."""

import time
from collections import OrderedDict
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from typing import Any

from mullover.runtime.concurrency.modes import one_at_a_time
from mullover.runtime.running.node_run import NodeRun
from mullover.runtime.tool_calls.tool import Outcome

# By run and call. They belong to the process, since a call's thread outlives a cancelled run.
_under_way: dict[tuple[Any, str], Future[None]] = {}
_left_running: OrderedDict[tuple[Any, str], Future[Any]] = OrderedDict()
_LEFT_RUNNING_KEPT = 1000


class OnceCall:
    def __init__(self, run: NodeRun, key: str) -> None:
        self._root, self._key = run.root, key
        self._origin: str | None = self._root.state.get("origin")
        self._id = self._origin or self._root.config["configurable"].get("thread_id"), key

    @property
    def is_made(self) -> bool:
        return bool(self._saved()) or self._id in _left_running

    async def perform(self, invoke: Callable[[Future[Any] | None], Awaitable[Outcome]]) -> Outcome:
        """The earlier outcome, else that of `invoke`, which is given the call to wait for if a
        cancelled run has left it running."""
        async with one_at_a_time(_under_way, self._id):
            running = _left_running.pop(self._id, None)
            if not running and (earlier := self._saved()):
                return earlier | {"reused": True}
            outcome = await invoke(running)
            if outcome["status"] != "error":  # A call that timed out may have succeeded.
                await self._save(outcome)
            elif running:
                await self._save(None)
            return outcome

    async def leave_running(self, running: Future[Any], unknown: Outcome) -> None:
        """A resume in this process waits for the call. One in another is told `unknown`."""
        _left_running[self._id] = running
        if len(_left_running) > _LEFT_RUNNING_KEPT:
            _left_running.popitem(last=False)
        await self._save(unknown)

    def _saved(self) -> Outcome | None:
        saved = self._root.superstep.once
        known = saved if self._key in saved else self._root.state.get("once", {})
        found: Outcome | None = known.get(self._key)
        return found

    async def _save(self, outcome: Outcome | None) -> None:
        kept = outcome and {
            k: v for k, v in outcome.items() if k in ("status", "value", "args", "images")
        }
        self._root.superstep.once[self._key] = kept
        for checkpoint in {None, self._origin}:
            await self._root.journal.append("once", [self._key, kept, time.time_ns()], checkpoint)
