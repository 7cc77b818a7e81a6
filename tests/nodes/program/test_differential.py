"""Snippets print the same, and make the same calls in the same order, as in the host's CPython."""

import io
import random
import re
from contextlib import redirect_stdout

import pytest

from mullover import program
from mullover.testing import scripted_model
from tests.nodes.program.shop import block, outputs

# NUMBERS, N and TEXT are drawn from the seed.
SNIPPETS = r"""
tries = (book(s) for s in NUMBERS)
for got in tries:
    if got: break
--
print(next(filter(book, NUMBERS), None), any(map(book, NUMBERS)), all(book(s) for s in NUMBERS))
--
print(sorted(NUMBERS, key=book), max(NUMBERS, key=book), list(zip(map(book, NUMBERS), "ab")))
--
def seats():
    try:
        for s in NUMBERS: yield book(s)
    finally: book(-N)
g = seats(); print(next(g)); g.close()
--
import re
print(re.sub(r"(\d+)", r"\1kg", TEXT), bool(re.search("ok$", "ok\n")), re.findall(r"\w+", TEXT))
print(re.split(r"(\s)", TEXT), re.sub(r"(?<=a)(?P<x>.)", r"\g<x>\g<x>", TEXT))
--
class Seat:
    def __bool__(self): return bool(book(N))
    def __eq__(self, other): return book(other) > 0
    @property
    def price(self): return book(N + 1)
print(bool(Seat()), Seat() in NUMBERS, Seat().price, hasattr({}, "get"))
--
x = N
del x
print(x)
--
class Full(LookupError): pass
try:
    try: raise Full(N)
    finally: book(1)
except LookupError as e: print(repr(e), type(e).__mro__[1].__name__)
--
from fractions import Fraction
from decimal import Decimal, ROUND_HALF_UP
print(sum(Fraction(1, s + 1) for s in NUMBERS), (Decimal(N) / 8).quantize(Decimal("0.01"), ROUND_HALF_UP))
--
import heapq, operator, itertools, functools
print(heapq.nsmallest(2, NUMBERS, key=book), functools.reduce(operator.mul, NUMBERS, 2 ** 70))
print([(k, len(list(g))) for k, g in itertools.groupby(NUMBERS, book)])
--
import calendar, datetime, zoneinfo
day = datetime.datetime.strptime("2024-02-28", "%Y-%m-%d") + datetime.timedelta(days=N * 9)
print(calendar.monthrange(2024, day.month)[1], f"{day:%A %d %B}", day.isocalendar())
print(day.replace(tzinfo=datetime.UTC).astimezone(zoneinfo.ZoneInfo("America/New_York")))
--
import string, textwrap, enum, unicodedata
print(string.capwords(TEXT), textwrap.wrap(TEXT, N + 3), list(enum.Enum("E", "a b")))
print(TEXT.encode("gb18030"), unicodedata.normalize("NFD", TEXT), TEXT.upper(), ascii(TEXT))
--
import csv, io, json
csv.writer(out := io.StringIO()).writerow([TEXT, *NUMBERS])
print(json.dumps(list(csv.reader(io.StringIO(out.getvalue())))))
--
import sqlite3
db = sqlite3.connect(":memory:"); db.execute("create table t (n)"); db.create_function("b", 1, book)
db.executemany("insert into t values (?)", [(s,) for s in NUMBERS])
print(db.execute("select sum(b(n)), avg(n) from t").fetchall())
--
import functools
@functools.cache
def ways(n): return book(n) if n < 2 else ways(n - 1) + ways(n - 2)
print(ways(250 + N))
--
import dataclasses, collections, copy, pickle
@dataclasses.dataclass(order=True)
class Row: n: int
print(max(map(Row, NUMBERS)), collections.Counter(TEXT).most_common(2), pickle.loads(pickle.dumps(NUMBERS)))
--
import contextlib
@contextlib.contextmanager
def held(s):
    book(s); yield s; book(-s)
with held(N) as a, held(2) as b:
    match NUMBERS:
        case [first, *rest] if book(first): print(rest)
        case _: print(a, b)
--
print(-N // 3, -N % 3, round(N + 0.5), N / 7, f"{N * 1234.5:,.2f}", NUMBERS[::-2], 1 < book(N) < book(2))
--
import random, statistics, hashlib
print(random.Random(N).sample(range(99), 4), statistics.median(NUMBERS), hashlib.sha256(TEXT.encode()).hexdigest())
--
import asyncio
async def one(s):
    await asyncio.sleep(0); return book(s)
async def main(): return await asyncio.gather(*map(one, NUMBERS))
print(asyncio.run(main()))
--
import graphlib, xml.etree.ElementTree as tree
print(list(graphlib.TopologicalSorter({1: [2], 2: [N + 2]}).static_order()), tree.fromstring("<a>b</a>").text)
--
print([book(s) // (s % 4) for s in NUMBERS])
""".strip().split("\n--\n")
WORDS = ["take", "5", "a,b", '"q"', "订单", "é", "ß", "12.50", "ok\n"]


def fill(snippet, chance):
    values = {
        "NUMBERS": [chance.randrange(20) for _ in range(chance.randint(2, 6))],
        "N": chance.randint(1, 30),
        "TEXT": " ".join(chance.choices(WORDS, k=5)),
    }
    return re.sub(r"\b(NUMBERS|N|TEXT)\b", lambda name: repr(values[name[0]]), snippet) + "\npass"


@pytest.mark.parametrize("seed", range(3))
def test_the_sandbox_agrees_with_cpython(seed):
    def book(seat: int) -> int:
        calls.append(seat)
        return seat % 3

    chance, calls, expected, names = random.Random(seed), [], [], {"book": book}
    codes = [fill(snippet, chance) for snippet in chance.sample(SNIPPETS, len(SNIPPETS))]
    for code in codes:
        with redirect_stdout(printed := io.StringIO()):
            try:
                exec(compile(code, "<snippet>", "exec"), names)
            except (NameError, ZeroDivisionError) as error:
                print(type(error).__name__)
        expected.append(printed.getvalue().rstrip("\n") or "(no output)")
    wanted, calls = calls, []
    graph = program(scripted_model(*map(block, codes), "Done."), [book])
    result = graph.invoke({"task": "Go"}, context={"max_steps": 50, "max_model_calls": 50})
    for code, text, output in zip(codes, expected, outputs(result), strict=True):
        assert re.sub(r"Traceback.*\n(?:  .*\n)*(\w+):(?s:.*)", r"\1", output) == text, code
    assert calls == wanted
