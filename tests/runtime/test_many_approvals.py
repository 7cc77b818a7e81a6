"""Approvals that are answered one at a time: each resume saves and loads little."""

from collections import Counter

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

from harness.approvals import for_each, program

COUNT = 6
both = pytest.mark.parametrize("build", [program, for_each])


def pay(invoice: int) -> str:
    """Pay an invoice."""
    return f"receipt {invoice}."


def approving(result):
    return Command(resume={result["__interrupt__"][-1].id: {"decision": "approve"}})


def receipts(values):
    return [step["text"] for step in values["steps"] if step["text"].startswith("receipt")]


@both
def test_each_pause_has_all_steps_but_stores_only_the_new(build, invoke, thread):
    graph, request = build(COUNT, [pay], approve=["pay"], checkpointer=(saver := InMemorySaver()))
    result = invoke(graph, request, thread)
    for paid in range(1, COUNT):
        result = invoke(graph, approving(result), thread)
        assert len(set(receipts(result))) == len(receipts(result)) == paid
        assert graph.get_state(thread).values["steps"] == result["steps"]
    writes = saver.get_tuple(thread).pending_writes
    entries = [value[:2] for _, key, value in writes if key == "mullover:journal"]
    stored = [t for name, value in entries if name.startswith("paused/") for t in receipts(value)]
    assert Counter(stored) == Counter(receipts(result))
    assert sum(name.startswith("pause ") for name, _ in entries) == COUNT
    assert invoke(graph, approving(result), thread)["status"] == "done"


@both
def test_an_earlier_request_can_be_answered_anew(build, invoke, thread):
    graph, request = build(3, [pay], approve=["pay"], checkpointer=InMemorySaver())
    second = invoke(graph, approving(invoke(graph, request, thread)), thread)
    at = graph.get_state(thread).config
    invoke(graph, approving(invoke(graph, approving(second), thread)), thread)
    answer = {second["__interrupt__"][-1].id: {"decision": "respond", "message": "receipt anew"}}
    result = invoke(graph, Command(resume=answer), at)
    assert sorted(receipts(result)) == [*receipts(second), "receipt anew"]
    assert len(result["__interrupt__"]) == 1
