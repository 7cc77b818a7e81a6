"""What a model needs from the patterns."""

import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Profile:
    """What a model needs from the patterns. `Profile()` gives no help, and suits a large model.

    Attributes:
        tool_calling: False if the model has no native tool calls, or ignores them without an error.
        images: False if it reads only text. A tool's image is then replaced by a note.
        constrained: Prompts are short, and JSON schemas leave its replies little room.
        guarded: It is told to try again after an error, a program's answer must rest on the
            tools, and `auto` keeps to the pattern that measures best for small models.
        greedy: It runs at temperature 0 unless it has its own, and at 0.7 where replies are
            meant to differ.
        examples: For each role, pairs of a request and a reply, which are shown as earlier turns.
    """

    tool_calling: bool = True
    images: bool = True
    constrained: bool = False
    guarded: bool = False
    greedy: bool = False
    examples: Mapping[str, Sequence[tuple[str, str]]] = field(default_factory=dict, repr=False)

    def __post_init__(self) -> None:
        for role, pairs in self.examples.items():
            for pair in pairs:
                if isinstance(pair, str) or [type(text) for text in pair] != [str, str]:
                    raise ValueError(f"An example for {role} is a request and a reply: {pair!r}")

    @classmethod
    def small(cls, **changes: Any) -> "Profile":
        """All the help for a model of a few billion parameters, with `changes` to its fields."""
        helped = cls(
            images=False, constrained=True, guarded=True, greedy=True, examples=_examples()
        )
        return replace(helped, **changes)


@cache
def _examples() -> dict[str, list[tuple[str, str]]]:
    roles = tomllib.loads(Path(__file__).with_name("examples.toml").read_text("utf-8"))
    roles["planner"] = roles["programmer"]
    return {role: [(t["request"], t["reply"]) for t in turns] for role, turns in roles.items()}
