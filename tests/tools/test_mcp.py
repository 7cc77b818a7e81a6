"""Against the real Sequential Thinking server, which `.ci/run` installs from npm."""

import json
import os
import shutil

import psutil
import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

from harness.endpoint import Error, call
from harness.plans import GOOD, plan, step
from mullover import ModelError, plan_execute_reflect, react, reflexion
from mullover.tools import mcp_tools

NAME = "sequentialthinking"


@pytest.fixture
def thinking():
    command = shutil.which("mcp-server-sequential-thinking")
    if not command and not os.environ.get("CI"):
        pytest.skip("mcp-server-sequential-thinking is not on PATH")
    before = set(psutil.Process().children(recursive=True))
    server = {"command": command, "env": {"DISABLE_THOUGHT_LOGGING": "true"}}
    yield mcp_tools({"mcpServers": {"thinking": server}})
    assert set(psutil.Process().children(recursive=True)) <= before


def thought(number, **more):
    fields = {"thoughtNumber": number, "totalThoughts": 3, "nextThoughtNeeded": True}
    return {"thought": f"Thought {number}", **fields, **more}


def counted(text):
    return json.loads(text)["thoughtHistoryLength"]


def test_thoughts_appear_in_steps_and_each_run_has_its_own_server(thinking, serve, invoke):
    thoughts = [
        thought(1),
        thought(2, isRevision=True, revisesThought=1),
        thought(3, branchFromThought=1, branchId="b"),
    ]
    endpoint = serve(
        lambda r: call(NAME, **thoughts[n]) if (n := len(r.observations)) < 3 else "Done"
    )
    graph = react(endpoint.model(), [thinking])
    for _ in range(2):
        shown = [step for step in invoke(graph, "Think")["steps"] if step["kind"] == "thought"]
        assert [step["text"] for step in shown] == ["Thought 1", "Thought 2", "Thought 3"]
        assert (
            shown[1]["data"]["details"]["revisesThought"],
            shown[2]["data"]["details"]["branchId"],
        ) == (1, "b")
        assert [counted(text) for text in endpoint.requests[-1].observations] == [1, 2, 3]


def test_nested_graphs_share_the_runs_connection(thinking, serve, invoke):
    steps = plan(
        step("a", NAME, **thought(1)), {"id": "b", "description": "Go on", "depends_on": ["a"]}
    )
    endpoint = serve(steps, call(NAME, **thought(2)), "Went on", GOOD, "Done")
    graph = reflexion(
        None, actor=plan_execute_reflect(endpoint.model(), [thinking]), judge=lambda *_: True
    )
    assert invoke(graph, "Think")["status"] == "done"
    assert counted(endpoint.requests[2].last) == 2


def test_no_process_outlives_an_error(thinking, serve, invoke, thread):
    endpoint = serve(call(NAME, **thought(1)), Error(401))
    graph = react(endpoint.model(), [thinking], approve=[NAME], checkpointer=InMemorySaver())
    assert "__interrupt__" in invoke(graph, "Think", thread)
    with pytest.raises(ModelError):
        invoke(graph, Command(resume={"decision": "approve"}), thread)


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        ("{", "JSON"),
        ("{}", "mcpServers"),
        ('{"mcpServers": {"a": {}}}', "command"),
        ('{"mcpServers": {"a": {"command": "no-such-program"}}}', "connect to the MCP server 'a'"),
    ],
)
def test_a_bad_file_names_the_cause(text, fault, tmp_path, serve):
    (tmp_path / "mcp.json").write_text(text, encoding="utf-16")
    with pytest.raises(ValueError, match=fault):
        react(serve("Hi").model(), [mcp_tools(tmp_path / "mcp.json")]).invoke({"task": "Go"})
