"""Reflexion (Shinn et al., 2023): try, be judged, draw a lesson, try again."""

from collections.abc import Iterable

from langgraph.store.base import BaseStore
from pydantic import BaseModel

from mullover.graphs.chain_of_thought import chain_of_thought
from mullover.graphs.react import react
from mullover.nodes.reflexion.nodes import Reflexion, ReflexionState, fresh
from mullover.runtime import nesting
from mullover.runtime.model import ModelLike
from mullover.runtime.pattern import Checkpointer, Graph, Wiring
from mullover.runtime.toolbox import Toolbox, ToolLike
from mullover.state.combined import CombinedResult
from mullover.state.settings import Settings


def reflexion(
    model: ModelLike = None,
    tools: Iterable[ToolLike] = (),
    *,
    actor: nesting.Graph | None = None,
    judge: nesting.Judge | None = None,
    critic: ModelLike = None,
    verifier: ToolLike | None = None,
    refine: bool = False,
    once: Iterable[str] = (),
    approve: Iterable[str] = (),
    output_type: type[BaseModel] | None = None,
    settings: Settings | None = None,
    checkpointer: Checkpointer = None,
    store: BaseStore | None = None,
) -> Graph:
    """Run `actor` until `judge`, or else the critic with its `verifier` tool, passes the answer."""
    tools = list(tools)
    graph = Wiring(
        ReflexionState,
        fresh,
        model,
        output_type,
        settings,
        once=once,
        approve=approve,
        result=CombinedResult,
    )
    critic = graph.model.unless(critic)
    verifying = react(critic, [verifier]) if verifier and not judge else None
    if actor is None:
        guarded = graph.guarded - Toolbox([verifier] if verifier else []).names
        if tools or guarded:
            once, approve = graph.options.once & guarded, graph.options.approve & guarded
            actor = react(graph.model, tools, once=once, approve=approve)
        else:
            actor = chain_of_thought(graph.model)
    nodes = Reflexion(actor, critic, judge, verifying, refine)
    graph.node("attempt", nodes.attempt, runs=actor)
    graph.node("evaluate", nodes.evaluate, runs=verifying)
    graph.node("reflect", nodes.reflect)

    graph.edge("begin", "attempt")
    graph.then("attempt", "evaluate")
    graph.then("evaluate", "reflect")
    graph.then("reflect", "attempt")
    return graph.compile("reflexion", checkpointer, store)
