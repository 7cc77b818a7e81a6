"""The examples that plan from data, end to end against services on loopback."""

import io
import re
import runpy
import sqlite3
import sys
from contextlib import closing
from datetime import date, timedelta
from pathlib import Path

import pytest

from harness.plans import GOOD, plan, step
from tests.project.test_docs import ROOT, default_model, example  # noqa: F401
from tests.tools.test_weather_dates import MONDAY, forecaster
from tests.tools.test_web_tools import mediawiki, server  # noqa: F401

ANALYST = str(ROOT / "examples/sql_analyst.py")
OWED = """SELECT c.id, c.name, total(amount) AS owed FROM customers c
LEFT JOIN orders ON customer_id = c.id AND NOT paid WHERE c.name = ?"""
INSERT = "INSERT INTO reminders VALUES (?, ?)"


def test_the_beijing_weekend_on_a_monday(default_model, server, monkeypatch, capsys):  # noqa: F811
    class Monday(date):
        today = staticmethod(lambda: MONDAY)

    for name, module in list(sys.modules.items()):
        if name.startswith("mullover.nodes.plan") and getattr(module, "date", None) is date:
            monkeypatch.setattr(module, "date", Monday)

    def planner(request):
        today = date.fromisoformat(re.search(r"Monday\W+([\d-]{10})", request.text)[1])
        assert "start_date" in request.text
        days = {"start_date": str(today + timedelta(5)), "end_date": str(today + timedelta(6))}
        return plan(
            step("w", "get_weather", city="北京", **days), step("s", "search", query="长城")
        )

    forecast = forecaster(server)
    server.reply = lambda request: (mediawiki if "action" in request.args else forecast)(request)
    for service in ("WEATHER", "WIKIPEDIA"):
        monkeypatch.setenv(f"MULLOVER_{service}_URL", server.url)
    endpoint = default_model(planner, GOOD, "Take a coat")
    assert "Take a coat\n\ndone" in example("weekend_in_beijing.py", monkeypatch, capsys)
    for found in ("2030-01-12: snow", "2030-01-13: snow", "长城是城墙"):
        assert found in endpoint.requests[-1].last


def rows(file, sql):
    with closing(sqlite3.connect(file)) as db:
        return db.execute(sql).fetchall()


@pytest.mark.parametrize(
    ("typed", "reminded"),
    [("y\ny\n", ["O'Brien", "李雷"]), ("n\ny\n", ["李雷"]), ("", [])],
)
def test_the_analyst(typed, reminded, default_model, monkeypatch, capsys):  # noqa: F811
    rest = plan(
        step("all", "query", sql="SELECT name FROM customers"),
        step("debt", "query", sql=OWED, parameters=["${item.name}"]) | {"for_each": "${all}"},
        step("remind", "write", sql=INSERT, parameters=["${item[0].id}", "${item[0].name}"])
        | {"for_each": "${debt}", "when": "${item[0].owed} > 100"},
    )
    endpoint = default_model(
        {"steps": [{"id": "schema", "tool": "schema"}], "more": True},
        rest,
        lambda request: GOOD if request.role == "reflector" else "Reminded",
    )
    monkeypatch.setattr(sys, "argv", [ANALYST])
    monkeypatch.setattr(sys, "stdin", io.StringIO(typed))
    runpy.run_path(ANALYST, run_name="__main__")
    printed = capsys.readouterr().out
    assert "CREATE TABLE reminders" in endpoint.requests[1].text
    assert sorted(note for (note,) in rows("shop.db", "SELECT note FROM reminders")) == reminded
    assert printed.count("Run it?") == 2
    assert ("declined" in endpoint.requests[-1].text) == (len(reminded) < 2)
    assert "Reminded\n\ndone" in printed and len(endpoint.requests) == 4


@pytest.fixture
def shop(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names, file = runpy.run_path(ANALYST), Path("my shop?#.db")
    with closing(sqlite3.connect(file)) as db:
        db.executescript(names["SAMPLE"])
    functions = [getattr(tool, "func", tool) for tool in names["sql_tools"](file)]
    return file, {tool.__name__: tool for tool in functions}


@pytest.mark.parametrize(
    ("tool", "sql", "values", "message"),
    [
        ("query", "DELETE FROM orders", [], "not authorized"),
        ("query", "WITH n AS (SELECT 1) UPDATE orders SET paid = 1", [], "not authorized"),
        ("query", "SELECT 1; DROP TABLE orders", [], "one statement"),
        ("query", "ATTACH ? AS other", ["other.db"], "not authorized"),
        ("query", "VACUUM INTO ?", ["other.db"], "authoriz"),
        ("query", "SELECT * FROM customers WHERE name = 'Ada'", [], "in parameters"),
        ("query", "SELECT c.id, o.id FROM customers c, orders o", [], "Rename one"),
        ("query", "SELECT 1 FROM orders a, orders b, orders c, orders d", [], "500 rows"),
        ("write", "DROP TABLE orders", [], "not authorized"),
        ("write", INSERT, [99, "Who?"], "FOREIGN KEY"),
    ],
)
def test_what_the_analyst_refuses(shop, tool, sql, values, message):
    file, tools = shop
    before = file.read_bytes()
    with pytest.raises((sqlite3.Error, ValueError), match=message):
        tools[tool](sql, values)
    assert file.read_bytes() == before and not Path("other.db").exists()


def test_a_value_stays_a_value(shop):
    file, tools = shop
    text = "x' OR 1=1; --"
    assert tools["query"]("SELECT id FROM customers WHERE name = ?", [text]) == []
    assert tools["write"](f"{INSERT} RETURNING note", [1, text]) == 1
    assert rows(file, "SELECT note FROM reminders") == [(text,)]
