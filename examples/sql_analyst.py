"""An analyst over a SQLite file. It reads the schema, plans its queries, and asks before it writes.

    python examples/sql_analyst.py
    python examples/sql_analyst.py my.db "Which customers have not ordered this year?"

With no arguments it works on shop.db in the current folder, and makes that sample if it is missing.
The planner looks at the schema first (`more`), and then queries for each customer (`for_each`).
"""

import sqlite3
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

from mullover import plan_execute_reflect
from mullover.tools import read_only

Value = str | int | float | None

TASK = "Total each customer's unpaid orders, and add a reminder for those who owe more than 100."
SAMPLE = """
CREATE TABLE customers (id INTEGER PRIMARY KEY, name TEXT NOT NULL);
CREATE TABLE orders (id INTEGER PRIMARY KEY, customer_id REFERENCES customers, amount, paid);
CREATE TABLE reminders (customer_id REFERENCES customers, note TEXT NOT NULL);
INSERT INTO customers VALUES (1, 'Ada'), (2, 'O''Brien'), (3, '李雷'), (4, 'Noor');
INSERT INTO orders (customer_id, amount, paid)
VALUES (1, 40, 0), (1, 300, 1), (2, 90, 0), (2, 75, 0), (3, 220, 0), (4, 500, 1);
"""
MAX_ROWS, MAX_SECONDS = 500, 10
READS = {
    sqlite3.SQLITE_SELECT,
    sqlite3.SQLITE_READ,
    sqlite3.SQLITE_FUNCTION,
    sqlite3.SQLITE_RECURSIVE,
}
WRITES = {sqlite3.SQLITE_INSERT, sqlite3.SQLITE_UPDATE, sqlite3.SQLITE_DELETE}


def sql_tools(file: Path) -> list[BaseTool | Callable[..., Any]]:
    @contextmanager
    def execute(sql: str, values: list[Value] | None, *, writes: bool) -> Iterator[sqlite3.Cursor]:
        """SQLite enforces the limits. A read-only connection alone would still allow ATTACH."""
        if "'" in sql:
            raise ValueError("Write ? in place of each quoted value, and give it in parameters.")
        allowed = READS | WRITES if writes else READS
        uri = f"{file.resolve().as_uri()}?mode={'rw' if writes else 'ro'}"
        deadline = time.monotonic() + MAX_SECONDS
        # A connection for each call, because calls run in parallel. Each statement commits itself.
        with closing(sqlite3.connect(uri, uri=True, isolation_level=None)) as db:
            db.row_factory = sqlite3.Row
            db.execute("PRAGMA foreign_keys = ON")
            db.set_authorizer(
                lambda action, *_: sqlite3.SQLITE_OK if action in allowed else sqlite3.SQLITE_DENY
            )
            db.set_progress_handler(lambda: time.monotonic() > deadline, 10_000)
            yield db.execute(sql, values or [])

    def schema() -> list[str]:
        """Get the definitions of the tables and views. Read them before you plan any SQL."""
        sql = "SELECT sql FROM sqlite_master WHERE type IN (?, ?)"
        with execute(sql, ["table", "view"], writes=False) as rows:
            return [row["sql"] for row in rows]

    def query(sql: str, parameters: list[Value] | None = None) -> list[dict[str, Any]]:
        """Run one SQLite SELECT, and get its rows, each by column name.

        Args:
            sql: The statement, with ? in place of every value. It holds no quotes or references.
            parameters: The values, in order.
        """
        with execute(sql, parameters, writes=False) as cursor:
            rows = cursor.fetchmany(MAX_ROWS + 1)
        if len(rows) > MAX_ROWS:
            raise ValueError(f"There are more than {MAX_ROWS} rows. Aggregate them, or add LIMIT.")
        if rows and len(names := rows[0].keys()) > len(set(names)):
            raise ValueError(f"Two columns of {names} have one name. Rename one with AS.")
        return [dict(row) for row in rows]

    def write(sql: str, parameters: list[Value] | None = None) -> int:
        """Run one SQLite INSERT, UPDATE or DELETE, and get the number of rows that it changed.

        Args:
            sql: The statement, with ? in place of every value. It holds no quotes or references.
            parameters: The values, in order.
        """
        with execute(sql, parameters, writes=True) as cursor:
            cursor.fetchall()  # A statement with RETURNING commits once it has been read.
            return cursor.connection.total_changes

    return [read_only(schema), read_only(query), write]


def decide(request: dict[str, Any]) -> dict[str, str]:
    print(f"{request['tool']} {request['args']!r}")  # repr escapes what could steer a terminal.
    try:
        agreed = input("Run it? [y/N] ").strip().lower() in ("y", "yes")
    except EOFError:
        agreed = False
    if agreed:
        return {"decision": "approve"}
    # A rejected call is a failed step, which a repair would ask about again.
    return {"decision": "respond", "message": "The user declined this, so nothing was written."}


def main(name: str = "", *words: str) -> None:
    file = Path(name or "shop.db")
    if not file.is_file():
        if name:
            sys.exit(f"There is no file {name}.")
        with closing(sqlite3.connect(file)) as db:
            db.executescript(SAMPLE)
    analyst = plan_execute_reflect(
        None, sql_tools(file), approve=["write"], once=["write"], checkpointer=InMemorySaver()
    )
    config: RunnableConfig = {"configurable": {"thread_id": "analyst"}}
    result = analyst.invoke({"task": " ".join(words) or TASK}, config)
    while "__interrupt__" in result:
        decisions = {request.id: decide(request.value) for request in result["__interrupt__"]}
        result = analyst.invoke(Command(resume=decisions), config)
    print(f"\n{result['answer']}\n\n{result['status']} {result['reason']}")


if __name__ == "__main__":
    main(*sys.argv[1:])
