"""Graphs that a user hands to a pattern, one of whose answers it returns."""

from collections.abc import Sequence
from typing import Any

from langchain_core.runnables import Runnable

from mullover.runtime.graph.options import Subgraph, options_of
from mullover.runtime.model_calls.model import Model, ModelLike
from mullover.runtime.running.ending import wanted_type
from mullover.runtime.running.node_run import NodeRun


def checked_graphs(builder: str, graphs: Sequence[object]) -> list[Subgraph]:
    if not graphs:
        raise ValueError(f"{builder} needs at least one graph.")
    for graph in graphs:
        if not isinstance(graph, Runnable) or hasattr(graph, "bind_tools"):
            raise TypeError(
                f"Each argument of {builder} is a graph, such as react(model, tools), "
                f"not a {type(graph).__name__}."
            )
    return [graph for graph in graphs if isinstance(graph, Runnable)]


def model_of(*graphs: Subgraph, given: ModelLike = None) -> Model:
    """`given`, else the model of the first of `graphs` that is ours, else the default."""
    if given is not None:
        return Model.of(given)
    return next((own.model for own in map(options_of, graphs) if own), Model(None))


def usable_output(run: NodeRun, graph: Subgraph, result: dict[str, Any]) -> Any:
    """The result's `output`, unless it may be of another type than the one that `run` wants."""
    own = options_of(graph)
    untyped = own and all(each and not each.output_type for each in own.family)
    return result["output"] if untyped or not wanted_type(run) else None
