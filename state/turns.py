"""A thread's messages as turns: the units that a prompt holds whole, or replaces by notes.

What only a prompt needs is kept in a message's `response_metadata`, so that it neither shows in
a chat nor is lost when a caller passes the messages back in.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolMessage

from mullover.parsing.text import as_text, clip

CALLS = (
    "mullover_calls"  # On an answer or a task: [call, result] for each call that `messages` lacks.
)
CORRECTIONS = "mullover_corrections"  # On a reply: [reply, correction] for each before it.
WITHDRAWN = "mullover_withdrawn"  # On a task: the ids of the interrupts that it left unanswered.
NOTED = "mullover_noted"  # On an answer: the key of the last turn that notes had replaced by then.
REMINDER = "mullover_reminder"  # On a tool's result: text that followed it in the prompt.
WRITTEN = "mullover_written"  # On a call and its result: the call is the text of the reply.

CORRECTION = "Your reply could not be used: {fault}. Reply again, in the format asked for."
_START = HumanMessage("", id="start")  # For results that come before any other message.
_NO_OUTCOME = "(no outcome is known)"
TODAY = "Today is {day:%A}, {day:%Y-%m-%d}."
USED_TOOLS = "(I used tools.)"


@dataclass(frozen=True)
class Turn:
    key: str
    message: BaseMessage | None  # None if only the text of its calls is known.
    results: list[ToolMessage] = field(default_factory=list)
    calls: list[str] = field(default_factory=list)  # As text, one for each result.

    @property
    def corrections(self) -> list[BaseMessage]:
        pairs = self.message.response_metadata.get(CORRECTIONS, ()) if self.message else ()
        return [m for reply, text in pairs for m in (AIMessage(reply), HumanMessage(text))]


def correction(reply: str, fault: str) -> list[BaseMessage]:
    # Providers reject an assistant's message that is empty.
    return [
        AIMessage(clip(reply, 4000) or "(empty)"),
        HumanMessage(CORRECTION.format(fault=clip(fault, 2000))),
    ]


def turns_after(messages: Sequence[BaseMessage], key: str | None) -> tuple[list[Turn], bool]:
    """The turns after the one with `key`, and whether there is one. It reads only that far back."""
    found: list[Turn] = []
    results: list[ToolMessage] = []
    for message in chain(reversed(messages), [_START]):
        if isinstance(message, ToolMessage):
            results.append(message)
            continue
        for turn in reversed(_turns_of(message, results[::-1])):
            if turn.key == key:
                return found[::-1], True
            found += [turn] if turn.key != "start" else []
        results = []
    return found[::-1], False


def _turns_of(message: BaseMessage, results: list[ToolMessage]) -> list[Turn]:
    """A caller's messages may hold a call without its result, or a result without its call."""
    key, by_id = str(message.id), {result.tool_call_id: result for result in results}
    recorded = enumerate(message.response_metadata.get(CALLS, ()))
    turns = [_as_text_only(f"{key} {number}", *call) for number, call in recorded]
    if isinstance(message, AIMessage) and (calls := message.tool_calls):
        answered = [
            by_id.pop(str(call["id"]))
            if call["id"] in by_id
            else ToolMessage("(no result)", tool_call_id=call["id"])
            for call in calls
        ]
        texts = [f"{call['name']}({as_text(call['args'])})" for call in calls]
        turns.append(Turn(key, message, answered, texts))
    elif isinstance(message, AIMessage):
        notes = {CORRECTIONS: message.response_metadata.get(CORRECTIONS, ())}
        turns.append(
            Turn(
                key,
                AIMessage(message.text or "(no answer)", id=message.id, response_metadata=notes),
            )
        )
    elif message.type != "system":
        turns.append(Turn(key, message))
    return turns + [_as_text_only(str(r.id), r.name or "a tool", r.text) for r in by_id.values()]


def _as_text_only(key: str, call: str, result: str) -> Turn:
    return Turn(key, None, [ToolMessage(result, tool_call_id=key)], [call])


def as_prose(turns: Iterable[Turn]) -> list[BaseMessage]:
    """For a request that cannot hold tool calls. Calls in a row become one pair of messages."""
    messages: list[BaseMessage] = []
    lines: list[str] = []
    for turn in [*turns, Turn("", None)]:
        lines += [f"{call} -> {r.text}" for call, r in zip(turn.calls, turn.results, strict=True)]
        if lines and not turn.calls:
            messages += [AIMessage(USED_TOOLS), HumanMessage("\n".join(["Their results:", *lines]))]
            lines = []
        messages += [turn.message] if turn.message and not turn.calls else []
    return messages


def recorded_calls(steps: Iterable[Any], ended: bool = False) -> list[list[str]]:
    """[call, result] for each tool call among a run's steps, in the order of the calls; with
    `ended`, only for those that have an outcome."""
    calls: list[list[str]] = []
    waiting: dict[str, list[str]] = {}
    for step in steps:
        key, text = repr((step["path"], step["data"].get("id"))), str(step["text"])
        if step["kind"] == "action":
            calls.append(waiting.setdefault(key, [text, _NO_OUTCOME]))
        elif step["kind"] == "observation" and key in waiting:
            waiting.pop(key)[1] = text
        elif "edited" in step["data"] and key in waiting:
            waiting[key][0] = step["data"]["edited"]
    return [call for call in calls if not ended or call[1] is not _NO_OUTCOME]
