"""A vote over the answers of any graphs."""

from typing import Unpack

from langgraph.graph import END, START

from mullover.graphs.shared import SharedWithTools, builder
from mullover.nodes.vote import Vote
from mullover.runtime.graph.compiled import CompiledPattern
from mullover.runtime.graph.options import Subgraph, checked_graphs, model_of
from mullover.runtime.model_calls.model import ModelLike
from mullover.runtime.pattern import Pattern
from mullover.state.combined import CombinedResult
from mullover.state.vote import GraphVoteState


@builder("vote")
def vote(
    *graphs: Subgraph, model: ModelLike = None, **shared: Unpack[SharedWithTools]
) -> CompiledPattern:
    """Take `samples` answers from the graphs in turn, by default one each. The majority wins.

    With the setting `confidence`, sampling stops once the vote is settled. Neither setting
    reaches the graphs.

    Args:
        graphs: Patterns, or agents from `messages` to `messages`.
        model: Corrects an answer that does not fit `output_type`. By default, the model of the
            graph that gave it.
    """
    voters = checked_graphs("vote", graphs)
    own = model_of(*voters, given=model)
    nodes = Vote(voters, [model_of(each, *voters) if model is None else own for each in voters])
    graph = Pattern(
        model=own,
        state=GraphVoteState,
        begin=nodes.begin,
        result=CombinedResult,
        defaults={"samples": len(voters)},
        roles=[],
        run_only=True,
        **shared,
    )
    graph.add_node("sample", nodes.sample, runs=voters)
    graph.add_node("vote", nodes.vote)

    graph.add_edge(START, "sample")
    graph.add_edge("sample", "vote", may_end=True)
    graph.add_edge("vote", END)
    return graph.compile()
