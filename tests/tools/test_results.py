"""What tools of every make return, and are called, reaches the model whole."""

import asyncio
import base64
import json
import re
import sys
from pathlib import Path
from typing import Annotated

import numpy as np
import pandas as pd
import pytest
from langchain.agents.middleware import ToolRetryMiddleware
from langchain_core.messages import ToolMessage
from langchain_core.messages.content import create_text_block
from langchain_core.tools import BaseTool, InjectedToolCallId, StructuredTool, tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command
from pydantic import BaseModel

from harness.endpoint import Error, call, calls
from harness.plans import GOOD, plan
from mullover import plan_execute_reflect, react
from mullover.runtime.tool_calls.tool import Tool
from mullover.tools import mcp_tools
from mullover.tools.mcp_results import result_schema

PNG = b"\x89PNG\r\n\x1a\n" + bytes(range(256)) * 9
ENCODED = base64.b64encode(PNG).decode()
URL = f"data:image/png;base64,{ENCODED}"
SERVER = {"command": sys.executable, "args": [str(Path(__file__).with_name("depot_server.py"))]}
DEPOT = {"mcpServers": {"depot": SERVER}}


def giving(value, name="get", **options):
    return StructuredTool.from_function(lambda: value, name=name, description="Get.", **options)


def texts(result, kind):
    return [each["text"] for each in result["steps"] if each["kind"] == kind]


def images(request):
    blocks = [
        b for m in request["messages"] if isinstance(m["content"], list) for b in m["content"]
    ]
    return [block["image_url"]["url"] for block in blocks if block["type"] == "image_url"]


def get_step(id_="s1", name="get"):
    return {"id": id_, "description": "Get it", "tool": name, "args": {}}


def test_an_mcp_servers_results_arrive_whole(serve, invoke):
    asked = [("depot.counts", {"first": n}) for n in (3, 1, 0)]
    asked += [("untyped", {}), ("structured", {}), ("structured", {"text": "Counted"})]
    asked += [("greet", {"name": name, "config": "c"}) for name in ("Zoë", "4")]
    endpoint = serve(calls(*asked, ("mixed", {})), "Done")
    invoke(react(endpoint.model(), [mcp_tools(DEPOT)]), "Go")
    *values, greeted, refused, mixed = endpoint.requests[1].observations
    assert list(map(json.loads, values)) == [
        *([12, 34, 5], [12], [], [12, 34, 5]),
        *({"crates": 7}, {"crates": 7, "content": ["Counted"]}),
    ]
    assert greeted == "Zoë c" and "does not match" in refused
    assert re.fullmatch(r"Here\nfile:///stock.csv \(Stock\)\n\[image .*\n.*audio/wav.*", mixed)
    assert len(images(endpoint.requests[1])) == 1


def test_result_schemas():
    def sizes() -> list[int]: ...

    def frame() -> pd.DataFrame: ...

    with mcp_tools(DEPOT).connect() as tools:
        found = {each.name: Tool(each).returns for each in [*tools, tool(description="x")(sizes)]}
    assert found["depot.counts"]["items"] == found["sizes"]["items"] == {"type": "integer"}
    assert found["untyped"] is Tool(frame).returns is None
    exam = {"title": "Exam", "properties": {"result": {"type": "string"}}}
    assert result_schema(exam) == exam  # Or `${exam.result}` would go back to the planner.


@pytest.mark.parametrize("middleware", [[], [ToolRetryMiddleware(max_retries=0)]])
def test_python_results_are_values_in_a_plan(serve, invoke, middleware):
    async def later():
        for number in range(3):
            await asyncio.sleep(0)
            yield number

    def sooner():
        yield from "ab"

    class Frame(BaseTool):
        name: str = "subclass"
        description: str = "Rows."

        def _run(self):
            return pd.DataFrame({"n": range(90)})

    update = {"messages": [ToolMessage("Moved", tool_call_id="x")], "place": 1}
    cases = [
        (later, [0, 1, 2]),
        (sooner, ["a", "b"]),
        (Frame(), [{"n": n} for n in range(90)]),
        (giving({"a": np.arange(2000), "b": np.int64(2)}, "array"), {"a": [*range(2000)], "b": 2}),
        (giving(pd.DataFrame({"n": [None]}, ["x"]), "index"), [{"index": "x", "n": None}]),
        (giving(pd.Series({"x": 1}), "series"), {"x": 1}),
        (giving(Command(update=update), "command"), "Moved"),
        (giving(([1, 2], "kept"), "pair", response_format="content_and_artifact"), [1, 2]),
        (giving([{"type": "file", "name": "a"}], "rows"), [{"type": "file", "name": "a"}]),
        (giving(b"\0\xff", "binary"), "[not shown: binary data, 2 bytes]"),
    ]
    tools = [each for each, _ in cases]
    steps = [get_step(f"s{n}", Tool(each).name) for n, each in enumerate(tools)]
    model = serve(plan(*steps), GOOD, "Done").model()
    result = invoke(plan_execute_reflect(model, tools, middleware=middleware), "Go")
    assert [each["result"] for each in result["plan"]["steps"]] == [value for _, value in cases]
    assert len(warnings := texts(result, "warning")) == 2 and "'place'" in str(warnings)


@pytest.mark.parametrize(
    ("value", "protocol"),
    [
        (PNG, "native"),
        ({"chart": PNG}, "text"),
        ([{"type": "image", "base64": ENCODED, "mime_type": "image/png"}], "json"),
        (["See", {"type": "image_url", "image_url": {"url": URL}}], "native"),
        ({"type": "image", "source": {"media_type": "image/png", "data": ENCODED}}, "native"),
    ],
    ids=["bytes", "nested", "langchain", "openai", "anthropic"],
)
def test_an_image_is_sent_as_one(serve, value, protocol):
    endpoint = serve(call("get"), {"answer": "Red"} if protocol == "json" else "Final Answer: Red")
    result = react(endpoint.model(), [giving(value)], protocol=protocol).invoke({"task": "Look"})
    assert images(endpoint.requests[1]) == [URL]
    assert endpoint.requests[1].text.count(ENCODED[:40]) == 1
    assert ENCODED[:40] not in str(result["steps"])


RECORDS = [
    [{"id": 1, "type": "text", "text": "Hi"}],
    [{"id": "m1", "type": "text", "text": "Hi"}, {"type": "text", "text": "Ho"}],
    [{"type": "text", "text": "Hi", "url": "https://example.com/1"}],
    [{"type": "text", "text": "Hi", "index": 0}],
    [{"id": 7, "type": "image", "url": "https://example.com/a.png"}],
    {"type": "image", "text": "A cat", "url": "https://example.com/a.png"},
    {"type": "image", "source": {"url": "https://example.com/a.png", "author": "Bo"}},
    {"type": "document", "data": "memo"},
]


def test_records_that_look_like_content_blocks_stay_records(serve):
    blocks = [create_text_block("Hi"), {"type": "text", "text": "Ho", "annotations": None}]
    tools = [giving(value, f"t{n}") for n, value in enumerate([*RECORDS, blocks])]
    model = serve(plan(*(get_step(f"s{n}", f"t{n}") for n in range(len(tools)))), GOOD, "Done")
    result = plan_execute_reflect(model.model(), tools).invoke({"task": "Go"})
    assert [each["result"] for each in result["plan"]["steps"]] == [*RECORDS, "Hi\nHo"]


def test_a_plans_answer_sees_the_image(serve, invoke):
    endpoint = serve(plan(get_step()), GOOD, "Red")
    invoke(plan_execute_reflect(endpoint.model(), [giving(PNG)]), "Look")
    assert images(endpoint.requests[-1]) == [URL]


def test_a_server_that_refuses_images_gets_the_note(serve, invoke):
    refusal = Error(400, "unknown variant `image_url`, expected `text`")
    endpoint = serve(call("get"), lambda request: refusal if images(request) else "Unseen")
    result = invoke(react(endpoint.model(), [giving(PNG)]), "Look")
    assert result["answer"] == "Unseen" and "image/png" in endpoint.requests[2].last
    assert len(texts(result, "warning")) == 1 and len(endpoint.requests) == 3


def test_return_direct(serve, invoke):
    tools = [giving("x" * 20_000, return_direct=True)]
    for builder, script in (react, [call("get")]), (plan_execute_reflect, [plan(get_step()), GOOD]):
        endpoint = serve(*script)
        result = invoke(builder(endpoint.model(), tools), "Go")
        assert (result["status"], result["answer"]) == ("done", "x" * 20_000)
        assert len(endpoint.requests) == len(script)


def test_names_that_providers_refuse(serve, invoke, thread):
    names = ["查库存", "查价格", "depot.count", "depot_count", "Brave Search_search", "a" * 70]

    def sent(request):
        return [each["function"]["name"] for each in request["tools"]]

    endpoint = serve(lambda request: calls(*((name, {}) for name in sent(request))), "Done")
    tools = [giving(name, name) for name in names]
    graph = react(endpoint.model(), tools, approve=["查库存"], checkpointer=InMemorySaver())
    assert invoke(graph, "Go", thread)["__interrupt__"][0].value["tool"] == "查库存"
    result = invoke(graph, Command(resume={"decision": "approve"}), thread)
    assert texts(result, "observation") == names
    assert result["usage"]["tool_calls"] == dict.fromkeys(names, 1)
    first, second = endpoint.requests
    assert all(re.fullmatch(r"[\w-]{1,64}", name, re.A) for name in sent(first))
    assert [c["function"]["name"] for c in second["messages"][2]["tool_calls"]] == sent(first)


@pytest.mark.parametrize("name", ["查库存", "depot.count", "Brave Search_search"])
def test_such_names_in_the_text_protocol(serve, name):
    endpoint = serve(f"Action: {name}\nAction Input: {{}}", "Final Answer: 7")
    result = react(endpoint.model(), [giving(7, name)], protocol="text").invoke({"task": "Go"})
    assert texts(result, "observation") == ["7"]


def test_arguments_that_langchain_loses_and_cancelled_tasks(serve, invoke):
    class Place(BaseModel):
        city: str

    def deploy(config: Place):
        return config.city

    @tool(args_schema=Place, description="Stamp.")
    async def stamp(city: str, id_: Annotated[str, InjectedToolCallId]):
        return id_

    async def fragile():
        (task := asyncio.create_task(asyncio.sleep(9))).cancel()
        await task

    def fragile_sync():
        asyncio.run(fragile())

    asked = ("deploy", {"config": {"city": "Oslo"}}), ("stamp", {"city": "Oslo"})
    endpoint = serve(calls(*asked, ("fragile", {}), ("fragile_sync", {})), "Done")
    invoke(react(endpoint.model(), [deploy, stamp, fragile, fragile_sync]), "Go")
    request, error = endpoint.requests[1], "Error: a task inside the tool was cancelled"
    assert request.observations == ["Oslo", request["messages"][4]["tool_call_id"], error, error]
