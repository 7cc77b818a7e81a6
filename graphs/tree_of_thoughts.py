"""Tree of Thoughts (Yao et al., 2023): propose thoughts, score them, follow the best."""

from collections.abc import Iterable

from langgraph.graph import START
from langgraph.store.base import BaseStore

from mullover.nodes.tree.branches import Branches
from mullover.nodes.tree.fan_out import send_branches
from mullover.nodes.tree.rounds import Rounds
from mullover.parsing.schemas.typed import OutputType
from mullover.runtime.graph.compiled import CompiledPattern
from mullover.runtime.graph.options import Middleware, SettingsLike
from mullover.runtime.model_calls.model import Model, ModelLike
from mullover.runtime.pattern import Checkpointer, Pattern
from mullover.state.problem import Problem
from mullover.state.tree import TreeResult, TreeState


def tree_of_thoughts(
    model: ModelLike = None,
    *,
    problem: Problem | None = None,
    evaluator: ModelLike = None,
    middleware: Iterable[Middleware] = (),
    output_type: OutputType = None,
    settings: SettingsLike = None,
    checkpointer: Checkpointer = None,
    store: BaseStore | None = None,
) -> CompiledPattern:
    """Propose thoughts, score them and follow the best, until a round has a solution.

    Args:
        problem: Exact rules, which check each step and say what a solution is.
        evaluator: The model that scores thoughts. By default it is `model`.

    The other arguments are those of `Pattern`.
    """
    model = Model.of(model)
    rounds, branches = Rounds(problem), Branches(problem, model.unless(evaluator))
    graph = Pattern(
        "tree",
        model,
        state=TreeState,
        begin=rounds.begin,
        result=TreeResult,
        middleware=middleware,
        output_type=output_type,
        settings=settings,
        roles=["proposer", "evaluator", "answer"],
        run_only=True,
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
    return graph.compile(checkpointer, store=store)
