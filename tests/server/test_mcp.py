"""`/mcp`, with the MCP SDK's client in both eras of the protocol, and the conformance suite."""

import asyncio
import json
import os
import shutil
import subprocess
import time
from contextlib import asynccontextmanager

import httpx2
import pytest
from mcp import Client, MCPError
from mcp.client.streamable_http import streamable_http_client
from mcp.types import ElicitResult
from starlette.applications import Starlette
from starlette.routing import Mount

from harness.endpoint import Error, Reply, call, calls
from harness.http_server import listening
from mullover import Settings, create_app, react
from mullover.tools import ask_user, calculator
from tests.server.clients import TOKENS, until

eras = pytest.mark.parametrize("mode", ["legacy", "auto"])
TASK, SUM = {"task": "Do it"}, call("calculator", expression="1+2")
YES = ElicitResult(action="accept", content={"approve": True})


def headers(user="ann"):
    return {"authorization": f"Bearer {TOKENS[user]}"}


@asynccontextmanager
async def connected(url, mode, user="ann", **options):
    async with httpx2.AsyncClient(headers=headers(user), timeout=30) as http:
        transport = streamable_http_client(f"{url}/mcp", http_client=http)
        async with Client(transport, mode=mode, **options) as client:
            yield client


def served(graphs, **options):
    return listening(create_app(graphs, tokens=TOKENS, **options))


def outcome(result):
    (part,) = result.content
    return result.is_error, part.text


def paying(endpoint, paid):
    def pay(amount: int) -> str:
        """Pay an amount."""
        paid.append(amount)
        return "paid"

    return react(endpoint.model(), [pay, ask_user], approve=["pay"])


def answering(*replies, asked):
    async def answer(context, form):
        asked.append(form.message)
        return replies[len(asked) - 1]

    return {"elicitation_callback": answer} if replies else {}


@eras
def test_a_pattern_is_a_tool_with_its_description_progress_and_errors(serve, mode):
    endpoint = serve(SUM, "三", SUM, Error(401, "bad key sk-abcdefghijklmnop"))
    graphs = {
        "sums": react(endpoint.model(), [calculator], description="Adds."),
        "poor": react(endpoint.model(), [calculator], settings=Settings(max_model_calls=1)),
    }
    steps = []

    async def progress(done, total, message):
        steps.append((done, message))

    async def use(url):
        async with connected(url, mode) as client:
            sums, poor = (await client.list_tools()).tools
            assert (sums.name, sums.description) == ("sums", "Adds.")
            assert poor.description == graphs["poor"].description
            assert (
                sums.input_schema["required"] == list(sums.input_schema["properties"]) == ["task"]
            )
            result = await client.call_tool("sums", TASK, progress_callback=progress)
            assert outcome(result) == (False, "三") and (2, "observation: 3") in steps
            for name, arguments, cause in [
                ("poor", TASK, "ended exhausted"),
                ("sums", TASK, "bad key ***"),
                ("sums", {"task": " "}, "`task`"),
                ("sums", TASK | {"max_cost": 9}, "`task`"),
            ]:
                is_error, text = outcome(await client.call_tool(name, arguments))
                assert is_error and cause in text
            with pytest.raises(MCPError, match="there are sums, poor"):
                await client.call_tool("other", TASK)

    with served(graphs) as url:
        asyncio.run(use(url))


@eras
def test_a_guarded_tool_runs_only_on_a_plain_yes(serve, mode):
    endpoint = serve(lambda r: r.observations[-1] if r.observations else call("pay", amount=5))
    no = ElicitResult(action="accept", content={"approve": False, "feedback": "Too much"})
    cases = [
        ([YES], [5], False, "paid"),
        ([no], [], False, "Too much"),
        ([ElicitResult(action="accept", content={"approve": "false"})], [], False, "reject"),
        ([ElicitResult(action="decline")], [], False, "reject"),
        ([ElicitResult(action="cancel")], [], True, "no reply"),
        ([], [], True, "cannot ask"),
    ]

    async def use(url):
        for replies, wanted, fails, words in cases:
            paid.clear()
            async with connected(url, mode, **answering(*replies, asked=(asked := []))) as client:
                is_error, text = outcome(await client.call_tool("m", TASK))
            assert (paid, is_error) == (wanted, fails) and words in text.replace("Rej", "rej")
            assert asked == ['Allow pay with {"amount": 5}?'] * len(replies)

    with served({"m": paying(endpoint, paid := [])}) as url:
        asyncio.run(use(url))


@eras
def test_a_run_goes_on_through_approvals_and_a_question(serve, mode):
    both = calls(("pay", {"amount": 1}), ("pay", {"amount": 2}))
    turns = [both, call("ask_user", question="Where?"), call("pay", amount=3)]
    endpoint = serve(*turns, lambda request: request.observations[-2])
    city = ElicitResult(action="accept", content={"answer": "北京"})

    async def use(url):
        async with connected(url, mode, **answering(YES, YES, city, YES, asked=[])) as client:
            return outcome(await client.call_tool("m", TASK))

    with served({"m": paying(endpoint, paid := [])}) as url:
        assert asyncio.run(use(url)) == (False, "北京")
    assert sorted(paid) == [1, 2, 3] and len(endpoint.requests) == 4


def test_a_paused_call_outlasts_the_server_and_is_its_owners_alone(serve):
    graphs = {"m": paying(serve(call("pay", amount=5), "Done"), paid := [])}

    async def send(url, user, **more):
        async with connected(url, "auto", user, **answering(YES, asked=[])) as client:
            return await client.session.call_tool("m", TASK, allow_input_required=True, **more)

    with served(graphs) as url:
        paused = asyncio.run(send(url, "ann"))
    yes = {"input_responses": dict.fromkeys(paused.input_requests, YES)}
    with served(graphs) as url:
        for user, state, wanted, words in [
            ("bob", paused.request_state, [], "not yours"),
            ("ann", "{", [], "requestState"),
            *[("ann", paused.request_state, [5], "Done")] * 2,
        ]:
            assert words in outcome(asyncio.run(send(url, user, request_state=state, **yes)))[1]
            assert paid == wanted


def test_sessions_keep_to_tokens_and_limits_and_a_disconnect_stops_the_run(serve):
    endpoint = serve(Reply(SUM.message, "tool_calls", delay=1), "Next")
    about = {"name": "test", "version": "1"}
    hello = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": about}

    def request(method, id_=1, **params):
        return {"jsonrpc": "2.0", "id": id_, "method": method, "params": params}

    accept = {"accept": "application/json, text/event-stream"}
    graphs = {"m": react(endpoint.model(), [calculator])}
    with served(graphs, max_runs=1) as url, httpx2.Client(base_url=url, headers=accept) as http:
        assert http.post("/mcp", json=request("initialize", **hello)).status_code == 401
        opened = http.post("/mcp", json=request("initialize", **hello), headers=headers())
        http.headers.update(headers() | {"mcp-session-id": opened.headers["mcp-session-id"]})
        http.post("/mcp", json={"jsonrpc": "2.0", "method": "notifications/initialized"})
        assert http.post("/mcp", json=request("ping"), headers=headers("bob")).status_code == 404
        first, second, third = (
            request("tools/call", n, name="m", arguments=TASK) for n in (2, 3, 4)
        )
        with http.stream("POST", "/mcp", json=first):
            until(lambda: endpoint.requests)
            assert "max_runs" in http.post("/mcp", json=second).text
        time.sleep(1.3)
        assert len(endpoint.requests) == 1 and "Next" in http.post("/mcp", json=third).text


@eras
def test_it_answers_when_mounted_in_another_application(serve, mode):
    inner = create_app({"m": react(serve("Hello").model())}, tokens=TOKENS)

    async def use(url):
        async with connected(f"{url}/agents", mode) as client:
            return outcome(await client.call_tool("m", TASK))

    with listening(Starlette(routes=[Mount("/agents", inner)])) as url:
        assert asyncio.run(use(url)) == (False, "Hello")


SCENARIOS = ["server-initialize", "ping", "tools-list", "server-sse-multiple-streams"]
SCENARIOS += [f"tools-call-{x}" for x in ("simple-text", "error", "with-progress", "elicitation")]


def test_the_conformance_suite(serve, tmp_path):
    if not (command := shutil.which("conformance")) and not os.environ.get("CI"):
        pytest.skip("@modelcontextprotocol/conformance is not on PATH")

    def scripted(*turns):
        return serve(lambda request: turns[len(request.observations)])

    graphs = {
        "test_simple_text": react(serve("Hello").model()),
        "test_error_handling": react(serve(Error(400)).model()),
        "test_tool_with_progress": react(scripted(SUM, SUM, "3").model(), [calculator]),
        "test_elicitation": paying(scripted(call("pay", amount=1), "Not paid"), []),
    }
    app = create_app(graphs, tokens=TOKENS)

    async def adapted(scope, receive, send):
        """The suite sends no token, and calls tools of fixed names with arguments of its own."""

        async def with_task():
            if (message := await receive()).get("body"):
                if (body := json.loads(message["body"])).get("method") == "tools/call":
                    body["params"]["arguments"] = TASK
                message["body"] = json.dumps(body).encode()
            return message

        if scope["type"] == "http":
            scope["headers"].append((b"authorization", headers()["authorization"].encode()))
        await app(scope, with_task, send)

    with listening(adapted) as url:
        for scenario in SCENARIOS:
            line = [command, "server", "--url", f"{url}/mcp", "--scenario", scenario]
            ended = subprocess.run(line, cwd=tmp_path, capture_output=True, text=True, timeout=60)
            assert ended.returncode == 0 and " 0 failed" in ended.stdout, ended.stdout
