"""Locks between the processes that share a checkpointer's database. A killed one gives them up.

A process holds a database's locks through one file or connection, so they do not keep its own
runs apart: `turns.py` does.
"""

import hashlib
import os
import sys
import threading
import time
from contextlib import suppress
from typing import Any
from weakref import WeakKeyDictionary

from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver

from mullover.runtime.concurrency.modes import call, either

_LINGER = 0.5  # Seconds for which an unused file or connection waits for the next run.
_NOT_FOR_LIBPQ = {"autocommit", "prepare_threshold", "context", "row_factory", "cursor_factory"}


class Locks:
    """Those of a checkpointer that has none, and the base of the others."""

    remote = False  # Whether a call may block.

    def try_lock(self, name: str) -> bool:
        return True

    def unlock(self, name: str) -> None:
        pass


class _Shared(Locks):
    def __init__(self, address: str) -> None:
        self.address = address
        self._handle: Any = None
        self._held: set[str] = set()
        # Reentrant: the garbage collector may close an abandoned stream at any point.
        self._mutex, self._used = threading.RLock(), 0.0

    def try_lock(self, name: str) -> bool:
        with self._mutex:
            self._used = time.monotonic()
            if got := self._lock(_number(name)):
                self._held.add(name)
            return got

    def unlock(self, name: str) -> None:
        with self._mutex:
            self._used = time.monotonic()
            self._held.discard(name)
            self._unlock(_number(name))

    def close_if_unused(self) -> bool:
        """Whether it is now closed."""
        if not self._mutex.acquire(blocking=False):
            return False
        try:
            if self._handle and not self._held and time.monotonic() - self._used > _LINGER:
                self._handle.close()
                self._handle = None
            return self._handle is None
        finally:
            self._mutex.release()

    def _lock(self, number: int) -> bool:
        raise NotImplementedError

    def _unlock(self, number: int) -> None:
        raise NotImplementedError


class _FileLocks(_Shared):
    """Each is one byte of an empty file. Not of the database, where closing the file would drop
    the locks that SQLite holds."""

    def _lock(self, number: int) -> bool:
        self._handle = self._handle or open(self.address, "ab", buffering=0)  # noqa: SIM115, PTH123
        try:
            self._set(number, True)
        except (BlockingIOError, PermissionError):
            return False
        return True

    def _unlock(self, number: int) -> None:
        self._set(number, False)

    def _set(self, byte: int, locked: bool) -> None:
        if sys.platform == "win32":
            import msvcrt

            self._handle.seek(byte >> 20)  # NTFS seeks no further.
            msvcrt.locking(self._handle.fileno(), msvcrt.LK_NBLCK if locked else msvcrt.LK_UNLCK, 1)
        else:
            import fcntl

            how = fcntl.LOCK_EX | fcntl.LOCK_NB if locked else fcntl.LOCK_UN
            fcntl.lockf(self._handle, how, 1, byte)


class _AdvisoryLocks(_Shared):
    """On a connection of their own: runs that each kept one of a pool's would leave none to save
    with."""

    remote = True

    def _lock(self, number: int) -> bool:
        import psycopg

        query = f"SELECT pg_try_advisory_lock({number})"
        if self._handle:
            with suppress(psycopg.OperationalError):  # The server has ended the connection.
                return bool(self._handle.execute(query).fetchone()[0])
            self._handle.close()
        self._handle = psycopg.connect(self.address, autocommit=True, prepare_threshold=None)
        return bool(self._handle.execute(query).fetchone()[0])

    def _unlock(self, number: int) -> None:
        import psycopg

        with suppress(psycopg.OperationalError):  # The lock has ended with its connection.
            self._handle.execute(f"SELECT pg_advisory_unlock({number})")


NONE = Locks()
_databases: dict[Any, _Shared] = {}
_files: WeakKeyDictionary[Any, str] = WeakKeyDictionary()  # By SQLite checkpointer.
if hasattr(os, "register_at_fork"):  # A child holds none of its parent's locks.
    os.register_at_fork(after_in_child=_databases.clear)


async def locks_of(saver: BaseCheckpointSaver[Any]) -> tuple[Any, Locks]:
    """What tells `saver`'s database from others in this process, and its locks."""
    if isinstance(saver, InMemorySaver):
        return id(saver.storage), NONE
    if isinstance(saver, SqliteSaver | AsyncSqliteSaver):
        if saver not in _files:
            _files[saver] = await _sqlite_file(saver)
        if not (file := _files[saver]):
            return id(saver.conn), NONE
        return file, _databases.setdefault(file, _FileLocks(f"{file}-locks"))
    if is_postgres(saver):
        place, address = await _postgres_address(saver.conn)  # type: ignore[attr-defined]
        locks = _databases.setdefault(place, _AdvisoryLocks(address))
        locks.address = address  # Its password may be a token that expires.
        return place, locks
    return saver.__class__, NONE  # Two of them may well share their storage.


def close_unused() -> bool:
    """Whether all files and connections are now closed."""
    return all([locks.close_if_unused() for locks in list(_databases.values())])  # noqa: C419


def is_postgres(saver: object) -> bool:
    base = sys.modules.get("langgraph.checkpoint.postgres.base")  # An optional package.
    return base is not None and isinstance(saver, base.BasePostgresSaver)


async def _sqlite_file(saver: SqliteSaver | AsyncSqliteSaver) -> str:
    """Empty for a database in memory."""
    await either(saver, "get_tuple", {"configurable": {"thread_id": ""}})  # It connects.
    query = "SELECT file FROM pragma_database_list WHERE name = 'main'"
    if isinstance(saver, SqliteSaver):
        with saver.cursor(transaction=False) as cursor:
            rows = cursor.execute(query).fetchall()
    else:
        fetch: Any = saver.conn.execute_fetchall
        rows = await call(fetch, query)
    return str(rows[0][0] and os.path.realpath(rows[0][0]))


async def _postgres_address(source: Any) -> tuple[Any, str]:
    """`source` is a connection or a pool."""
    from psycopg.conninfo import conninfo_to_dict, make_conninfo

    if hasattr(source, "pgconn"):
        url, options = source.info.dsn, {"password": source.info.password or None}
    else:
        given = source.conninfo, source.kwargs
        url, options = [await call(each) if callable(each) else each for each in given]
        options = {k: v for k, v in (options or {}).items() if k not in _NOT_FOR_LIBPQ}
    parts: dict[str, Any] = conninfo_to_dict(url or "", **options)
    place = tuple(str(parts.get(key)) for key in ("service", "host", "port", "dbname", "user"))
    return place, make_conninfo(**parts)


def _number(name: str) -> int:
    """62 bits. Every release must give the same."""
    digest = hashlib.sha256(f"mullover/{name}".encode(errors="surrogatepass")).digest()
    return int.from_bytes(digest[:8]) >> 2
