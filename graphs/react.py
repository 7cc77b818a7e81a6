"""ReAct (Yao et al., 2022): think, use a tool, read the result, repeat."""

from collections.abc import Iterable
from typing import Literal

from langgraph.graph import START
from langgraph.store.base import BaseStore

from mullover.nodes.react.nodes import ReAct, after_reason, begin
from mullover.nodes.react.protocols import PROTOCOLS
from mullover.parsing.schemas.typed import OutputType
from mullover.runtime.graph.compiled import CompiledPattern
from mullover.runtime.graph.options import Approve, Middleware, SettingsLike
from mullover.runtime.model_calls.model import ModelLike
from mullover.runtime.pattern import Checkpointer, Pattern
from mullover.runtime.tool_calls.toolbox import ToolLike
from mullover.state.examples import Example, checked_examples
from mullover.state.react import ReActState


def react(
    model: ModelLike = None,
    tools: Iterable[ToolLike] = (),
    *,
    protocol: Literal["auto", "native", "json", "text", "brackets"] = "auto",
    examples: Iterable[Example] = (),
    thoughts: bool = True,
    once: Iterable[str] = (),
    approve: Approve = (),
    middleware: Iterable[Middleware] = (),
    output_type: OutputType = None,
    settings: SettingsLike = None,
    checkpointer: Checkpointer = None,
    store: BaseStore | None = None,
) -> CompiledPattern:
    """Call tools in a loop until the model answers, repeats itself, or reaches a limit.

    Args:
        protocol: How the model is asked for a call. "auto" uses the provider's tool calls where
            it has them, and JSON or labelled text where it has not.
        examples: Worked examples: text, or dicts with `task`, `steps` and `answer`.
        thoughts: False leaves the thoughts out, which is the paper's act-only baseline.

    The other arguments are those of `Pattern`.
    """
    if protocol != "auto" and protocol not in PROTOCOLS:
        raise ValueError(f"protocol is auto, {', '.join(PROTOCOLS)}; not {protocol!r}.")
    graph = Pattern(
        "react",
        model,
        tools,
        state=ReActState,
        begin=begin,
        once=once,
        approve=approve,
        middleware=middleware,
        output_type=output_type,
        settings=settings,
        roles=["reason"],
        run_only=True,
    )
    nodes = ReAct(protocol, checked_examples(examples), thoughts)
    graph.add_node("reason", nodes.reason)
    graph.add_node("act", nodes.act)
    graph.add_node("observe", nodes.observe)

    graph.add_edge(START, "reason")
    graph.add_conditional_edges("reason", after_reason, ["act", "reason"])
    graph.add_edge("act", "observe")
    graph.add_edge("observe", "reason")
    return graph.compile(checkpointer, store=store)
