"""Pick a pattern for the task, and move up to a stronger one if it fails."""

from collections.abc import Iterable
from operator import itemgetter
from typing import Unpack

from langgraph.graph import START

from mullover.graphs.cascade import add_rungs
from mullover.graphs.chain_of_thought import chain_of_thought
from mullover.graphs.deliberate import deliberate
from mullover.graphs.plan_execute_reflect import plan_execute_reflect
from mullover.graphs.program import program
from mullover.graphs.react import react
from mullover.graphs.reflexion import reflexion
from mullover.graphs.shared import SharedWithTools, builder
from mullover.graphs.tree_of_thoughts import tree_of_thoughts
from mullover.graphs.vote import vote
from mullover.nodes.auto import AGREEMENT, Auto
from mullover.nodes.cascade import Cascade
from mullover.nodes.program.build import is_installed
from mullover.runtime.graph.compiled import CompiledPattern
from mullover.runtime.graph.options import Subgraph
from mullover.runtime.model_calls.model import Model, ModelLike
from mullover.runtime.nesting.judging import Judge
from mullover.runtime.pattern import Pattern
from mullover.runtime.tool_calls.toolbox import ToolLike
from mullover.state.cascade import CascadeState
from mullover.state.combined import CombinedResult
from mullover.state.settings import Settings


@builder("auto")
def auto(
    model: ModelLike = None,
    tools: Iterable[ToolLike] = (),
    *,
    judge: Judge | None = None,
    **shared: Unpack[SharedWithTools],
) -> CompiledPattern:
    """Choose a pattern for the task, and move up to a stronger one if it does not end `done`.

    Choosing costs at most one model call, and `steps` says why.

    Args:
        judge: `judge(task, answer)`. With one, only patterns that ask it are used.
    """
    model, tools = Model.of(model), list(tools)
    ladder = _ladder(model, tools, judge)
    # A pattern whose extra is not installed keeps its node: without it, LangGraph would take a
    # stored run that stopped there for finished.
    missing = frozenset(() if is_installed() else ["program"])
    nodes = Auto(ladder, judged=judge is not None, missing=missing)
    rungs = Cascade(ladder, usable=nodes.worth_moving_to)
    graph = Pattern(
        model=model,
        tools=tools,
        state=CascadeState,
        begin=rungs.begin,
        result=CombinedResult,
        roles=["router"],
        run_only=True,
        **shared,
    )
    graph.add_node("choose", nodes.choose)
    graph.add_edge(START, "choose")
    graph.add_conditional_edges("choose", itemgetter("pattern"), list(ladder))
    add_rungs(graph, rungs)
    return graph.compile()


def _ladder(model: Model, tools: list[ToolLike], judge: Judge | None) -> dict[str, Subgraph]:
    if judge:  # Only patterns that ask the judge, or an unchecked answer could end the run.
        return {
            "reflexion": reflexion(model, tools, judge=judge),
            "deliberate": deliberate(model, tools, judge=judge),
        }
    if tools:
        return {
            "react": react(model, tools),
            "plan": plan_execute_reflect(model, tools),
            "program": program(model, tools),
            "deliberate": deliberate(model, tools),
            AGREEMENT: vote(program(model, tools), settings=Settings(confidence=0.8, samples=4)),
        }
    return {
        "cot": chain_of_thought(model),
        "reflexion": reflexion(model),
        "tree": tree_of_thoughts(model),
    }
