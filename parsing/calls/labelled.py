"""Reading a step that is written with labels: `Action:` and `Action Input:`, or `Search[x]`."""

import re
from functools import partial
from typing import Any

from mullover.parsing.calls import moves
from mullover.parsing.calls.by_name import Signature, Signatures
from mullover.parsing.calls.moves import CheckedCall, Move
from mullover.parsing.errors import FormatError, TruncatedError
from mullover.parsing.labels import Label, find_labels, unwrapped
from mullover.parsing.lenient_json import Reader, read_value, unfenced

_NAME = re.compile(
    r"[\s`*\"'“]*+(final answer|no action|no tool|n/a|[\w.\-]*+)[`*\"'”]*+[ \t]*+", re.I
)
_RUN_ON_INPUT = re.compile(r"[,，;]?[ \t]*+(?:action input|行动输入)[:：]", re.I)
_OBJECT = re.compile(r"\s*+(?:```\w*+|`)?\s*+(?=\{)")
_STOP_STUB = re.compile(r"\n[ \t*]*+(?:O(?:b(?:s\w*+)?)?|观察?)?[ \d*]*+\Z")


def read_labelled(reply: str, tools: Signatures, *, verbatim: bool = False) -> Move:
    """`verbatim` passes what is between brackets as it is written."""
    reply = unwrapped(reply)
    labels = find_labels(reply)
    ends = [label.start for label in labels[1:]] + [len(reply)]
    thoughts = [reply[: labels[0].start].strip() if labels else ""]
    calls: list[CheckedCall] = []
    answer, resume_at, left_out = None, 0, list[str]()
    for index, label in enumerate(labels):
        if label.start < resume_at or label.kind == "input":
            continue  # Inside the input of the action before.
        if calls and label.kind != "action":
            left_out.append(reply[label.start :] if label.text(reply) else "")
            break
        if label.kind == "thought":
            thoughts.append(label.text(reply, ends[index]))
        elif label.kind == "answer":
            answer = moves.answered("", label.text(reply)).answer
            break
        elif label.kind == "action":
            given = labels[index + 1 : index + 2]
            given = given if given and given[0].kind == "input" else []
            end = ends[index + len(given)]
            step, resume_at = _action(reply, label, given, ends[index], end, tools, verbatim)
            calls += step.calls
            left_out.append(step.left_out)
            answer = None if calls else step.answer
            if answer or any(call["fault"] for call in step.calls):
                left_out.append(reply[resume_at:] if calls else "")
                break
    if not calls and answer is None:
        raise FormatError("it has neither an Action nor a final answer")
    rest = (_STOP_STUB.sub("", text.rstrip()).strip("`*.。 \r\n") for text in left_out)
    return Move("\n".join(filter(None, thoughts)), calls, answer, "\n".join(filter(None, rest)))


def _action(
    reply: str,
    label: Label,
    given: list[Label],
    own_end: int,
    end: int,
    tools: Signatures,
    raw: bool,
) -> tuple[Move, int]:
    """One action, and where its text ends."""
    if _OBJECT.match(reply, label.end, own_end):
        return moves.from_first_object(reply[label.end : own_end], tools), end
    head = _NAME.match(reply, label.end, own_end)
    assert head is not None
    name, at = head[1].rstrip("."), head.end()
    for known in sorted(tools, key=len):  # A name with a space, say, is more than one word.
        if len(known) > len(head[1]) and reply.startswith(known, head.start(1), own_end):
            name, at = (
                known,
                own_end - len(reply[head.start(1) + len(known) : own_end].lstrip("`*\"'” \t")),
            )
    finishing = name.lower() in moves.FINISH and not tools.match(name)
    if name.lower() in moves.NOTHING and not given and at < own_end and reply[at] == "[":
        name = reply[at:own_end].partition("\n")[0]  # [search], as the format's own template.
    elif name.lower() in moves.NOTHING and not tools.match(name):
        if name or not given or reply[at:own_end].strip() == "":
            return Move(), end
        name = reply[at:own_end].strip()
    if reply.startswith("[", at) and not given:
        text = _bracketed(reply[at:own_end])
        if finishing:
            return moves.answered("", text), end
        call = moves.checked(tools, name, partial(_from_brackets, text, raw))
        return Move("", [call], left_out=reply[at + len(text) + 2 : own_end]), end
    reader = Reader(reply, at)
    if run_on := _RUN_ON_INPUT.match(reply, at):
        reader.at = run_on.end()
    elif given and not (reply.startswith("(", at) and not reply.startswith("()", at)):
        reader.at = given[0].end
    if finishing:
        return moves.answered("", reply[reader.at :].lstrip(":： ")), len(reply)

    def read(tool: Signature) -> dict[str, Any]:
        if reader.at == at and reply.startswith("(", at):
            return moves.from_call_syntax(reader, tool)
        if start := _OBJECT.match(reply, reader.at, end):
            reader.at = start.end()
            return dict(reader.value())
        text = unfenced(_STOP_STUB.sub("", reply[reader.at : end].rstrip()))
        if reader.at == at and text.strip(".。*`"):
            raise FormatError("it must be on a line of its own, after `Action Input:`")
        text = "" if reader.at == at else text.removesuffix(given[0].unclosed if given else "")
        reader.at = end
        return moves.from_bare_text(text[1:-1] if re.fullmatch("`[^`]+`", text) else text, tool)

    call = moves.checked(tools, name, read)
    rest = "" if call["fault"] else reply[reader.at : end]
    return Move("", [call], left_out=rest), max(end, reader.at)


def _bracketed(text: str) -> str:
    line = text.partition("\n")[0]
    whole = line if line.count("[") <= line.count("]") else text
    if "]" not in whole:
        raise TruncatedError
    return whole[1 : whole.rindex("]")]


def _from_brackets(text: str, verbatim: bool, tool: Signature) -> dict[str, Any]:
    name = tool.parameters.sole()
    if verbatim and name and text:
        return {name: text}
    if name or not text.strip():
        return moves.from_bare_text(text.strip(), tool)
    if text.lstrip().startswith("{"):
        return dict(read_value(text))
    return moves.from_call_syntax(Reader(f"({text})"), tool)
