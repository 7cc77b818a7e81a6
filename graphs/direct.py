"""One plain call: the baseline that a pattern has to beat."""

from typing import Unpack

from langgraph.graph import END, START

from mullover.graphs.shared import Shared, builder
from mullover.nodes.direct import answer_directly
from mullover.runtime.graph.compiled import CompiledPattern
from mullover.runtime.model_calls.model import ModelLike
from mullover.runtime.pattern import Pattern


@builder("direct")
def direct(model: ModelLike = None, **shared: Unpack[Shared]) -> CompiledPattern:
    """Ask for the answer alone."""
    graph = Pattern(model=model, roles=["answer"], run_only=True, **shared)
    graph.add_node("answer", answer_directly)
    graph.add_edge(START, "answer")
    graph.add_edge("answer", END)
    return graph.compile()
