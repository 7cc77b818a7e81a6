"""All four patterns in turn: reason out strategies, search for the best, act on it, learn."""

from collections.abc import Iterable

from langgraph.graph import END
from langgraph.store.base import BaseStore
from pydantic import BaseModel

from mullover.graphs.chain_of_thought import chain_of_thought
from mullover.graphs.react import react
from mullover.graphs.reflexion import reflexion
from mullover.graphs.tree_of_thoughts import tree_of_thoughts
from mullover.nodes.deliberate import CHOICE, Deliberate, DeliberateState, fresh
from mullover.runtime.model import ModelLike
from mullover.runtime.nesting import Judge
from mullover.runtime.pattern import Checkpointer, Graph, Wiring
from mullover.runtime.toolbox import Toolbox, ToolLike
from mullover.state.combined import CombinedResult
from mullover.state.settings import Settings


def deliberate(
    model: ModelLike = None,
    tools: Iterable[ToolLike] = (),
    *,
    judge: Judge | None = None,
    once: Iterable[str] = (),
    approve: Iterable[str] = (),
    output_type: type[BaseModel] | None = None,
    settings: Settings | None = None,
    checkpointer: Checkpointer = None,
    store: BaseStore | None = None,
) -> Graph:
    """The dearest pattern, for tasks where the approach matters most."""
    graph = Wiring(
        DeliberateState,
        fresh,
        model,
        output_type,
        settings,
        once=once,
        approve=approve,
        result=CombinedResult,
    )
    model, tools = graph.model, list(tools)
    one_way = Settings(strategy="best_first", beam_width=1, min_score=0, max_depth=2, lookahead=0)
    nodes = Deliberate(
        Toolbox(tools, graph.guarded),
        thinker=chain_of_thought(model, settings=Settings(samples=1)),
        chooser=tree_of_thoughts(model, problem=CHOICE, settings=one_way),
        doer=reflexion(model, actor=react(model, tools), judge=judge),
    )
    graph.node("strategize", nodes.strategize, runs=nodes.thinker)
    graph.node("select", nodes.select, runs=nodes.chooser)
    graph.node("carry_out", nodes.carry_out, runs=nodes.doer)

    graph.edge("begin", "strategize")
    graph.then("strategize", "select")
    graph.then("select", "carry_out")
    graph.edge("carry_out", END)
    return graph.compile("deliberate", checkpointer, store)
