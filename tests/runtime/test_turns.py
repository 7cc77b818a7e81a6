"""Runs on one thread take turns, across tasks, threads and processes."""

# ruff: noqa: F811

import asyncio
import multiprocessing
import threading
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial
from pathlib import Path

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.config import get_stream_writer
from langgraph.types import Command

import mullover
from harness.endpoint import call
from mullover.runtime.durability import turns
from tests.postgres import postgres_url  # noqa: F401
from tests.runtime.savers import KINDS, database, new_thread, run  # noqa: F401

APPROVE = {"decision": "approve"}
PROCESSES = multiprocessing.get_context("forkserver")
PROCESSES.set_forkserver_preload([__name__, "mullover.graphs.react"])
every_kind = pytest.mark.parametrize("kind", KINDS)


@pytest.fixture(scope="module")
def processes():
    with ProcessPoolExecutor(2, PROCESSES) as pool:
        yield pool


def paying(request):
    return "Paid" if request["messages"][-1]["role"] == "tool" else call("pay")


def slowly(request):
    time.sleep(0.2)
    return "Noted"


def agent(url, log, seconds, saver):
    def pay() -> str:
        with Path(log).open("a") as file:
            file.write("paid\n")
        time.sleep(seconds)
        return "paid"

    model = mullover.load_model("openai:x", base_url=url)
    return mullover.react(model, [pay], approve=["pay"], checkpointer=saver)


def together(gate, *job):
    """The run's status, once two have come to the folder `gate`."""
    (gate / new_thread()["configurable"]["thread_id"]).touch()
    while len(list(gate.iterdir())) < 2:
        time.sleep(0.001)
    try:
        return run(*job)["status"]
    except ValueError:
        return "refused"


def questions(result):
    return [message.text for message in result["messages"] if message.type == "human"]


@every_kind
@pytest.mark.parametrize("by_id", [True, False])
def test_two_processes_act_on_an_approval_once(kind, by_id, database, processes, serve, tmp_path):
    log, config = tmp_path / "log", new_thread()
    job = kind, database, partial(agent, serve(paying).url, log, 0.2)
    (pause,) = run(*job, {"task": "Pay"}, config)["__interrupt__"]
    command = Command(resume={pause.id: APPROVE} if by_id else APPROVE)
    (gate := tmp_path / "gate").mkdir()
    both = [processes.submit(together, gate, *job, command, config) for _ in range(2)]
    assert sorted(each.result() for each in both) in (["done", "done"], ["done", "refused"])
    assert log.read_text() == "paid\n"


@every_kind
@pytest.mark.parametrize("way", ["threads", "processes"])
def test_two_messages_at_once_are_both_kept(kind, way, database, processes, serve, tmp_path):
    job, config = (kind, database, partial(agent, serve(slowly).url, None, 0)), new_thread()
    (gate := tmp_path / "gate").mkdir()
    with ThreadPoolExecutor() as threads:
        submit = (threads if way == "threads" else processes).submit
        both = [submit(together, gate, *job, {"task": task}, config) for task in "AB"]
        assert [each.result() for each in both] == ["done", "done"]
    assert sorted(questions(run(*job, {"task": "C"}, config))) == ["A", "B", "C"]


@pytest.mark.parametrize("kind", ["sqlite", "async pool"])
def test_a_process_holds_only_its_thread_and_only_while_it_lives(
    kind, database, serve, tmp_path, monkeypatch
):
    log, config = tmp_path / "log", new_thread()
    job = kind, database, partial(agent, serve(paying).url, log, 600)
    run(*job, {"task": "Pay"}, config)
    process = PROCESSES.Process(target=run, args=(*job, Command(resume=APPROVE), config))
    process.start()
    try:
        while process.is_alive() and not log.exists():
            time.sleep(0.01)
        chat = kind, database, partial(agent, serve(lambda request: "Hello").url, None, 0)
        with monkeypatch.context() as patch:
            patch.setattr(turns, "_WAIT_SECONDS", 0.2)
            assert run(*chat, {"task": "Hi"}, new_thread())["status"] == "done"
            with pytest.raises(ValueError, match="is busy"):
                run(*chat, {"task": "Refused"}, config)
    finally:
        process.kill()
    assert questions(run(*chat, {"task": "Hi"}, config)) == ["Pay", "Hi"]


def test_many_tasks_take_turns(serve, thread):
    graph = mullover.react(serve(lambda request: "Noted").model(), checkpointer=InMemorySaver())

    async def all_at_once():
        await asyncio.gather(*(graph.ainvoke({"task": task}, thread) for task in "ABCDEF"))

    asyncio.run(all_at_once())
    assert sorted(questions(graph.get_state(thread).values)) == list("ABCDEF")


@pytest.mark.parametrize("inner", ["same thread", "other thread", "other saver", "nested"])
def test_a_tool_that_runs_a_graph_does_not_wait_for_its_own_run(inner, serve, invoke, thread):
    saver = InMemorySaver()
    helper = mullover.react(
        serve("Inner").model(), checkpointer=InMemorySaver() if inner == "other saver" else saver
    )

    def pay() -> str:
        config = {"other thread": new_thread(), "nested": None}.get(inner, thread)
        return helper.invoke({"task": "Help"}, config)["answer"]

    result = invoke(mullover.react(serve(paying).model(), [pay], checkpointer=saver), "Pay", thread)
    told = next(step["text"] for step in result["steps"] if step["kind"] == "observation")
    assert ("a thread_id of its own" if inner == "same thread" else "Inner") in told


@pytest.mark.parametrize("kind", ["sqlite"])
@pytest.mark.parametrize("overtaken", [True, False])
def test_a_stream_that_is_not_read_gives_up_its_turn(
    kind, overtaken, database, processes, serve, thread, monkeypatch
):
    monkeypatch.setattr(turns, "_IDLE_SECONDS", 0.05)
    build = partial(agent, serve(lambda request: "Noted").url, None, 0)
    with SqliteSaver.from_conn_string(database) as saver:
        stream = build(saver).stream({"task": "A"}, thread, stream_mode="values")
        next(stream)
        if overtaken:
            processes.submit(run, kind, database, build, {"task": "B"}, thread).result()
            with pytest.raises(ValueError, match="another run has gone on"):
                list(stream)
            assert questions(build(saver).get_state(thread).values)[-1] == "B"
        else:
            while turns._holders:
                time.sleep(0.01)
            assert list(stream)[-1]["status"] == "done"


def test_a_stream_keeps_its_turn_while_its_tool_runs(serve, thread, monkeypatch):
    monkeypatch.setattr(turns, "_IDLE_SECONDS", 0.01)
    monkeypatch.setattr(turns, "_WAIT_SECONDS", 0.4)
    finish = threading.Event()

    def pay() -> str:
        get_stream_writer()("paying")
        finish.wait(30)
        return "paid"

    graph = mullover.react(serve(paying).model(), [pay], checkpointer=InMemorySaver())
    stream = graph.stream({"task": "Pay"}, thread, stream_mode="custom")
    next(chunk for chunk in stream if chunk == "paying")
    with pytest.raises(ValueError, match="is busy"):
        graph.invoke(None, thread)
    finish.set()
    list(stream)
    assert graph.get_state(thread).values["status"] == "done"


@pytest.mark.parametrize("mode", ["updates", "values"])
def test_an_interrupt_can_be_answered_inside_the_loop_that_reads_it(mode, serve, thread, tmp_path):
    graph = agent(serve(paying).url, tmp_path / "log", 0, InMemorySaver())

    async def read():
        async for chunk in graph.astream({"task": "Pay"}, thread, stream_mode=mode):
            if "__interrupt__" in chunk:
                await graph.ainvoke(Command(resume=APPROVE), thread)

    asyncio.run(read())
    for chunk in graph.stream({"task": "Pay again"}, thread, stream_mode=mode):
        if "__interrupt__" in chunk:
            graph.invoke(Command(resume=APPROVE), thread)
    assert (tmp_path / "log").read_text() == "paid\n" * 2
    assert graph.get_state(thread).values["status"] == "done"
