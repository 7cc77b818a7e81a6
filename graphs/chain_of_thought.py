"""Chain of thought (Wei et al., 2022), with a vote over samples (Wang et al., 2022)."""

from collections.abc import Iterable

from langgraph.graph import END, START
from langgraph.store.base import BaseStore

from mullover.nodes.chain_of_thought import ChainOfThought, begin
from mullover.parsing.schemas.typed import OutputType
from mullover.runtime.graph.compiled import CompiledPattern
from mullover.runtime.graph.options import Middleware, SettingsLike
from mullover.runtime.model_calls.model import ModelLike
from mullover.runtime.pattern import Checkpointer, Pattern
from mullover.state.examples import Example, checked_examples
from mullover.state.tally import VoteState


def chain_of_thought(
    model: ModelLike = None,
    *,
    template: str | None = None,
    examples: Iterable[Example] = (),
    middleware: Iterable[Middleware] = (),
    output_type: OutputType = None,
    settings: SettingsLike = None,
    checkpointer: Checkpointer = None,
    store: BaseStore | None = None,
) -> CompiledPattern:
    """Reason in numbered steps, then answer. With the setting `samples`, the majority wins.

    With the setting `confidence`, sampling stops once the vote is settled.

    Args:
        template: A strategy for the reasoning. If it holds `{task}`, it is the user's message.
        examples: Worked examples: text, or dicts with `task`, `steps` and `answer`.

    The other arguments are those of `Pattern`.
    """
    graph = Pattern(
        "cot",
        model,
        state=VoteState,
        begin=begin,
        middleware=middleware,
        output_type=output_type,
        settings=settings,
        roles=["think"],
        run_only=True,
    )
    nodes = ChainOfThought(template, checked_examples(examples))
    graph.add_node("think", nodes.think)
    graph.add_node("vote", nodes.vote)

    graph.add_edge(START, "think")
    graph.add_edge("think", "vote", may_end=True)
    graph.add_edge("vote", END)
    return graph.compile(checkpointer, store=store)
