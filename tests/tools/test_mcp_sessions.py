"""Against a server of our own, over stdio and HTTP."""

import asyncio
import json
import socket
import subprocess
import sys
import threading
import time
from contextlib import nullcontext
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import psutil
import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

from harness.endpoint import Error, call
from mullover import ModelError, program, react, reflexion
from mullover.runtime.tool_calls import held
from mullover.tools import mcp_tools
from tests.tools.test_marks import SERVER

APPROVE = Command(resume={"decision": "approve"})
SHOPPING = [call("pid"), call("put", item="tea"), call("checkout")]


def until(condition):
    end = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < end
        time.sleep(0.02)


class Shop:
    def __init__(self, log, http):
        self.log, self.process = log, None
        self.server = {"command": sys.executable, "args": [SERVER, str(log)]}
        if http:
            with socket.create_server(("127.0.0.1", 0)) as free:
                port = free.getsockname()[1]
            self.process = subprocess.Popen([sys.executable, SERVER, str(log), str(port)])
            until(lambda: psutil.Process(self.process.pid).net_connections("tcp"))
            self.server = {"url": f"http://127.0.0.1:{port}/mcp"}

    def tools(self, **more):
        return [mcp_tools({"mcpServers": {"shop": self.server | more}})]

    def stop(self):
        if self.process:
            self.process.kill()
            self.process.wait()


@pytest.fixture
def shop(request, tmp_path):
    made = Shop(tmp_path / "log", getattr(request, "param", "") == "http")
    yield made
    made.stop()


def observed(result, key=None):
    steps = [step for step in result["steps"] if step["kind"] == "observation"]
    return [step["data"][key] if key else step["text"] for step in steps]


def losses(result):
    return [s for s in result["steps"] if s["kind"] == "warning" and "was lost" in s["text"]]


@pytest.mark.parametrize("shop", ["stdio", "http"], indirect=True)
def test_a_call_with_no_reply_has_an_unknown_outcome_and_is_not_repeated(shop, serve):
    turns = [call("pay", then=then) for then in ("fail", "hang", "hang", "die")]
    graph = react(serve(*turns, "Unsure").model(), shop.tools(timeout=5000), once=["pay"])
    result = graph.invoke({"task": "Pay"})
    assert observed(result, "status") == ["error", "unknown", "unknown", "unknown"]
    assert shop.log.read_text() == "paid\n" * 3


@pytest.mark.parametrize("shop", ["http"], indirect=True)
def test_a_call_that_was_never_sent_is_an_ordinary_error(shop, serve):
    def script(request):
        shop.stop()
        return (
            "Down" if request.observations[1:] else call("pay", then=str(len(request.observations)))
        )

    result = react(serve(script).model(), shop.tools()).invoke({"task": "Pay"})
    assert observed(result, "status") == ["error", "error"]


def test_a_session_lasts_over_a_pause_even_if_the_graph_is_built_anew(shop, serve, invoke, thread):
    model, saver = serve(*SHOPPING, "Done").model(), InMemorySaver()

    def graph():
        actor = react(model, shop.tools(), approve=["checkout"])
        return reflexion(model, actor=actor, judge=lambda *_: True, checkpointer=saver)

    invoke(graph(), "Buy tea", thread)
    with pytest.raises(ValueError, match="do not fit"):
        invoke(graph(), Command(resume={"decision": "edit", "args": {"x": 1}}), thread)
    result = invoke(graph(), APPROVE, thread)
    assert observed(result)[-1] == "bought ['tea']" and not losses(result)
    assert not psutil.pid_exists(int(observed(result)[0]))


def test_threads_keep_their_own_sessions_also_for_a_new_message(shop, serve):
    turns = [*SHOPPING, call("checkout"), call("checkout"), "Done", "Done"]
    graph = react(
        serve(*turns).model(), shop.tools(), approve=["checkout"], checkpointer=InMemorySaver()
    )
    ann, bob = ({"configurable": {"thread_id": name}} for name in ("ann", "bob"))
    for task, thread in [("Buy tea", ann), ("Check out", bob), ("Go on", ann)]:
        graph.invoke({"task": task}, thread)
    bought = [observed(graph.invoke(APPROVE, thread))[-1] for thread in (ann, bob)]
    assert bought == ["bought ['tea']", "bought []"]


def test_a_session_lasts_over_a_breakpoint(shop, serve, thread):
    graph = react(serve(*SHOPPING, "Done").model(), shop.tools(), checkpointer=InMemorySaver())
    result = graph.invoke({"task": "Buy tea"}, thread, interrupt_before=["act"])
    while result["status"] == "running":
        result = graph.invoke(None, thread, interrupt_before=["act"])
    assert observed(result)[-1] == "bought ['tea']"


@pytest.mark.parametrize("cause", ["time", "number", "crash", "error"])
def test_the_model_and_the_steps_are_told_of_a_loss(cause, shop, serve, thread, monkeypatch):
    monkeypatch.setattr(held, "SECONDS", 0 if cause == "time" else 60)
    monkeypatch.setattr(held, "RUNS", 1)
    turns = [*SHOPPING[:2], Error(401), SHOPPING[2]] if cause == "error" else SHOPPING
    endpoint = serve(*turns, "Done")
    approve = [] if cause == "error" else ["checkout"]
    graph = react(endpoint.model(), shop.tools(), approve=approve, checkpointer=InMemorySaver())
    with pytest.raises(ModelError) if cause == "error" else nullcontext():
        graph.invoke({"task": "Buy tea"}, thread)
    pid = int(observed(graph.get_state(thread).values)[0])
    if cause == "crash":
        psutil.Process(pid).kill()
    if cause == "number":
        other = react(
            serve(call("checkout"), "Done").model(),
            shop.tools(),
            approve=approve,
            checkpointer=InMemorySaver(),
        )
        other.invoke({"task": "Buy"}, thread)
        other.invoke(APPROVE, thread)
    until(lambda: not psutil.pid_exists(pid))
    result = graph.invoke(APPROVE if approve else None, thread)
    assert observed(result)[-1] == "bought []" and len(losses(result)) == 1
    assert any("was lost" in request.text for request in endpoint.requests[-2:])


def test_a_loss_is_still_told_after_a_second_pause(shop, serve, thread):
    endpoint = serve("```python\nprint(pid())\nput('tea')\nprint(checkout())\n```", "Done")
    graph = program(
        endpoint.model(), shop.tools(), approve=["put", "checkout"], checkpointer=InMemorySaver()
    )
    pid = int(observed(graph.invoke({"task": "Buy tea"}, thread))[0])
    psutil.Process(pid).kill()
    until(lambda: not psutil.pid_exists(pid))
    graph.invoke(APPROVE, thread)
    assert len(losses(graph.invoke(APPROVE, thread))) == 1
    assert "was lost" in endpoint.requests[-1].last


def test_a_held_session_is_closed_at_exit(shop, serve):
    script = f"""
from langgraph.checkpoint.memory import InMemorySaver
from mullover import Pattern
from mullover.tools import mcp_tools

async def buy(state, run):
    print(await run.call_tool("pid", {{}}))
    return await run.finish(await run.call_tool("checkout", {{}}))

tools = [mcp_tools({{"mcpServers": {{"shop": {shop.server!r}}}}})]
graph = Pattern("buy", None, tools, approve=["checkout"])
graph.add_node("buy", buy)
graph.add_edge("__start__", "buy")
graph.compile(InMemorySaver()).invoke({{"task": "Buy"}}, {{"configurable": {{"thread_id": "1"}}}})
"""
    ended = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, timeout=90
    )
    assert ended.stderr == "" and not psutil.pid_exists(int(ended.stdout))


class OlderServer(BaseHTTPRequestHandler):
    """Speaks the protocol of 2025, which has session ids. `faults` meet the calls in turn."""

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        results = {
            "initialize": {
                "protocolVersion": "2025-06-18",
                "capabilities": {"tools": {}},
                "serverInfo": {"name": "older", "version": "1"},
            },
            "tools/list": {"tools": [{"name": "pay", "inputSchema": {"type": "object"}}]},
            "tools/call": {"content": [{"type": "text", "text": "paid"}]},
        }
        reply = {"error": {"code": -32601, "message": "No such method"}}
        if request["method"] in results:
            reply = {"result": results[request["method"]]}
        status = 200 if "id" in request else 202
        if request["method"] == "tools/call" and not (status := self.server.faults.pop(0)):
            return
        body = json.dumps({"jsonrpc": "2.0", "id": request.get("id"), **reply})
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Mcp-Session-Id", "1")
        self.end_headers()
        self.wfile.write(body.encode() if status == 200 else b"")

    def log_message(self, *args):
        pass


@pytest.mark.parametrize(
    ("faults", "statuses", "lost"),
    [
        ([404, 200], ["ok"], 1),
        ([504, 200], ["unknown", "ok"], 0),
        ([None, 200], ["unknown", "ok"], 1),
    ],
)
def test_an_expired_session_a_gateway_and_a_dropped_connection(serve, faults, statuses, lost):
    with ThreadingHTTPServer(("127.0.0.1", 0), OlderServer) as server:
        server.faults = list(faults)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/mcp"
        model = serve(*[call("pay")] * len(statuses), "Done").model()
        result = react(model, [mcp_tools({"mcpServers": {"older": {"url": url}}})]).invoke(
            {"task": "Pay"}
        )
        server.shutdown()
    assert (observed(result, "status"), len(losses(result))) == (statuses, lost)


def test_runs_share_the_sessions_of_a_with_block_which_a_pause_does_not_outlive(
    shop, serve, thread
):
    turns = [*SHOPPING[:2], "Added", call("checkout"), "Bought", call("pid"), call("checkout")]
    model, (servers,) = serve(*turns, "Empty").model(), shop.tools()
    asking = react(model, [servers], approve=["checkout"], checkpointer=InMemorySaver())

    async def shopping():
        async with servers as tools:
            pid = observed(await react(model, tools).ainvoke({"task": "Add tea"}))[0]
            assert observed(react(model, tools).invoke({"task": "Buy"})) == ["bought ['tea']"]
            assert observed(await asking.ainvoke({"task": "Again"}, thread)) == [pid]
            with pytest.raises(RuntimeError, match="open already"), servers:
                pass
        return pid

    assert not psutil.pid_exists(int(asyncio.run(shopping())))
    with servers:
        result = asking.invoke(APPROVE, thread)
    assert observed(result)[-1] == "bought []" and losses(result)
