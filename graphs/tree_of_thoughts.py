"""Tree of Thoughts (Yao et al., 2023): propose thoughts, score them, follow the best."""

from langgraph.store.base import BaseStore
from pydantic import BaseModel

from mullover.nodes.tree.nodes import Search
from mullover.runtime.model import Model, ModelLike
from mullover.runtime.pattern import Checkpointer, Graph, Wiring
from mullover.state.problem import Problem
from mullover.state.settings import Settings
from mullover.state.tree import TreeResult, TreeState


def tree_of_thoughts(
    model: ModelLike = None,
    *,
    problem: Problem | None = None,
    evaluator: ModelLike = None,
    output_type: type[BaseModel] | None = None,
    settings: Settings | None = None,
    checkpointer: Checkpointer = None,
    store: BaseStore | None = None,
) -> Graph:
    """Search until a round has a solution. `problem` gives the search exact rules."""
    model = Model.of(model)
    search = Search(problem, model.unless(evaluator))
    graph = Wiring(TreeState, search.fresh, model, output_type, settings, result=TreeResult)
    graph.node("expand", search.expand)
    graph.node("evaluate", search.evaluate)
    graph.node("prune", search.prune)

    graph.edge("begin", "expand")
    graph.edge("expand", "evaluate")
    graph.edge("evaluate", "prune")
    graph.then("prune", "expand")
    return graph.compile("tree", checkpointer, store)
