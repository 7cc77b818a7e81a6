"""Configurations as other clients write them."""

import json
import sys
import traceback
from contextlib import contextmanager

import pytest
from langgraph.checkpoint.memory import InMemorySaver

from harness.endpoint import call
from mullover import react
from mullover.tools import mcp_tools
from mullover.tools.mcp_config import Expanded, read_servers
from tests.tools.test_marks import SERVER
from tests.tools.test_mcp_sessions import losses, observed

SECRET = "sk-very/secret"


@pytest.fixture(autouse=True)
def environment(monkeypatch):
    for name, value in {"KEY": SECRET, "EMPTY": "", "MULLOVER_INPUT_API_KEY": "typed"}.items():
        monkeypatch.setenv(name, value)
    monkeypatch.delenv("UNSET", raising=False)


def read(**server):
    notes = []
    servers = read_servers({"mcpServers": {"s": {"command": "x"} | server}}, notes)
    return Expanded(servers["s"]).server, notes


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("Bearer ${KEY}", f"Bearer {SECRET}"),
        ("${env:KEY}", SECRET),
        ("${KEY:-no}", SECRET),
        ("${UNSET:-http://a:1}/${EMPTY:-b}${EMPTY}", "http://a:1/b"),
        ("${input:api-key}", "typed"),
        ("$${UNSET} $1", "${UNSET} $1"),
        (8080, "8080"),
        (True, "true"),
    ],
)
def test_variables(written, meant):
    server, notes = read(args=[written], env={"A": written})
    assert (server["args"], server["env"], notes) == ([meant], {"A": meant}, [])


@pytest.mark.parametrize(
    ("written", "milliseconds", "told"),
    [(60, 60_000, 1), (2000, 2000, 1), (60_000, 60_000, 0), ("1.5s", 1500, 0), ("20ms", 20, 0)],
)
def test_timeouts(written, milliseconds, told):
    server, notes = read(timeout=written)
    assert (server["timeout"], len(notes)) == (milliseconds, told)


@pytest.mark.parametrize(
    ("server", "cause"),
    [
        ({"args": ["${UNSET}"]}, "UNSET is not set"),
        ({"args": ["${input:pass}"]}, "MULLOVER_INPUT_PASS is not set"),
        ({"args": ["${command:pick}"]}, "cannot fill in"),
        ({"timeout": 3600}, "seconds or milliseconds"),
        ({"timeout": -1}, "such as"),
        ({"sandboxEnabled": True}, "cannot honour"),
        ({"disabledTools": "pay"}, "list of texts"),
        ({"disabled": "false"}, "true or false"),
        ({"url": "http://127.0.0.1/"}, "not both"),
        ({"type": "sse"}, "does not go with"),
        ({"envFile": "missing.env"}, "does not exist"),
    ],
)
def test_refusals(server, cause):
    with pytest.raises(ValueError, match=cause):
        read(**server)


def test_an_ignored_key_is_reported(caplog):
    mcp_tools({"mcpServers": {"s": {"command": "x", "autoApprove": ["pay"], "alwaysAllow": []}}})
    [message] = caplog.messages
    assert '"autoApprove", which mullover ignores' in message


def test_a_file_of_vs_code(tmp_path):
    (tmp_path / ".vscode").mkdir()
    (tmp_path / ".env").write_text("A=saved\nB=saved\n")
    (path := tmp_path / ".vscode/mcp.json").write_text(
        """{ // It's "ours"
        "inputs": [{"id": "site", "default": "http://a//b,]"}], /* one
        more */ "servers": {
          "off": {"command": "${UNSET}", "disabled": true},
          "s": {"type": "stdio", "command": "x", "envFile": "${workspaceFolder}/.env",
                "env": {"B": "${input:site}", /* last */ },},
        }}""",
        encoding="utf-8-sig",
    )
    [server] = read_servers(path, []).values()
    assert Expanded(server).server["env"] == {"A": "saved", "B": "http://a//b,]"}


def shop(tmp_path, **more):
    server = {"command": sys.executable, "args": [SERVER, str(tmp_path / "log")]}
    return mcp_tools({"servers": {"shop": server | more}})


def test_only_enabled_tools_are_offered(tmp_path, caplog):
    source = shop(tmp_path, includeTools=["put", "pay"], disabledTools=["pay", "pya"])
    with source.connect() as tools:
        assert [tool.name for tool in tools] == ["put"]
    assert "lacks ['pya']" in caplog.text


def test_a_secret_is_in_no_error_of_connecting():
    source = mcp_tools({"servers": {"s": {"command": "/missing/${KEY}"}}})
    with pytest.raises(ValueError, match=r"missing/\$\{KEY\}") as raised, source.connect():
        pass
    assert SECRET not in "".join(traceback.format_exception(raised.value)) + repr(vars(source))


def test_a_secret_in_a_servers_error_is_not_saved(serve, thread):
    script = """
import os
from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
server = MCPServer("s", log_level="CRITICAL")
@server.tool()
def log_in() -> str:
    raise ToolError("bad key " + os.environ["TOKEN"])
server.run()
"""
    server = {"command": sys.executable, "args": ["-c", script], "env": {"TOKEN": "${KEY}"}}
    model, saver = serve(call("log_in"), "No").model(), InMemorySaver()
    graph = react(model, [mcp_tools({"servers": {"s": server}})], checkpointer=saver)
    assert "bad key ${KEY}" in json.dumps(observed(graph.invoke({"task": "Log in"}, thread)))
    assert SECRET not in repr([saver.storage, saver.writes, saver.blobs])


def test_a_server_that_died_in_a_call_is_started_again(tmp_path, serve, invoke):
    endpoint = serve(call("put", item="tea"), call("pay", then="die"), call("checkout"), "Done")
    result = invoke(react(endpoint.model(), [shop(tmp_path)]), "Buy tea")
    assert observed(result, "status") == ["ok", "unknown", "ok"]
    assert "without its state" in observed(result)[1] and observed(result)[2] == "bought []"
    assert len(losses(result)) == 1 and "was lost" in endpoint.requests[-1].text
    assert (tmp_path / "log").read_text() == "paid\n"


def test_an_error_while_closing_is_logged_and_the_result_stays(serve, invoke, caplog):
    class Source:
        @contextmanager
        def connect(self):
            yield []
            raise OSError("stuck")

    result = invoke(react(serve("Done").model(), [Source(), Source()]), "Go")
    assert result["answer"] == "Done" and caplog.text.count("stuck") == 2
