"""What `internals.py` relies on and LangGraph does not publish, on a plain graph, so that a
failure here names the change."""

import re
from pathlib import Path
from typing import Annotated, TypedDict

import pytest
from langchain_core.runnables import RunnableLambda
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.config import get_config
from langgraph.errors import GraphInterrupt
from langgraph.graph import START, StateGraph
from langgraph.graph.state import CompiledStateGraph
from langgraph.runtime import get_runtime
from langgraph.types import Command, Interrupt, Send, interrupt

import mullover
from mullover.runtime.graph import internals
from mullover.state.channels import delta, extend


class Box(TypedDict, total=False):
    value: object
    other: int


def graph_of(node, checkpointer=None):
    return StateGraph(Box).add_node("n", node).add_edge(START, "n").compile(checkpointer)


def keys_in_a_node(checkpointer=None, config=None, **options):
    seen = []
    graph = graph_of(lambda state: seen.append(get_config()["configurable"]), checkpointer)
    list(graph.stream({"value": 0}, config, **options))
    return seen[0]


def test_the_checkpointer_and_durability_in_force(thread):
    keys = keys_in_a_node(saver := InMemorySaver(), thread, durability="exit")
    assert (internals.checkpointer(keys), internals.durability(keys)) == (saver, "exit")
    assert internals.checkpointer(keys, False) is None
    assert internals.checkpointer(keys_in_a_node()) is None


@pytest.mark.parametrize("subgraphs", [True, False])
def test_whether_subgraphs_are_streamed(subgraphs):
    assert internals.streams_subgraphs(keys_in_a_node(subgraphs=subgraphs)) is subgraphs


@pytest.mark.parametrize("key", [internals.SESSION, internals.ENCLOSING, internals.OTHER_MODEL])
def test_our_keys_reach_a_node_and_no_checkpoint(key):
    config = {"configurable": {"thread_id": "1", key: "ours"}}
    assert keys_in_a_node(saver := InMemorySaver(), config)[key] == "ours"
    assert not any(key in saved.metadata for saved in saver.list(None))


@pytest.mark.parametrize("by_id", [True, False])
def test_how_a_resume_shows(by_id, thread):
    seen = []

    def node(state):
        keys = get_config()["configurable"]
        seen.append((internals.is_resuming(keys), internals.answers_by_id(keys)))
        return {"value": internals.take_sole_answer(keys) or ("by id", interrupt("?"))}

    graph = graph_of(node, InMemorySaver())
    [pause] = graph.invoke({"value": 0}, thread)["__interrupt__"]
    assert internals.interrupt_ids(graph.checkpointer.get_tuple(thread)) == {pause.id}
    result = graph.invoke(Command(resume={pause.id: "a"} if by_id else "a"), thread)
    assert seen == [(False, None), (True, {pause.id: "a"} if by_id else None)]
    assert result["value"] == (("by id", "a") if by_id else "a")


def test_a_scope_has_its_own_answers_and_interrupt_ids(thread):
    def ask(number, answers):
        scope = internals.scoped(get_config(), number, answers, {})
        return RunnableLambda(interrupt).invoke("?", scope)

    def first_id(number):
        graph = graph_of(lambda state: {"value": ask(number, [])}, InMemorySaver())
        [pause] = graph.invoke({"value": 0}, thread)["__interrupt__"]
        return pause.id

    graph = graph_of(lambda state: {"value": [ask(1, ["a"]), ask(2, ["b"])]}, InMemorySaver())
    assert graph.invoke({"value": 0}, thread)["value"] == ["a", "b"]
    assert first_id(1) != first_id(2)


def test_a_scope_answers_its_nested_graph_by_id(thread):
    inner, by_id = graph_of(lambda state: {"value": interrupt("?")}), {}
    graph = graph_of(
        lambda state: inner.invoke(state, internals.scoped(get_config(), 1, [], by_id)),
        InMemorySaver(),
    )
    [pause] = graph.invoke({"value": 0}, thread)["__interrupt__"]
    by_id[pause.id] = "a"
    assert graph.invoke(None, thread)["value"] == "a"


def test_an_enclosing_answer_is_seen_until_it_is_erased(thread):
    seen, saver = [], InMemorySaver()

    def node(state):
        seen.append(internals.enclosing_sole_answer(keys := get_config()["configurable"]))
        node.erasure = internals.sole_answer_erasure(keys)
        raise GraphInterrupt((Interrupt("?", "0" * 32),))

    graph = graph_of(node, saver)
    for given in ({"value": 0}, Command(resume="a"), None):
        graph.invoke(given, thread)
    saver.put_writes(*node.erasure)
    graph.invoke(None, thread)
    assert seen == [[], ["a"], ["a"], []]


def test_a_nested_graph_is_saved_under_its_tasks_namespace(thread):
    saver, found = InMemorySaver(), []

    def node(state):
        task = get_runtime().execution_info
        found.append((internals.graph_namespace(task.checkpoint_ns), task.checkpoint_id))

    graph_of(graph_of(node), saver).invoke({"value": 0}, thread)
    places = [saved.config["configurable"] for saved in saver.list(None)]
    assert found[0] in [(place["checkpoint_ns"], place["checkpoint_id"]) for place in places]


def test_a_sent_task_can_read_the_whole_state():
    def node(payload):
        return {"value": (payload, internals.whole_state(get_config(), payload, ["other"]))}

    builder = StateGraph(Box).add_node("n", node)
    graph = builder.add_conditional_edges(START, lambda state: Send("n", "sent")).compile()
    assert graph.invoke({"other": 7})["value"] == ("sent", {"other": 7})


def test_the_runtime_can_be_replaced():
    def node(state):
        config = internals.with_runtime(get_config(), get_runtime().override(context="ours"))
        return {"value": RunnableLambda(lambda _: get_runtime().context).invoke(0, config)}

    assert graph_of(node).invoke({"value": 0})["value"] == "ours"


def test_a_recast_graph_keeps_its_class_and_shows_its_subgraphs():
    class Ours(CompiledStateGraph):
        pass

    inner = graph_of(lambda state: None)
    graph = internals.recast(graph_of(lambda state: None), Ours, {"n": [inner]})
    copied = graph.with_config(tags=["copy"])
    assert (type(copied), dict(copied.get_subgraphs())) == (Ours, {"n": inner})


def test_a_key_can_be_unset_again():
    channel = internals.Clearable(int)
    channel.update([1])
    assert channel.get() == 1
    channel.update([internals.CLEAR])
    assert not channel.is_available()


def test_a_graph_shows_the_runnables_of_its_nodes():
    body = RunnableLambda(lambda state: None)
    assert body in internals.node_bodies(graph_of(body))


def test_scope_answers_are_the_scopes_own():
    def node(state):
        scope = internals.scoped(get_config(), 1, ["a"], {})
        return {"value": internals.scope_answers(scope["configurable"])}

    assert graph_of(node).invoke({"value": 0})["value"] == ["a"]


def test_a_run_can_read_its_histories_elsewhere(thread, invoke):
    channel, read = delta(extend), []

    class Log(TypedDict):
        items: Annotated[list, channel]

    async def histories(saver, at, saved, keys):
        found = await internals.histories(saver, at, keys)
        read.append(internals.replayed({"items": channel}, found))
        return {"items": {"seed": ["ours"], "writes": []}}

    builder = StateGraph(Log).add_node("n", lambda state: None).add_edge(START, "n")
    graph = builder.compile(saver := InMemorySaver())
    config = internals.with_keys(
        thread, internals.through_proxy(saver, histories, lambda saved: saved)
    )
    invoke(graph, {"items": [1]}, config)
    assert invoke(graph, {"items": [2]}, config) == {"items": ["ours", 2]}
    assert read == [{"items": [1]}]
    assert graph.get_state(thread).values == {"items": [1, 2]}


def test_no_other_file_reaches_into_langgraph():
    root = Path(mullover.__file__).parent
    files = [file for folder in root.iterdir() for file in folder.rglob("*.py")]
    private = re.compile(r"__pregel|from langgraph[\w.]*\._|from langgraph\S* import .*\b_\w")
    assert [file.name for file in files if private.search(file.read_text())] == ["internals.py"]
