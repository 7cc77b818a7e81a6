"""The manual's code runs, its links lead somewhere, and the examples do what they say."""

import re
import runpy
import sys
from pathlib import Path

import pytest
from cassetter import NoMatchError

from harness import api_reference
from harness.endpoint import call
from harness.plans import GOOD, plan, step
from harness.solver import solver
from mullover.state.settings import DEFAULTS
from tests.postgres import postgres_url  # noqa: F401
from tests.tools.test_web_tools import mediawiki, open_meteo, server  # noqa: F401

ROOT = Path(__file__).parents[2]
PAGES = sorted([*ROOT.glob("README*.md"), ROOT / "CHANGELOG.md", *ROOT.glob("docs/**/*.md")])
AGENT_GUIDE, TESTING_GUIDE = ROOT / "docs/guides/agent.md", ROOT / "docs/guides/testing.md"
SCRIPTED = [AGENT_GUIDE, TESTING_GUIDE]  # `solver` cannot play these, so each has its own test.
SCRIPTED += [ROOT / "docs/guides/serving.md"]  # See tests/server/test_clients.py.


def blocks(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(encoding="utf-8"), re.S | re.M)


@pytest.fixture
def default_model(serve, monkeypatch, tmp_path):
    def use(*script):
        endpoint = serve(*script)
        monkeypatch.setenv("MULLOVER_MODEL", "openai:scripted")
        for provider in ("OPENAI", "DEEPSEEK", "DASHSCOPE", "OLLAMA"):
            monkeypatch.setenv(f"{provider}_BASE_URL", endpoint.url)
        monkeypatch.chdir(tmp_path)
        return endpoint

    return use


def name_of(page):
    return page.relative_to(ROOT).as_posix()


def run_page(page):
    """Runs the page's code, and then the tests that it defines. Returns its names."""
    names = {"__name__": "__main__"}
    for block in blocks(page):
        exec(compile(block, name_of(page), "exec"), names)
    for name in [name for name in names if name.startswith("test_")]:
        names[name]()
    return names


@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page) and page not in SCRIPTED], ids=name_of
)
def test_the_code_of_a_page_runs(page, default_model, monkeypatch, request):
    default_model(solver)
    if any("DATABASE_URL" in block for block in blocks(page)):
        monkeypatch.setenv("DATABASE_URL", request.getfixturevalue("postgres_url"))
    run_page(page)


def test_the_agent_of_the_guide_orders_once_after_its_approval(default_model):
    order = call("place_order", item="pen", quantity=7)
    endpoint = default_model(call("get_stock", item="pen"), order, "Ordered 7.")
    names = run_page(AGENT_GUIDE)
    assert names["orders"] == [("pen", 7)]
    assert (names["result"]["status"], names["result"]["answer"]) == ("done", "Ordered 7.")
    assert endpoint.requests[-1].observations == ["3", "Order 1 is placed."]


def test_the_guide_grades_the_files_that_each_run_left(default_model):
    def edits(request):
        if request.role == "reason" and not request.observations:
            return call("edit_file", path="app.ini", old_text="80", new_text="81")
        return solver(request)

    default_model(edits)
    found = run_page(ROOT / "docs/guides/files.md")["found"]
    assert [figures["pass_k"] for figures in found.patterns.values()] == [[1, 1, 1]] * 2


def test_the_recording_of_the_guide_replays_until_a_request_changes(default_model, monkeypatch):
    look_up = call("get_stock", item="pen")
    look_up.message["tool_calls"][0]["id"] = "call_1"
    endpoint = default_model(look_up, "There are 3.")
    monkeypatch.setenv("DEEPSEEK_API_KEY", "sk-secret")
    names = run_page(TESTING_GUIDE)
    assert "sk-secret" not in Path("stock.yaml").read_text(encoding="utf-8")

    monkeypatch.setenv("DEEPSEEK_API_KEY", "any")
    names["test_a_recorded_run"]()
    names["get_stock"].__doc__ = "Another description."
    with pytest.raises(NoMatchError):
        names["test_a_recorded_run"]()
    assert len(endpoint.requests) == 2


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_to_sections(page):
    for file, anchor in re.findall(r"\]\(([\w./-]*)#([^)]+)\)", page.read_text(encoding="utf-8")):
        text = (page.parent / (file or page.name)).read_text(encoding="utf-8")
        headings = re.findall(r"^#+ (.+)", text.lower(), re.M)
        assert anchor in [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings]


def test_the_api_reference_is_current():
    written = api_reference.PAGE.read_text(encoding="utf-8")
    assert written == api_reference.page(), "Run: python -m harness.api_reference"


@pytest.mark.parametrize("module", api_reference.MODULES)
def test_every_public_name_has_a_docstring(module):
    assert [name for name, found in api_reference.public(module) if not found.__doc__] == []


def test_the_documented_defaults_are_the_real_ones():
    rows = re.findall(r"^\| `(\w+)` \| (\S+) \|", (ROOT / "docs/settings.md").read_text(), re.M)
    real = {
        name: "none" if value in (None, "", {}) else str(value) for name, value in DEFAULTS.items()
    }
    assert dict(rows) == real


def example(name, monkeypatch, capsys, *args):
    monkeypatch.setattr(sys, "argv", [name, *args])
    runpy.run_path(str(ROOT / "examples" / name))
    return capsys.readouterr().out


def test_solver_and_critic(default_model, monkeypatch, capsys):
    check = call("follow_journey", start_year=2025, jumps=[-100, 30], years_lived=6)
    lesson = "Count the years lived."
    endpoint = default_model(
        "1955", check, {"score": 0}, lesson, "1961", {"score": 1}, "1937", {"score": 1}
    )
    printed = example("solver_and_critic.py", monkeypatch, capsys)
    assert endpoint.requests[2].observations == ["1961"]
    assert f"recalled lesson: {lesson}" in printed
    assert lesson in endpoint.requests[-2].last


def test_constrained_text(default_model, monkeypatch, capsys):
    default_model(lambda request: {"best": 2} if "best" in request.fields else solver(request))
    assert "done" in example("constrained_text.py", monkeypatch, capsys).splitlines()[-1]


@pytest.mark.parametrize(("task", "city"), [((), "Paris"), (("帮我规划一个北京的周末",), "北京")])
def test_a_weekend(task, city, default_model, server, monkeypatch, capsys):  # noqa: F811
    server.reply = lambda request: (mediawiki if "action" in request.args else open_meteo)(request)
    for service in ("WEATHER", "GEOCODING", "WIKIPEDIA"):
        monkeypatch.setenv(f"MULLOVER_{service}_URL", server.url)
    steps = plan(step("w", "get_weather", city=city), step("s", "search", query="长城"))
    endpoint = default_model(steps, GOOD, "Saturday: the Great Wall")
    assert "Great Wall\n\ndone" in example("weekend_in_beijing.py", monkeypatch, capsys, *task)
    assert "light rain" in endpoint.requests[-1].last and "长城是城墙" in endpoint.requests[-1].last
