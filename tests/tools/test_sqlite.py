import sqlite3
from contextlib import closing

import pytest
from langchain_core.tools import ToolException

from mullover.tools import sqlite
from mullover.tools.environments import statements
from mullover.tools.environments.database_rows import Rows
from tests.tools.test_workspace import Killed, ask

SHOP = """
CREATE TABLE people (id INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT COLLATE NOCASE UNIQUE);
CREATE TABLE orders (who REFERENCES people ON DELETE CASCADE, amount, twice AS (2 * amount));
CREATE TABLE tags (a TEXT COLLATE NOCASE, b INT, data, PRIMARY KEY (b, a)) WITHOUT ROWID;
CREATE TABLE audit (what);
CREATE INDEX by_who ON orders (who);
CREATE VIEW names AS SELECT name FROM people;
CREATE TRIGGER noted AFTER DELETE ON orders BEGIN INSERT INTO audit VALUES (old.amount); END;
CREATE VIRTUAL TABLE notes USING fts5(text);
INSERT INTO people (name) VALUES ('Ada'), ('李雷');
INSERT INTO orders VALUES (1, 5), (2, 7.5), (1, 5);
INSERT INTO tags VALUES ('x', 1, x'00ff');
INSERT INTO notes VALUES ('green tea');
"""
WRITES = [
    "INSERT INTO people (name) VALUES ('Noor') RETURNING id",
    "UPDATE people SET name = 'ADA' WHERE id = 1",
    "UPDATE orders SET amount = 5.0 WHERE amount = 5",
    "UPDATE tags SET a = 'X'",
    "INSERT INTO notes VALUES ('black tea')",
    "DELETE FROM people WHERE id = 2",
    "REPLACE INTO people (name) VALUES ('ada')",
    "ALTER TABLE orders ADD COLUMN paid DEFAULT 0",
    "ALTER TABLE people RENAME TO folk",
    "ALTER TABLE tags DROP COLUMN data",
    "CREATE TABLE copy AS SELECT * FROM orders",
    "CREATE UNIQUE INDEX one ON audit (what, 1)",
    "DELETE FROM orders",
    "DROP VIEW names",
    "DROP TABLE orders",
]


@pytest.fixture
def file(tmp_path):
    (tmp_path / "data").mkdir()
    outside(path := tmp_path / "data/my shop?#.db", SHOP)
    return path


def outside(file, script):
    with closing(sqlite3.connect(file)) as db:
        db.executescript(script)


def state(file):
    with closing(sqlite3.connect(file)) as db:
        found = sorted(db.execute("SELECT type, name, sql FROM sqlite_master"))
        tables = (name for kind, name, _ in found if kind == "table")
        return found, [sorted(map(repr, db.execute(f"SELECT * FROM {t}"))) for t in tables]


@pytest.mark.parametrize("writes", [*([sql] for sql in WRITES), WRITES[:11], ["DROP TABLE people"]])
def test_back_and_forward(file, writes):
    shop = sqlite(file, write=True)
    seen = [(shop.snapshot(), state(file))]
    for sql in writes:
        ask(shop, "query", sql)
        seen.append((shop.snapshot(), state(file)))
    assert seen[0][1] != seen[-1][1]
    for snapshot, expected in [seen[0], *seen[::-1], *seen]:
        sqlite(file, write=True).restore(snapshot)
        assert state(file) == expected
    assert list(file.parent.iterdir()) == [file]


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (WRITES[1], "UPDATE people SET name = 'Bo' WHERE id = 1"),
        (WRITES[0], "INSERT INTO orders VALUES (3, 1)"),
        (WRITES[5], "INSERT INTO people (name) VALUES ('李雷')"),
        (WRITES[10], "INSERT INTO copy VALUES (1, 1, 1)"),
    ],
)
def test_a_conflict_changes_nothing(file, ours, theirs):
    start = (shop := sqlite(file, write=True)).snapshot()
    ask(shop, "query", ours)
    outside(file, theirs)
    found = state(file)
    with pytest.raises(Exception, match="Someone else"):
        shop.restore(start)
    assert state(file) == found


def test_other_rows_stay_and_a_read_is_no_write(file):
    start = (shop := sqlite(file, write=True)).snapshot()
    assert ask(shop, "query", "SELECT 1 AS a") == [{"a": 1}] and shop.snapshot() == start
    ask(shop, "query", WRITES[0])
    outside(file, "INSERT INTO people (name) VALUES ('Bo')")
    shop.restore(start)
    assert ask(shop, "read_query", "SELECT id FROM people WHERE id > 2") == [{"id": 4}]


def test_a_kill_in_a_restore(file, monkeypatch):
    start, before = (shop := sqlite(file, write=True)).snapshot(), state(file)
    ask(shop, "query", WRITES[5])

    def dying(*_):
        raise Killed

    with monkeypatch.context() as patch, pytest.raises(Killed):
        patch.setattr(Rows, "_insert", dying)
        shop.restore(start)
    sqlite(file, write=True).restore(start)
    assert state(file) == before


def test_read_only(file):
    before, shop, other = file.read_bytes(), sqlite(file), file.with_name("other")
    for sql in [
        *WRITES,
        *("PRAGMA query_only = 0", "PRAGMA journal_mode = WAL", "PRAGMA user_version = 3"),
        *(f"ATTACH '{other}' AS o", f"VACUUM INTO '{other}'", "VACUUM", "BEGIN", "REINDEX"),
        *("CREATE TEMP TABLE t (a)", "SELECT 1; DROP TABLE audit"),
    ]:
        with pytest.raises(ToolException):
            ask(shop, "query", sql)
    assert file.read_bytes() == before and not other.exists()
    for sql in ("PRAGMA table_info(audit)", "SELECT * FROM notes('tea'), json_each('[1]')"):
        assert len(ask(shop, "query", sql)) == 1


def test_limits(file, monkeypatch):
    endless = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT {} FROM n"
    *rows, last = ask(sqlite(file), "query", endless.format("i, i"))
    assert rows[-1] == {"i": 1000, "i_": 1000} and "cut" in last["warning"]
    monkeypatch.setattr(statements, "MAX_SECONDS", 0.05)
    with pytest.raises(ToolException, match="time limit"):
        ask(sqlite(file), "query", endless.format("count(*)"))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("id,n\n007,1\n12,2.5\n", [("007", 1.0), ("12", 2.5)]),
        ("Sales\n\nid;n\na;1.250,5\n;\nb;3\n", [("a", 1250.5), ("b", 3.0)]),
        ('id,n\nNA,"$1,200"\nb,($3)\nc,N/A\n', [("NA", 1200), ("b", -3), ("c", None)]),
        ("sep=|\nid|n\n13/02/2024|1\n01/03/2024\n", [("2024-02-13", 1), ("2024-03-01", None)]),
        ("id\tn\n12345678901234567890\t1e3\n", [("12345678901234567890", 1000.0)]),
        ("id,n\na,１２．５\nb,3\nc,some\n", [("a", 12.5), ("b", 3), ("c", "some")]),
        ("id;n\na;1.250\n", "line 2: 1.250 in the column n"),
        ("id,n\na,1\nTotal,1\n", "line 3.*total"),
        ("id,n\na,1\nb,1,2\n", "line 3.*more cells"),
        ("", "no table"),
    ],
)
def test_csv(tmp_path, text, expected):
    (path := tmp_path / "销售.csv").write_text(text, "utf-8-sig", newline="\r\n")
    if isinstance(expected, str):
        with pytest.raises(ValueError, match=expected):
            sqlite(path)
    else:
        rows = ask(sqlite(path), "query", "SELECT id, n FROM 销售")
        assert repr([tuple(row.values()) for row in rows]) == repr(expected)
