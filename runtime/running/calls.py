"""The calls that a node makes through `Run`, however it runs them side by side."""

import asyncio
from collections import Counter
from collections.abc import Awaitable
from contextlib import AbstractContextManager, nullcontext
from contextvars import ContextVar
from typing import Any

from langgraph.errors import GraphInterrupt
from langgraph.types import Interrupt

from mullover.parsing.text import digest
from mullover.runtime.concurrency.modes import (
    Escape,
    Signal,
    T,
    Work,
    blocking,
    setting,
)
from mullover.runtime.environments.states import EnvironmentFailed
from mullover.runtime.running.budget import BudgetExceeded

# A line of calls made one after another: the asyncio task that makes them, and its name.
_branch: ContextVar[tuple[object, str]] = ContextVar("branch", default=(None, ""))
_UNWATCHED = nullcontext()


def _task() -> object:
    return None if blocking() else asyncio.current_task()


async def in_branch(name: str, work: Awaitable[T]) -> T:
    with setting(_branch, (_task(), name)):
        return await work


class Calls:
    def __init__(self, run_only: bool) -> None:
        self._run_only = run_only
        self.spent = ""  # Which budget has refused the node a call.
        self._seen: Counter[str] = Counter()
        self._pauses: list[Interrupt] = []
        self._under_way: set[Signal] = set()
        self._ended = False

    def name(self, kind: str, *parts: Any) -> str:
        """A journal name that goes by what is asked, and in which branch: parallel work keeps no
        order. A task that the node started itself is named after its first call."""
        task, branch = _branch.get()
        self._seen[key := digest(kind, branch, *parts)] += 1
        name = f"{kind} {key} {self._seen[key]}"
        if task is not _task():
            _branch.set((_task(), name))
        return name

    def unique(self, name: str) -> str:
        """A journal name that the node has chosen, numbered from its second use on."""
        self._seen[name] += 1
        return name if self._seen[name] == 1 else f"{name} #{self._seen[name]}"

    def has_used(self, name: str) -> bool:
        return name in self._seen

    def one(self) -> AbstractContextManager[None]:
        """Around a call. Unless its pattern is `run_only`, the node can catch neither a pause nor
        a spent budget for good."""
        return _UNWATCHED if self._run_only else _Watched(self)

    async def of_node(self, node: Work[T]) -> T:
        """The node's result. `asyncio.gather` passes on only its first error, at once: so the
        calls under way are waited for, to be saved, and all pauses are raised as one."""
        try:
            result = await node()
            if not self._pauses:
                return result
        except GraphInterrupt as pause:
            self._pauses += pause.args[0]
        except Exception:
            await self._settle()
            raise
        await self._settle()
        pauses = list({id(each): each for each in self._pauses}.values())
        if len({each.id for each in pauses}) < len(pauses):
            raise ValueError(
                "Several interrupt() calls at once in one node share an id, so their answers "
                "could be swapped. Call them in turn, or each in a node of its own."
            )
        raise GraphInterrupt(pauses)

    async def _settle(self) -> None:
        self._ended = True
        for done in list(self._under_way):
            await done.wait()


class _Watched:
    """Not a generator, since one call enters a dozen of these."""

    def __init__(self, calls: Calls) -> None:
        self._calls, self._done = calls, Signal()

    def __enter__(self) -> None:
        calls = self._calls
        if calls._ended:
            raise Escape(RuntimeError("A call was made after its node had ended."))
        if calls._pauses and _branch.get() == (_task(), ""):
            raise Escape(GraphInterrupt(calls._pauses))
        calls._under_way.add(self._done)

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        if isinstance(error, BudgetExceeded):
            self._calls.spent = str(error)
        elif isinstance(error, GraphInterrupt):
            self._calls._pauses += error.args[0]
        self._calls._under_way.remove(self._done)
        self._done.set()
        if isinstance(error, BudgetExceeded | EnvironmentFailed | GraphInterrupt):
            raise Escape(error) from None
