"""What `Run` shows is small and described, and a state's keys are its owner's."""

import operator
from pathlib import Path
from typing import Annotated

import pytest
from langgraph.graph import START

from mullover import BudgetExceeded, Pattern, Question, State
from mullover.runtime.running.budget import Budget
from mullover.testing import scripted_model

MANUAL = (Path(__file__).parents[2] / "docs/own-patterns.md").read_text()


def one_node(node, **options):
    pattern = Pattern("one", scripted_model("4"), **options)
    return pattern.add_node("only", node).add_edge(START, "only").compile()


def public(value):
    return [name for name in dir(value) if name[0] != "_"]


def test_run_shows_at_most_25_names_and_the_manual_describes_each(invoke):
    runs = []

    async def node(state, run):
        runs.append(run)
        return await run.finish("")

    invoke(one_node(node), "Go")
    [run] = runs
    parts = {name: getattr(run, name) for name in ("model", "tools", "history", "results")}
    inner = [f"{k}.{name}" for k, v in (parts | {"budget": Budget}).items() for name in public(v)]
    assert len(public(run)) <= 25
    assert [name for name in public(run) if f"`{name}`" not in MANUAL] == []
    assert [name for name in inner if name not in MANUAL] == []


@pytest.mark.parametrize("key", sorted(State.__annotations__))
@pytest.mark.parametrize("kind", [str, int, list[str], Annotated[list, operator.add]])
def test_a_key_of_ours_is_refused_by_name(key, kind):
    mine = type(State)("Mine", (State,), {"__annotations__": {key: kind}})
    with pytest.raises(ValueError, match=f"Mine declares '{key}'"):
        Pattern("one", state=mine)


def test_a_node_cannot_set_a_key_of_the_runtime(invoke):
    with pytest.raises(ValueError, match=r"set \['results'\], which only mullover"):
        invoke(one_node(lambda state: {"results": {"a": 1}}), "Go")


@pytest.mark.parametrize("run_only", [True, False])
def test_only_a_run_only_node_can_catch_a_spent_budget(run_only, invoke):
    async def node(state, run):
        first = await run.model.ask(Question("solver", run.task, read=int))
        try:
            await run.model.ask(Question("solver", run.task))
        except BudgetExceeded:
            return await run.finish(first + run.settings.branches)

    graph = one_node(node, run_only=run_only, defaults={"branches": 7})
    result = invoke(graph, "Go", max_model_calls=1)
    assert (result["status"], result["answer"]) == (
        ("done", "11") if run_only else ("exhausted", "")
    )
