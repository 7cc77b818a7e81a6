"""ReAct (Yao et al., 2022): think, use a tool, read the result, repeat."""

from collections.abc import Iterable
from typing import Literal, Unpack

from langgraph.graph import START

from mullover.graphs.shared import SharedWithTools, builder
from mullover.nodes.react.nodes import ReAct, after_reason, begin
from mullover.nodes.react.protocols import PROTOCOLS
from mullover.runtime.graph.compiled import CompiledPattern
from mullover.runtime.model_calls.model import ModelLike
from mullover.runtime.pattern import Pattern
from mullover.runtime.tool_calls.toolbox import ToolLike
from mullover.state.examples import Example, checked_examples
from mullover.state.react import ReActState


@builder("react")
def react(
    model: ModelLike = None,
    tools: Iterable[ToolLike] = (),
    *,
    protocol: Literal["auto", "native", "json", "text", "brackets"] = "auto",
    examples: Iterable[Example] = (),
    thoughts: bool = True,
    **shared: Unpack[SharedWithTools],
) -> CompiledPattern:
    """Call tools in a loop until the model answers, repeats itself, or reaches a limit.

    Args:
        protocol: How the model is asked for a call. "auto" uses the provider's tool calls where
            it has them, and JSON or labelled text where it has not.
        examples: Worked examples: text, or dicts with `task`, `steps` and `answer`.
        thoughts: False leaves the thoughts out, which is the paper's act-only baseline.
    """
    if protocol != "auto" and protocol not in PROTOCOLS:
        raise ValueError(f"protocol is auto, {', '.join(PROTOCOLS)}; not {protocol!r}.")
    graph = Pattern(
        model=model,
        tools=tools,
        state=ReActState,
        begin=begin,
        roles=["reason"],
        run_only=True,
        **shared,
    )
    nodes = ReAct(protocol, checked_examples(examples), thoughts)
    graph.add_node("reason", nodes.reason)
    graph.add_node("act", nodes.act)
    graph.add_node("observe", nodes.observe)

    graph.add_edge(START, "reason")
    graph.add_conditional_edges("reason", after_reason, ["act", "reason"])
    graph.add_edge("act", "observe")
    graph.add_edge("observe", "reason")
    return graph.compile()
