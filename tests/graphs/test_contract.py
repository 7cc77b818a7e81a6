"""What every pattern, and a nest of them, promises."""

import asyncio
import json
import threading
from concurrent.futures import ThreadPoolExecutor
from typing import Annotated

import pytest
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.runnables import RunnableConfig, RunnableLambda
from langchain_core.tools import InjectedToolCallId
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph.state import CompiledStateGraph
from langgraph.prebuilt import InjectedStore, ToolRuntime
from langgraph.store.memory import InMemoryStore
from langgraph.types import Command
from pydantic import BaseModel, Field

import mullover
from harness.endpoint import INPUT_TOKENS, OUTPUT_TOKENS, Error, Reply
from harness.solver import PATTERNS, WITH_TOOLS, build, solver
from mullover import ModelError

every = pytest.mark.parametrize("name", PATTERNS)
with_tools = pytest.mark.parametrize("name", WITH_TOOLS)
TASK = "What is 20 plus 22?"
KEYS = {
    "answer",
    "status",
    "reason",
    "checked",
    "confidence",
    "steps",
    "usage",
    "messages",
    "output",
}


def assert_counted(result, endpoint):
    usage = result["usage"]
    assert usage["model_calls"] == endpoint.answered
    assert sum(part["model_calls"] for part in usage["parts"].values()) == endpoint.answered
    assert usage["input_tokens"] == endpoint.answered * INPUT_TOKENS
    assert usage["output_tokens"] == endpoint.answered * OUTPUT_TOKENS


def spy():
    ran = []

    def add(a: int, b: int) -> int:
        """Add two numbers."""
        ran.append((a, b))
        return a + b

    return add, ran


@every
def test_the_result(name, serve, invoke):
    endpoint = serve(solver)
    graph = build(name, endpoint.model())
    result = invoke(graph, TASK)
    assert isinstance(graph, CompiledStateGraph)
    assert KEYS <= result.keys() <= KEYS | {"plan", "tree"}
    assert (result["answer"], result["status"], result["reason"]) == ("42", "done", "")
    assert result["output"] is None
    assert [result["messages"][0].text, result["messages"][-1].text] == [TASK, "42"]
    assert result["steps"]
    assert all(step.keys() == {"kind", "text", "path", "data"} for step in result["steps"])
    rest = {key: value for key, value in result.items() if key != "messages"}
    assert json.loads(json.dumps(rest)) == rest
    assert_counted(result, endpoint)


@every
@pytest.mark.parametrize("given", [{}, {"task": " "}, {"question": "Why?"}, {"messages": []}])
def test_a_bad_input_names_the_keys_and_answers_no_old_task(name, given, serve, thread):
    graph = build(name, serve(solver).model(), checkpointer=InMemorySaver())
    graph.invoke({"messages": [("user", TASK)]}, thread)
    with pytest.raises(ValueError, match=r'"task".*"messages"'):
        graph.invoke(given, thread)


@every
def test_max_model_calls_is_never_exceeded(name, serve, invoke):
    endpoint = serve(solver)
    graph = build(name, endpoint.model())
    needed = invoke(graph, TASK)["usage"]["model_calls"]
    for limit in range(needed):
        endpoint.answered = 0
        result = invoke(graph, TASK, max_model_calls=limit)
        assert endpoint.answered <= limit
        assert_counted(result, endpoint)
        if result["status"] == "done":  # It found a cheaper way.
            assert result["answer"] == "42"
        else:
            assert result["status"] == "exhausted"
            assert "max_model_calls" in result["reason"]


@every
def test_no_call_starts_once_max_tokens_is_spent(name, serve, invoke):
    endpoint = serve(solver)
    result = invoke(build(name, endpoint.model()), TASK, max_tokens=1, samples=2, max_concurrency=1)
    assert endpoint.answered == 1
    assert result["status"] == "exhausted"
    assert "max_tokens" in result["reason"]


@every
def test_max_seconds_ends_a_run_whose_model_hangs(name, serve, invoke):
    result = invoke(build(name, serve(Reply(delay=600)).model()), TASK, max_seconds=0.2)
    assert result["status"] == "exhausted"
    assert "max_seconds" in result["reason"]


@with_tools
def test_max_seconds_ends_a_run_whose_tool_hangs(name, serve, invoke):
    release = threading.Event()

    def add(a: int, b: int) -> int:
        release.wait(600)

    result = invoke(build(name, serve(solver).model(), [add]), TASK, max_seconds=0.5)
    release.set()
    assert result["status"] == "exhausted"
    assert "max_seconds" in result["reason"]


@every
def test_a_second_task_sees_the_first_and_starts_fresh(name, serve, invoke, thread):
    endpoint = serve(solver)
    graph = build(name, endpoint.model(), checkpointer=InMemorySaver())
    first = invoke(graph, TASK, thread, instructions="Be kind.")
    assert all("Be kind." in request.system for request in endpoint.requests)
    endpoint.answered, endpoint.requests = 0, []
    second = invoke(graph, "And 20 plus 5?", thread)
    assert second["answer"] == "25"
    assert len(second["steps"]) == len(first["steps"])
    assert_counted(second, endpoint)
    earlier = [message["content"] for message in endpoint.requests[0]["messages"][1:-1]]
    assert (earlier[0], earlier[-1]) == (TASK, "42")
    assert not any("Be kind." in request.text for request in endpoint.requests)


@with_tools
def test_approval_from_any_depth(name, serve, invoke, thread):
    endpoint, (add, ran) = serve(solver), spy()
    graph = build(name, endpoint.model(), [add], approve=["add"], checkpointer=InMemorySaver())
    result, pauses = invoke(graph, TASK, thread), 0
    while "__interrupt__" in result:
        [pause] = result["__interrupt__"]
        assert {key: pause.value[key] for key in ("id", "kind", "tool", "args")} == {
            "id": pause.id,
            "kind": "tool",
            "tool": "add",
            "args": {"a": 20, "b": 22},
        }
        assert (result["status"], len(ran)) == ("running", pauses)
        pauses += 1
        result = invoke(graph, Command(resume={pause.id: {"decision": "approve"}}), thread)
    assert (result["answer"], result["status"]) == ("42", "done")
    assert pauses == len(ran) == result["usage"]["tool_calls"]["add"] > 0
    assert_counted(result, endpoint)


@with_tools
def test_pausing_needs_a_checkpointer(name, serve, invoke):
    add, ran = spy()
    with pytest.raises(ValueError, match="checkpointer"):
        invoke(build(name, serve(solver).model(), [add], approve=["add"]), TASK)
    assert not ran


@pytest.mark.parametrize("name", sorted(WITH_TOOLS.keys() - {"nest"}))
def test_a_misspelt_approve_is_refused(name):
    with pytest.raises(ValueError, match="ad"):
        build(name, None, approve=["ad"])


@every
def test_an_outage_at_any_call_is_resumed_with_its_settings(name, serve, invoke):
    unbroken = build(name, serve(solver).model()).invoke({"task": TASK})
    for failing in range(unbroken["usage"]["model_calls"]):
        endpoint, (add, ran) = serve(*[solver] * failing, Error(401), solver), spy()
        graph = build(name, endpoint.model(), [add], checkpointer=InMemorySaver())
        thread = {"configurable": {"thread_id": "1"}}
        with pytest.raises(ModelError, match="API key"):
            invoke(graph, TASK, thread, instructions="Be kind.")
        result = invoke(graph, None, thread)
        assert (result["answer"], result["status"]) == ("42", "done")
        assert endpoint.answered == unbroken["usage"]["model_calls"]
        assert len(ran) == unbroken["usage"]["tool_calls"].get("add", 0)
        assert [s["text"] for s in result["steps"]] == [s["text"] for s in unbroken["steps"]]
        assert "Be kind." in endpoint.requests[-1].system
        assert_counted(result, endpoint)


class Sum(BaseModel):
    value: int


class SmallSum(BaseModel):
    value: int = Field(lt=10)


@every
def test_typed_output(name, serve, invoke):
    endpoint = serve(solver)
    result = invoke(build(name, endpoint.model(), output_type=Sum), TASK)
    assert (result["status"], result["output"]) == ("done", {"value": 42})
    assert_counted(result, endpoint)


@every
def test_output_that_fails_its_validators_is_never_done(name, serve, invoke):
    endpoint = serve(solver)
    result = invoke(build(name, endpoint.model(), output_type=SmallSum), TASK)
    assert (result["status"], result["output"]) == ("exhausted", None)
    assert "less than 10" in result["reason"]
    assert "less than 10" in endpoint.requests[-1].last


@every
def test_steps_and_tokens_are_streamed(name, serve):
    endpoint = serve(solver)
    modes = ["custom", "messages", "values"]
    events = list(build(name, endpoint.model()).stream({"task": TASK}, stream_mode=modes))
    result = [value for mode, value in events if mode == "values"][-1]
    assert [value for mode, value in events if mode == "custom"] == result["steps"]
    tokens = [value for mode, value in events if mode == "messages"]
    assert "".join(m.text for m, meta in tokens if meta.get("mullover_answer")) == "42"
    assert len({m.id for m, meta in tokens if "mullover_role" in meta}) == endpoint.answered
    assert_counted(result, endpoint)


@every
def test_one_graph_serves_threads_loops_and_batches(name, serve):
    graph = build(name, serve(solver).model())
    tasks, answers = [{"task": f"20 plus {n}?"} for n in range(3)], ["20", "21", "22"]
    with ThreadPoolExecutor() as pool:
        results = list(pool.map(lambda task: asyncio.run(graph.ainvoke(task)), tasks))
    results += graph.batch(tasks) + asyncio.run(graph.abatch(tasks))
    assert [result["answer"] for result in results] == answers * 3
    assert len({result["usage"]["model_calls"] for result in results}) == 1


@with_tools
def test_config_runtime_and_callbacks_reach_a_tool(name, serve, invoke):
    got, events = [], []

    async def add(
        a: int,
        b: int,
        config: RunnableConfig,
        runtime: ToolRuntime,
        call_id: Annotated[str, InjectedToolCallId],
        store: Annotated[object, InjectedStore()],
    ) -> int:
        same_id = bool(call_id) and call_id == runtime.tool_call_id
        got.append((config["configurable"]["user"], runtime.context.max_steps, same_id, store))
        return a + b

    class Listener(BaseCallbackHandler):
        def on_chat_model_start(self, *args, **kwargs):
            events.append("model")

        def on_tool_start(self, *args, **kwargs):
            events.append("tool")

    endpoint, store = serve(solver), InMemoryStore()
    config = {"configurable": {"user": "u1"}, "callbacks": [Listener()]}
    invoke(build(name, endpoint.model(), [add], store=store), TASK, config, max_steps=7)
    assert set(got) == {("u1", 7, True, store)}
    assert (events.count("model"), events.count("tool")) == (endpoint.answered, len(got))
    assert not any("call_id" in json.dumps(request.get("tools")) for request in endpoint.requests)
    assert not any("call_id" in request.text for request in endpoint.requests)


@with_tools
def test_once_holds_across_nested_graphs(name, serve, invoke):
    add, ran = spy()
    result = invoke(build(name, serve(solver).model(), [add], once=["add"]), TASK)
    assert (result["answer"], ran) == ("42", [(20, 22)])


def test_a_graph_that_is_not_ours_can_be_nested(serve, invoke):
    step = {"kind": "thought", "text": "mine", "path": [], "data": {}}
    own = {"answer": "42", "status": "done", "steps": [step], "usage": {"model_calls": 2}}
    graph = mullover.reflexion(
        None, actor=RunnableLambda(lambda _: dict(own)), judge=lambda *_: True
    )
    result = invoke(graph, TASK)
    assert (result["answer"], result["usage"]["model_calls"]) == ("42", 2)
    assert step | {"path": ["attempt 1"]} in result["steps"]


@pytest.mark.parametrize(
    ("name", "node"),
    [
        ("plan", "executor:reason"),
        ("reflexion", "attempt:reason"),
        ("deliberate", "select:expand"),
        ("deliberate", "carry_out:attempt:act"),
        ("auto", "plan:executor:observe"),
        ("auto", "program:run"),
        ("nest", "attempt:executor:reason"),
    ],
)
def test_xray_shows_nested_graphs(name, node):
    assert node in build(name, None).get_graph(xray=True).nodes
