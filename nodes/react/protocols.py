"""The ways to ask a model for a step. Each writes the run so far its own way, and reads a reply."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from mullover.models.traits import Traits
from mullover.parsing.calls import moves
from mullover.parsing.calls.labelled import read_labelled
from mullover.parsing.calls.leaked import bare_calls, may_be_call, tagged_calls
from mullover.parsing.calls.markup import find_markup
from mullover.parsing.calls.moves import Move
from mullover.parsing.errors import CUT_OFF, EMPTY, FormatError, TruncatedError
from mullover.parsing.labels import find_labels, unwrapped
from mullover.parsing.lenient_json import unfenced
from mullover.parsing.text import as_text
from mullover.runtime.run import (
    Reply,
    Tools,
)
from mullover.state import schemas

Calls = Sequence[Mapping[str, Any]]  # Each has a name and args.
_STEP_KEYS = ("tool", "action", "name", "tool_calls", "calls", "actions", "answer", "final_answer")
CALL_OR_ANSWER = (
    "it has what may be a tool call as text, and nothing was run. To run the tool, make the call "
    "itself, with no text beside it. If you only meant to show it, give the same reply again, and "
    "it will be your answer"
)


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

    def schema(self, usable: Mapping[str, Any]) -> dict[str, Any] | None:
        return None

    def write_calls(self, number: int, thought: str, calls: Calls) -> str:
        lines = [f"Action: {c['name']}\nAction Input: {as_text(c['args'])}" for c in calls]
        return self._thought("Thought", thought) + "\n".join(lines)

    def write_answer(self, number: int, thought: str, answer: str) -> str:
        return f"{self._thought('Thought', thought)}Final Answer: {answer}"

    def write_observation(self, number: int, text: str) -> str:
        return f"Observation: {text}"

    def read(self, reply: Reply, asked: bool = False) -> Move:
        """Raises FormatError unless the reply holds an answer, or a call that can be answered.

        Once the model has been `asked` whether it meant a call, text that may be one is an answer.
        """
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
        move = None if labelled and not self.native else tagged_calls(reply.text, self.tools)
        move = move or self._read_text(reply.text)
        if reply.cut and not move.calls:
            raise FormatError(CUT_OFF)
        if move.answer and not asked and self._may_be_call(move.answer):
            raise FormatError(CALL_OR_ANSWER)
        if move.calls and all(call["fault"] for call in move.calls):
            raise FormatError("; ".join(call["fault"] for call in move.calls))
        return move

    def _read_text(self, text: str) -> Move:
        if find_labels(text):
            return read_labelled(text, self.tools, verbatim=isinstance(self, Brackets))
        if text.startswith(("{", "```json")):
            return self._read_object(text)
        return self._in_another_form(text) or read_labelled(text, self.tools)

    def _read_object(self, text: str) -> Move:
        return moves.from_first_object(text, self.tools, *_STEP_KEYS)

    def _in_another_form(self, text: str) -> Move | None:
        text = unfenced(text)
        return tagged_calls(text, self.tools) or bare_calls(text, self.tools)

    def _may_be_call(self, answer: str) -> bool:
        return bool((markup := find_markup(answer)) and markup.exact)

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

    def schema(self, usable: Mapping[str, Any]) -> dict[str, Any]:
        def option(**fields: Any) -> dict[str, Any]:
            thought = schemas.text(300 if self.constrained else None)
            return schemas.closed(**({"thought": thought} if self.thoughts else {}), **fields)

        options = [
            option(tool={"const": name}, args=tool.parameters.closed_schema())
            for name, tool in usable.items()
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
        if text.startswith("[") and (move := bare_calls(text, self.tools)):
            return move
        if not text.startswith("{") and any(x.kind != "thought" for x in find_labels(text)):
            return read_labelled(text, self.tools)
        try:
            return self._read_object(text)
        except TruncatedError:
            raise
        except FormatError:
            if move := self._in_another_form(text):
                return move
            raise


class Native(Protocol):
    """The provider's own tool calls."""

    native = True
    stop = ()

    def instructions(self) -> str:
        return "" if self.thoughts else "Call tools without any text beside the calls."

    def _read_text(self, text: str) -> Move:
        # A small model is told to begin with its call, and often leaves out the tags.
        if self.profile.constrained and (move := bare_calls(text, self.tools)):
            return move
        # A model that was offered tools may still write the labels that it was trained on.
        labels = find_labels(step := unwrapped(text).strip())
        if labels and not labels[0].start and (labels[0].kind != "answer" or len(labels) == 1):
            with suppress(FormatError):
                if (move := read_labelled(step, self.tools)).answer:
                    return move
        return Move(answer=text)

    def _may_be_call(self, answer: str) -> bool:
        return may_be_call(answer, self.tools)


PROTOCOLS = {"native": Native, "json": Json, "text": Protocol, "brackets": Brackets}


def choose(name: str, tools: Tools, thoughts: bool, traits: Traits) -> Protocol:
    if name == "auto" and tools and not traits.calls_tools:
        # JSON is the surer of the two, but only where we can ask the server to enforce it.
        name = "json" if traits.provider is not None else "text"
    return PROTOCOLS.get(name, Native)(tools, thoughts, traits)
