"""Tools for a SQLite database, or for a CSV file as one."""

import os
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from langchain_core.tools import BaseTool

from mullover.parsing.errors import LineError
from mullover.parsing.tables.records import read_table
from mullover.parsing.text_files import decode
from mullover.tools.environment import Environment
from mullover.tools.environments.database_rows import Rows, quoted
from mullover.tools.environments.on_disk import OnDisk
from mullover.tools.environments.statements import Statement, Value
from mullover.tools.environments.undo_log import UndoLog
from mullover.tools.functions import as_langchain_tool
from mullover.tools.marks import read_only

MAX_CSV_BYTES = 200_000_000
MAX_SCHEMA_SHOWN = 2000


def is_csv(path: str | os.PathLike[str]) -> bool:
    return Path(path).suffix.lower() in (".csv", ".tsv", ".txt")


def sqlite(path: str | os.PathLike[str], *, write: bool = False) -> Environment:
    """An environment with `schema` and `query` for a SQLite database.

    A CSV file is a read-only table named after the file. With `write`, `query` may change the
    database, and `read_query` only reads it.
    """
    given = Path(path).expanduser()
    if not given.is_file():
        raise ValueError(f"There is no file {path}.")
    is_text = is_csv(given)
    if is_text and write:
        raise ValueError(f"{path} is a CSV file, which is read-only: leave `write` out.")
    try:
        modified = 0 if write else given.stat().st_mtime_ns
        database = (_CsvFile if is_text else _Database)(str(given.absolute()), modified)
        schema = database.schema()
    except LineError as error:
        raise ValueError(f"{path}, {error}") from None
    except sqlite3.Error as error:
        advice = "Give a SQLite database, or a .csv or .tsv file"
        raise ValueError(f"Cannot read {path}: {error}. {advice}.") from None
    query = as_langchain_tool(database.query) if write else read_only(database.read_query)
    shown = schema if len(schema) <= MAX_SCHEMA_SHOWN else "Call schema to see the tables."
    description = f"{query.description} {shown}"
    query = query.model_copy(update={"name": "query", "description": description})
    tools: list[BaseTool] = [read_only(database.schema), query]
    if write:
        tools.append(read_only(database.read_query))
    return OnDisk(tools, database.snapshot, database.restore, database.files)


@dataclass(eq=False)
class _Database:
    # A comparison knows a tool by its object's fields, so it runs again on other data.
    path: str
    modified: int

    def __post_init__(self) -> None:
        self._file = Path(self.path).resolve()
        self._log = UndoLog(self._file, self._rows)
        self._notes: list[str] = []

    def schema(self) -> str:
        """Get the definitions of the database's tables and views."""
        with self._reading() as db:
            found = Rows(db).definitions().values()
        return "\n".join(
            [*(f"{each.sql};" for each in found if each.kind != "index"), *self._notes]
        )

    def read_query(self, sql: str, parameters: list[Value] | None = None) -> list[dict[str, Any]]:
        """Run one SQLite SELECT, and get its rows. parameters is optional: a value for each ?."""
        with self._reading() as db:
            (statement := Statement(db, sql, parameters)).run()
        return statement.rows

    def query(self, sql: str, parameters: list[Value] | None = None) -> list[dict[str, Any]]:
        """Run one SQLite statement, even a write. parameters is optional: a value for each ?."""
        with self._log.writing() as record, self._transaction(foreign_keys=True) as db:
            statement = Statement(db, sql, parameters)
            if not record:
                statement.run()
            elif change := Rows(db).change_by(statement.run):
                record(change)
        return statement.rows

    def snapshot(self) -> dict[str, Any]:
        return {"writes": self._log.snapshot()}

    def restore(self, snapshot: dict[str, Any]) -> None:
        self._log.restore(snapshot["writes"])

    def files(self) -> list[Path]:
        return [self._file, Path(f"{self._file}-wal")]

    def _connect(self) -> sqlite3.Connection:
        uri = f"{self._file.as_uri()}?mode=rw"
        return sqlite3.connect(uri, uri=True, isolation_level=None)

    @contextmanager
    def _reading(self) -> Iterator[sqlite3.Connection]:
        # Only a connection that may write can roll back a killed writer's journal, or remove the
        # files that it opens beside a database in WAL mode. `query_only` refuses all else.
        with closing(self._connect()) as db:
            db.execute("PRAGMA query_only = ON")
            db.text_factory = lambda data: data.decode(errors="backslashreplace")
            yield db

    @contextmanager
    def _transaction(self, *, foreign_keys: bool) -> Iterator[sqlite3.Connection]:
        with closing(self._connect()) as db:
            db.execute(f"PRAGMA foreign_keys = {foreign_keys}")
            db.execute("BEGIN IMMEDIATE")
            yield db
            db.commit()

    @contextmanager
    def _rows(self) -> Iterator[Rows]:
        with self._transaction(foreign_keys=False) as db:
            yield Rows(db)


class _CsvFile(_Database):
    def __post_init__(self) -> None:
        super().__post_init__()
        file = Path(self.path)
        if file.stat().st_size > MAX_CSV_BYTES:
            raise ValueError(f"{file} has over {MAX_CSV_BYTES:,} bytes. Import it into SQLite.")
        table = read_table(decode(file.read_bytes())[0])
        self._notes = [f"-- {note}" for note in table.notes]
        self._lock = threading.Lock()
        self._db = sqlite3.connect(":memory:", check_same_thread=False)
        name, marks = quoted(file.stem), ", ".join("?" * len(table.columns))
        columns = ", ".join(f"{quoted(each.name)} {each.kind}" for each in table.columns)
        with self._db:
            self._db.execute(f"CREATE TABLE {name} ({columns})")
            rows = zip(*(each.values for each in table.columns), strict=True)
            self._db.executemany(f"INSERT INTO {name} VALUES ({marks})", rows)
        self._db.isolation_level = None
        self._db.execute("PRAGMA query_only = ON")

    @contextmanager
    def _reading(self) -> Iterator[sqlite3.Connection]:
        with self._lock:
            yield self._db
