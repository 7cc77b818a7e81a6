"""The command's database, for async runs: only those can be cancelled at once."""

import asyncio
from collections.abc import AsyncIterator, Callable
from typing import Any, TypeVar

from langgraph.store.sqlite import SqliteStore

from mullover.runtime.graph.compiled import CompiledPattern

T = TypeVar("T")


def _in_thread(name: str) -> Callable[..., Any]:
    async def method(self: Any, *args: Any, **keywords: Any) -> Any:
        return await asyncio.to_thread(getattr(self, name), *args, **keywords)

    return method


class _Saver:
    aget_tuple = _in_thread("get_tuple")
    aget_delta_channel_history = _in_thread("get_delta_channel_history")
    aput = _in_thread("put")
    aput_writes = _in_thread("put_writes")

    async def alist(self: Any, *args: Any, **keywords: Any) -> AsyncIterator[Any]:
        for saved in await asyncio.to_thread(lambda: list(self.list(*args, **keywords))):
            yield saved


class _Store:
    abatch = _in_thread("batch")


def _with(methods: type, original: T) -> T:
    # On the same connection, which with PostgreSQL holds the lock on the run.
    twin: T = object.__new__(type(type(original).__name__, (methods, type(original)), {}))
    vars(twin).update(vars(original))
    return twin


def for_async(graph: CompiledPattern) -> CompiledPattern:
    store = graph.store
    if isinstance(store, SqliteStore):
        store = _with(_Store, store)
    return graph.copy({"checkpointer": _with(_Saver, graph.checkpointer), "store": store})
