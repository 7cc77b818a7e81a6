"""What a checkpointer has deleted, or cannot hold, is never lost in silence."""

# ruff: noqa: F811

import psycopg
import pytest
from langgraph.checkpoint.postgres import PostgresSaver, ShallowPostgresSaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, StateGraph
from langgraph.store.postgres import PostgresStore
from langgraph.types import Command

import mullover
from harness.endpoint import call
from harness.solver import BUILDERS, WITH_TOOLS, add, build, solver
from tests.postgres import postgres_url  # noqa: F401
from tests.runtime.savers import database, new_thread, run  # noqa: F401

TASK, APPROVE = {"task": "What is 20 plus 22?"}, Command(resume={"decision": "approve"})
GONE = "history of thread .* is gone"
OLDEST = "checkpoint_id IN (SELECT checkpoint_id FROM checkpoints ORDER BY 1 LIMIT {})"


def in_own_graph(graph, saver):
    builder = StateGraph(mullover.State).add_node("agent", graph)
    return builder.add_edge(START, "agent").compile(saver)


@pytest.mark.parametrize("name", BUILDERS)
@pytest.mark.parametrize(
    "deleted",
    [
        "checkpoints WHERE checkpoint_id < (SELECT max(checkpoint_id) FROM checkpoints)",
        f"checkpoints WHERE {OLDEST.format(2)}",
        f"writes WHERE {OLDEST.format(2)}",
    ],
)
def test_a_pruned_thread_is_refused(name, deleted, serve, thread):
    with SqliteSaver.from_conn_string(":memory:") as saver:
        graph = build(name, serve(solver).model(), [add], checkpointer=saver)
        graph.invoke(TASK, thread)
        graph.invoke(TASK, thread)
        saver.conn.execute(f"DELETE FROM {deleted}")
        with pytest.raises(ValueError, match=GONE):
            graph.invoke(TASK, thread)
        with pytest.raises(ValueError, match=GONE):
            graph.get_state(thread)
        with pytest.raises(ValueError, match=GONE):
            graph.update_state(thread, {"reason": ""})


@pytest.mark.parametrize("durability", ["sync", "async", "exit"])
def test_a_whole_thread_is_not_refused(durability, serve, thread):
    with SqliteSaver.from_conn_string(":memory:") as saver:
        graph = build("react", serve(solver).model(), [add], approve=["add"], checkpointer=saver)
        for _ in range(3):
            graph.invoke(TASK, thread, durability=durability)
            graph.invoke(APPROVE, thread, durability=durability)
            graph.update_state(thread, {"messages": [{"role": "ai", "content": "Hi"}]})
        for state in list(graph.get_state_history(thread)):
            fork = graph.update_state(state.config, None, as_node="__copy__")
            result = graph.invoke(TASK, fork, durability=durability)
            if "__interrupt__" in result:  # Unless the unfinished run had made the call.
                result = graph.invoke(APPROVE, thread, durability=durability)
            assert result["answer"] == "42"


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("name", WITH_TOOLS)
@pytest.mark.parametrize("nested", [False, True])
def test_an_approval_on_a_shallow_checkpointer_runs_nothing(name, nested, postgres_url, serve):
    made, config = [], new_thread()

    def add(a: int, b: int) -> int:
        made.append(a)
        return a + b

    with psycopg.connect(postgres_url, autocommit=True, options="-c search_path=shallow") as conn:
        conn.execute("CREATE SCHEMA IF NOT EXISTS shallow")
        (saver := ShallowPostgresSaver(conn)).setup()
        own = None if nested else saver
        graph = build(name, serve(solver).model(), [add], approve=["add"], checkpointer=own)
        graph = in_own_graph(graph, saver) if nested else graph
        graph.invoke(TASK, config)
        with pytest.raises(ValueError, match="ShallowPostgresSaver"):
            graph.invoke(APPROVE, config)
    assert not made


@pytest.mark.parametrize("kind", ["postgres", "async pool"])
@pytest.mark.parametrize(("text", "kept"), [("a\0b", "a\0b"), ("a\ud83db", "a\ufffdb")])
@pytest.mark.parametrize("source", ["tool", "error", "approver", "task", "message", "model"])
def test_any_text_is_kept_on_postgres(kind, text, kept, source, database, serve):
    def read() -> str:
        if source == "error":
            raise OSError(text)
        return text if source == "tool" else "fine"

    def reply(request):
        last = request["messages"][-1]
        if last["role"] != "tool":
            return call("read")
        return text if source == "model" else last["content"]

    model, config = serve(reply).model(), new_thread()

    def graph(saver):
        return mullover.react(model, [read], approve=["read"], checkpointer=saver)

    given = {"task": text if source == "task" else "Read"}
    given = {"messages": [("user", text)]} if source == "message" else given
    answer = Command(resume={"decisions": [{"type": "respond", "message": text}]})
    for _ in range(2):
        run(kind, database, graph, given, config)
        result = run(kind, database, graph, answer if source == "approver" else APPROVE, config)
        assert result["status"] == "done"
    with PostgresSaver.from_conn_string(database) as saver:
        values = graph(saver).get_state(config).values
    assert kept in values["goal" if source in ("task", "message") else "answer"]


@pytest.mark.parametrize("kind", ["postgres"])
def test_a_nul_is_marked_for_a_users_graph_and_in_the_store(kind, database, serve):
    def graph(saver):
        return in_own_graph(mullover.react(serve("a\0b").model()), saver)

    given = {"messages": [("user", "Say it")]}
    result = run(kind, database, graph, given, new_thread())
    assert (result["answer"], result["messages"][-1].text) == ("a␀b", "a\0b")

    with PostgresStore.from_conn_string(database) as store:
        store.setup()
        model = serve(lambda request: "le\0sson" if request.role == "critic" else "a\0b").model()
        scores = iter([0, 1])
        learner = mullover.reflexion(model, judge=lambda task, answer: next(scores), store=store)
        learner.invoke({"task": "Sa\0y"}, context={"namespace": "nul"})
        (lesson,) = mullover.Memory(store, "nul").lessons()
    assert (lesson["lesson"], lesson["tasks"]) == ("le␀sson", ["Sa␀y"])
