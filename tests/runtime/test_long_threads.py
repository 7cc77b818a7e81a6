"""A turn of a long thread reads only what is new, and sees what the checkpointer holds."""

import sqlite3
from contextlib import closing
from itertools import count

import pytest
from langchain_core.messages import (
    AIMessage,
    HumanMessage,
    RemoveMessage,
    SystemMessage,
    ToolMessage,
)
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.types import Command, Overwrite

import mullover
from harness.endpoint import call
from harness.pages import fetch

HISTORY = [(role, f"{role} {number}") for number in range(60) for role in ("user", "ai")]
START = {"messages": HISTORY, "task": "Read page 0"}


class Counting(JsonPlusSerializer):
    read = 0

    def loads_typed(self, data):
        self.read += 1
        return super().loads_typed(data)


@pytest.fixture
def reader(serve):
    """Builds a graph that fetches one page at each turn."""
    pages = count()
    endpoint = serve(
        lambda r: "Read" if r["messages"][-1]["role"] == "tool" else call("fetch", page=next(pages))
    )
    return lambda saver, **options: mullover.react(
        endpoint.model(), [fetch], checkpointer=saver, **options
    )


@pytest.fixture
def saver():
    with closing(sqlite3.connect(":memory:", check_same_thread=False)) as connection:
        yield SqliteSaver(connection)


def turn(graph, thread, given=None, at=None, **options):
    """A turn whose whole state is the same as the checkpointer gives by itself."""
    keys = ["messages", "results", "compaction", "once", "steps"]
    result = graph.invoke(given or {"task": "More"}, at or thread, output_keys=keys, **options)
    stored = graph.get_state(thread).values
    assert [result[key] for key in keys[:3]] == [stored[key] for key in keys[:3]]
    return result


def test_a_later_turn_reads_no_more_than_an_early_one(reader, invoke, thread):
    graph, read = reader(InMemorySaver(serde=(serde := Counting()))), []
    invoke(graph, START, thread)
    for _ in range(6):
        serde.read = 0
        result = invoke(graph, "More", thread)
        read.append(serde.read)
    assert max(read[2:]) - min(read[2:]) < 4  # Fewer than the messages of one turn.
    assert result["messages"] == graph.get_state(thread).values["messages"]
    assert len(result["messages"]) == len(HISTORY) + 7 * 4


@pytest.mark.parametrize("durability", ["sync", "exit"])
def test_other_workers_edits_and_forks_are_seen(durability, reader, saver, thread):
    graph, other = reader(saver), reader(saver)

    def go(by=graph, **options):
        return turn(by, thread, durability=durability, **options)["messages"]

    first = go(given=START)
    early = graph.get_state(thread).config
    go()
    go(other)
    edits = [RemoveMessage(first[0].id), AIMessage("edited", id=first[1].id)]
    other.update_state(thread, {"messages": edits})
    assert go()[0].text == "edited"
    go()
    assert go(at=early)[:-4] == first
    other.update_state(thread, {"messages": Overwrite(first[2:])})
    assert go()[:-4] == first[2:]
    saver.delete_thread("thread")
    go()
    assert len(go()) == 8


def test_a_paused_turn_resumes(reader, saver, thread):
    graph = reader(saver, approve=["fetch"])
    for given in (START, {"task": "More"}):
        assert "__interrupt__" in graph.invoke(given, thread)
        assert (
            turn(graph, thread, Command(resume={"decision": "approve"}))["messages"][-1].text
            == "Read"
        )


@pytest.mark.parametrize(
    "edit",
    [
        lambda result: result["messages"].clear(),
        lambda result: result["results"].clear(),
        lambda result: setattr(result["messages"][0], "content", "edited"),
        lambda result: result["messages"][0].additional_kwargs.update(seen=True),
        lambda result: setattr(result["messages"][0], "seen", True),
    ],
)
def test_editing_a_result_does_not_change_the_thread(edit, reader, saver, thread):
    graph = reader(saver)
    turn(graph, thread, START)
    edit(turn(graph, thread))
    assert turn(graph, thread)["messages"][0] == graph.get_state(thread).values["messages"][0]


def test_a_message_may_hold_what_cannot_be_compared(reader, saver, thread):
    numpy, graph = pytest.importorskip("numpy"), reader(saver)
    odd = ToolMessage("Two", tool_call_id="1", artifact=numpy.zeros(2))
    graph.invoke({"messages": [*HISTORY, odd, HumanMessage("Read")]}, thread)
    assert [graph.invoke({"task": "More"}, thread)["status"] for _ in range(2)] == ["done"] * 2


@pytest.mark.parametrize("messages", ["Read", [("user", "Read")], [["user", "Read"]]])
def test_a_message_keeps_its_id_which_notes_refer_to(messages, reader, saver, thread):
    turn(graph := reader(saver), thread, {"messages": messages})
    assert graph.get_state(thread).values["messages"][0].text == "Read"


def test_earlier_turns_still_give_their_ids_and_system_messages(serve, saver, thread):
    endpoint = serve(lambda r: "Read" if r["messages"][-1]["role"] == "tool" else same_id())
    graph = mullover.react(endpoint.model(), [fetch], checkpointer=saver)
    first = turn(graph, thread, START | {"messages": [("system", "Be brief."), *HISTORY]})
    for _ in range(3):
        messages = turn(graph, thread)["messages"]
    assert len({m.tool_call_id for m in messages if m.type == "tool"}) == 4
    assert "Be brief." in endpoint.requests[-1]["messages"][0]["content"]
    edited = SystemMessage("Be kind.", id=first["messages"][0].id)
    for given in ({"messages": [edited], "task": "More"}, None):
        assert turn(graph, thread, given)["messages"][0] == edited
        system = endpoint.requests[-1]["messages"][0]["content"]
        assert "Be kind." in system and "Be brief." not in system


def same_id():
    reply = call("fetch", page=0)
    reply.message["tool_calls"][0]["id"] = "same"
    return reply
