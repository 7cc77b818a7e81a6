"""The ways to ask a model for a step. Each writes the run so far its own way, and reads a reply."""

import json
from collections.abc import Container, Mapping, Sequence
from functools import partial
from typing import Any

from mullover.models.traits import Traits
from mullover.parsing.calls import moves
from mullover.parsing.calls.labelled import read_labelled
from mullover.parsing.calls.leaked import leaked_calls, tagged_calls
from mullover.parsing.calls.moves import Move
from mullover.parsing.errors import CUT_OFF, EMPTY, FormatError, TruncatedError
from mullover.parsing.labels import find_labels, shows_example
from mullover.parsing.lenient_json import find_object
from mullover.parsing.text import as_text
from mullover.runtime.run import (
    Reply,
    Tools,
)
from mullover.state import schemas

Calls = Sequence[Mapping[str, Any]]  # Each has a name and args.
_STEP_KEYS = ("tool", "action", "name", "tool_calls", "calls", "actions", "answer", "final_answer")


class Protocol:
    """Labelled text, the form that every model can write. The others say how they differ."""

    native = False
    stop: Sequence[str] = ("\nObservation:",)

    def __init__(self, tools: Tools, thoughts: bool, traits: Traits) -> None:
        self.tools, self.thoughts, self.profile = tools, thoughts, traits.profile

    @property
    def constrained(self) -> bool:
        """Whether a schema allows only one call a turn, and the tools stand beside the task."""
        return False

    def instructions(self) -> str:
        thought = "Thought: what you know, and what is still missing\n" if self.thoughts else ""
        return (
            f"Tools:\n{self.tools.listing}\n\nTo use a tool, write this and then stop:\n{thought}"
            "Action: the tool's name\nAction Input: its arguments, as a JSON object\n\n"
            "You are then given the Observation. When you can answer, write:\n"
            f"{thought}Final Answer: the answer"
        )

    def how_to_answer(self) -> str:
        """In place of `instructions`, where there are no tools."""
        return "" if self.native else f"Reply in this form:\n{self.write_answer(1, '...', '...')}"

    def schema(self, usable: Container[str]) -> dict[str, Any] | None:
        return None

    def write_calls(self, number: int, thought: str, calls: Calls) -> str:
        lines = [f"Action: {c['name']}\nAction Input: {as_text(c['args'])}" for c in calls]
        return self._thought("Thought", thought) + "\n".join(lines)

    def write_answer(self, number: int, thought: str, answer: str) -> str:
        return f"{self._thought('Thought', thought)}Final Answer: {answer}"

    def write_observation(self, number: int, text: str) -> str:
        return f"Observation: {text}"

    def read(self, reply: Reply) -> Move:
        """Raises FormatError unless the reply holds an answer, or a call that can be answered."""
        if reply.blocked or (reply.cut and not self._ran_on(reply)):
            raise FormatError(reply.cut)
        if reply.calls:
            read = moves.from_json
            calls = [
                moves.checked(self.tools, call.name, partial(read, call.arguments), call.id)
                for call in reply.calls
            ]
            return Move(reply.text, calls)
        if not reply.text:
            raise FormatError(EMPTY)
        labelled = any(x.kind in ("input", "answer") for x in find_labels(reply.text))
        move = None if labelled else tagged_calls(reply.text, self.tools)
        move = move or self._read_text(reply.text)
        move = tagged_calls(move.answer or "", self.tools) or move
        if reply.cut and not move.calls:
            raise FormatError(CUT_OFF)
        if move.calls and all(call["fault"] for call in move.calls):
            raise FormatError("; ".join(call["fault"] for call in move.calls))
        return move

    def _read_text(self, text: str) -> Move:
        if find_labels(text):
            return read_labelled(text, self.tools, verbatim=isinstance(self, Brackets))
        if text.startswith(("{", "```json")):
            return self._read_object(text)
        return leaked_calls(text, self.tools) or read_labelled(text, self.tools)

    def _read_object(self, text: str) -> Move:
        # The first step counts, since a later one rests on a result that the model made up.
        shown = shows_example(text.partition("{")[0].removesuffix("```json\n"))
        move = moves.from_object(find_object(text, *_STEP_KEYS, first=not shown), self.tools)
        if shown and move.calls:
            raise FormatError("it shows a call as an example; to make one, write the JSON alone")
        return move

    def _ran_on(self, reply: Reply) -> bool:
        """Where `stop` is refused, a model may invent observations until the token limit."""
        return bool(self.stop) and any(x.kind == "observation" for x in find_labels(reply.text))

    def _thought(self, label: str, thought: str) -> str:
        return f"{label}: {thought}\n" if self.thoughts and thought else ""


class Brackets(Protocol):
    """The paper's form."""

    stop = ("\nObservation:", "\nObservation ")

    def instructions(self) -> str:
        thought = "Thought 1: what you know, and what is still missing\n" if self.thoughts else ""
        return (
            f"Tools:\n{self.tools.listing}\n\nWrite one numbered step, and then stop:\n{thought}"
            "Action 1: tool[input]\n\nThe input is plain text, or a JSON object if the tool needs "
            "several arguments. You are then given the Observation. When you can answer, your "
            "action is Finish[answer]."
        )

    def write_calls(self, number: int, thought: str, calls: Calls) -> str:
        lines = []
        for call in calls:
            tool = self.tools.match(call["name"])
            alone = len(call["args"]) == 1 and (not tool or tool.parameters.sole() in call["args"])
            value = next(iter(call["args"].values())) if alone else call["args"] or ""
            lines.append(f"Action {number}: {call['name']}[{as_text(value)}]")
        return self._thought(f"Thought {number}", thought) + "\n".join(lines)

    def write_answer(self, number: int, thought: str, answer: str) -> str:
        return f"{self._thought(f'Thought {number}', thought)}Action {number}: Finish[{answer}]"

    def write_observation(self, number: int, text: str) -> str:
        return f"Observation {number}: {text}"


class Json(Protocol):
    """One object a step, under a schema with an alternative for each tool and one to answer."""

    stop = ()

    @property
    def constrained(self) -> bool:
        return self.profile.constrained

    def instructions(self) -> str:
        use = self.write_calls(0, "...", [{"name": "NAME", "args": {}}])
        form = f"Reply with one JSON object. To use a tool: {use}\nTo answer: "
        form += self.write_answer(0, "...", "...")
        return form if self.constrained else f"Tools:\n{self.tools.listing}\n\n{form}"

    def schema(self, usable: Container[str]) -> dict[str, Any]:
        def option(**fields: Any) -> dict[str, Any]:
            thought = schemas.text(300 if self.constrained else None)
            return schemas.closed(**({"thought": thought} if self.thoughts else {}), **fields)

        options = [
            option(tool={"const": name}, args=tool.parameters.closed_schema())
            for name, tool in self.tools.items()
            if name in usable
        ]
        return {"type": "object", "anyOf": [*options, option(answer=schemas.text())]}

    def write_calls(self, number: int, thought: str, calls: Calls) -> str:
        listed = [{"tool": call["name"], "args": call["args"]} for call in calls]
        return self._object(thought, listed[0] if len(listed) == 1 else {"calls": listed})

    def write_answer(self, number: int, thought: str, answer: str) -> str:
        return self._object(thought, {"answer": answer})

    def _object(self, thought: str, fields: dict[str, Any]) -> str:
        step = {"thought": thought, **fields} if self.thoughts else fields
        return json.dumps(step, ensure_ascii=False)

    def _read_text(self, text: str) -> Move:
        if not text.startswith("{") and any(x.kind != "thought" for x in find_labels(text)):
            return read_labelled(text, self.tools)
        try:
            return self._read_object(text)
        except TruncatedError:
            raise
        except FormatError:
            if move := leaked_calls(text, self.tools):
                return move
            raise


class Native(Protocol):
    """The provider's own tool calls."""

    native = True
    stop = ()

    def instructions(self) -> str:
        return "" if self.thoughts else "Call tools without any text beside the calls."

    def _read_text(self, text: str) -> Move:
        return leaked_calls(text, self.tools) or Move(answer=text)


PROTOCOLS = {"native": Native, "json": Json, "text": Protocol, "brackets": Brackets}


def choose(name: str, tools: Tools, thoughts: bool, traits: Traits) -> Protocol:
    if name == "auto" and tools and not traits.calls_tools:
        # JSON is the surer of the two, but only where we can ask the server to enforce it.
        name = "json" if traits.provider is not None else "text"
    return PROTOCOLS.get(name, Native)(tools, thoughts, traits)
