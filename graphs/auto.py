"""Pick a pattern for the task, and move up to a stronger one if it fails."""

from collections.abc import Iterable
from operator import itemgetter

from langgraph.store.base import BaseStore
from pydantic import BaseModel

from mullover.graphs.chain_of_thought import chain_of_thought
from mullover.graphs.deliberate import deliberate
from mullover.graphs.plan_execute_reflect import plan_execute_reflect
from mullover.graphs.react import react
from mullover.graphs.reflexion import reflexion
from mullover.graphs.tree_of_thoughts import tree_of_thoughts
from mullover.nodes.auto import Auto, AutoState, fresh
from mullover.runtime import nesting
from mullover.runtime.model import Model, ModelLike
from mullover.runtime.pattern import Checkpointer, Graph, Wiring
from mullover.runtime.toolbox import Toolbox, ToolLike
from mullover.state.combined import CombinedResult
from mullover.state.settings import Settings


def auto(
    model: ModelLike = None,
    tools: Iterable[ToolLike] = (),
    *,
    judge: nesting.Judge | None = None,
    once: Iterable[str] = (),
    approve: Iterable[str] = (),
    output_type: type[BaseModel] | None = None,
    settings: Settings | None = None,
    checkpointer: Checkpointer = None,
    store: BaseStore | None = None,
) -> Graph:
    """Choosing costs at most one model call, and `steps` says why."""
    graph = Wiring(
        AutoState,
        fresh,
        model,
        output_type,
        settings,
        once=once,
        approve=approve,
        result=CombinedResult,
    )
    tools = list(tools)
    ladder = _ladder(graph.model, tools, judge)
    nodes = Auto(ladder, Toolbox(tools, graph.guarded), judged=judge is not None)
    graph.node("choose", nodes.choose)
    graph.edge("begin", "choose")
    graph.then("choose", *ladder, by=itemgetter("pattern"))
    for place, (name, pattern) in enumerate(ladder.items(), 1):
        graph.node(name, nodes.follow, runs=pattern)
        graph.then(name, *list(ladder)[place:], by=itemgetter("pattern"))
    return graph.compile("auto", checkpointer, store)


def _ladder(
    model: Model, tools: list[ToolLike], judge: nesting.Judge | None
) -> dict[str, nesting.Graph]:
    if judge:  # Only patterns that ask the judge, or an unchecked answer could end the run.
        return {
            "reflexion": reflexion(model, tools, judge=judge),
            "deliberate": deliberate(model, tools, judge=judge),
        }
    if tools:
        return {
            "react": react(model, tools),
            "plan": plan_execute_reflect(model, tools),
            "deliberate": deliberate(model, tools),
        }
    return {
        "cot": chain_of_thought(model),
        "reflexion": reflexion(model),
        "tree": tree_of_thoughts(model),
    }
