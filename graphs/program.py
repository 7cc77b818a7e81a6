"""PAL (Gao et al., 2022) and CodeAct (Wang et al., 2024): act by writing Python."""

from collections.abc import Iterable
from typing import Unpack

from langgraph.graph import START

from mullover.graphs.shared import SharedWithTools, builder
from mullover.nodes.program.follow_ups import begin
from mullover.nodes.program.nodes import ROLE, Program, after_write
from mullover.runtime.graph.compiled import CompiledPattern
from mullover.runtime.model_calls.model import ModelLike
from mullover.runtime.pattern import Pattern
from mullover.runtime.run import Judge
from mullover.runtime.tool_calls.toolbox import ToolLike
from mullover.state.program import ProgramState


@builder("program")
def program(
    model: ModelLike = None,
    tools: Iterable[ToolLike] = (),
    *,
    judge: Judge | None = None,
    **shared: Unpack[SharedWithTools],
) -> CompiledPattern:
    """Write blocks of Python that call the tools, and run them in a sandbox, until one answers.

    A run needs the extra `program`.

    Args:
        judge: A function of the task and an answer that gives a bool, a score or a `Verdict`.
            An answer that does not pass goes back to the model, with the feedback.
    """
    graph = Pattern(
        model=model, tools=tools, state=ProgramState, roles=[ROLE], begin=begin, **shared
    )
    nodes = Program(judge)
    graph.add_node("write", nodes.write)
    graph.add_node("run", nodes.run)

    graph.add_edge(START, "write")
    graph.add_conditional_edges("write", after_write, ["run", "write"])
    graph.add_edge("run", "write")
    return graph.compile()
