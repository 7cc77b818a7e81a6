"""A run that gets SIGKILL is finished by `invoke(None, config)` in another process.

TEST_KILLS=N kills each pattern at every request that it makes, and N random plans on each database.
"""

import json
import os
import random
import signal
import subprocess
import sys
import threading
import uuid
from collections import Counter
from pathlib import Path

import pytest
from langgraph.types import Command

from harness.endpoint import Reply
from harness.solver import PATTERNS, solver
from tests.postgres import postgres_url  # noqa: F401
from tests.runtime import doomed

KILLS = int(os.environ.get("TEST_KILLS", 0))
TASK = {"task": "What is 20 plus 22?"}


@pytest.fixture(scope="module")
def forker():
    env = {"PATH": os.environ["PATH"]}  # No key and no tracing.
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    command, root = [sys.executable, "-m", "tests.runtime.doomed"], Path(__file__).parents[2]
    with subprocess.Popen(command, cwd=root, env=env, **pipes) as process:
        yield process


@pytest.fixture(params=["sqlite", "postgres", "async postgres"])
def job(request, tmp_path):
    """`job(pattern, endpoint, **settings)` describes a run on a new thread."""
    on_disk = request.param == "sqlite"
    database = str(tmp_path / "runs.db") if on_disk else request.getfixturevalue("postgres_url")

    def describe(pattern, endpoint, **settings):
        place = {"database": database, "mode": request.param, "thread": uuid.uuid4().hex}
        return {"pattern": pattern, "url": endpoint.url, "settings": settings, **place}

    return describe


def kill_at(number, forker, endpoint, given, job):
    """Start `job`, and kill it in its request `number`, counted from 1, to a model or a tool."""
    [play], arrived, killed = endpoint.script, threading.Event(), threading.Event()

    def stall(request):
        arrived.set()
        killed.wait(60)
        return Reply(fault="drop")

    endpoint.script = [*[play] * (number - 1), stall, play]
    print(json.dumps({"given": given, **job}), file=forker.stdin, flush=True)
    child = int(forker.stdout.readline())
    if arrived.wait(60):
        os.kill(child, signal.SIGKILL)
    exit_code = int(forker.stdout.readline())
    killed.set()
    assert exit_code == -signal.SIGKILL


def model_or_tool(request):
    return str(sum(request["call"].values())) if "call" in request else solver(request)


def outcome(result):
    steps = [(step["kind"], step["text"], step["path"]) for step in result["steps"]]
    messages = [message.text for message in result["messages"]]
    usage = {key: result["usage"][key] for key in ("input_tokens", "output_tokens", "tool_calls")}
    return result["status"], result["answer"], steps, messages, usage


@pytest.mark.parametrize("pattern", PATTERNS)
def test_a_killed_run_ends_as_an_unbroken_one(pattern, job, forker, serve):
    # One call at a time, so that the request that gets the kill is the only one under way.
    settings = {"max_concurrency": 1, "samples": 3}
    endpoint = serve(model_or_tool)
    unbroken = doomed.run(TASK, **job(pattern, endpoint, **settings))
    assert (unbroken["status"], unbroken["answer"]) == ("done", "42")
    needed = len(endpoint.requests)
    for number in range(1, needed + 1) if KILLS else {needed // 2 + 1, needed}:
        endpoint.requests, run = [], job(pattern, endpoint, **settings)
        kill_at(number, forker, endpoint, TASK, run)
        resumed = doomed.run(None, **run)
        assert outcome(resumed) == outcome(unbroken), number
        # The call that the kill cut short is counted too.
        assert resumed["usage"]["model_calls"] == sum("call" not in r for r in endpoint.requests)
        assert len(endpoint.requests) == needed + 1, number


@pytest.mark.parametrize(
    ("pattern", "mark", "decision", "runs"),
    [
        ("react", "none", {"decision": "approve"}, 2),
        ("program", "none", {"decision": "respond", "message": "42"}, 1),
        ("nest", "none", {"decision": "respond", "message": "42"}, 1),
        ("plan", "idempotent", None, 2),
    ],
)
def test_a_killed_write_runs_again_only_if_a_person_or_its_mark_says_so(
    pattern, mark, decision, runs, job, forker, serve
):
    endpoint = serve(model_or_tool)
    doomed.run(TASK, **job(pattern, endpoint, max_concurrency=1))
    at = [number for number, request in enumerate(endpoint.requests, 1) if "call" in request]
    endpoint.requests, run = [], job(pattern, endpoint, max_concurrency=1) | {"mark": mark}
    kill_at(at[0], forker, endpoint, TASK, run)
    result = doomed.run(None, **run)
    if decision:
        [pause] = result["__interrupt__"]
        assert "outcome is unknown" in pause.value["why"] and len(endpoint.requests) == at[0]
        result = doomed.run(Command(resume={pause.id: decision}), **run)
    assert (result["status"], result["answer"]) == ("done", "42")
    assert sum("call" in request for request in endpoint.requests) == len(at) - 1 + runs


@pytest.mark.parametrize("seed", range(KILLS or 2))
def test_a_killed_plan_runs_again_only_the_steps_under_way(seed, job, forker, serve):
    chance, ids, width = random.Random(seed), [f"s{n}" for n in range(30)], 4
    needs = {id_: chance.sample(ids[:n], min(n, chance.randrange(3))) for n, id_ in enumerate(ids)}
    seconds = {id_: chance.choice([0, 0.01, 0.03, 0.2]) for id_ in ids}
    args = {id_: {"step": id_, "inputs": [f"${{{need}}}" for need in needs[id_]]} for id_ in ids}
    steps = [{"id": id_, "description": "Work", "tool": "work", "args": args[id_]} for id_ in ids]

    def play(request):
        if "call" not in request:
            return solver(request)
        id_ = request["call"]["step"]
        return Reply({"content": f"result of {id_}"}, delay=seconds[id_])

    endpoint, number = serve(play), chance.randint(1, len(ids))
    run = job("plan", endpoint, max_concurrency=width)
    kill_at(number, forker, endpoint, TASK | {"plan": {"steps": steps}}, run)
    started = [request["call"]["step"] for request in endpoint.requests if "call" in request]
    result = doomed.run(None, **run)

    assert result["status"] == "done"
    assert [step["result"] for step in result["plan"]["steps"]] == [f"result of {i}" for i in ids]
    calls = [request["call"] for request in endpoint.requests if "call" in request]
    for made in calls:
        assert made["inputs"] == [f"result of {need}" for need in needs[made["step"]]]
    counts = Counter(made["step"] for made in calls)
    again = {id_ for id_ in ids if counts[id_] > 1}
    assert set(counts.values()) == {1, 2}
    assert started[number - 1] in again
    # Under way means holding one of the places, with no dependant started yet.
    assert len(again) <= width
    assert not again & {need for id_ in started for need in needs[id_]}


def test_a_plan_that_is_killed_while_it_is_written_keeps_its_finished_calls(job, forker, serve):
    inputs = {"a": [], "b": ["${a}"], "c": ["${b}"]}
    steps = [{"id": i, "tool": "work", "args": {"step": i, "inputs": inputs[i]}} for i in inputs]
    text, killed = json.dumps({"steps": steps}), threading.Event()

    def play(request):
        if request.role == "planner":
            return Reply({"content": text}, pace=lambda sent: sent == text and killed.wait(60))
        return f"result of {request['call']['step']}" if "call" in request else solver(request)

    endpoint = serve(play)
    kill_at(3, forker, endpoint, TASK, run := job("plan", endpoint))
    killed.set()
    result = doomed.run(None, **run)
    calls = [request["call"] for request in endpoint.requests if "call" in request]
    assert [made["step"] for made in calls] == ["a", "b", "b", "c"]
    assert calls[2]["inputs"] == ["result of a"]
    actions = [step["data"]["id"] for step in result["steps"] if step["kind"] == "action"]
    assert (result["status"], actions) == ("done", ["a", "b", "c"])
    assert (result["usage"]["tool_calls"], result["usage"]["model_calls"]) == ({"work": 3}, 4)
