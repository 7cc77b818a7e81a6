"""A pattern's own keys of input and result, and what `save` is given."""

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import END, START

from mullover import Input, Pattern, Result, State


class Trip(State):
    city: str


class TripInput(Input, total=False):
    city: str


class FromInput(Input):
    origin: str


class ListResult(Result):
    results: list


def one_node(node, **keywords):
    pattern = Pattern("own", **keywords).add_node("only", node)
    return pattern.add_edge(START, "only").add_edge("only", END).compile()


async def name_city(state, run):
    return await run.finish(state.get("city", "nowhere"))


def test_each_task_sees_its_own_input(invoke, thread):
    graph = one_node(name_city, state=Trip, input=TripInput, checkpointer=InMemorySaver())
    given = [{}, {"city": "Oslo"}, {"city": "Lima"}, {}]
    answers = [invoke(graph, {"task": "Where?", **each}, thread)["answer"] for each in given]
    assert answers == ["nowhere", "Oslo", "Lima", "nowhere"]


@pytest.mark.parametrize(
    ("keywords", "said"),
    [
        ({"input": FromInput}, "FromInput declares 'origin'"),
        ({"result": ListResult}, "ListResult declares 'results'"),
        ({"input": TripInput}, "'city'.*declare it in `state`"),
    ],
)
def test_a_key_that_would_be_lost_is_refused(keywords, said):
    with pytest.raises(ValueError, match=said):
        Pattern("own", **keywords)


def test_save_refuses_a_coroutine_in_place_of_a_value(invoke):
    async def node(state, run):
        return await run.finish(await run.save("tools", lambda: run.list_tools()))

    with pytest.raises(TypeError, match="To save 'tools', give an async function"):
        invoke(one_node(node), {"task": "Which?"})
