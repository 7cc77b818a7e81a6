"""What a reply asks for: calls that have been checked, or an answer."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from typing_extensions import TypedDict

from mullover.parsing.calls.by_name import Signature, Signatures
from mullover.parsing.errors import FormatError, TruncatedError
from mullover.parsing.labels import leads_in
from mullover.parsing.lenient_json import Reader, locate_object, read_value, unfenced
from mullover.parsing.schemas.signatures import parameters
from mullover.parsing.text import as_text, clip

NOTHING = {"", "none", "null", "n/a", "no", "no action", "no tool", "{}", "()", "无"}
FINISH = {"finish", "final answer", "final_answer", "answer", "完成", "结束", "最终答案"}
ARGUMENT_KEYS = ("args", "arguments", "action_input", "parameters", "params", "tool_input", "input")


class CheckedCall(TypedDict):
    id: str
    name: str
    args: dict[str, Any]
    fault: str  # Why it must not run, if so.


@dataclass
class Move:
    thought: str = ""
    calls: list[CheckedCall] = field(default_factory=list)
    answer: str | None = None
    left_out: str = ""  # Text after a call, which may rest on a result that the model made up.


def answered(thought: str, answer: Any) -> Move:
    if answer is None or not as_text(answer).strip():
        raise FormatError("the answer is empty")
    return Move(thought, answer=as_text(answer).strip())


def checked(
    tools: Signatures,
    name: str,
    read: Callable[[Signature], dict[str, Any]],
    id_: str | None = None,
) -> CheckedCall:
    """A call whose arguments fit its tool, or one that says why it must not run."""
    try:
        tool = tools.find(name)
    except FormatError as fault:
        # Providers reject a history in which a tool's name has other characters.
        safe = re.sub(r"[^\w-]", "_", name[:64], flags=re.A) or "unnamed"
        return CheckedCall(id=id_ or "", name=safe, args={}, fault=str(fault))
    try:
        return CheckedCall(
            id=id_ or "", name=tool.name, args=tool.parameters.fit(read(tool)), fault=""
        )
    except FormatError as fault:
        why = f"the input for {tool.name}({parameters(tool.parameters.schema)}) is wrong: {fault}"
        return CheckedCall(id=id_ or "", name=tool.name, args={}, fault=why)


def from_value(value: Any, tool: Signature) -> dict[str, Any]:
    """Arguments from a JSON value: an object, or the one value of a tool that takes one."""
    if isinstance(value, str) and value.lstrip().startswith("{"):
        value = read_value(value)  # Encoded twice.
    if isinstance(value, dict):
        return value
    if value is None or (not tool.parameters.required and as_text(value).lower() in NOTHING):
        return {}
    if (name := tool.parameters.sole()) and value != "":
        return {name: value}
    raise FormatError(f"it must be a JSON object, not {clip(as_text(value), 100)!r}")


def from_json(arguments: Any, tool: Signature) -> dict[str, Any]:
    if isinstance(arguments, str):
        arguments = read_value(unfenced(arguments)) if arguments.strip() else None
    return from_value(arguments, tool)


def from_call_syntax(reader: Reader, tool: Signature) -> dict[str, Any]:
    positional, named = reader.call_arguments()
    if len(positional) == 1 and not named and isinstance(positional[0], dict):
        return positional[0]
    names = list(tool.parameters.properties)
    if len(positional) > len(names) or named.keys() & names[: len(positional)]:
        raise FormatError("it has too many values")
    return dict(zip(names, positional, strict=False)) | named


def from_bare_text(text: str, tool: Signature) -> dict[str, Any]:
    """Arguments from input that is no JSON object."""
    keyword = re.match(r"(\w++) ?=(?!=)", text)
    if keyword and keyword[1] in tool.parameters.properties:
        return from_call_syntax(Reader(f"({text})"), tool)
    if text.startswith(('"', "'", "“")):
        try:
            return from_value(read_value(text), tool)
        except FormatError as fault:
            # Otherwise the quotes are part of the text, as in: "Revenge" single.
            if isinstance(fault, TruncatedError) and not text.startswith("'"):
                raise
    return from_value(text, tool)


def from_first_object(text: str, tools: Signatures, *keys: str) -> Move:
    """The first step counts, since a later one rests on a result that the model made up."""
    step, place = locate_object(text, *keys, first=True)
    move, before = from_object(step, tools), re.sub(r"(?<!`)`++\w*+\s*+\Z", "", text[: place.start])
    if move.calls and leads_in(before):
        raise FormatError("it may only show a call; to make one, write the JSON alone")
    if move.calls:
        move.thought = "\n".join(filter(None, [before.strip(), move.thought]))
        move.left_out = text[place.stop :].strip("` \r\n")
    return move


def from_object(step: dict[str, Any], tools: Signatures) -> Move:
    """One step as JSON, under any of the key names that models know."""
    thought = as_text(step.get("thought") or "")
    listed = step.get("tool_calls") or step.get("calls") or step.get("actions")
    calls = []
    for item in listed if isinstance(listed, list) else [step]:
        if not isinstance(item, dict):
            raise FormatError("a call must be a JSON object")
        for key in ("function", "action"):
            item = item[key] if isinstance(item.get(key), dict) else item
        name = as_text(
            item.get("tool")
            or item.get("action")
            or item.get("name")
            or item.get("tool_name")
            or ""
        )
        value = next((item[key] for key in ARGUMENT_KEYS if key in item), None)
        if name.lower() in FINISH and not tools.match(name):
            value = item.get("answer", value)
            if isinstance(value, dict) and value.keys() == {"answer"}:
                value = value["answer"]
            step = {"answer": value} | step
        elif name.lower() not in NOTHING:
            calls.append(checked(tools, name, partial(from_value, value)))
    if calls:
        return Move(thought, calls)
    if not step.keys() & {"answer", "final_answer"}:
        raise FormatError('it has neither "tool" nor "answer"')
    return answered(thought, step.get("answer", step.get("final_answer")))
