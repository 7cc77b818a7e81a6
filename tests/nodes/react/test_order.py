"""Calls whose order matters: edits with tests between them, and sequential tools."""

import asyncio
import threading
import time

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

from harness.endpoint import call, calls
from mullover import Pattern, plan_execute_reflect, react
from mullover.tools import sequential

BATCH = [("write", {"text": "v1"}), ("check", {})]


@pytest.fixture
def log():
    return []


def tools(log, marked=""):
    def write(text: str):
        time.sleep(0.05)
        log.append(text)

    def check():
        log.append("check")
        return "1 failed"

    return [sequential(f) if f.__name__ == marked else f for f in (write, check)]


@pytest.mark.parametrize("together", [False, True])
@pytest.mark.parametrize(("edits", "status"), [("012345", "done"), ("01010101", "exhausted")])
def test_the_same_result_after_a_new_edit_is_no_loop(edits, status, together, serve, log):
    pairs = [[("write", {"text": text}), ("check", {})] for text in edits]
    replies = pairs if together else [[each] for pair in pairs for each in pair]
    endpoint = serve(*[calls(*reply) for reply in replies], "Done")
    assert react(endpoint.model(), tools(log)).invoke({"task": "Go"})["status"] == status
    assert ("Warning" in endpoint.requests[-1].text) == (status != "done")


def build(kind, serve, given, **options):
    if kind == "react":
        return react(serve(calls(*BATCH), "Done").model(), given, **options)
    if kind == "plan":
        steps = [{"id": name, "tool": name, "args": args} for name, args in BATCH]
        replies = {"planner": {"steps": steps}, "reflector": {"score": 10}, "answer": "Done"}
        return plan_execute_reflect(serve(lambda r: replies[r.role]).model(), given, **options)

    async def work(state, run):
        async def later(name, args):
            await asyncio.sleep(0.02 if name == "write" else 0)
            return await run.call_tool(name, args)

        jobs = [(later if kind == "coroutines" else run.call_tool)(*each) for each in BATCH]
        await (asyncio.gather(*jobs) if kind == "asyncio" else run.gather(jobs))
        return await run.finish("Done")

    pattern = Pattern("own", model=serve("").model(), tools=given, **options_of(options))
    pattern.add_node("work", work)
    pattern.add_edge("__start__", "work")
    return pattern.compile(checkpointer=options.get("checkpointer"))


def options_of(options):
    return {key: value for key, value in options.items() if key != "checkpointer"}


KINDS = ["react", "plan", "gather", "coroutines", "asyncio"]


@pytest.mark.parametrize("marked", ["write", "check"])
@pytest.mark.parametrize("kind", KINDS)
def test_a_sequential_call_keeps_its_place(kind, marked, serve, invoke, log):
    invoke(build(kind, serve, tools(log, marked)), "Go", max_replans=0)
    assert log == ["v1", "check"]


@pytest.mark.parametrize("marked", ["write", "check"])
@pytest.mark.parametrize("kind", KINDS)
def test_a_later_call_waits_at_a_pause(kind, marked, serve, invoke, thread, log):
    graph = build(kind, serve, tools(log, marked), approve=["write"], checkpointer=InMemorySaver())
    [pause] = invoke(graph, "Go", thread, max_replans=0)["__interrupt__"]
    assert log == []
    invoke(graph, Command(resume={pause.id: {"decision": "approve"}}), thread)
    assert log == ["v1", "check"]


def test_other_calls_stay_parallel_and_the_model_is_told(serve, invoke, log):
    barrier = threading.Barrier(2, timeout=20)

    def meet(n: int):
        barrier.wait()
        return "met"

    pair = [("meet", {"n": 1}), ("meet", {"n": 2})]
    endpoint = serve(calls(*pair, BATCH[0], *pair), "Done", call("check"), "Done")
    invoke(react(endpoint.model(), [meet, *tools(log, "write")]), "Go")
    assert endpoint.requests[1].observations.count("met") == 4
    assert "write runs alone" in endpoint.requests[0].system
    invoke(react(endpoint.model(), tools(log)), "Go")
    assert "in parallel" in endpoint.requests[-1].system
