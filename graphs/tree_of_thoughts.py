"""Tree of Thoughts (Yao et al., 2023): propose thoughts, score them, follow the best."""

from typing import Unpack

from langgraph.graph import START

from mullover.graphs.shared import Shared, builder
from mullover.nodes.tree.branches import Branches
from mullover.nodes.tree.fan_out import send_branches
from mullover.nodes.tree.rounds import Rounds
from mullover.runtime.graph.compiled import CompiledPattern
from mullover.runtime.model_calls.model import Model, ModelLike
from mullover.runtime.pattern import Pattern
from mullover.state.problem import Problem
from mullover.state.tree import TreeResult, TreeState


@builder("tree")
def tree_of_thoughts(
    model: ModelLike = None,
    *,
    problem: Problem | None = None,
    evaluator: ModelLike = None,
    **shared: Unpack[Shared],
) -> CompiledPattern:
    """Propose thoughts, score them and follow the best, until a round has a solution.

    Args:
        problem: Exact rules, which check each step and say what a solution is.
        evaluator: The model that scores thoughts. By default it is `model`.
    """
    model = Model.of(model)
    rounds, branches = Rounds(problem), Branches(problem, model.unless(evaluator))
    graph = Pattern(
        model=model,
        state=TreeState,
        begin=rounds.begin,
        result=TreeResult,
        roles=["proposer", "evaluator", "answer"],
        run_only=True,
        **shared,
    )
    graph.add_node("expand", branches.expand, whole_state=True)
    graph.add_node("grow", rounds.grow)
    graph.add_node("evaluate", branches.evaluate, whole_state=True)
    graph.add_node("prune", rounds.prune)

    graph.add_conditional_edges(START, send_branches, ["expand", "prune"])
    graph.add_edge("expand", "grow")
    graph.add_conditional_edges("grow", send_branches, ["expand", "evaluate", "prune"])
    graph.add_edge("evaluate", "prune")
    graph.add_conditional_edges("prune", send_branches, ["expand", "evaluate"])
    return graph.compile()
