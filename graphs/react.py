"""ReAct (Yao et al., 2022): think, use a tool, read the result, repeat."""

from collections.abc import Iterable
from typing import Literal

from langgraph.store.base import BaseStore
from pydantic import BaseModel

from mullover.nodes.react.nodes import ReAct, after_reason, fresh
from mullover.nodes.react.protocols import PROTOCOLS
from mullover.runtime.model import ModelLike
from mullover.runtime.pattern import Checkpointer, Graph, Wiring
from mullover.runtime.toolbox import Toolbox, ToolLike
from mullover.state.examples import Example, checked_examples
from mullover.state.react import ReActState
from mullover.state.settings import Settings


def react(
    model: ModelLike = None,
    tools: Iterable[ToolLike] = (),
    *,
    protocol: Literal["auto", "native", "json", "text", "brackets"] = "auto",
    examples: Iterable[Example] = (),
    thoughts: bool = True,
    once: Iterable[str] = (),
    approve: Iterable[str] = (),
    output_type: type[BaseModel] | None = None,
    settings: Settings | None = None,
    checkpointer: Checkpointer = None,
    store: BaseStore | None = None,
) -> Graph:
    """Loop until the model answers, repeats itself, or reaches a limit."""
    if protocol != "auto" and protocol not in PROTOCOLS:
        raise ValueError(f"protocol is auto, {', '.join(PROTOCOLS)}; not {protocol!r}.")
    graph = Wiring(ReActState, fresh, model, output_type, settings, once=once, approve=approve)
    nodes = ReAct(Toolbox(tools, graph.guarded), protocol, checked_examples(examples), thoughts)
    graph.node("reason", nodes.reason)
    graph.node("act", nodes.act)
    graph.node("observe", nodes.observe)

    graph.edge("begin", "reason")
    graph.then("reason", "act", "reason", by=after_reason)
    graph.edge("act", "observe")
    graph.edge("observe", "reason")
    return graph.compile("react", checkpointer, store)
