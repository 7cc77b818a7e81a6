"""The examples that plan from data, end to end against services on loopback."""

import re
import runpy
import sys
from datetime import date, timedelta

from harness.endpoint import call
from harness.plans import GOOD, plan, step
from tests.project.test_docs import ROOT, default_model, example  # noqa: F401
from tests.tools.test_weather_dates import MONDAY, forecaster
from tests.tools.test_web_tools import mediawiki, server  # noqa: F401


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


def test_the_analyst(default_model, monkeypatch, capsys):  # noqa: F811
    sql = """SELECT customer, sum(amount) AS owed FROM orders WHERE status = 'unpaid'
    GROUP BY 1 ORDER BY 2 DESC LIMIT 1"""
    default_model(call("query", sql=sql), lambda request: request.last)
    monkeypatch.setattr(sys, "argv", ["sql_analyst.py"])
    runpy.run_path(str(ROOT / "examples/sql_analyst.py"), run_name="__main__")
    printed = capsys.readouterr().out
    assert '"Noor"' in printed and "165" in printed and "done" in printed
