"""The two places where runs are saved, SQLite and PostgreSQL, behind one interface."""

import importlib.util
import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.store.sqlite import SqliteStore

FORMAT = 1
SQLITE_FILE = "mullover.sqlite"
_LOCK_TIMEOUT = 60  # Seconds to wait for another command's write.


class StorageError(ValueError):
    """The saved data cannot be read or written."""


@dataclass(frozen=True)
class Database:
    checkpointer: Any  # SQLite's or PostgreSQL's: their base class lacks `conn`, `lock`, `setup`.
    store: Any
    # `try_lock(name)` yields whether it got the lock, which ends with its process at the latest.
    try_lock: Callable[[str], AbstractContextManager[bool]]

    @contextmanager
    def lock(self, name: str, seconds: float) -> Iterator[bool]:
        # By polling: a session that waits inside PostgreSQL deadlocks with one that makes an index.
        deadline = time.monotonic() + seconds
        while True:
            with self.try_lock(name) as held:
                if held or time.monotonic() >= deadline:
                    yield held
                    return
            time.sleep(0.05)


@contextmanager
def sqlite(folder: Path) -> Iterator[Database]:
    folder = folder.resolve()  # A resume changes the working directory.
    file = folder / SQLITE_FILE

    def connect(**options: Any) -> closing[sqlite3.Connection]:
        return closing(sqlite3.connect(file, _LOCK_TIMEOUT, check_same_thread=False, **options))

    @contextmanager
    def try_lock(name: str) -> Iterator[bool]:
        with ExitStack() as stack:
            try:
                stack.enter_context(FileLock(folder / "locks" / name, timeout=0))
                held = True
            except Timeout:
                held = False
            yield held

    with _explained(sqlite3.Error, str(file)), ExitStack() as stack:
        try:
            folder.mkdir(0o700, parents=True, exist_ok=True)
            (folder / "locks").mkdir(exist_ok=True)
        except OSError as error:
            raise StorageError(f"Cannot save in {folder} (MULLOVER_HOME): {error}.") from error
        saver = SqliteSaver(stack.enter_context(connect()))
        store = SqliteStore(stack.enter_context(connect(isolation_level=None)))
        yield _set_up(Database(saver, store, try_lock), str(file))


@contextmanager
def postgres(url: str) -> Iterator[Database]:
    if not url.startswith(("postgresql://", "postgres://")):
        raise ValueError("The database must be a URL that starts with postgresql://.")
    if not importlib.util.find_spec("langgraph.checkpoint.postgres"):
        raise ValueError(
            'PostgreSQL needs the extra `postgres` (in a checkout: pip install ".[postgres]").'
        )
    import psycopg
    from langgraph.checkpoint.postgres import PostgresSaver
    from langgraph.store.postgres import PostgresStore

    info, place = connection_info(url), "The PostgreSQL database"
    with (
        _explained(psycopg.Error, place),
        PostgresSaver.from_conn_string(info) as saver,
        PostgresStore.from_conn_string(info) as store,
    ):
        # On the checkpointer's own connection, so that a run that loses its lock cannot write.
        connection: Any = saver.conn

        def advisory(function: str, name: str) -> bool:
            query = f"SELECT {function}(hashtextextended(%s, 0)) AS done"
            with saver.lock:
                return bool(connection.execute(query, [f"mullover/{name}"]).fetchone()["done"])

        @contextmanager
        def try_lock(name: str) -> Iterator[bool]:
            held = advisory("pg_try_advisory_lock", name)
            try:
                yield held
            finally:
                if held and not connection.closed:
                    advisory("pg_advisory_unlock", name)

        yield _set_up(Database(saver, store, try_lock), place)


def connection_info(url: str) -> str:
    """libpq's errors quote what it misread, which may be part of the password."""
    from psycopg import ProgrammingError
    from psycopg.conninfo import conninfo_to_dict, make_conninfo

    invalid = ValueError(
        "The database URL is not valid. Percent-encode any @, /, % or space in its password."
    )
    try:
        parts = conninfo_to_dict(url)
    except (ProgrammingError, UnicodeError):
        raise invalid from None
    if any("@" in str(parts.get(key)) for key in ("host", "port", "dbname")):
        raise invalid
    return make_conninfo(url, connect_timeout=parts.get("connect_timeout", 10))


def _set_up(database: Database, place: str) -> Database:
    execute = database.store.conn.execute
    with database.lock("setup", _LOCK_TIMEOUT) as held:
        if not held:
            raise StorageError(f"{place} is being set up by another command: try again.")
        execute("CREATE TABLE IF NOT EXISTS mullover_format (version INTEGER PRIMARY KEY)")
        if execute(f"SELECT 1 FROM mullover_format WHERE version > {FORMAT}").fetchall():
            raise StorageError(f"{place} was written by a newer mullover: upgrade to use it.")
        database.checkpointer.setup()
        database.store.setup()
        if not execute("SELECT 1 FROM mullover_format").fetchall():
            execute(f"INSERT INTO mullover_format VALUES ({FORMAT})")
    return database


@contextmanager
def _explained(kind: type[Exception], place: str) -> Iterator[None]:
    try:
        yield
    except kind as error:
        first: BaseException = error
        while isinstance(first.__context__, kind):  # A failed clean-up hides the cause.
            first = first.__context__
        name, advice = getattr(first, "sqlite_errorname", ""), ""
        if name.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")):
            advice = " It is damaged: restore it from a backup, or move it away to start again."
        elif name.startswith(("SQLITE_FULL", "SQLITE_IOERR")):
            advice = " Check that the disk is not full."
        explained = StorageError(f"{place} cannot be used: {str(first).strip()}.{advice}")
        for note in getattr(error, "__notes__", ()):
            explained.add_note(note)
        raise explained from error
