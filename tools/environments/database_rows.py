"""A SQLite database as values by key: its definitions, and the rows of its tables."""

import sqlite3
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from ormsgpack import packb, unpackb

from mullover.tools.environments.undo_log import Change, ChangedByOthers

_SEQUENCE = "sqlite_sequence"  # The counters of AUTOINCREMENT.


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


class Definition(NamedTuple):
    kind: str
    table: str
    sql: str

    @property
    def is_virtual(self) -> bool:
        return self.sql.startswith("CREATE VIRTUAL")


class _Shape(NamedTuple):
    key: list[str]
    columns: list[str]  # With the rowid, and without generated columns.

    @property
    def where(self) -> str:
        return " AND ".join(f"{name} = ?" for name in self.key)


class Rows:
    """Within a transaction. A key is [kind, name] for a definition, and ["row", table, *key]."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db, self._shapes = db, dict[str, _Shape | None]()

    def definitions(self) -> dict[tuple[str, str], Definition]:
        sql = r"""SELECT name, type, tbl_name, sql FROM main.sqlite_master
            WHERE name NOT LIKE 'sqlite\_%' ESCAPE '\' ORDER BY rowid"""
        return {(rest[0], name): Definition(*rest) for name, *rest in self._db.execute(sql)}

    def change_by(self, statement: Callable[[], set[str]]) -> Change:
        """Run a statement, which gives the tables that it may write to, and find what it did.

        A trial shows which tables to copy first. Comparing those with their copies finds every
        change, whether a trigger, a cascade or a REPLACE made it.
        """
        db, before = self._db, self.definitions()
        db.execute("SAVEPOINT trial")
        written, after = statement(), self.definitions()
        if not written and after == before:
            return {}
        db.execute("ROLLBACK TO trial")
        redefined = {key for key in before | after if before.get(key) != after.get(key)}
        known = before | after
        if any(known[key].is_virtual for key in redefined):
            raise ValueError("A virtual table cannot be made, altered or dropped in this run.")
        virtual = {name for (_, name), each in known.items() if each.is_virtual}
        shadows = tuple(f"{name}_" for name in virtual & written)
        written |= {name for _, name in known if name.startswith(shadows)}
        whole = {name for kind, name in redefined if kind == "table"} | {_SEQUENCE}
        partly = {name for kind, name in known if kind == "table"} & written - whole - virtual
        old = {key: row for table in whole for key, row in self._rows(table)}
        for number, table in enumerate(partly):
            self._copy(table, f"temp.mullover_{number}")
        statement()
        db.execute("SAVEPOINT flushed")  # A full-text index writes its rows only now.
        self._shapes.clear()
        new = {key: row for table in whole for key, row in self._rows(table)}
        for number, table in enumerate(partly):
            gone, come = self._differences(table, f"temp.mullover_{number}")
            old.update(gone)
            new.update(come)
        for found, values in ((before, old), (after, new)):
            values.update({packb(key): packb([*found[key]]) for key in redefined & found.keys()})
        pairs = ((key, (old.get(key), new.get(key))) for key in old | new)
        return {k: pair for k, pair in pairs if pair[0] != pair[1] or not self.is_shared(k)}

    def read(self, key: bytes) -> bytes | None:
        kind, name, *values = unpackb(key)
        if kind != "row":
            sql = "SELECT type, tbl_name, sql FROM sqlite_master WHERE type = ? AND name = ?"
            row = self._db.execute(sql, [kind, name]).fetchone()
        elif (shape := self._shape(name)) and len(shape.key) == len(values):
            sql = f"SELECT {', '.join(shape.columns)} FROM {quoted(name)} WHERE {shape.where}"
            row = self._db.execute(sql, values).fetchone()
            if row and packb([row[shape.columns.index(k)] for k in shape.key]) != packb(values):
                row = None  # Only its collation makes this key equal.
        else:
            row = None
        return None if row is None else packb(row)

    def apply(self, change: Change) -> None:
        db, found, orphans = self._db, self.definitions(), self._orphans()
        wanted, rows = dict(found), list[tuple[str, list[Any], bytes | None, bytes | None]]()
        for key, (before, after) in change.items():
            kind, name, *values = unpackb(key)
            if kind == "row":
                rows.append((name, values, before, after))
            elif after:
                wanted[kind, name] = Definition(*unpackb(after))
            else:
                wanted.pop((kind, name), None)
        counters: dict[bytes, bytes | None] = dict(self._rows(_SEQUENCE))
        counters |= {key: after for key, (_, after) in change.items() if self.is_shared(key)}
        rows = [row for row in rows if row[0] != _SEQUENCE]
        redefined = {key for key in found | wanted if found.get(key) != wanted.get(key)}
        remade = {name.lower() for kind, name in redefined if kind in ("table", "view")}
        touched = remade | {table.lower() for table, *_ in rows}
        # What triggers did is among the rows, so they must not fire again.
        redefined |= {
            key
            for key, each in (found | wanted).items()
            if each.table.lower() in (touched if each.kind == "trigger" else remade)
        }
        dropped = [key for key in found if key in redefined]
        for kind, name in dropped:
            if kind != "table":
                db.execute(f"DROP {kind} IF EXISTS {quoted(name)}")
        for table, values, before, _ in rows:
            if before and (shape := self._shape(table)):
                db.execute(f"DELETE FROM {quoted(table)} WHERE {shape.where}", values)
        for name in (name for kind, name in dropped if kind == "table"):
            if db.execute(f"SELECT 1 FROM {quoted(name)}").fetchall():
                raise ChangedByOthers(f"the table {name}")
            db.execute(f"DROP TABLE {quoted(name)}")
        self._shapes.clear()
        made = [each for key, each in wanted.items() if key in redefined]
        for each in made:
            if each.kind == "table":
                db.execute(each.sql)
        for table, _, _, after in rows:
            self._insert(table, after)
        for each in sorted(made, key=lambda each: each.kind == "trigger"):
            if each.kind != "table":
                db.execute(each.sql)
        if self._shape(_SEQUENCE):
            db.execute(f"DELETE FROM {_SEQUENCE}")
            for counter in counters.values():
                self._insert(_SEQUENCE, counter)
        if orphaned := self._orphans() - orphans - {(t, v[0]) for t, v, *_ in rows}:
            raise ChangedByOthers(f"a row of {orphaned.pop()[0]} that refers to these rows")

    def describe(self, key: bytes) -> str:
        kind, name, *_ = unpackb(key)
        return f"a row of {name}" if kind == "row" else f"the {kind} {name}"

    def is_shared(self, key: bytes) -> bool:
        return bool(unpackb(key)[1] == _SEQUENCE)

    def tidy(self, change: Change) -> None:
        """SQLite has rolled back what was not committed."""

    def _shape(self, table: str) -> _Shape | None:
        if table not in self._shapes:
            self._shapes[table] = self._read_shape(table)
        return self._shapes[table]

    def _read_shape(self, table: str) -> _Shape | None:
        sql = "SELECT 1 FROM main.sqlite_master WHERE type = 'table' AND name = ?"
        if not self._db.execute(sql, [table]).fetchall():
            return None
        if table == _SEQUENCE:
            return _Shape(["name"], ["name", "seq"])
        info = self._db.execute(f"PRAGMA main.table_xinfo({quoted(table)})").fetchall()
        columns = [quoted(row[1]) for row in info if not row[6]]
        # Only a table WITHOUT ROWID is its own index.
        if primary := self._db.execute(f"PRAGMA main.index_info({quoted(table)})").fetchall():
            return _Shape([quoted(row[2]) for row in primary], columns)
        rowid = min({"rowid", "_rowid_", "oid"} - {row[1].lower() for row in info})
        return _Shape([rowid], [rowid, *columns])

    def _rows(self, table: str, source: str = "") -> Iterator[tuple[bytes, bytes]]:
        if shape := self._shape(table):
            places = [shape.columns.index(name) for name in shape.key]
            sql = source or f"SELECT {', '.join(shape.columns)} FROM main.{quoted(table)}"
            for row in self._db.execute(sql):
                yield packb(["row", table, *(row[at] for at in places)]), packb(row)

    def _copy(self, table: str, copy: str) -> None:
        shape = self._shape(table)
        assert shape
        names = ", ".join(f"c{at}" for at in range(len(shape.columns)))
        key = ", ".join(f"c{shape.columns.index(name)}" for name in shape.key)
        self._db.execute(f"CREATE TABLE {copy} ({names}, PRIMARY KEY ({key})) WITHOUT ROWID")
        rows = f"SELECT {', '.join(shape.columns)} FROM main.{quoted(table)}"
        self._db.execute(f"INSERT INTO {copy} {rows}")

    def _differences(self, table: str, copy: str) -> list[dict[bytes, bytes]]:
        """The rows that only the copy has, and those that only the table has."""
        shape = self._shape(table)
        assert shape
        pairs = [(f"old.c{at}", f"new.{name}") for at, name in enumerate(shape.columns)]
        keys = (pairs[shape.columns.index(name)] for name in shape.key)
        same = " AND ".join(
            [f"{b} = +{a} AND {a} = +{b}" for a, b in keys]  # So that each side's index is used.
            + [f"(+{a} IS +{b} COLLATE BINARY AND typeof({a}) = typeof({b}))" for a, b in pairs]
        )
        old, new = f"{copy} AS old", f"main.{quoted(table)} AS new"
        selects = (f"* FROM {old}", new), (f"{', '.join(b for _, b in pairs)} FROM {new}", old)
        only = "SELECT {} WHERE NOT EXISTS (SELECT 1 FROM {} WHERE {})"
        return [dict(self._rows(table, only.format(*select, same))) for select in selects]

    def _insert(self, table: str, row: bytes | None) -> None:
        if row and (shape := self._shape(table)):
            names, marks = ", ".join(shape.columns), ", ".join("?" * len(shape.columns))
            sql = f"INSERT OR ABORT INTO {quoted(table)} ({names}) VALUES ({marks})"
            try:
                self._db.execute(sql, unpackb(row))
            except sqlite3.IntegrityError as error:
                raise ChangedByOthers(f"the table {table} ({error})") from None

    def _orphans(self) -> set[tuple[str, int]]:
        return {row[:2] for row in self._db.execute("PRAGMA foreign_key_check")}
