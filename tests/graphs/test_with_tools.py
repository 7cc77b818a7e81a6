"""`with_tools` gives a compiled pattern more tools, and leaves the pattern itself as it was."""

import pytest
from langchain_core.messages import AIMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START

import mullover
from mullover.testing import scripted_model
from mullover.tools import read_only

CALL = AIMessage("", tool_calls=[{"name": "stock", "args": {}, "id": "1"}])


@read_only
def stock() -> int:
    """Count the stock."""
    return 7


def own(model):
    inner, pattern = mullover.react(model), mullover.Pattern("own", model)

    async def work(state, run):
        assert await run.call_tool("stock", {}) == 7
        return await run.finish((await run.run_graph(inner, run.task))["answer"])

    return pattern.add_node("work", work).add_edge(START, "work").compile()


def passes(task, answer):
    return True


@pytest.mark.parametrize(
    "build",
    [
        mullover.react,
        lambda model: mullover.reflexion(model, judge=passes),
        lambda model: mullover.reflexion(model, actor=own(model), judge=passes),
        lambda model: mullover.auto(model, judge=passes),
        lambda model: mullover.cascade(mullover.vote(mullover.react(model)), judge=passes),
        lambda model: mullover.react(scripted_model("no")).with_model(model),
        own,
    ],
)
def test_the_tools_reach_the_graph_that_acts(build):
    graph = build(scripted_model(CALL, "7"))
    result = graph.with_tools([stock]).invoke({"task": "How many?"})
    assert (result["answer"], result["usage"]["model_calls"]) == ("7", 2)
    seen = [step["text"] for step in result["steps"] if step["kind"] == "observation"]
    assert set(seen) == {"7"}


def test_the_copy_shares_threads_but_not_its_tools():
    graph = mullover.react(scripted_model(CALL, "7", CALL, "none"))
    graph.checkpointer, thread = InMemorySaver(), {"configurable": {"thread_id": "1"}}
    graph.with_tools([stock]).invoke({"task": "How many?"}, thread)
    later = graph.invoke({"task": "And now?"}, thread)
    assert later["messages"][0].text == "How many?"
    assert later["usage"]["tool_calls"] == {}


def test_tools_that_cannot_arrive_are_refused():
    with pytest.raises(ValueError, match="takes no tools"):
        mullover.vote(mullover.chain_of_thought()).with_tools([stock])
    with pytest.raises(ValueError, match="Two tools are named 'stock'"):
        mullover.react(None, [stock]).with_tools([stock])
