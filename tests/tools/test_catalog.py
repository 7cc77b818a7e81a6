import sys
from collections.abc import Iterator
from pathlib import Path

import pytest

from mullover.tools.catalog import READY, load_object, load_problem, load_tools

SHOP = '''
from langchain_core.tools import tool
from mullover.tools import game24

def price(item: str) -> int:
    return 3

@tool
def stock(item: str) -> int:
    """Count an item."""
    return 4

def now() -> str:
    return "noon"

both, number, puzzle = [price, stock], 7, game24()
'''


@pytest.fixture(autouse=True)
def project(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Iterator[None]:
    (tmp_path / "sub").mkdir()
    (tmp_path / "my_shop.py").write_text(SHOP)
    (tmp_path / "sub/my_sibling.py").write_text("VALUE = []")
    (tmp_path / "sub/my_shop.py").write_text("from my_sibling import VALUE\nown = []")
    (tmp_path / "broken.py").write_text("1 / 0")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setenv("MULLOVER_SEARXNG_URL", "http://127.0.0.1")
    yield
    for name in ("my_shop", "my_sibling"):
        sys.modules.pop(name, None)


def test_ready_names_and_their_aliases_load_once() -> None:
    tools = load_tools([*READY, "get_weather", " web_search", "datetime", ""])
    names = ["calculator", "search", "lookup", "get_weather", "web_search", "now", "ask_user"]
    assert [tool.__name__ for tool in tools] == names


@pytest.mark.parametrize("source", ["my_shop", "my_shop.py"])
def test_loads_a_users_tools(source: str) -> None:
    price, stock = load_tools([f"{source}:price", f"{source}:both"])
    assert (price("pen"), stock.invoke({"item": "pen"})) == (3, 4)


def test_a_file_runs_once_and_can_import_its_siblings() -> None:
    assert load_object("my_shop.py:number") == 7
    assert load_object("sub/my_shop.py:VALUE") == []
    assert load_object("sub/my_shop.py:own") is load_object("./sub/my_shop.py:own")


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("calculater", "Unknown tool 'calculater'. Use calculator, "),
        ("my_shop:", "not of the form"),
        ("my_shop:absent", "nothing named 'absent'"),
        ("my_shop:number", "not a function"),
        ("my_shop:now", "Two tools are named 'now'"),
        ("no_such_module:f", "No module named"),
        ("absent.py:f", "FileNotFoundError"),
        ("broken.py:f", "ZeroDivisionError"),
    ],
)
def test_explains_a_bad_tool(spec: str, message: str) -> None:
    with pytest.raises(ValueError, match=message):
        load_tools(["now", spec])


def test_loads_problems() -> None:
    for name in ("game24", "my_shop:puzzle", "my_shop:game24"):
        assert load_problem(name).solved("24")
    assert load_problem("time-travel").start("From 1 to 3 by 2").startswith("year 1")


@pytest.mark.parametrize(
    ("name", "message"),
    [("chess", "game24"), ("my_shop:number", "not a Problem"), ("my_shop:price", "Cannot make")],
)
def test_explains_a_bad_problem(name: str, message: str) -> None:
    with pytest.raises(ValueError, match=message):
        load_problem(name)
