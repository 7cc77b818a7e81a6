"""Results that one request quotes, such as those of a plan's steps."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from langchain_core.messages import BaseMessage

from mullover.runtime.context.conversation import Notes, no_notes, notes_text


class Entry(NamedTuple):
    """Something that a prompt quotes, and that notes can replace unless it `stays`. If it
    `is_result`, it can then be read by id."""

    label: str
    text: str
    is_result: bool = True
    stays: bool = False

    def __str__(self) -> str:
        return f"{self.label} -> {self.text}" if self.is_result else f"{self.label}: {self.text}"


@dataclass
class Section:
    entries: Sequence[Entry]
    notes: Notes = field(default_factory=no_notes)
    replaced: int = 0  # How many of those that need not stay.

    @property
    def replaceable(self) -> list[Entry]:
        return [entry for entry in self.entries if not entry.stays][self.replaced :]


class Excerpts:
    """The lists of `Entry` that one question quotes."""

    def __init__(self) -> None:
        self.sections: dict[str, Section] = {}

    def text(self, name: str, entries: Sequence[Entry]) -> str:
        """The list of this name, with notes in place of its oldest entries if room is short."""
        section = self.sections.setdefault(name, Section(entries))
        section.entries = entries
        shown = set(map(id, section.replaceable))
        lines = [str(entry) for entry in entries if entry.stays or id(entry) in shown]
        return "\n".join(filter(None, [notes_text(section.notes), *lines]))


class Quotation:
    """Results in a nested graph's task. The task holds them as text, which any graph can read;
    our prompts show notes in their place if room is short."""

    def __init__(self, entries: Sequence[Entry]) -> None:
        self._entries, self.excerpts = entries, Excerpts()
        self.given = self.text()  # As the task has it.

    def text(self) -> str:
        return self.excerpts.text("", self._entries)

    def shortened(self, message: BaseMessage) -> BaseMessage:
        if not self.excerpts.sections[""].replaced or self.given not in message.text:
            return message
        now = self.text()

        def swapped(part: Any) -> Any:
            if isinstance(part, list):
                return list(map(swapped, part))
            if isinstance(part, dict) and "text" in part:
                return part | {"text": swapped(part["text"])}
            return part.replace(self.given, now) if isinstance(part, str) else part

        return message.model_copy(update={"content": swapped(message.content)})
