"""A program resumes by replay, and repeats no call."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

from mullover import program
from mullover.nodes.program.sandbox import Session
from tests.nodes.program.shop import block, outputs, shop

NOTE = """import datetime, random, time
def note():
    words = ''.join({'a', 'b', 'c', 'd', 'e', 'f'})
    return f'{random.random()} {time.time()} {datetime.datetime.now()} {words}'
seen = [visit(0, note())]"""
VISITS = """for n in (1, 2):
    seen.append(visit(n, note()))
seen += parallel(visit, [{'item': n, 'note': note()} for n in (3, 4, 5)])
final_answer('\\n'.join(seen))"""


def approve_all(result):
    return Command(resume={each.id: {"decision": "approve"} for each in result["__interrupt__"]})


def rewrite(monkeypatch, change):
    feed = Session.feed
    monkeypatch.setattr(Session, "feed", lambda self, code: feed(self, change(code)))


def test_kills_in_a_loop_and_in_parallel(serve, tmp_path):
    server = serve(block(NOTE), block(VISITS))
    command = [sys.executable, Path(__file__).with_name("killed.py"), server.url, tmp_path]
    runs = [subprocess.run([*command, at], capture_output=True) for at in ("2", "4", "never")]
    assert [run.returncode for run in runs] == [-9, -9, 0], runs[-1].stderr
    calls = (tmp_path / "calls").read_text().splitlines()
    assert [call[0] for call in calls] == list("012345") and len(server.requests) == 2
    assert json.loads(runs[-1].stdout).splitlines() == calls


@pytest.mark.parametrize(
    "paying", ["[pay(n) for n in amounts]", "parallel(pay, [{'amount': n} for n in amounts])"]
)
def test_a_pause_cannot_be_caught(serve, invoke, thread, paying):
    first = "import random\namounts = [price(1), random.random()]\nprint(amounts)\n1 / 0"
    second = (
        f"try:\n    {paying}\nexcept:\n    price(8)\nfinally:\n    price(9)\nfinal_answer(amounts)"
    )
    server, made = serve(block(first), block("pay\nwhile True: pass"), block(second)), []
    graph = program(server.model(), shop(made), approve=["pay"], checkpointer=InMemorySaver())
    result = invoke(graph, "Pay.", thread, max_code_seconds=0.2)
    assert made == [("price", 1)]
    while "__interrupt__" in result:
        result = invoke(graph, approve_all(result), thread)
    assert outputs(result)[0].startswith(result["answer"]) and len(server.requests) == 3
    paid = [("pay", amount) for amount in json.loads(result["answer"])]
    assert sorted(made) == sorted([("price", 1), ("price", 9), *paid])
    assert sum(step["kind"] == "action" for step in result["steps"]) == 4


@pytest.mark.parametrize(
    ("codes", "told"),
    [
        (["price(1)\npay(5)"], "price(item=1) was made"),
        (["x = price(1)", "pay(5)\nprint(x)"], "variables of earlier blocks are lost"),
    ],
)
def test_a_replay_that_strays_makes_no_call_of_its_own(
    serve, invoke, thread, monkeypatch, codes, told
):
    server, made = serve(*map(block, codes), "Sorry."), []
    graph = program(server.model(), shop(made), approve=["pay"], checkpointer=InMemorySaver())
    paused = invoke(graph, "Pay.", thread)
    # As if another version of the sandbox computed another argument.
    rewrite(monkeypatch, lambda code: code.replace("(1)", "(2)"))
    result = invoke(graph, approve_all(paused), thread)
    assert told in outputs(result)[-1] and [m for m in made if m[0] == "price"] == [("price", 1)]


def test_a_block_that_is_written_anew_after_straying_repeats_no_write(serve, thread, monkeypatch):
    server = serve(block("price(1)  # first\npay(5)"), block("final_answer(price(1))"))
    graph = program(server.model(), shop(made := []), approve=["pay"], checkpointer=InMemorySaver())
    paused = graph.invoke({"task": "Pay."}, thread)
    rewrite(monkeypatch, lambda code: code.replace("(1)  # first", "(2)"))
    assert graph.invoke(approve_all(paused), thread)["answer"] == "10" and made == [("price", 1)]


def test_one_invocation_runs_each_block_once(serve, invoke, monkeypatch):
    prepared = []
    rewrite(monkeypatch, lambda code: prepared.append(code) or code)
    codes = ["x = 1", "x += 1", "x *= 3", "final_answer(x)"]
    assert invoke(program(serve(*map(block, codes)).model()), "Go.")["answer"] == "6"
    assert prepared == codes
