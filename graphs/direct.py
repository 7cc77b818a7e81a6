"""One plain call: the baseline that a pattern has to beat."""

from collections.abc import Iterable

from langgraph.graph import END, START
from langgraph.store.base import BaseStore

from mullover.nodes.direct import answer_directly
from mullover.parsing.schemas.typed import OutputType
from mullover.runtime.graph.compiled import CompiledPattern
from mullover.runtime.graph.options import Middleware, SettingsLike
from mullover.runtime.model_calls.model import ModelLike
from mullover.runtime.pattern import Checkpointer, Pattern


def direct(
    model: ModelLike = None,
    *,
    middleware: Iterable[Middleware] = (),
    output_type: OutputType = None,
    settings: SettingsLike = None,
    checkpointer: Checkpointer = None,
    store: BaseStore | None = None,
) -> CompiledPattern:
    """Ask for the answer alone.

    The other arguments are those of `Pattern`.
    """
    graph = Pattern(
        "direct",
        model,
        middleware=middleware,
        output_type=output_type,
        settings=settings,
        roles=["answer"],
        run_only=True,
    )
    graph.add_node("answer", answer_directly)
    graph.add_edge(START, "answer")
    graph.add_edge("answer", END)
    return graph.compile(checkpointer, store=store)
