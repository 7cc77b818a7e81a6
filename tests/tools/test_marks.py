import functools
import json
import sys
from pathlib import Path

import pytest
from langchain_core.tools import StructuredTool

from mullover.runtime.context.reading import reader
from mullover.runtime.tool_calls.tool import Tool
from mullover.tools import calculator, mcp_tools, read_only
from mullover.tools.catalog import READY, load_tools

SERVER = str(Path(__file__).with_name("shop_server.py"))
SHOP = {"mcpServers": {"shop": {"command": sys.executable, "args": [SERVER]}}}


def marks(tool):
    made = Tool(tool)
    return made.read_only, made.idempotent


def test_every_built_in_tool_is_read_only_but_no_wrapper_of_one(monkeypatch):
    monkeypatch.setenv("MULLOVER_SEARXNG_URL", "http://127.0.0.1:1")
    assert {marks(tool) for tool in load_tools(READY)} == {(True, True)} and reader().read_only
    assert marks(functools.wraps(calculator)(lambda expression: "")) == (False, False)


@pytest.mark.parametrize(
    ("metadata", "expected"),
    [
        ({"readOnlyHint": True}, (True, True)),
        ({"read_only_hint": False, "idempotent_hint": True}, (False, True)),
        ({"annotations": {"idempotentHint": True}}, (False, True)),
        ({"readOnlyHint": "false", "mcp": "shop"}, (False, False)),
    ],
)
def test_the_hints_of_other_adapters(metadata, expected):
    tool = StructuredTool.from_function(lambda: 1, None, "one", "One", metadata=metadata)
    assert marks(tool) == expected


def test_hints_and_names_mark_a_servers_tools(tmp_path):
    (file := tmp_path / "mcp.json").write_text(json.dumps(SHOP))
    own, server = load_tools(["shlex:quote"], str(file), ["quote", "checkout"])
    with server.connect() as tools:
        assert {tool.name: marks(tool) for tool in [own, *tools]} == {
            "quote": (True, True),
            "pid": (True, True),
            "put": (False, True),
            "checkout": (True, True),
            "pay": (False, False),
        }


def test_a_name_that_is_no_tools_is_refused():
    with pytest.raises(ValueError, match=r"\['nwo'\] as idempotent.*now"):
        load_tools(["now"], idempotent=["nwo"])
    server = mcp_tools(SHOP, read_only=["pya"])
    with pytest.raises(ValueError, match=r"`read_only` names \['pya'\].*pay"), server.connect():
        pass
    with pytest.raises(TypeError, match="read_only="):
        read_only(server)
