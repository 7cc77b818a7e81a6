"""Graphs inside graphs, and an application's own settings."""

import uuid
from copy import deepcopy
from functools import partial

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain.agents.structured_output import ToolStrategy
from langchain_core.messages import AIMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.prebuilt import ToolRuntime
from langgraph.types import Command

from harness.endpoint import call
from harness.plans import GOOD, plan, step
from harness.solver import PATTERNS, add, build, solver
from mullover import Limits, Pattern, Settings, as_tool, plan_execute_reflect, react, reflexion
from mullover.testing import scripted_model
from tests.runtime.test_own_pattern import YES, Score, payer, saver, single  # noqa: F401

TASK = "What is 20 plus 22?"
HOSTS = {
    "actor": lambda model, graph, **options: reflexion(model, actor=graph, **options),
    "executor": lambda model, graph, **options: plan_execute_reflect(
        model, [add], executor=graph, **options
    ),
    "own": lambda model, graph, **options: single(model, answer_of(graph), **options),
}
GUESTS = {
    "own": lambda model: single(model, adding, [add]),
    "agent": lambda model: create_agent(model, [add]),
}


@pytest.fixture
def serve(serve):
    """Tool calls get ids, which `create_agent` cannot do without."""

    def with_ids(reply, request):
        reply = deepcopy(reply(request) if callable(reply) else reply)
        for made in getattr(reply, "message", {}).get("tool_calls", ()):
            made["id"] = uuid.uuid4().hex
        return reply

    return lambda *script: serve(*(partial(with_ids, reply) for reply in script))


async def adding(run):
    await run.ask("Ready?", role="adder")
    return await run.ask(str(await run.call_tool("add", {"a": 20, "b": 22})), role="adder")


def answer_of(graph):
    async def body(run):
        return (await run.run_graph(graph, run.task))["answer"]

    return body


@pytest.mark.parametrize("host", HOSTS)
@pytest.mark.parametrize("guest", GUESTS)
def test_a_nested_graph_shares_steps_usage_and_budget(serve, invoke, host, guest):
    endpoint = serve(solver)
    graph = HOSTS[host](endpoint.model(), GUESTS[guest](endpoint.model()))
    result = invoke(graph, TASK)
    assert (result["status"], result["answer"]) == ("done", "42")
    assert result["usage"]["model_calls"] == len(endpoint.requests)
    assert result["usage"]["tool_calls"]["add"] == 1 + (host == "executor")
    assert ("observation", "42") in [(s["kind"], s["text"]) for s in result["steps"] if s["path"]]
    endpoint.requests.clear()
    assert invoke(graph, TASK, max_model_calls=1)["status"] == "exhausted"
    assert len(endpoint.requests) <= 1


@pytest.mark.parametrize("name", PATTERNS)
def test_a_built_in_pattern_in_an_own_one(serve, invoke, name):
    endpoint = serve(solver)
    result = invoke(HOSTS["own"](endpoint.model(), build(name, endpoint.model())), TASK)
    assert (result["answer"], result["usage"]["model_calls"]) == ("42", len(endpoint.requests))


def test_studio_draws_an_own_pattern_inside_another(serve):
    model = serve("x").model()
    assert "attempt:work" in reflexion(model, actor=GUESTS["own"](model)).get_graph(xray=True).nodes


@pytest.mark.parametrize("host", HOSTS)
def test_an_agents_own_interrupt(serve, invoke, saver, thread, host):  # noqa: F811
    endpoint = serve(solver)
    agent = create_agent(
        endpoint.model(), [add], middleware=[HumanInTheLoopMiddleware({"add": True})]
    )
    graph = HOSTS[host](endpoint.model(), agent, checkpointer=saver)
    [pause] = invoke(graph, TASK, thread)["__interrupt__"]
    result = invoke(graph, Command(resume={pause.id: {"decisions": [{"type": "approve"}]}}), thread)
    assert (result["answer"], result["usage"]["model_calls"]) == ("42", len(endpoint.requests))
    assert sum(request.role is None for request in endpoint.requests) == 2


@pytest.mark.parametrize("guard", ["approve", "once"])
def test_a_guard_that_cannot_reach_an_agents_tool_is_refused(serve, invoke, guard):
    model = serve(solver).model()
    with pytest.raises(ValueError, match=r"runs .'add'. itself"):
        invoke(reflexion(model, actor=create_agent(model, [add]), **{guard: ["add"]}), TASK)


def test_an_agents_structured_response_and_follow_up(serve, invoke, saver, thread):  # noqa: F811
    inner = serve(call("Score", value=7))
    agent = create_agent(inner.model(), response_format=ToolStrategy(Score))
    graph = reflexion(serve(solver).model(), actor=agent, output_type=Score, checkpointer=saver)
    assert invoke(graph, "first", thread)["output"] == {"value": 7}
    invoke(graph, "second", thread)
    assert [m["content"].splitlines()[0] for m in inner.requests[-1]["messages"]] == [
        "first",
        "(I used tools.)",
        "Their results:",
        '{"value": 7}',
        "second",
    ]


@pytest.mark.parametrize("caller", ["react", "plan", "own", "agent"])
def test_as_tool_with_an_approval_inside(serve, invoke, saver, thread, caller):  # noqa: F811
    inner, (pay, paid) = serve(call("pay", amount=5), "paid"), payer()
    tools = [as_tool(react(inner.model(), [pay], approve=["pay"]), "clerk", "Pays.")]
    script = (
        [plan(step("s", "clerk", task="Pay")), GOOD]
        if caller == "plan"
        else [call("clerk", task="Pay")]
    )
    outer = serve(*script, "paid")
    if caller == "own":
        graph = single(
            outer.model(),
            lambda run: run.call_tool("clerk", {"task": "Pay"}),
            tools,
            checkpointer=saver,
        )
    else:
        builder = {"react": react, "plan": plan_execute_reflect, "agent": create_agent}[caller]
        graph = builder(outer.model(), tools, checkpointer=saver)
    [pause] = invoke(graph, {"messages": [("user", "Go")]}, thread)["__interrupt__"]
    result = invoke(graph, Command(resume={pause.id: YES}), thread)
    assert (result["messages"][-1].text, paid, len(inner.requests)) == ("paid", [5], 2)
    if caller != "agent":
        assert result["usage"]["model_calls"] == 2 + len(outer.requests)
        assert result["usage"]["tool_calls"] == {"clerk": 1, "pay": 1}
        assert [s["path"][-1] for s in result["steps"] if s["text"] == "pay(amount=5)"] == ["clerk"]


class App(Settings):
    user_id: str
    api_key: str = ""


def whoami(runtime: ToolRuntime[App]) -> str:
    """Name the user."""
    return f"{runtime.context.user_id} {len(runtime.context.api_key)}"


@pytest.mark.parametrize("nested", [None, react, create_agent])
@pytest.mark.parametrize(
    ("settings", "context"),
    [
        (App, {"user_id": "ann"}),
        (App(user_id="ann"), {"max_steps": 5}),
        (App(user_id="bo"), {"user_id": "ann"}),
    ],
)
def test_own_settings_reach_tools(serve, invoke, nested, settings, context):
    endpoint = serve(call("whoami"), "ok")
    model = endpoint.model()
    if nested:
        graph = HOSTS["own"](model, nested(model, [whoami]), settings=settings)
    else:
        graph = react(model, [whoami], settings=settings)
    invoke(graph, "t", **context)
    assert endpoint.requests[1].observations == ["ann 0"]
    assert {"user_id", "max_model_calls"} <= graph.get_context_jsonschema()["properties"].keys()


def test_own_settings_are_saved_but_no_secret(serve, invoke, thread):
    endpoint, memory = serve(call("whoami"), "ok"), InMemorySaver()
    graph = react(endpoint.model(), [whoami], approve=["whoami"], settings=App, checkpointer=memory)
    with pytest.raises(ValueError, match="user_id"):
        invoke(graph, "t", thread)
    [pause] = invoke(graph, "t", thread, user_id="ann", api_key="hunter2")["__interrupt__"]
    with pytest.raises(ValueError, match="api_key"):
        invoke(graph, Command(resume={pause.id: YES}), thread)
    invoke(graph, Command(resume={pause.id: YES}), thread, api_key="hunter2")
    assert endpoint.requests[-1].observations == ["ann 7"]
    assert "hunter2" not in repr(list(memory.list(None)))


def test_a_subclass_of_limits(serve, invoke):
    class Capped(Limits):
        user_id: str = "ann"

    async def body(run):
        return [run.settings.user_id, run.settings.max_model_calls]

    graph = single(serve("x").model(), body, settings=Capped(max_model_calls=3))
    assert invoke(graph, "t", user_id="bo", max_model_calls=9)["answer"] == '["bo", 3]'


@pytest.mark.filterwarnings("error")
def test_a_bare_tool_runtime_gets_the_context_and_no_warning_prints_it():
    def limit(runtime: ToolRuntime):
        return runtime.context.max_steps

    asks = AIMessage("", tool_calls=[{"name": "limit", "args": {}, "id": "1"}])
    graph = react(scripted_model(asks, lambda messages: messages[-1].text), [limit])
    assert graph.invoke({"task": "Go"}, context={"max_steps": 7})["answer"] == "7"


def test_a_graph_given_as_a_node_is_refused_with_the_remedy():
    with pytest.raises(TypeError, match="run_graph"):
        Pattern("outer").add_node("inner", react())
