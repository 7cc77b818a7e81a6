"""One statement of a model's, within the limits that SQLite enforces."""

import sqlite3
import time
from typing import Any

from langchain_core.tools import ToolException

MAX_ROWS, MAX_SECONDS, MAX_VALUE_BYTES = 1000, 10, 10_000_000

Value = str | int | float | None

_WRITES = {sqlite3.SQLITE_INSERT, sqlite3.SQLITE_UPDATE, sqlite3.SQLITE_DELETE}
_TEMPORARY = "nothing temporary outlasts a call, so use WITH"
_REFUSED = {
    sqlite3.SQLITE_ATTACH: "no other file can be opened, as ATTACH and VACUUM do",
    sqlite3.SQLITE_TRANSACTION: "each statement is a transaction of its own",
    sqlite3.SQLITE_SAVEPOINT: "each statement is a transaction of its own",
    sqlite3.SQLITE_ANALYZE: "ANALYZE changes SQLite's own tables",
}
_DESCRIBING = {
    *("table_info", "table_xinfo", "table_list", "index_list", "index_info", "index_xinfo"),
    *("foreign_key_list", "foreign_key_check", "integrity_check", "quick_check"),
}
_WITHOUT_VALUE = {"data_version", "user_version", "page_size", "page_count", "foreign_keys"}


class Statement:
    def __init__(self, db: sqlite3.Connection, sql: str, values: list[Value] | None) -> None:
        self._db, self._sql, self._values = db, sql, values or []
        self._refusal, self._written = "", set[str]()
        self.rows: list[dict[str, Any]] = []

    def run(self) -> set[str]:
        """Gives the tables that it may have written to."""
        db, deadline = self._db, time.monotonic() + MAX_SECONDS
        db.set_authorizer(self._authorize)
        db.set_progress_handler(lambda: time.monotonic() > deadline, 1000)
        usual = db.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, MAX_VALUE_BYTES)
        cursor = db.cursor()
        try:
            self.rows = _rows(cursor.execute(self._sql, self._values))
        except sqlite3.Error as error:
            if self._refusal:
                raise ToolException(f"This is not allowed: {self._refusal}.") from None
            if time.monotonic() > deadline:
                raise ToolException(f"Stopped at the time limit of {MAX_SECONDS} s.") from None
            raise ToolException(f"{error}") from None
        finally:
            cursor.close()
            db.set_authorizer(None)
            db.set_progress_handler(None, 0)
            db.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, usual)
        return self._written

    def _authorize(
        self, action: int, name: str | None, value: str | None, database: str | None, _: str | None
    ) -> int:
        refusal, name = _REFUSED.get(action, ""), name or ""
        if action == sqlite3.SQLITE_PRAGMA:
            allowed = _DESCRIBING | _WITHOUT_VALUE if value is None else _DESCRIBING
            refusal = "" if name.lower() in allowed else "a PRAGMA may only describe the database"
        elif action == sqlite3.SQLITE_INSERT and database == "temp":
            refusal = _TEMPORARY
        elif action in _WRITES:
            self._written.add(name)
        self._refusal = self._refusal or refusal
        return sqlite3.SQLITE_DENY if refusal else sqlite3.SQLITE_OK


def _rows(cursor: sqlite3.Cursor) -> list[dict[str, Any]]:
    if cursor.description is None:
        return [{"changed_rows": max(cursor.rowcount, 0)}]
    names: list[str] = []
    for name, *_ in cursor.description:
        while name in names:  # A dict would keep only the last of two columns with one name.
            name += "_"
        names.append(name)
    rows, size = list[dict[str, Any]](), 0
    for row in cursor:
        if len(rows) == MAX_ROWS or size > MAX_VALUE_BYTES:
            note = f"The result is cut after {len(rows)} rows. Aggregate, or use LIMIT and OFFSET."
            return [*rows, {"warning": note}]
        values = [f"X'{value.hex()}'" if isinstance(value, bytes) else value for value in row]
        size += sum(len(value) for value in values if isinstance(value, str))
        rows.append(dict(zip(names, values, strict=True)))
    return rows
