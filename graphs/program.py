"""PAL (Gao et al., 2022) and CodeAct (Wang et al., 2024): act by writing Python."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from langchain_core.language_models import BaseChatModel
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.graph import START
from langgraph.store.base import BaseStore

from mullover import CompiledPattern, Pattern, Settings
from mullover.nodes.program.nodes import ROLE, Program, after_write
from mullover.state.program import ProgramState


def program(
    model: BaseChatModel | str | None = None,
    tools: Iterable[Any] = (),
    *,
    judge: Callable[[str, str], Any] | None = None,
    once: Iterable[str] = (),
    approve: Iterable[str] | Mapping[str, bool | Callable[[dict[str, Any]], Any]] = (),
    middleware: Iterable[Any] = (),
    output_type: Any = None,
    settings: Settings | type[Settings] | None = None,
    checkpointer: BaseCheckpointSaver[Any] | bool | None = None,
    store: BaseStore | None = None,
) -> CompiledPattern:
    """Write blocks of Python that call the tools, and run them in a sandbox, until one answers.

    A run needs the extra `program`.

    Args:
        judge: A function of the task and an answer that gives a bool, a score or a `Verdict`.
            An answer that does not pass goes back to the model, with the feedback.

    The other arguments are those of `Pattern`.
    """
    if not (judge is None or callable(judge)):
        raise TypeError(f"`judge` is a function of the task and the answer, not {judge!r}.")
    graph = Pattern(
        "program",
        model,
        tools,
        state=ProgramState,
        roles=[ROLE],
        once=once,
        approve=approve,
        middleware=middleware,
        output_type=output_type,
        settings=settings,
    )
    nodes = Program(judge)
    graph.add_node("write", nodes.write)
    graph.add_node("run", nodes.run)

    graph.add_edge(START, "write")
    graph.add_conditional_edges("write", after_write, ["run", "write"])
    graph.add_edge("run", "write")
    return graph.compile(checkpointer, store=store)
