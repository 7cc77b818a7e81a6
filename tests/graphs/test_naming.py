"""`name=` and `description=`, and who uses them."""

import pytest
from langchain_core.tracers.context import collect_runs
from langgraph.graph import START

import mullover
from harness.solver import solver
from mullover.graphs.catalog import BUILDERS

ALL = [(build, ()) for build in BUILDERS.values()]
ALL += [(build, [mullover.react()]) for build in (mullover.vote, mullover.cascade)]


@pytest.mark.parametrize(("build", "parts"), ALL)
def test_a_builder_has_a_name_and_a_description_and_takes_others(build, parts):
    named = build(*parts, name="sums", description="Adds.").with_config(tags=["a copy"])
    tool, default = mullover.as_tool(named), mullover.as_tool(plain := build(*parts))
    assert (tool.name, tool.description) == (named.name, named.description) == ("sums", "Adds.")
    assert (default.name, default.description) == (plain.name, plain.description)
    assert plain.name in {*BUILDERS, "vote", "cascade"} and len(plain.description) > 40


def test_traces_and_steps_have_the_name(serve):
    inner = mullover.chain_of_thought(serve(solver).model(), name="算术")
    with collect_runs() as traced:
        result = mullover.cascade(inner, name="desk").invoke({"task": "What is 20 plus 22?"})
    assert "desk" in [run.name for run in traced.traced_runs] and result["answer"] == "42"
    assert ["算术"] in [step["path"] for step in result["steps"]]


def test_a_pattern_of_ones_own_needs_a_description_to_be_a_tool():
    async def answer(state, run):
        return await run.finish("yes")

    def own(**keywords):
        pattern = mullover.Pattern("own", **keywords).add_node("answer", answer)
        return pattern.add_edge(START, "answer").compile()

    assert mullover.as_tool(own(description="Agrees.").with_retry()).description == "Agrees."
    assert mullover.as_tool(own(), description="Nods.").invoke({"task": "So?"}) == "yes"
    with pytest.raises(ValueError, match="own has no description"):
        mullover.as_tool(own())


@pytest.mark.parametrize("keywords", [{"name": " "}, {"name": 1}, {"description": ["a"]}])
def test_a_bad_name_or_description_is_refused(keywords):
    with pytest.raises((TypeError, ValueError), match="`name`"):
        mullover.react(**keywords)
