"""A graph's conversation as a prompt shows it: notes in place of its oldest turns."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple, cast

from langchain_core.messages import BaseMessage, HumanMessage, ToolMessage
from typing_extensions import TypedDict

from mullover.runtime.context.results import Results
from mullover.state.message_index import starts_with
from mullover.state.turns import REMINDER, Turn, turns_after

NOTES = "Notes on what came before, which is no longer shown:"
INDEX = "Its results are kept, and read_result gives any of them by its id:"


class Notes(TypedDict):
    text: str
    index: list[str]  # A line for each result that they replace, with its id.


class Compaction(TypedDict):
    notes: Notes
    upto: str | None  # The key of the last turn that the notes replace.
    task: str | None  # The id of a task among those turns, which is still shown.
    cuts: dict[str, int]  # By a turn's key, the characters shown of each of its results.


def no_notes() -> Notes:
    return Notes(text="", index=[])


def notes_text(notes: Notes) -> str:
    parts = [NOTES, notes["text"], *([INDEX, *notes["index"]] if notes["index"] else [])]
    return "\n".join(parts) if notes["text"] or notes["index"] else ""


class Reading(NamedTuple):
    """The latest result of `Conversation.read`, which the next call only has to add to."""

    messages: list[BaseMessage]
    compaction: Compaction | None
    in_force: Compaction
    turns: list[Turn]

    def continues_as(self, messages: list[BaseMessage], compaction: Compaction | None) -> bool:
        count = len(self.messages)
        ends_a_turn = all(message.type != "tool" for message in messages[count : count + 1])
        return (
            starts_with(messages, self.messages) and ends_a_turn and compaction == self.compaction
        )


class Conversation:
    """Between compactions its turns are only appended to, so that prompt caches hit."""

    def __init__(
        self,
        state: Mapping[str, Any],
        changed: dict[str, Any],
        results: Results,
        limit: int,
        readings: list[Reading],
    ) -> None:
        self._messages: list[BaseMessage] = state["messages"]
        self._saved: Compaction | None = state.get("compaction") or None
        self._changed, self._results, self._limit = changed, results, limit
        self._readings = readings
        self._asked = asked = self._messages[state["asked_at"] : state["asked_at"] + 1]
        self.task_key = str(asked[0].id) if asked else ""

    def read(self) -> tuple[Compaction, list[Turn]]:
        """The compaction in force, and the turns that it leaves."""
        compaction = cast(Compaction | None, dict(self._changed) or self._saved)
        last, messages = self._readings[-1] if self._readings else None, self._messages
        if last and last.continues_as(messages, compaction):
            new, _ = turns_after(messages[len(last.messages) :], None)
            in_force, turns = last.in_force, last.turns
        else:
            new, found = turns_after(messages, compaction and compaction["upto"])
            in_force, turns = Compaction(notes=no_notes(), upto=None, task=None, cuts={}), []
            if compaction and (found or not compaction["upto"]):  # Else messages were removed.
                in_force = compaction
        turns = [*turns, *(self._shown(turn, in_force["cuts"]) for turn in new)]
        self._readings[:] = [Reading(list(messages), compaction, in_force, turns)]
        return in_force, list(turns)

    def replace(self, compaction: Compaction) -> None:
        self._changed.update(compaction)

    def text_of(self, id_: str) -> str:
        return "".join(str(message.text) for message in self._found(id_))

    def _found(self, id_: str) -> list[BaseMessage]:
        """The message with this id, which is most often the task's."""
        messages = self._asked if id_ == self.task_key else self._messages
        return [message for message in messages if message.id == id_]

    def around_task(self) -> tuple[list[Turn], list[Turn]]:
        """What a prompt has before the task, and after it."""
        compaction, turns = self.read()
        if text := notes_text(compaction["notes"]):
            turns.insert(0, Turn("notes", HumanMessage(text)))
        if id_ := compaction["task"]:
            turns[:0] = [Turn(id_, m) for m in self._found(id_)]
        keys = [turn.key for turn in turns]
        at = keys.index(self.task_key) if self.task_key in keys else len(turns)
        return turns[:at], turns[at + 1 :]

    def _shown(self, turn: Turn, cuts: Mapping[str, int]) -> Turn:
        if not turn.results:
            return turn
        results = [self._result(result, cuts.get(turn.key)) for result in turn.results]
        calls = [self._results.shown(call, self._limit) for call in turn.calls]
        return replace(turn, results=results, calls=calls)

    def _result(self, result: ToolMessage, cut: int | None) -> ToolMessage:
        text = shown = str(result.text)
        # Ours are cut when they are made, with room for the notes that follow; a caller's are not.
        if len(text) > (cut or self._limit + 1000):
            shown = self._results.shown(text, cut or self._limit)
        shown += result.response_metadata.get(REMINDER, "")
        return result if shown == text else result.model_copy(update={"content": shown})
