"""Chain of thought (Wei et al., 2022), with a vote over samples (Wang et al., 2022)."""

from collections.abc import Iterable
from typing import Unpack

from langgraph.graph import END, START

from mullover.graphs.shared import Shared, builder
from mullover.nodes.chain_of_thought import ChainOfThought, begin
from mullover.runtime.graph.compiled import CompiledPattern
from mullover.runtime.model_calls.model import ModelLike
from mullover.runtime.pattern import Pattern
from mullover.state.examples import Example, checked_examples
from mullover.state.tally import VoteState


@builder("cot")
def chain_of_thought(
    model: ModelLike = None,
    *,
    template: str | None = None,
    examples: Iterable[Example] = (),
    **shared: Unpack[Shared],
) -> CompiledPattern:
    """Reason in numbered steps, then answer. With the setting `samples`, the majority wins.

    With the setting `confidence`, sampling stops once the vote is settled.

    Args:
        template: A strategy for the reasoning. If it holds `{task}`, it is the user's message.
        examples: Worked examples: text, or dicts with `task`, `steps` and `answer`.
    """
    graph = Pattern(
        model=model, state=VoteState, begin=begin, roles=["think"], run_only=True, **shared
    )
    nodes = ChainOfThought(template, checked_examples(examples))
    graph.add_node("think", nodes.think)
    graph.add_node("vote", nodes.vote)

    graph.add_edge(START, "think")
    graph.add_edge("think", "vote", may_end=True)
    graph.add_edge("vote", END)
    return graph.compile()
