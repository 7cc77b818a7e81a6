"""One plain call: the baseline that a pattern has to beat."""

from langgraph.graph import END
from langgraph.store.base import BaseStore

from mullover.nodes.single import answer_directly, fresh
from mullover.runtime.model import ModelLike
from mullover.runtime.pattern import Checkpointer, Graph, Wiring
from mullover.state.contract import State
from mullover.state.settings import Settings


def direct(
    model: ModelLike = None,
    *,
    settings: Settings | None = None,
    checkpointer: Checkpointer = None,
    store: BaseStore | None = None,
) -> Graph:
    graph = Wiring(State, fresh, model, None, settings)
    graph.node("answer", answer_directly)
    graph.edge("begin", "answer")
    graph.edge("answer", END)
    return graph.compile("direct", checkpointer, store)
