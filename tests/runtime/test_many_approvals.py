"""Approvals that are answered one at a time: each resume saves and loads little."""

from collections import Counter

import pytest
from langchain.agents.middleware import AgentMiddleware
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

from harness.approvals import for_each, program
from mullover.runtime.tool_calls import writing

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


def test_a_resume_leaves_the_other_waiting_items_alone(invoke, thread):
    entered = []

    class Watching(AgentMiddleware):
        def wrap_tool_call(self, request, handler):
            entered.append(request.tool_call["args"].get("invoice"))
            return handler(request)

    options = {"approve": ["pay"], "checkpointer": InMemorySaver(), "middleware": [Watching()]}
    graph, request = for_each(COUNT, [pay], **options)
    first = invoke(graph, request, thread)
    entered.clear()
    second = invoke(graph, approving(first), thread)
    assert sorted(entered) == [0, COUNT - 1]  # The first lists the actions of all.
    assert second["__interrupt__"][1:] == first["__interrupt__"][1:-1]
    assert len(second["__interrupt__"][0].value["action_requests"]) == COUNT - 1
    decisions = [{"type": "approve"}] * (COUNT - 1)
    assert len(receipts(invoke(graph, Command(resume={"decisions": decisions}), thread))) == COUNT


def test_an_approved_call_that_was_stopped_is_not_shown_as_still_waiting(thread):
    def pay(invoice: int) -> str:
        """Pay an invoice."""
        if invoice == 3:
            raise KeyboardInterrupt
        return "Paid"

    graph, request = for_each(4, [pay], approve=["pay"], checkpointer=InMemorySaver())
    first = graph.invoke(request, thread)
    with pytest.raises(KeyboardInterrupt):
        graph.invoke(approving(first), thread)
    writing._left_running.clear()  # As in another process.
    answer = {first["__interrupt__"][1].id: {"decision": "approve"}}
    waiting = graph.invoke(Command(resume=answer), thread)["__interrupt__"]
    asked = [(each.value["args"]["invoice"], "why" in each.value) for each in waiting]
    assert asked == [(0, False), (2, False), (3, True)]


def test_a_resume_loads_its_checkpoint_once(invoke, thread):
    loaded = []

    class Counting(InMemorySaver):
        def get_tuple(self, config):
            loaded.append((saved := super().get_tuple(config)) and saved.checkpoint["id"])
            return saved

    graph, request = for_each(3, [pay], approve=["pay"], checkpointer=Counting())
    first = invoke(graph, request, thread)
    paused_at = graph.get_state(thread).config["configurable"]["checkpoint_id"]
    loaded.clear()
    invoke(graph, approving(first), thread)
    assert loaded.count(paused_at) == 1


def test_nobody_is_asked_about_a_once_call_whose_twin_has_run(invoke, thread):
    options = {"approve": ["pay"], "once": ["pay"], "settings": {"max_concurrency": 1}}
    graph, request = for_each(3, [pay], checkpointer=InMemorySaver(), **options)
    first = invoke(graph, request, thread)["__interrupt__"][0]
    edit = {"decision": "edit", "args": {"invoice": 2}}
    waiting = invoke(graph, Command(resume={first.id: edit}), thread)["__interrupt__"]
    assert [each.value["args"] for each in waiting] == [{"invoice": 1}]
