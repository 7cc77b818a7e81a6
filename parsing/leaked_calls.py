"""Tool calls that a server left in a reply's text, told apart from text that only shows one."""

import re
from functools import partial
from typing import Any

from mullover.parsing import moves
from mullover.parsing.labelled_calls import read_labelled
from mullover.parsing.labels import find_labels, shows_example, unwrapped
from mullover.parsing.lenient_json import FormatError, Reader, TruncatedError, read_value, unfenced
from mullover.parsing.moves import CheckedCall, Move
from mullover.parsing.signatures import Signatures

_DSML = r"(?:｜++DSML｜++ ?)?"
_OPENING = re.compile(
    rf"<{_DSML}(?:tool_calls?|function_calls?)>|<function=|<{_DSML}invoke name="
    r"|\[TOOL_CALLS\]|<\|python_tag\|>|<｜tool▁calls?▁begin｜>"
)
_CLOSING = re.compile(
    rf"</{_DSML}(?:tool_calls?|function_calls?|function|invoke)>|<｜tool▁calls?▁end｜>"
)
_NAMED = re.compile(r'\s*+(?:function<｜tool▁sep｜>)?"?([\w.\-]++)"?(?:>|<｜tool▁sep｜>|\[ARGS\])?')
_PARAMETER = re.compile(rf'<{_DSML}parameter(?:=| name=")([\w.\-]++)[^<>]*+>')
_PARAMETER_END = re.compile(rf"</{_DSML}parameter>|</arg_value>")
_KEY_AND_VALUE = re.compile(r"<arg_key>([\w.\-]++)</arg_key>\s*+<arg_value>")
_CALL_START = re.compile(r'[\[\s]*+\{\s*+"name": ?"[\w.\-]++",\s*+"(?:arguments|parameters)"')


def leaked_calls(text: str, tools: Signatures) -> Move | None:
    """The calls that `text` means to make, or None if it is an answer."""
    return _tagged(text, tools) or _whole_object(text, tools) or _whole_step(text, tools)


def _tagged(text: str, tools: Signatures) -> Move | None:
    if not (first := _OPENING.search(text)):
        return None
    before = text[: first.start()]
    closings = list(_CLOSING.finditer(text, first.start()))
    after = text[closings[-1].end() :].strip() if closings else ""
    line = before.rpartition("\n")[2]
    quoted = before.count("```") % 2 or line.count("`") % 2 or line.startswith((">", '{"'))
    if quoted and text.strip() != unfenced(text) and _OPENING.match(unfenced(text)):
        return _tagged(unfenced(text), tools)
    in_prose = line.strip() and (after or (not closings and "{" not in text[first.end() :]))
    signs = shows_example(before) + before.rstrip().endswith((":", "：")) + bool(after)
    if quoted or in_prose or signs >= 2:
        return None
    calls: list[CheckedCall] = []
    for piece in _OPENING.split(text)[1:]:
        body, *rest = _CLOSING.split(piece)
        calls += _tagged_calls(body.strip(), bool(rest), tools) if body.strip() else []
        if "".join(rest).strip():
            break  # What follows may rest on a result that the model made up.
    if not calls:
        raise FormatError("it opens a tool call, but holds none")
    return Move(before.strip(), calls)


def _tagged_calls(body: str, closed: bool, tools: Signatures) -> list[CheckedCall]:
    body = unfenced(body)
    if body.startswith(("{", "[")):
        value = read_value(body)
        listed = value if isinstance(value, list) else [value]
        return moves.from_object({"calls": listed}, tools).calls
    if not (named := _NAMED.match(body)):
        raise FormatError("its tool call names no tool")
    rest = body[named.end() :]
    parts = (_KEY_AND_VALUE if "<arg_key>" in rest else _PARAMETER).split(rest)
    if len(parts) == 1:
        if not (closed or rest.strip()):
            raise TruncatedError
        return [moves.checked(tools, named[1], partial(moves.from_json, rest))]
    if not closed:
        raise TruncatedError
    pairs = zip(parts[1::2], parts[2::2], strict=True)
    args = {name: _PARAMETER_END.split(value)[0].strip() for name, value in pairs}
    return [moves.checked(tools, named[1], lambda tool: args)]


def _whole_object(text: str, tools: Signatures) -> Move | None:
    text = unfenced(text)
    try:
        value = read_value(text)
    except FormatError:
        if _CALL_START.match(text) and not _complete_then_prose(text):
            raise
        return _whole_call_syntax(text, tools)
    listed = value if isinstance(value, list) else [value]
    if listed and all(_is_call(item, tools) for item in listed):
        return moves.from_object({"calls": listed}, tools)
    return None


def _complete_then_prose(text: str) -> bool:
    try:
        Reader(text).value()
    except FormatError:
        return False
    return True


def _is_call(item: Any, tools: Signatures) -> bool:
    if not isinstance(item, dict):
        return False
    item = item["function"] if isinstance(item.get("function"), dict) else item
    keys = item.keys() - {"type", "id", "thought"}
    name = next((item[key] for key in ("name", "tool", "action") if key in keys), None)
    if len(keys) != 2 or not isinstance(name, str) or not keys & set(moves.ARGUMENT_KEYS):
        return False
    return bool(tools.match(name)) or (bool(tools) and keys == {"name", "arguments"})


def _whole_call_syntax(text: str, tools: Signatures) -> Move | None:
    match = re.fullmatch(r"\[?([\w.]++)(\(.*\))\]?", text)
    if not match or not tools.match(match[1]):
        return None
    reader = Reader(match[2])
    call = moves.checked(tools, match[1], partial(moves.from_call_syntax, reader))
    return Move("", [call]) if reader.at == len(match[2]) else None


def _whole_step(text: str, tools: Signatures) -> Move | None:
    """A model that was offered tools may still write the labels that it was trained on."""
    text = unwrapped(text).strip()
    labels = find_labels(text)
    kinds = [label.kind for label in labels]
    if not labels or (kinds[0] == "answer" and len(labels) > 1):
        return None
    before = text[: labels[0].start]
    # An Action with its input is a call, even a wrong one. An Action alone may be a to-do.
    meant = "action" in kinds and "input" in kinds and not shows_example(before)
    if before and not meant:
        return None
    try:
        move = read_labelled(text, tools)
    except FormatError:
        if meant:
            raise
        return None
    return move if meant or all(call["name"] in tools for call in move.calls) else None
