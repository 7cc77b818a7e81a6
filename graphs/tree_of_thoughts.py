"""Tree of Thoughts (Yao et al., 2023): propose thoughts, score them, follow the best."""

from collections.abc import Iterable

from langgraph.graph import START
from langgraph.store.base import BaseStore
from pydantic import BaseModel

from mullover.graphs.built_in import BuiltIn
from mullover.nodes.tree.nodes import Search
from mullover.runtime.compiled import CompiledPattern
from mullover.runtime.model import Model, ModelLike
from mullover.runtime.options import Middleware, SettingsLike
from mullover.runtime.pattern import Checkpointer
from mullover.state.problem import Problem
from mullover.state.tree import TreeResult, TreeState


def tree_of_thoughts(
    model: ModelLike = None,
    *,
    problem: Problem | None = None,
    evaluator: ModelLike = None,
    middleware: Iterable[Middleware] = (),
    output_type: type[BaseModel] | None = None,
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
    search = Search(problem, model.unless(evaluator))
    graph = BuiltIn(
        "tree",
        model,
        state=TreeState,
        begin=search.begin,
        result=TreeResult,
        middleware=middleware,
        output_type=output_type,
        settings=settings,
    )
    graph.add_node("expand", search.expand)
    graph.add_node("evaluate", search.evaluate)
    graph.add_node("prune", search.prune)

    graph.add_edge(START, "expand")
    graph.add_edge("expand", "evaluate")
    graph.add_edge("evaluate", "prune")
    graph.add_edge_unless_ended("prune", "expand")
    return graph.compile(checkpointer, store=store)
