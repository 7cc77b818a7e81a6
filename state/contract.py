"""The input, the result and the working state that all patterns share."""

import math
from collections.abc import Sequence
from numbers import Real
from typing import Annotated, Any, Literal, NamedTuple

from langchain_core.messages import AnyMessage, BaseMessage
from langgraph.channels import EphemeralValue
from typing_extensions import TypedDict

from mullover.parsing.text import plain
from mullover.state.attachments import attachments_of
from mullover.state.channels import (
    Flag,
    LastWrite,
    LatestUsage,
    Nullable,
    delta,
    extend,
    merge,
    merge_messages,
)
from mullover.state.costs import add_to_model, total_cost, with_costs

Status = Literal["done", "exhausted", "failed", "running"]
Update = dict[str, Any]

ATTACHED = "Respond to what is attached."  # The task of a message that has no text.


class Step(TypedDict):
    kind: str
    text: str
    path: list[str]
    data: dict[str, Any]


class Usage(TypedDict):
    model_calls: int
    input_tokens: int
    output_tokens: int
    cached_tokens: int  # Those of the input that the provider read from its cache.
    cost: float | None  # US dollars, or None if any model's price is unknown.
    seconds: float
    tool_calls: dict[str, int]
    parts: dict[str, dict[str, int]]  # Calls and tokens by path and role: "attempt 1 / reason".
    models: dict[str, dict[str, Any]]  # Calls, tokens and cost by the model's name.


class Verdict(NamedTuple):
    """What a judge says about an answer.

    Args:
        score: From 0 to 1. The answer passes at `pass_score` or above.
        feedback: What the next attempt should know.
    """

    score: float
    feedback: str = ""


def no_usage() -> Usage:
    return Usage(
        model_calls=0,
        input_tokens=0,
        output_tokens=0,
        cached_tokens=0,
        cost=0.0,
        seconds=0,
        tool_calls={},
        parts={},
        models={},
    )


def add_usage(usage: Usage, more: dict[str, Any]) -> Usage:
    """Add counts. Seconds are a reading of one clock, so the later one stands."""
    usage = with_costs(usage)
    models = add_to_model(usage["models"], more)
    parts, tool_calls = usage["parts"], usage["tool_calls"]
    for name, count in more.get("tool_calls", {}).items():
        tool_calls = tool_calls | {name: tool_calls.get(name, 0) + count}
    if part := more.get("part"):
        before = parts.get(part, {})
        keys = ("model_calls", "input_tokens", "output_tokens")
        parts = parts | {part: {key: before.get(key, 0) + more.get(key, 0) for key in keys}}
    return Usage(
        model_calls=usage["model_calls"] + more.get("model_calls", 0),
        input_tokens=usage["input_tokens"] + more.get("input_tokens", 0),
        output_tokens=usage["output_tokens"] + more.get("output_tokens", 0),
        cached_tokens=usage["cached_tokens"] + more.get("cached_tokens", 0),
        cost=total_cost(models),
        seconds=max(usage["seconds"], more.get("seconds", 0)),
        tool_calls=tool_calls,
        parts=parts,
        models=models,
    )


Messages = Annotated[list[AnyMessage], delta(merge_messages)]


class Input(TypedDict, total=False):
    """The keys that every pattern takes."""

    # Ephemeral, or an input with a wrong key would answer the thread's last task again.
    task: Annotated[str, EphemeralValue]
    messages: Messages


class Result(TypedDict):
    """The keys that every pattern gives."""

    answer: Annotated[str, LastWrite]
    status: Annotated[Status, LastWrite]
    reason: Annotated[str, LastWrite]
    checked: Annotated[bool, Flag]  # Whether a judge or exact rules passed this very answer.
    confidence: Annotated[float | None, Nullable]  # That of the vote which chose this answer.
    steps: Annotated[list[Step], delta(extend)]
    usage: Annotated[Usage, LatestUsage]
    messages: Messages
    output: Annotated[Any, LastWrite]


class State(Result):
    """The keys that every pattern keeps. A pattern's own state is a subclass that adds more."""

    task: Annotated[str, EphemeralValue]
    # No key here has a bare type, so that a subclass which declares it again can be told.
    goal: Annotated[str, LastWrite]  # The task, kept for the whole run.
    results: Annotated[dict[str, Any], delta(merge)]  # The thread's long results, by id.
    compaction: Annotated[dict[str, Any], delta(merge)]  # Notes in place of the oldest turns.
    origin: Annotated[str, LastWrite]  # The id of the run's first checkpoint.
    asked_at: Annotated[int, LastWrite]  # Where the task stands in `messages`.
    # The run's own settings: LangGraph does not save the context.
    settings: Annotated[dict[str, Any], LastWrite]
    # Where `answer` came from, and the tool calls made by then.
    kept_answer: Annotated[dict[str, Any], LastWrite]
    # Outcomes of calls that must not be repeated, and under `write/` the events of the ledger.
    once: Annotated[dict[str, Any], delta(merge)]


# No node sets these.
RUNTIME_KEYS = frozenset({"results", "compaction", "origin", "asked_at", "once"})


def last_question(messages: Sequence[BaseMessage]) -> str:
    """The task that the last message sets, if it is the user's."""
    if not messages or messages[-1].type != "human":
        return ""
    text = str(plain(str(messages[-1].text)))
    return ATTACHED if not text.strip() and attachments_of(messages[-1]) else text


def read_task(task: object, messages: Sequence[BaseMessage]) -> str:
    """The task's text: `task`, else the last message if it is the user's."""
    if task is None or (isinstance(task, str) and not task.strip()):
        task = last_question(messages)
    if not isinstance(task, str) or not task.strip():
        raise ValueError(
            'The input needs "task" (text that is not empty), or "messages" that end with '
            "one from the user."
        )
    return str(plain(task))


def checked_score(score: Any, source: str) -> float:
    score = score.item() if hasattr(score, "item") else score  # numpy's numbers and bools
    if not isinstance(score, Real) or math.isnan(score) or not 0 <= float(score) <= 1:
        raise ValueError(f"{source} must give a score from 0 to 1, not {score!r}.")
    return float(score)
