"""Results that one request quotes, such as those of a plan's steps."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from mullover.runtime.context.conversation import Notes, no_notes, notes_text


class Entry(NamedTuple):
    """Something that notes can replace."""

    label: str
    text: str
    is_result: bool = True  # Whether it gets an id.
    stays: bool = False  # Whether it must be shown as it is.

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
    def __init__(self) -> None:
        self.sections: dict[str, Section] = {}

    def text(self, name: str, entries: Sequence[Entry]) -> str:
        """The list of this name, with notes in place of its oldest entries if room is short."""
        section = self.sections.setdefault(name, Section(entries))
        section.entries = entries
        shown = set(map(id, section.replaceable))
        lines = [str(entry) for entry in entries if entry.stays or id(entry) in shown]
        return "\n".join(filter(None, [notes_text(section.notes), *lines]))
