"""Side effects happen as asked, however a run is stopped, forked and resumed."""

import asyncio
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.graph import START, StateGraph
from langgraph.types import Command, interrupt

import mullover
from harness.endpoint import call, calls
from harness.plans import GOOD, plan, step
from harness.solver import WITH_TOOLS, build, solver
from mullover.runtime.tool_calls import writing

with_tools = pytest.mark.parametrize("name", WITH_TOOLS)
TASK = {"task": "What is 20 plus 22?"}
APPROVE, REJECT = {"decision": "approve"}, {"decision": "reject"}


def ledger(seconds=0):
    made, started = [], threading.Event()

    def add(a: int, b: int) -> int:
        """Add two numbers."""
        started.set()
        time.sleep(seconds)
        made.append((a, b))
        return a + b

    return add, made, started


def answer(result, decision, by_id=True):
    pauses = result["__interrupt__"]
    return Command(resume={pause.id: decision for pause in pauses} if by_id else decision)


def in_own_graph(graph, checkpointer):
    builder = StateGraph(mullover.State).add_node("agent", graph)
    return builder.add_edge(START, "agent").compile(checkpointer)


@with_tools
@pytest.mark.parametrize("way", ["threads", "tasks", "no id", "in own graph"])
def test_two_resumes_at_once_make_one_call(name, way, serve, thread):
    (add, made, _), saver = ledger(0.1), InMemorySaver()
    options = {"once": ["add"], "approve": ["add"]}
    if way == "in own graph":
        graph = in_own_graph(build(name, serve(solver).model(), [add], **options), saver)
    else:
        graph = build(name, serve(solver).model(), [add], checkpointer=saver, **options)
    command = answer(graph.invoke(TASK, thread), APPROVE, way != "no id")

    async def both():
        return await asyncio.gather(*(graph.ainvoke(command, thread) for _ in range(2)))

    with ThreadPoolExecutor() as pool:
        twice = pool.map(graph.invoke, [] if way == "tasks" else [command] * 2, [thread] * 2)
        results = list(twice) or asyncio.run(both())
    assert made == [(20, 22)]
    assert [(r["status"], r["usage"]["tool_calls"]) for r in results] == [("done", {"add": 1})] * 2


def test_a_late_answer_without_an_id_does_not_approve_the_next_call(serve, thread):
    add, made, _ = ledger(0.1)
    model = serve(call("add", a=1, b=1), call("add", a=2, b=2), "Done").model()
    graph = mullover.react(model, [add], approve=["add"], checkpointer=InMemorySaver())
    graph.invoke(TASK, thread)
    with ThreadPoolExecutor() as pool:
        results = list(pool.map(graph.invoke, [Command(resume=APPROVE)] * 2, [thread] * 2))
    assert made == [(1, 1)]
    assert [r["__interrupt__"][0].value["args"] for r in results] == [{"a": 2, "b": 2}] * 2


@with_tools
@pytest.mark.parametrize("resumed", ["at once", "later", "on a new loop", "in a new process"])
def test_a_sync_call_that_outlives_a_cancelled_run_is_not_made_again(
    name, resumed, serve, thread, tmp_path
):
    (add, made, started), model = ledger(0.2), serve(solver).model()

    async def work(*parts):
        async with AsyncSqliteSaver.from_conn_string(str(tmp_path / "runs.db")) as saver:
            graph = build(name, model, [add], once=["add"], checkpointer=saver)
            if "cancel" in parts:
                running = asyncio.ensure_future(graph.ainvoke(TASK, thread))
                await asyncio.to_thread(started.wait, 30)
                running.cancel()
                await asyncio.wait([running])
                await asyncio.sleep(0.3 if resumed == "later" else 0)
            return await graph.ainvoke(None, thread) if "resume" in parts else None

    if resumed in ("at once", "later"):
        result = asyncio.run(work("cancel", "resume"))
    else:
        asyncio.run(work("cancel"))
        time.sleep(0.3)
        if resumed == "in a new process":
            writing._left_running.clear()
        result = asyncio.run(work("resume"))
    if resumed == "in a new process":
        [pause] = result["__interrupt__"]
        assert "unknown" in pause.value["why"] and made == [(20, 22)]
        return
    assert (made, result["usage"]["tool_calls"]) == ([(20, 22)], {"add": 1})
    told = next(step["text"] for step in result["steps"] if step["kind"] == "observation")
    assert told == "42"


@pytest.mark.parametrize("way", ["update", "two updates", "replay", "replay from the start"])
def test_once_holds_on_every_fork(way, serve, invoke, thread):
    add, made, _ = ledger()

    def send(text: int) -> str:
        return "sent"

    steps = plan(step("s1", "add", a=1, b=2), step("s2", "send", text="${s1}"))
    model = serve(
        lambda request: {"planner": steps, "reflector": GOOD}.get(request.role, "3")
    ).model()
    graph = mullover.plan_execute_reflect(
        model, [add, send], once=["add"], approve=["send"], checkpointer=InMemorySaver()
    )
    invoke(graph, TASK, thread)
    place = thread
    for _ in range({"update": 1, "two updates": 2}.get(way, 0)):
        graph.update_state(thread, {"reason": ""})
    if way.startswith("replay"):
        node = "executor" if way == "replay" else "planner"
        place = next(s.config for s in graph.get_state_history(thread) if s.next == (node,))
    result = invoke(graph, answer(invoke(graph, None, place), APPROVE), thread)
    assert (result["status"], made) == ("done", [(1, 2)])
    if "update" in way:
        assert result["usage"]["tool_calls"] == {"add": 1, "send": 1}


@with_tools
@pytest.mark.parametrize("by_id", [True, False])
@pytest.mark.parametrize("saver", ["memory", "sqlite"])
def test_going_back_to_a_pause_takes_the_new_decision(name, by_id, saver, serve, thread):
    add, made, _ = ledger()
    with SqliteSaver.from_conn_string(":memory:") as on_disk:
        endpoint = serve(solver)
        saver = on_disk if saver == "sqlite" else InMemorySaver()
        graph = build(
            name, endpoint.model(), [add], approve=["add"], once=["add"], checkpointer=saver
        )
        paused = result = graph.invoke(TASK, thread)
        at_the_pause = graph.get_state(thread).config
        while "__interrupt__" in result:
            result = graph.invoke(answer(result, REJECT), thread)
        assert not made
        if not by_id and name not in ("react", "auto"):
            return  # Several pauses share the checkpoint, and only an id tells them apart.
        result = graph.invoke(answer(paused, APPROVE, by_id), at_the_pause)
        assert (result["status"], made) == ("done", [(20, 22)])
        assert "rejected" not in str(result["steps"])
        assert graph.get_state(thread).values["steps"] == result["steps"]


def test_going_back_keeps_what_was_done_before_the_pause(serve, invoke, thread):
    ran = []

    def work(name: str) -> str:
        ran.append(name)
        return name

    def pay(name: str) -> str:
        return work(name)

    steps = plan(step("a"), step("b", "pay", ["a"]), step("c", needs=["b"]))
    model = serve(lambda request: GOOD if request.role == "reflector" else "Done").model()
    graph = mullover.plan_execute_reflect(
        model, [work, pay], approve=["pay"], checkpointer=InMemorySaver()
    )
    paused = invoke(graph, TASK | {"plan": steps}, thread, max_replans=0)
    at_the_pause = graph.get_state(thread).config
    assert invoke(graph, answer(paused, REJECT), thread)["status"] == "exhausted"
    assert invoke(graph, answer(paused, APPROVE), thread)["status"] == "exhausted"  # Too late.
    assert invoke(graph, answer(paused, APPROVE), at_the_pause)["status"] == "done"
    assert ran == ["a", "b", "c"]
    assert invoke(graph, answer(paused, REJECT), at_the_pause)["status"] == "exhausted"
    assert ran == ["a", "b", "c"]


@with_tools
def test_a_node_of_a_users_graph_takes_answers_without_ids(name, serve, invoke, thread):
    got = []

    def add(a: int, b: int) -> int:
        got.append((interrupt("First?"), interrupt("Second?")))
        return a + b

    graph = in_own_graph(build(name, serve(solver).model(), [add], once=["add"]), InMemorySaver())
    asked = [
        [pause.value for pause in invoke(graph, given, thread).get("__interrupt__", ())]
        for given in (TASK, Command(resume="A1"), None, Command(resume="A2"))
    ]
    assert asked == [["First?"], ["Second?"], ["Second?"], []]
    assert got == [("A1", "A2")]


@with_tools
def test_a_paused_result_has_the_steps_and_usage_so_far(name, serve, invoke, thread):
    endpoint, (add, made, _) = serve(solver), ledger()
    graph = build(name, endpoint.model(), [add], approve=["add"], checkpointer=InMemorySaver())
    result = invoke(graph, TASK, thread)
    while "__interrupt__" in result:
        for shown in (result, graph.get_state(thread).values, invoke(graph, None, thread)):
            assert shown["usage"]["model_calls"] == endpoint.answered
            assert shown["usage"]["tool_calls"].get("add", 0) == len(made)
            assert sum(
                step["kind"] == "observation" and step["data"].get("tool") == "add"
                for step in shown["steps"]
            ) == len(made)
            assert shown["steps"] == result["steps"]
        so_far = result["steps"]
        result = invoke(graph, answer(result, APPROVE), thread)
        assert result["steps"][: len(so_far)] == so_far


def test_a_paused_result_has_the_calls_that_ran_beside_the_waiting_one(serve, invoke, thread):
    add, _, _ = ledger()

    def pay() -> str:
        return "paid"

    model = serve(calls(("pay", {}), ("add", {"a": 1, "b": 2})), "Done").model()
    graph = mullover.react(model, [add, pay], approve=["pay"], checkpointer=InMemorySaver())
    paused = invoke(graph, TASK, thread)
    assert paused["usage"]["tool_calls"] == {"add": 1}
    assert [step["text"] for step in paused["steps"]] == ["pay()", "add(a=1, b=2)", "3"]
