"""Tools reach a provider in a form that it takes."""

import json
import sys

import pytest
from langchain_anthropic import ChatAnthropic
from langchain_core.tools import StructuredTool

from harness.endpoint import call
from mullover import react
from mullover.tools import mcp_tools

N = {"n": {"type": "integer"}}


def echo(schema, name="echo", **fields):
    def run(**args):
        return args

    return StructuredTool(name=name, description="Echo.", args_schema=schema, func=run, **fields)


@pytest.mark.parametrize(
    ("schema", "args", "given"),
    [
        ({}, {}, {}),
        ({"type": "object"}, {}, {}),
        ({"type": "object", "properties": None, "required": None}, {}, {}),
        ({"properties": N}, {"n": "5"}, {"n": 5}),
        ({"type": "object", "additionalProperties": {}}, {"n": 5}, {"n": 5}),
        ({"patternProperties": {"^n": {}}}, {"n": 5}, {"n": 5}),
        ({"allOf": [{"properties": N}]}, {"n": 5}, {"n": 5}),
    ],
)
def test_a_schema_gets_its_type_and_properties(schema, args, given, serve, invoke):
    endpoint = serve(call("echo", **args), "Done")
    invoke(react(endpoint.model(), [echo(schema)]), "Go")
    sent = endpoint.requests[0]["tools"][0]["function"]["parameters"]
    assert (sent["type"], sent["properties"]) == ("object", schema.get("properties") or {})
    assert json.loads(endpoint.requests[1].observations[0]) == given


def test_an_array_gets_its_items(serve):
    endpoint = serve("Done")
    react(endpoint.model(), [echo({"properties": {"a": {"type": "array"}}})]).invoke({"task": "Go"})
    sent = endpoint.requests[0]["tools"][0]["function"]["parameters"]
    assert sent["properties"] == {"a": {"type": "array", "items": {}}}


def test_each_provider_gets_the_extras_that_are_for_it(serve, invoke):
    extras = {"cache_control": {"type": "ephemeral"}, "defer_loading": True}
    tools = [echo({}, "my.echo", extras=extras)]
    endpoint = serve("Done")
    invoke(react(endpoint.model(), tools), "Go")
    sent = endpoint.requests[0]["tools"][0]
    assert (sent.keys() & extras, sent["function"]["parameters"]["properties"]) == (
        {"defer_loading"},
        {},
    )
    reply = {"id": "m", "role": "assistant", "content": [{"type": "text", "text": "Done"}]}
    endpoint = serve(json.dumps(reply | {"usage": {"input_tokens": 1}}).encode())
    model = ChatAnthropic(model="claude", api_key="key", base_url=endpoint.url)
    invoke(react(model, tools), "Go")
    sent = endpoint.requests[0]["tools"][0]
    assert extras.items() <= sent.items() and "." not in sent["name"]


SERVER = """
import json, sys

schema = {"properties": {"n": {"type": "integer"}}}
tools = [{"name": "bare", "inputSchema": {}}, {"name": "none"}]
tools.append({"name": "echo", "inputSchema": schema, "outputSchema": schema})
hello = {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}}
hello["serverInfo"] = {"name": "sparse", "version": "1"}
for asked in map(json.loads, sys.stdin):
    echoed = {"content": [], "structuredContent": (asked.get("params") or {}).get("arguments")}
    results = {"initialize": hello, "tools/list": {"tools": tools}, "tools/call": echoed}
    unknown = {"error": {"code": -32601, "message": "Unknown"}}
    reply = {"result": results[asked["method"]]} if asked["method"] in results else unknown
    if "id" in asked:
        print(json.dumps({"jsonrpc": "2.0", "id": asked["id"], **reply}), flush=True)
"""


def test_an_mcp_server_whose_schemas_have_no_type_is_used(serve):
    tools = mcp_tools({"mcpServers": {"s": {"command": sys.executable, "args": ["-c", SERVER]}}})
    endpoint = serve(call("echo", n="5"), "Done")
    react(endpoint.model(), [tools]).invoke({"task": "Go"})
    sent = [tool["function"]["parameters"] for tool in endpoint.requests[0]["tools"]]
    assert [(s["type"], list(s["properties"])) for s in sent] == [
        ("object", names) for names in ([], [], ["n"])
    ]
    assert json.loads(endpoint.requests[1].observations[0]) == {"n": 5}
