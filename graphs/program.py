"""PAL (Gao et al., 2022) and CodeAct (Wang et al., 2024): act by writing Python."""

from collections.abc import Iterable

from langgraph.graph import START
from langgraph.store.base import BaseStore

from mullover.nodes.program.nodes import ROLE, Program, after_write
from mullover.parsing.schemas.typed import OutputType
from mullover.runtime.graph.compiled import CompiledPattern
from mullover.runtime.graph.options import Approve, Middleware, SettingsLike
from mullover.runtime.model_calls.model import ModelLike
from mullover.runtime.pattern import Checkpointer, Pattern
from mullover.runtime.run import Judge
from mullover.runtime.tool_calls.toolbox import ToolLike
from mullover.state.program import ProgramState


def program(
    model: ModelLike = None,
    tools: Iterable[ToolLike] = (),
    *,
    judge: Judge | None = None,
    once: Iterable[str] = (),
    approve: Approve = (),
    middleware: Iterable[Middleware] = (),
    output_type: OutputType = None,
    settings: SettingsLike = None,
    checkpointer: Checkpointer = None,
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
