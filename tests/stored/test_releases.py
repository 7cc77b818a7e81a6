"""Runs that each release stored (see record.py) are finished by today's code.

Every pause is tried, and a share of the kills and failures; with TEST_KILLS set, all are.
"""

import asyncio
import json
import lzma
import os
import sqlite3
from collections import Counter
from contextlib import closing

import pytest
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver

from mullover import view
from tests.stored.scenarios import (
    FOLLOW_UP,
    RELEASES,
    TASK,
    THREAD,
    World,
    approval,
    fixture,
    outcome,
    pauses_of,
)

SCENARIOS = {
    f"{release} {name}": scenario
    for release, scenarios in RELEASES.items()
    for name, scenario in scenarios.items()
}
RUNS = {
    f"{release} {name}": run
    for release in RELEASES
    for name, run in json.loads(lzma.decompress(fixture(release).read_bytes())).items()
}


def is_tried(name, number, stop):
    always = stop["how"] in ("paused", "ended")
    return always or number % 3 == 0 or "TEST_KILLS" in os.environ


def stops(*ways):
    """Sync and async take turns, since there are many stops."""
    return [
        pytest.param(name, stop, number % 2, id=f"{name}: {number} {stop['how']} {stop['where']}")
        for name, run in RUNS.items()
        for number, stop in enumerate(run["stops"])
        if stop["how"] in ways and is_tried(name, number, stop)
    ]


@pytest.fixture
def go_on(serve, name, stop, is_async):
    """`go_on(input)` opens the stop, approves each pause, and gives the result, the names of the
    calls that it made, and its requests."""
    made, dump = [], "\n".join(RUNS[name]["sql"][number] for number in stop["dump"])
    world = World(SCENARIOS[name], made.append)
    endpoint = serve(world.reply)

    def run(given):
        with closing(sqlite3.connect(":memory:", check_same_thread=False)) as connection:
            connection.executescript(dump)
            graph = world.graph(endpoint.model(), SqliteSaver(connection))
            while pauses := pauses_of(result := graph.invoke(given, THREAD)):
                given = approval(pauses, world.scenario)
        return result, made, endpoint.requests

    async def run_async(given):
        async with AsyncSqliteSaver.from_conn_string(":memory:") as saver:
            await saver.conn.executescript(dump)
            graph = world.graph(endpoint.model(), saver)
            while pauses := pauses_of(result := await graph.ainvoke(given, THREAD)):
                given = approval(pauses, world.scenario)
        return result, made, endpoint.requests

    return (lambda given: asyncio.run(run_async(given))) if is_async else run


@pytest.mark.parametrize(("name", "stop", "is_async"), stops("killed", "failed", "paused", "ended"))
def test_a_run_ends_as_it_would_have_and_repeats_no_finished_call(name, stop, go_on):
    # A pause is answered by the id that the release showed.
    result, made, _ = go_on(approval(stop["pauses"], SCENARIOS[name]) if stop["pauses"] else None)
    assert (result["status"], result["answer"]) == ("done", SCENARIOS[name].answer)
    assert Counter(made) == Counter(RUNS[name]["calls"]) - Counter(stop["finished"])
    assert isinstance(result["checked"], bool)
    assert not (name.startswith("58d7cd1") and stop["how"] == "ended" and result["checked"])
    ended, unbroken = outcome(result), RUNS[name]["outcome"]
    assert ended == unbroken
    assert 'class="answer"' in view(result).html
    usage = result["usage"]
    assert sum(model["model_calls"] for model in usage["models"].values()) == usage["model_calls"]
    assert (usage["cost"], usage["cached_tokens"]) == (None if usage["model_calls"] else 0, 0)


@pytest.mark.parametrize(("name", "stop", "is_async"), stops("ended"))
def test_an_ended_run_takes_a_follow_up(name, go_on):
    result, made, requests = go_on(FOLLOW_UP)
    answer = SCENARIOS[name].answer.replace("42", "25")
    assert (result["status"], result["answer"]) == ("done", answer) and made
    texts = [message.text for message in result["messages"]]
    earlier = [*RUNS[name]["outcome"]["messages"], FOLLOW_UP["task"]]
    assert (texts[: len(earlier)], texts[-1]) == (earlier, answer)
    assert not requests or TASK["task"] in requests[0].text
    assert result["usage"]["model_calls"] == len(requests)
    usage = result["usage"]
    assert sum(model["model_calls"] for model in usage["models"].values()) == len(requests)
    assert (usage["cost"], usage["cached_tokens"]) == (None if requests else 0, 0)


def test_every_scenario_is_recorded():
    assert RUNS.keys() == SCENARIOS.keys()
