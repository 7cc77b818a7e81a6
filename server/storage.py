"""Where paused runs and conversations are kept until they expire: SQLite or PostgreSQL."""

import asyncio
import json
import time
from collections.abc import AsyncIterator, Iterable
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path
from typing import Any

import aiosqlite
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.store.base import BaseStore, Op, PutOp, Result
from langgraph.store.sqlite.aio import AsyncSqliteStore

from mullover.parsing.text import digest
from mullover.runtime.concurrency.modes import mode, setting
from mullover.runtime.durability import databases
from mullover.runtime.durability.locks import locks_of
from mullover.server.errors import log

_ENTRIES = ("mullover-served",)
_BUSY_SECONDS = 60
_CONNECTIONS = 8
_SWEEP_SECONDS = 600
_SWEPT = 100  # Entries at a time.


def key_of(owner: str, *name: Any) -> str:
    """An entry's key, and for a run its thread's id too. No other owner can name it."""
    return f"served-{digest(owner, *name)}"


class Storage:
    def __init__(self, saver: BaseCheckpointSaver[Any], store: BaseStore, seconds: float) -> None:
        self.saver, self.store, self._seconds = saver, store, seconds
        self._held: set[str] = set()

    async def get(self, key: str) -> Any:
        item = await self.store.aget(_ENTRIES, key)
        alive = item and item.value["expires"] > time.time()
        return json.loads(item.value["json"]) if item and alive else None

    async def put(self, key: str, value: Any) -> None:
        # As text, since PostgreSQL's JSON takes no NUL character.
        entry = {"expires": time.time() + self._seconds, "json": json.dumps(value)}
        await self.store.aput(_ENTRIES, key, entry, index=False)

    async def delete(self, key: str) -> None:
        await self.saver.adelete_thread(key)
        await self.store.adelete(_ENTRIES, key)

    async def sweep(self) -> None:
        """Delete what has expired, except the runs that some worker is busy with."""
        busy, expired = 0, {"expires": {"$lt": time.time()}}
        while items := await self.store.asearch(
            _ENTRIES, filter=expired, limit=_SWEPT, offset=busy
        ):
            for item in items:
                async with self.claim(item.key) as held:
                    if not held:
                        busy += 1
                    elif await self.get(item.key) is None:
                        await self.delete(item.key)

    @asynccontextmanager
    async def claim(self, key: str, seconds: float = 0) -> AsyncIterator[bool]:
        """Whether the block has the entry to itself, among all workers, after waiting so long."""
        deadline = time.monotonic() + seconds
        while True:
            async with self._try_lock(key) as held:
                if held or time.monotonic() >= deadline:
                    yield held
                    return
            await asyncio.sleep(0.05)

    @asynccontextmanager
    async def _try_lock(self, key: str) -> AsyncIterator[bool]:
        with setting(mode, "async"):
            locks = (await locks_of(self.saver))[1]
        if key in self._held:
            yield False
            return
        self._held.add(key)
        # A thread goes on after a cancellation, and may then get the lock.
        taking = asyncio.ensure_future(asyncio.to_thread(locks.try_lock, f"entry/{key}"))
        try:
            yield await asyncio.shield(taking)
        finally:
            try:
                if await taking:
                    await asyncio.shield(asyncio.to_thread(locks.unlock, f"entry/{key}"))
            finally:
                self._held.discard(key)


class Database:
    """Making one sets up the tables, so a database that cannot be used stops the start."""

    def __init__(self, url: str | None, folder: Path, seconds: float) -> None:
        with databases.postgres(url) if url else databases.sqlite(folder):
            self._url, self.seconds = url, seconds
        self._file = folder.resolve() / databases.SQLITE_FILE
        self._open: Storage | None = None

    @asynccontextmanager
    async def keep_open(self) -> AsyncIterator[None]:
        async with self.opened() as storage:
            self._open, sweeping = storage, asyncio.create_task(self._keep_sweeping(storage))
            try:
                yield
            finally:
                self._open = None
                sweeping.cancel()
                await asyncio.wait([sweeping])

    async def _keep_sweeping(self, storage: Storage) -> None:
        while True:
            try:
                await storage.sweep()
            except Exception:
                log.exception("Expired runs could not be deleted this time.")
            await asyncio.sleep(min(self.seconds, _SWEEP_SECONDS))

    @asynccontextmanager
    async def opened(self) -> AsyncIterator[Storage]:
        """An application that is mounted in another gets no lifespan, so it connects each time."""
        if self._open:
            yield self._open
            return
        async with AsyncExitStack() as stack:
            parts = _postgres(self._url, stack) if self._url else _sqlite(self._file, stack)
            yield Storage(*await parts, self.seconds)


class _SqliteSaver(AsyncSqliteSaver):
    """A write that is cancelled before its commit would lock everyone else out of the file."""

    async def aput(self, *args: Any, **kwargs: Any) -> Any:
        return await asyncio.shield(super().aput(*args, **kwargs))

    async def aput_writes(self, *args: Any, **kwargs: Any) -> None:
        await asyncio.shield(super().aput_writes(*args, **kwargs))

    async def adelete_thread(self, thread_id: str) -> None:
        await asyncio.shield(super().adelete_thread(thread_id))


class _SqliteStore(AsyncSqliteStore):
    """SQLite refuses a write at once, without waiting, if its transaction began with a read and
    another connection has written since. So a batch's reads and writes go apart."""

    async def abatch(self, ops: Iterable[Op]) -> list[Result]:
        given = list(ops)
        reads = [op for op in given if not isinstance(op, PutOp)]
        found = iter(await super().abatch(reads) if reads else ())
        if writes := [op for op in given if isinstance(op, PutOp)]:
            await super().abatch(writes)
        return [None if isinstance(op, PutOp) else next(found) for op in given]


async def _sqlite(file: Path, stack: AsyncExitStack) -> tuple[Any, BaseStore]:
    enter = stack.enter_async_context
    saver = _SqliteSaver(await enter(aiosqlite.connect(file, timeout=_BUSY_SECONDS)))
    connection = await enter(aiosqlite.connect(file, timeout=_BUSY_SECONDS, isolation_level=None))
    store = _SqliteStore(connection)
    await saver.setup()
    await store.setup()
    # Each response is stored. Only a power cut can then lose one, and it cannot damage the file.
    await connection.execute("PRAGMA synchronous = NORMAL")
    return saver, store


async def _postgres(url: str, stack: AsyncExitStack) -> tuple[Any, BaseStore]:
    from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
    from langgraph.store.postgres.aio import AsyncPostgresStore
    from psycopg.rows import dict_row
    from psycopg_pool import AsyncConnectionPool

    pool: Any = AsyncConnectionPool(
        databases.connection_info(url),
        kwargs={"autocommit": True, "prepare_threshold": 0, "row_factory": dict_row},
        min_size=1,
        max_size=_CONNECTIONS,
        check=AsyncConnectionPool.check_connection,
        open=False,
    )
    await stack.enter_async_context(pool)
    return AsyncPostgresSaver(pool), AsyncPostgresStore(pool)
