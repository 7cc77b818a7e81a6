"""Tool calls that a server left in a reply's text, and text that may be one."""

import json
import re
from functools import partial
from typing import Any

from mullover.parsing.calls import moves
from mullover.parsing.calls.by_name import Signature, Signatures
from mullover.parsing.calls.markup import PARAMETER, PARAMETER_END, find_markup, has_markup
from mullover.parsing.calls.moves import CheckedCall, Move
from mullover.parsing.errors import FormatError, TruncatedError
from mullover.parsing.labels import find_labels
from mullover.parsing.lenient_json import Reader, unfenced

_NAMED = re.compile(
    r"""\s*+(?:function<[|｜]tool[▁_]sep[|｜]>|call:)?["']?([\w.\-]++)["']?(?::\d++)?>?"""
    # Whatever stands between a name and its arguments.
    r"(?:\s*+(?:<[|｜][\w▁]++[|｜]>|<tool_sep>|\[CALL_ID\]\w++|\[ARGS\]|commentary|json|code))*+"
)
_PARAMETER, _PARAMETER_END = re.compile(PARAMETER), re.compile(PARAMETER_END)
_FRAMED = re.compile(r"\r?\n(.*?)(?:\r?\n)?", re.S)
_GEMMA_STRING = re.compile(r'(<escape>|<\|"\|>)(.*?)\1', re.S)
_END_OF_TURN = re.compile(r"(?:<[|｜][\w▁]++[|｜]>|</s>)\Z")
_FUNCTION = re.compile(r"[\s,;]*+([\w.\-]++)(?=\()")
_BETWEEN = re.compile(r"[\s,;]*+")
_KEY_AND_VALUE = re.compile(r"<arg_key>([\w.\-]++)</arg_key>\s*+<arg_value>")
_NAME_FIELD = re.compile(
    r"""["']?\b(?:name|tool|tool_name|action|function)["']?\s*+:\s*+["']([^"'\n]{1,100}+)["']"""
)
_ARGUMENTS_FIELD = re.compile(rf"""\b(?:{"|".join(moves.ARGUMENT_KEYS)})["']?\s*+:""")
_CALL_START = re.compile(r'[\[\s]*+\{\s*+"name": ?"[\w.\-]++",\s*+"arguments"')
_CALL_LINE = re.compile(r"^[ \t`\[]*+([\w.\-]++)\((?:.*\)[\]`,;]*+)?[ \t\r]*+$", re.M)
_CODE_IN_SENTENCE = re.compile(r"(?<=[^`\n])`[^`\n]++`(?=[ ,，]*+\w|[.。])")


def tagged_calls(text: str, tools: Signatures) -> Move | None:
    """The calls that `text` makes as a template has them. Raises FormatError if unreadable."""
    markup = find_markup(text)
    if not (markup and markup.exact):
        return None
    calls = [call for body, closed in markup.bodies for call in _read(body, closed, tools)]
    if not calls:
        raise FormatError("it opens a tool call, but holds none")
    return Move(markup.before, calls, left_out=markup.after)


def bare_calls(text: str, tools: Signatures) -> Move | None:
    """The calls with which `text` begins, as JSON or in Python's syntax."""
    reader, listed, end = Reader(text), list[Any](), 0
    while text.startswith(("{", "["), reader.at):
        try:
            value = reader.value()
        except FormatError:
            if _CALL_START.match(text, end):
                raise
            break
        values = value if isinstance(value, list) else [value]
        if not all(_is_call(item, tools) for item in values):
            break
        listed += values
        if between := _BETWEEN.match(text, reader.at):
            end = reader.at = between.end()
    if not listed:
        return _whole_call_syntax(text, tools)
    return Move("", moves.from_object({"calls": listed}, tools).calls, left_out=text[end:])


def may_be_call(text: str, tools: Signatures) -> bool:
    """Whether to ask the model what it meant. Nothing runs on the strength of this."""
    if find_markup(text):
        return True
    if not tools:
        return False
    text = _CODE_IN_SENTENCE.sub("", text)
    named = "{" in text and any(map(tools.match, _NAME_FIELD.findall(text)))
    if named and (_ARGUMENTS_FIELD.search(text) or _NAME_FIELD.fullmatch(text.strip("{} \n"))):
        return True
    fenced, text = text.split("```")[1::2], text.replace("```", "")
    labels = find_labels(text)
    acts = (text[x.end : x.end + 200].strip() for x in labels if x.kind == "action")
    return bool(
        any(map(has_markup, fenced))
        or _CALL_START.match(text)
        or any(map(tools.match, _CALL_LINE.findall(text)))
        or {"action", "input"} <= {label.kind for label in labels}
        or any(tools.match(re.split(r"[(\[{\n]", act)[0]) for act in acts)
    )


def _read(body: str, closed: bool, tools: Signatures) -> list[CheckedCall]:
    body = unfenced(_END_OF_TURN.sub("", body))
    if body.startswith("call:"):
        body = _GEMMA_STRING.sub(lambda string: json.dumps(string[2]), body)
    if _FUNCTION.match(body.removeprefix("[")):
        return _functions(body, tools)
    if body.startswith(("{", "[")):
        return _objects(body, tools)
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
    # Qwen, whose tag is `<parameter=name>`, puts a value on lines of its own. Others add nothing.
    framed = "<parameter=" in rest
    pairs = zip(parts[1::2], parts[2::2], strict=True)
    args = {name: _PARAMETER_END.split(value)[0] for name, value in pairs}
    return [moves.checked(tools, named[1], partial(_from_parameters, args, framed))]


def _from_parameters(args: dict[str, str], framed: bool, tool: Signature) -> dict[str, Any]:
    def value(name: str, text: str) -> str:
        schema = tool.parameters.properties.get(name)
        kinds = [schema, *schema.get("anyOf", ())] if isinstance(schema, dict) else []
        free = any("string" in kind.get("type", "") and "enum" not in kind for kind in kinds)
        typed = any(kind.keys() & {"type", "$ref"} for kind in kinds)
        if (typed and not free) or re.fullmatch(
            r"\n\w[\w ]*+\n", text
        ):  # Words on a line of their own.
            return text.strip()
        lines = _FRAMED.fullmatch(text) if framed else None
        return lines[1] if lines else text

    return {name: value(name, text) for name, text in args.items()}


def _objects(body: str, tools: Signatures) -> list[CheckedCall]:
    """Calls as JSON: an object, a list of them, or one after another."""
    reader, listed = Reader(body), []
    while reader.at < len(body):
        value = reader.value()
        listed += value if isinstance(value, list) else [value]
        if between := _BETWEEN.match(body, reader.at):
            reader.at = between.end()
    return moves.from_object({"calls": listed}, tools).calls


def _functions(body: str, tools: Signatures) -> list[CheckedCall]:
    """Calls as Python writes them: `[f(a=1), g()]`."""
    reader, calls = Reader(body, int(body.startswith("["))), []
    while named := _FUNCTION.match(body, reader.at):
        reader.at = named.end()
        reader.call_arguments()
        read = partial(moves.from_call_syntax, Reader(body, named.end()))
        calls.append(moves.checked(tools, named[1], read))
    if rest := body[reader.at :].strip(" \n,;]"):
        raise FormatError(f"unexpected text after the call: {rest[:20]!r}")
    return calls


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
    listed = text.startswith("[") and text.endswith(")]") and _FUNCTION.match(text, 1)
    if listed and tools.match(listed[1]):
        return Move("", _functions(text, tools))
    match = re.fullmatch(r"\[?([\w.]++)(\(.*\))\]?", text)
    if not match or not tools.match(match[1]):
        return None
    reader = Reader(match[2])
    call = moves.checked(tools, match[1], partial(moves.from_call_syntax, reader))
    return Move("", [call]) if reader.at == len(match[2]) else None
