"""A vote over the answers of any graphs."""

from collections.abc import Iterable

from langgraph.graph import END, START
from langgraph.store.base import BaseStore

from mullover.graphs.built_in import BuiltIn
from mullover.nodes.vote import Vote, begin
from mullover.parsing.schemas.typed import OutputType
from mullover.runtime.graph.compiled import CompiledPattern
from mullover.runtime.graph.options import Approve, Middleware, SettingsLike, Subgraph
from mullover.runtime.members import checked_graphs, model_of
from mullover.runtime.model_calls.model import ModelLike
from mullover.runtime.pattern import Checkpointer
from mullover.state.combined import CombinedResult
from mullover.state.vote import GraphVoteState


def vote(
    *graphs: Subgraph,
    model: ModelLike = None,
    once: Iterable[str] = (),
    approve: Approve = (),
    middleware: Iterable[Middleware] = (),
    output_type: OutputType = None,
    settings: SettingsLike = None,
    checkpointer: Checkpointer = None,
    store: BaseStore | None = None,
) -> CompiledPattern:
    """Take `samples` answers from the graphs in turn, by default one each. The majority wins.

    With the setting `confidence`, sampling stops once the vote is settled. Neither setting
    reaches the graphs.

    Args:
        graphs: Patterns, or agents from `messages` to `messages`.
        model: Corrects an answer that does not fit `output_type`. By default, the model of the
            graph that gave it.

    The other arguments are those of `Pattern`.
    """
    voters = checked_graphs("vote", graphs)
    graph = BuiltIn(
        "vote",
        own := model_of(*voters, given=model),
        state=GraphVoteState,
        begin=begin,
        result=CombinedResult,
        once=once,
        approve=approve,
        middleware=middleware,
        output_type=output_type,
        settings=settings,
    )
    nodes = Vote(voters, [model_of(each, *voters) if model is None else own for each in voters])
    graph.add_node("sample", nodes.sample)
    graph.nest("sample", voters)
    graph.add_node("vote", nodes.vote)

    graph.add_edge(START, "sample")
    graph.add_edge_unless_ended("sample", "vote")
    graph.add_edge("vote", END)
    return graph.compile(checkpointer, store=store)
