"""Calls that must not be repeated in a run, on any branch of its thread."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from typing import Any

from mullover.runtime.concurrency.modes import Signal, one_at_a_time
from mullover.runtime.running.node_run import NodeRun
from mullover.runtime.tool_calls.tool import Outcome, Tool
from mullover.runtime.tool_calls.writing import UNKNOWN

# By run and call.
_under_way: dict[tuple[Any, str], Signal] = {}


def is_once(run: NodeRun, tool: Tool) -> bool:
    if tool.of_client and run.in_vote:  # A request has no way to name it in `once`.
        return True
    return any(tool.name in level.options.once for level in run.levels())


class OnceCall:
    def __init__(self, run: NodeRun, tool: Tool, args: dict[str, Any]) -> None:
        key = tool.key(args)
        if tool.environment:  # A call that has been undone does not count.
            key += f" {sum(w.undone and key in w.start['keys'] for w in run.ledger.writes)}"
        self._root, self._key, self._args = run.root, key, args
        self._of_client = tool.of_client
        self._origin: str | None = self._root.state.get("origin")
        self._id = self._origin or self._root.config["configurable"].get("thread_id"), key

    @property
    def is_made(self) -> bool:
        return bool(self._saved())

    @property
    def has_succeeded(self) -> bool:
        return bool((saved := self._saved()) and saved["status"] == "ok")

    async def perform(self, invoke: Callable[[], Awaitable[Outcome]], again: bool) -> Outcome:
        """The earlier outcome, else that of `invoke`. `again` replaces one that is unknown."""
        async with one_at_a_time(_under_way, self._id):
            if not again and (earlier := self._saved()):
                return earlier | {"reused": True}
            try:
                outcome = await invoke()
            except (asyncio.CancelledError, KeyboardInterrupt):
                if not self._of_client:
                    await self._save(Outcome(status="unknown", value=UNKNOWN, args=self._args))
                raise
            if outcome["status"] != "error":  # A call that timed out may have succeeded.
                await self._save(outcome)
            elif again:
                await self._save(None)
            return outcome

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
