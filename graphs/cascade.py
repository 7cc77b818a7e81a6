"""A cascade: graphs from cheap to strong, until one's result is good enough."""

import re
from itertools import count
from operator import itemgetter
from typing import Unpack

from langgraph.graph import END, START

from mullover.graphs.shared import SharedWithTools, builder
from mullover.nodes.cascade import Cascade
from mullover.runtime.graph.compiled import CompiledPattern
from mullover.runtime.graph.options import Subgraph, checked_graphs, model_of
from mullover.runtime.model_calls.model import ModelLike
from mullover.runtime.nesting.judging import Judge
from mullover.runtime.pattern import Pattern
from mullover.state.cascade import CascadeState
from mullover.state.combined import CombinedResult


@builder("cascade")
def cascade(
    *graphs: Subgraph,
    judge: Judge | None = None,
    model: ModelLike = None,
    **shared: Unpack[SharedWithTools],
) -> CompiledPattern:
    """Run the graphs in order, and give the first result that is `done` and passes the judge.

    If none does, the result is the last that has an answer, and is not `done`.

    Args:
        graphs: Patterns, or agents from `messages` to `messages`, from cheap to strong.
        judge: `judge(task, answer)`. An answer passes at `pass_score` or above.
        model: Corrects an answer that does not fit `output_type`. By default, the model of the
            graph that gave it.
    """
    rungs = checked_graphs("cascade", graphs)
    ladder = _named(rungs)
    models = {name: model_of(rung, *rungs) for name, rung in ladder.items() if model is None}
    nodes = Cascade(ladder, judge, models=models)
    graph = Pattern(
        model=model_of(*rungs, given=model),
        state=CascadeState,
        begin=nodes.begin,
        result=CombinedResult,
        roles=[],
        run_only=True,
        **shared,
    )
    graph.add_edge(START, next(iter(ladder)))
    add_rungs(graph, nodes)
    return graph.compile()


def add_rungs(graph: Pattern, nodes: Cascade) -> None:
    """A node for each rung, from which the run ends or moves up."""
    for place, (name, rung) in enumerate(nodes.ladder.items(), 1):
        graph.add_node(name, nodes.follow, runs=rung)
        graph.add_conditional_edges(name, itemgetter("pattern"), list(nodes.ladder)[place:])


def _named(graphs: list[Subgraph]) -> dict[str, Subgraph]:
    """Each graph under a name that a node may have: "cot", "react", "cot 2"."""
    ladder: dict[str, Subgraph] = {}
    for graph in graphs:
        own = re.sub(r"[|:]", " ", graph.get_name())
        names = (f"{own} {number}" if number > 1 else own for number in count(1))
        ladder[next(n for n in names if n not in (*ladder, "begin", START, END))] = graph
    return ladder
