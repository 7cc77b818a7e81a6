"""The ready environments: a workspace of 10,000 files, and a table of a million rows."""

import csv
import os
import shutil
import sqlite3
import tempfile
from contextlib import closing
from itertools import count
from pathlib import Path

from harness.loopback import medians
from mullover.tools import sqlite, workspace

FILES, ROWS, ROUNDS = 10_000, 1_000_000, 3
SUMS = "SELECT region, sum(amount) FROM sales GROUP BY 1"


def tool(environment, name):
    functions = (getattr(each, "func", each) for each in environment.tools)
    return next(function for function in functions if function.__name__ == name)


def undone_try(environment, write):
    start = environment.snapshot()
    write()
    assert environment.snapshot() != start
    environment.restore(start)


def folder_try(root, files):
    for number in range(files):
        (folder := root / str(number // 100)).mkdir(parents=True, exist_ok=True)
        (folder / f"{number}.txt").write_text("text\n" * 200)
    environment = workspace(root, write=True)
    write = tool(environment, "write_file")
    return lambda: undone_try(environment, lambda: [write(f"0/{n}.txt", "new") for n in range(10)])


def folders(root):
    copies = (root / f"copy{number}" for number in count())
    took = medians(
        {
            "small": folder_try(root / "small", 10),
            "large": folder_try(root / "large", FILES),
            "copy": lambda: shutil.copytree(root / "large", next(copies)),
        },
        ROUNDS,
    )
    print(
        f"Ten writes, two snapshots and a restore among {FILES:,} files: {took['large']:.3f} s, "
        f"{took['large'] / took['small']:.2f} times that among 10 files, and "
        f"{took['large'] / took['copy']:.2f} times one copy of the folder"
    )


def plain_import(file, into):
    with file.open() as text, closing(sqlite3.connect(into)) as db, db:
        next(rows := csv.reader(text))
        db.execute("CREATE TABLE sales (id INTEGER, code TEXT, region TEXT, amount REAL)")
        db.executemany("INSERT INTO sales VALUES (?, ?, ?, ?)", rows)


def tables(root):
    file, database = root / "sales.csv", root / "sales.db"
    lines = (f"{n},{n % 1000:03},region {n % 20},{n * 37 % 100_000 / 100}\n" for n in range(ROWS))
    file.write_text("id,code,region,amount\n" + "".join(lines))
    plain_import(file, database)
    environment = sqlite(database, write=True)
    read, write = tool(environment, "read_query"), tool(environment, "query")
    change = "UPDATE sales SET amount = -1 WHERE rowid = 7"
    with closing(sqlite3.connect(database)) as db:
        took = medians(
            {
                "load": lambda: sqlite(file),
                "import": lambda: plain_import(file, ":memory:"),
                "query": lambda: read(SUMS),
                "bare": lambda: db.execute(SUMS).fetchall(),
                "try": lambda: undone_try(environment, lambda: write(change)),
            },
            ROUNDS,
        )
    print(
        f"A CSV file of {ROWS:,} rows loads in {took['load']:.1f} s, "
        f"{took['load'] / took['import']:.1f} times csv.reader with given types\n"
        f"A sum by group: {took['query']:.2f} s, {took['query'] / took['bare']:.2f} times sqlite3\n"
        f"A write to that table, two snapshots and a restore: {took['try']:.1f} s"
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["MULLOVER_HOME"] = str(Path(scratch, "home"))
        folders(Path(scratch))
        tables(Path(scratch))
