"""Reflexion (Shinn et al., 2023): try, be judged, draw a lesson, try again."""

from collections.abc import Iterable
from typing import Unpack

from langgraph.graph import START

from mullover.graphs.chain_of_thought import chain_of_thought
from mullover.graphs.react import react
from mullover.graphs.shared import SharedWithTools, builder
from mullover.nodes.reflexion.nodes import Reflexion, begin
from mullover.runtime.graph.compiled import CompiledPattern
from mullover.runtime.graph.options import Subgraph
from mullover.runtime.model_calls.model import Model, ModelLike
from mullover.runtime.nesting.judging import Judge
from mullover.runtime.pattern import Pattern
from mullover.runtime.tool_calls.toolbox import ToolLike
from mullover.state.combined import CombinedResult
from mullover.state.reflexion import ReflexionState


@builder("reflexion")
def reflexion(
    model: ModelLike = None,
    tools: Iterable[ToolLike] = (),
    *,
    actor: Subgraph | None = None,
    judge: Judge | None = None,
    critic: ModelLike = None,
    verifier: ToolLike | None = None,
    refine: bool = False,
    **shared: Unpack[SharedWithTools],
) -> CompiledPattern:
    """Try, be judged, draw a lesson and try again, until an answer passes.

    Args:
        actor: The pattern or agent that makes each attempt. By default it is ReAct with `tools`,
            or chain of thought without.
        judge: `judge(task, answer)`, which gives a bool, a score from 0 to 1, or a `Verdict`.
        critic: The model that writes lessons, and grades if there is no judge. By default it is
            `model`.
        verifier: A tool that the critic may call before it grades.
        refine: Hand the actor its last draft and the review to improve, in place of a new try.
    """
    model, tools = Model.of(model), list(tools)
    graph = Pattern(
        model=model,
        state=ReflexionState,
        begin=begin,
        result=CombinedResult,
        roles=["grader", "critic"],
        run_only=True,
        **shared,
    )
    critic = model.unless(critic)
    verifying = react(critic, [verifier]) if verifier and not judge else None
    actor = actor or (react(model, tools) if tools else chain_of_thought(model))
    nodes = Reflexion(actor, critic, judge, verifying, refine)
    graph.add_node("attempt", nodes.attempt, runs=actor)
    graph.add_node("evaluate", nodes.evaluate, runs=verifying)
    graph.add_node("reflect", nodes.reflect)

    graph.add_edge(START, "attempt")
    graph.add_edge("attempt", "evaluate", may_end=True)
    graph.add_edge("evaluate", "reflect", may_end=True)
    graph.add_edge("reflect", "attempt", may_end=True)
    return graph.compile()
