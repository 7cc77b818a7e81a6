"""Chain of thought (Wei et al., 2022), with a vote over samples (Wang et al., 2022)."""

from collections.abc import Iterable

from langgraph.graph import END
from langgraph.store.base import BaseStore
from pydantic import BaseModel

from mullover.nodes.chain_of_thought import ChainOfThought, ChainState, fresh
from mullover.runtime.model import ModelLike
from mullover.runtime.pattern import Checkpointer, Graph, Wiring
from mullover.state.examples import Example, checked_examples
from mullover.state.settings import Settings


def chain_of_thought(
    model: ModelLike = None,
    *,
    template: str | None = None,
    examples: Iterable[Example] = (),
    output_type: type[BaseModel] | None = None,
    settings: Settings | None = None,
    checkpointer: Checkpointer = None,
    store: BaseStore | None = None,
) -> Graph:
    """Reason in numbered steps, then answer. `template` is a strategy, and may hold `{task}`."""
    graph = Wiring(ChainState, fresh, model, output_type, settings)
    nodes = ChainOfThought(template, checked_examples(examples))
    graph.node("think", nodes.think)
    graph.node("vote", nodes.vote)

    graph.edge("begin", "think")
    graph.then("think", "vote")
    graph.edge("vote", END)
    return graph.compile("cot", checkpointer, store)
