"""All four patterns in turn: reason out strategies, search for the best, act on it, learn."""

from collections.abc import Iterable
from typing import Unpack

from langgraph.graph import END, START

from mullover.graphs.chain_of_thought import chain_of_thought
from mullover.graphs.react import react
from mullover.graphs.reflexion import reflexion
from mullover.graphs.shared import SharedWithTools, builder
from mullover.graphs.tree_of_thoughts import tree_of_thoughts
from mullover.nodes.deliberate import CHOICE, Deliberate, begin
from mullover.runtime.graph.compiled import CompiledPattern
from mullover.runtime.model_calls.model import Model, ModelLike
from mullover.runtime.nesting.judging import Judge
from mullover.runtime.pattern import Pattern
from mullover.runtime.tool_calls.toolbox import ToolLike
from mullover.state.combined import CombinedResult
from mullover.state.deliberate import DeliberateState
from mullover.state.settings import Settings


@builder("deliberate")
def deliberate(
    model: ModelLike = None,
    tools: Iterable[ToolLike] = (),
    *,
    judge: Judge | None = None,
    **shared: Unpack[SharedWithTools],
) -> CompiledPattern:
    """Think of strategies, choose one, and carry it out by ReAct under Reflexion.

    It is the most expensive pattern, for tasks where the approach matters most.

    Args:
        judge: `judge(task, answer)`, for Reflexion. Without one, the model grades.
    """
    model, tools = Model.of(model), list(tools)
    graph = Pattern(
        model=model,
        tools=tools,
        state=DeliberateState,
        begin=begin,
        result=CombinedResult,
        roles=["strategist"],
        run_only=True,
        **shared,
    )
    one_way = Settings(strategy="best_first", beam_width=1, min_score=0, max_depth=2, lookahead=0)
    nodes = Deliberate(
        thinker=chain_of_thought(model, settings=Settings(samples=1)),
        chooser=tree_of_thoughts(model, problem=CHOICE, settings=one_way),
        doer=reflexion(model, actor=react(model, tools), judge=judge),
    )
    graph.add_node("strategize", nodes.strategize, runs=nodes.thinker)
    graph.add_node("select", nodes.select, runs=nodes.chooser)
    graph.add_node("carry_out", nodes.carry_out, runs=nodes.doer)

    graph.add_edge(START, "strategize")
    graph.add_edge("strategize", "select", may_end=True)
    graph.add_edge("select", "carry_out", may_end=True)
    graph.add_edge("carry_out", END)
    return graph.compile()
