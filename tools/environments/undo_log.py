"""What an environment's tools changed, kept on disk so that any process can undo or redo it.

A write belongs to its run's thread, so runs never undo each other's. Outside a thread, an
environment owns what it wrote itself, and what was written outside a thread before it was made.
"""

import hashlib
import secrets
import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from pathlib import Path
from typing import Protocol

from filelock import FileLock
from langchain_core.runnables import ensure_config

from mullover.tools.home import home

KEPT_DAYS = 30

Change = dict[bytes, tuple[bytes | None, bytes | None]]
"""Each item's value before and after. None is an item that does not exist."""
Record = Callable[[Change], None]

_TABLES = """
PRAGMA auto_vacuum = FULL;
PRAGMA foreign_keys = ON;
CREATE TABLE IF NOT EXISTS entries (
    id INTEGER PRIMARY KEY AUTOINCREMENT, thread, writer, at,
    applied DEFAULT 0,
    intended,  -- What `applied` becomes once the change that is under way has been made.
    is_restore
);
CREATE TABLE IF NOT EXISTS items (entry REFERENCES entries ON DELETE CASCADE, key, before, after);
CREATE INDEX IF NOT EXISTS by_entry ON items (entry);
"""


class ChangedByOthers(Exception):
    def __init__(self, what: str) -> None:
        super().__init__(f"Someone else has changed {what} since, so nothing was restored.")


class Items(Protocol):
    """The user's data, as values by key."""

    def read(self, key: bytes) -> bytes | None: ...

    def apply(self, change: Change) -> None:
        """Make all of the change, or raise and make none of it."""

    def describe(self, key: bytes) -> str: ...

    def is_shared(self, key: bytes) -> bool:
        """Whether it is bookkeeping, which is left as it is once others have changed it."""

    def tidy(self, change: Change) -> None:
        """Remove what was left when this change was cut short."""


def current_thread() -> str:
    return str(ensure_config().get("configurable", {}).get("thread_id") or "")


class UndoLog:
    def __init__(self, path: Path, items: Callable[[], AbstractContextManager[Items]]) -> None:
        self._items, self._writer, self._made = items, secrets.token_hex(8), time.time()
        self._file = home() / "undo" / f"{hashlib.sha256(bytes(path)).hexdigest()[:24]}.sqlite"
        self._watched: set[str] = set()  # The threads that hold a snapshot.

    @contextmanager
    def writing(self) -> Iterator[Record | None]:
        """Around a write, which first gives its change to `record`, unless nobody could undo it."""
        if not self._watched & {"", current_thread()}:
            yield None
            return
        with self._opened() as log:
            yield lambda change: self._intend(log, change, {})
            _conclude(log, made=True)

    def snapshot(self) -> list[list[int]]:
        """The writes that stand, as ranges of their ids."""
        self._watched.add(current_thread())
        if not self._file.exists():
            return []
        ranges: list[list[int]] = []
        with self._opened() as log:
            for id_ in (id_ for id_, applied in self._own(log).items() if applied):
                if ranges and ranges[-1][1] == id_ - 1:
                    ranges[-1][1] = id_
                else:
                    ranges.append([id_, id_])
        return ranges

    def values(self, ranges: list[list[int]]) -> dict[bytes, bytes | None]:
        """What the writes of a snapshot left."""
        if not ranges:
            return {}
        sql = """SELECT items.key, after, max(entry) FROM json_each(?)
            JOIN items ON entry BETWEEN json_extract(value, '$[0]') AND json_extract(value, '$[1]')
            GROUP BY items.key"""
        with self._opened() as log:
            return {key: after for key, after, _ in log.execute(sql, [str(ranges)])}

    def restore(self, ranges: list[list[int]]) -> None:
        self._watched.add(current_thread())
        wanted = {id_ for first, last in ranges for id_ in range(first, last + 1)}
        with self._opened() as log:
            if wanted - (own := self._own(log)).keys():
                raise LookupError(
                    f"The undo log lacks this snapshot. It is kept for {KEPT_DAYS} days in "
                    f"{self._file.parent}, for the thread that took it."
                )
            undo = [id_ for id_ in reversed(own) if own[id_] and id_ not in wanted]
            redo = [id_ for id_ in own if not own[id_] and id_ in wanted]
            if not (flags := dict.fromkeys(undo, False) | dict.fromkeys(redo, True)):
                return
            with self._items() as items:
                change = _net_change(log, items, flags)
                self._intend(log, change, flags)
                items.apply(change)
            _conclude(log, made=True)

    def _own(self, log: sqlite3.Connection) -> dict[int, bool]:
        thread = current_thread()
        whose = "thread = ?" if thread else "writer = ? OR (thread = '' AND at < ?)"
        values = [thread] if thread else [self._writer, self._made]
        sql = f"SELECT id, applied FROM entries WHERE {whose} ORDER BY id"
        return dict(log.execute(sql, values))

    def _intend(self, log: sqlite3.Connection, change: Change, flags: dict[int, bool]) -> None:
        """A restore has `flags`, which say of each write whether it will stand."""
        with log:
            entry = log.execute(
                "INSERT INTO entries (thread, writer, at, intended, is_restore) VALUES (?,?,?,1,?)",
                [current_thread(), self._writer, time.time(), bool(flags)],
            ).lastrowid
            rows = ((entry, key, *values) for key, values in change.items())
            log.executemany("INSERT INTO items VALUES (?, ?, ?, ?)", rows)
            log.executemany("UPDATE entries SET intended = ?2 WHERE id = ?1", flags.items())

    @contextmanager
    def _opened(self) -> Iterator[sqlite3.Connection]:
        home().mkdir(0o700, parents=True, exist_ok=True)
        self._file.parent.mkdir(0o700, parents=True, exist_ok=True)
        with FileLock(self._file.with_suffix(".lock"), mode=0o600):
            self._file.touch(0o600)
            with closing(sqlite3.connect(self._file)) as log:
                log.executescript(_TABLES)
                self._recover(log)
                self._prune(log)
                try:
                    yield log
                except Exception:
                    self._recover(log)
                    raise

    def _recover(self, log: sqlite3.Connection) -> None:
        """Finish a change that was cut short, or forget it if none of it was made."""
        (last,) = log.execute("SELECT max(id) FROM entries WHERE intended NOT NULL").fetchone()
        if last is None:
            return
        change = _change_of(log, last)
        with self._items() as items:
            items.tidy(change)
            now = {key: items.read(key) for key, (old, new) in change.items() if old != new}
            begun = any(now[key] == change[key][1] and not items.is_shared(key) for key in now)
            if begun and (rest := {key: change[key] for key in now if now[key] == change[key][0]}):
                items.apply(rest)
        _conclude(log, made=begun)

    def _prune(self, log: sqlite3.Connection) -> None:
        oldest = time.time() - KEPT_DAYS * 86_400
        owner = "iif(thread = '', writer, thread)"
        idle = f"SELECT {owner} FROM entries GROUP BY 1 HAVING max(at) < ?"
        with log:
            log.execute(f"DELETE FROM entries WHERE {owner} IN ({idle})", [oldest])
        for other in self._file.parent.glob("*.sqlite"):
            with suppress(FileNotFoundError):  # Another process was first.
                if other.stat().st_mtime < oldest:
                    other.unlink()
                    other.with_suffix(".lock").unlink()


def _change_of(log: sqlite3.Connection, entry: int) -> Change:
    rows = log.execute("SELECT key, before, after FROM items WHERE entry = ?", [entry])
    return {key: (before, after) for key, before, after in rows}


def _net_change(log: sqlite3.Connection, items: Items, flags: dict[int, bool]) -> Change:
    """Step by step, which also finds what someone changed between two of the writes."""
    net: Change = {}
    for entry, forward in flags.items():
        for key, pair in _change_of(log, entry).items():
            expected, then = pair if forward else pair[::-1]
            found, now = net.get(key) or (items.read(key),) * 2
            if now == expected:
                net[key] = found, then
            elif not items.is_shared(key):
                raise ChangedByOthers(items.describe(key))
    return net


def _conclude(log: sqlite3.Connection, *, made: bool) -> None:
    with log:
        (last,) = log.execute("SELECT max(id) FROM entries WHERE intended NOT NULL").fetchone()
        log.execute("DELETE FROM entries WHERE id = ? AND (is_restore OR NOT ?)", [last, made])
        sql = "UPDATE entries SET applied = iif(?, intended, applied), intended = NULL"
        log.execute(f"{sql} WHERE intended NOT NULL", [made])
