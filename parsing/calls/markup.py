"""Finding the markup of tool calls in text, and telling it from text that only shows it.

Each family of models has tags of its own, but nearly all name them after a tool call. So a tag
is known by its words, whatever bars, namespace and suffix they have.
"""

import re
from dataclasses import dataclass

from mullover.parsing.errors import FormatError
from mullover.parsing.labels import shows_example
from mullover.parsing.lenient_json import Reader

_SPACE = r"(?:[|｜ ]*+DSML[|｜ ]*+|[a-z]{1,20}+:)?"  # A namespace.
_CALL = r"(?:[a-z]{1,20}_)??(?:tool|function)[_▁-]?(?:calls?|use)(?:[_▁]section)?"
_TOKEN = r"(?:action|python|tools)"  # These count only between bars.
_OPENING = (
    rf"<(?!end_){_SPACE}{_CALL}>|<[|｜](?!end_){_CALL}(?:[_▁](?:begin|start))?[|｜]?>"
    rf"|<\|(?:{_TOKEN}_(?:start|tag|prefix)|start_action)\|>(?:<\|plugin\|>)?"
    rf"|<function=|<{_SPACE}(?:invoke|function) name=|\[TOOL_(?:CALLS?|REQUEST)\]"
    r"|\bfunctools(?=\[\{)"
    # Harmony, whose special tokens a server may have dropped.
    r"|(?:<\|start\|>)?(?:assistant ?)?(?:(?:<\|channel\|>)?(?:commentary|analysis) ?)?"
    r"to=(?=functions\.)|<\|channel\|>(?:commentary|analysis) to="
)
_CLOSING = (
    rf"<[|｜]?/{_SPACE}(?:{_CALL}|function|invoke)[|｜]?>|<[|｜]?{_CALL}[_▁]end[|｜]?>"
    rf"|<end_{_CALL}>|<{_CALL}\|>|\[(?:/TOOL_CALLS?|END_TOOL_REQUEST)\]"
    rf"|<\|(?:{_TOKEN}_(?:end|suffix)|end_action|call|eom_id)\|>"
)
PARAMETER = rf'<{_SPACE}param(?:eter)?(?:=| name=")([\w.\-]++)[^<>]*+>'
PARAMETER_END = rf"</{_SPACE}param(?:eter)?>|</arg_value>"
# A whole parameter is passed over, so that a tag in its value is only text.
_VALUE = (
    rf"(?:{PARAMETER}|<arg_value>)"
    rf"(?:[^<]++|(?!{PARAMETER}|<arg_value>|{PARAMETER_END})<)*+(?:{PARAMETER_END})"
)
_TAG = re.compile(rf"(?P<opening>{_OPENING})|(?P<closing>{_CLOSING})|{_VALUE}", re.I)
# A call in the tags that listed the tools. They are ordinary XML, so it must be the whole reply.
_AS_LISTED = re.compile(r'\s*+<tools>(\s*+\{"name": ?"[^"]++", ?"arguments".*)</tools>\s*+', re.S)
_QUOTE = re.compile(r'```|\\.|[`"“”\n]')
_END_OF_TURN = re.compile(r"<[|｜][\w▁]++[|｜]>|</s>|</answer>|<start_function_response>")
_SENTENCE_END = (".", "!", "?", "。", "！", "？", ">", "…")
_GOES_ON = re.compile(r"[ ,]++[^\W\d_]++[ ,]++[\w<]| ?[，、是和]")


@dataclass(frozen=True)
class Markup:
    before: str
    bodies: list[tuple[str, bool]]  # What each opening tag holds, and whether it is closed.


def find_markup(text: str) -> Markup | None:
    """The calls that `text` makes in tags. None if it has no tags, or only shows them."""
    if listed := _AS_LISTED.fullmatch(text):
        return Markup("", [(listed[1].strip(), True)])
    tags = _from_first_unquoted(text)
    if not tags or _shown(text, tags):
        return None
    bodies = []
    for tag, following in zip(tags, [*tags[1:], None], strict=True):
        body = text[tag.end() : following.start() if following else None].strip()
        if tag["opening"] and body:
            bodies.append((body, bool(following and following["closing"])))
        elif _END_OF_TURN.sub("", body).strip():
            break  # What follows may rest on a result that the model made up.
    return Markup(text[: tags[0].start()].strip(), bodies)


def _from_first_unquoted(text: str) -> list[re.Match[str]]:
    tags = [tag for tag in _TAG.finditer(text) if tag["opening"] or tag["closing"]]
    fenced = code = string = False
    at = line = 0
    for index, tag in enumerate(tags):
        for mark in _QUOTE.finditer(text, at, tag.start()):
            if mark[0] == "\n":
                code, string, line = False, False, mark.end()
            fenced ^= mark[0] == "```"
            code ^= mark[0] == "`"
            string ^= mark[0] in '"“”'
        at = tag.start()
        quoted = fenced or code or string or text.startswith(">", line) or text[at - 1 : at] == "'"
        if tag["opening"] and not quoted:
            return tags[index:]
    return []


def _shown(text: str, tags: list[re.Match[str]]) -> bool:
    first, before = tags[0], text[: tags[0].start()]
    closings = [tag for tag in tags if tag["closing"]]
    end = closings[-1].end() if closings else _end_of_object(text, first.end())
    after = _END_OF_TURN.sub("", text[end:]).strip() if end else ""
    line = before.rpartition("\n")[2].strip()
    bare = not closings and "{" not in text[first.end() :]
    mid_sentence = line and not line.endswith(_SENTENCE_END)
    if (after or bare) and (mid_sentence or _GOES_ON.match(text, first.end())):
        return True
    return shows_example(before) + before.rstrip().endswith((":", "：")) + bool(after) >= 2


def _end_of_object(text: str, at: int) -> int:
    if not (start := re.compile(r"\[?\{").search(text, at)):
        return 0
    reader = Reader(text, start.start())
    try:
        reader.value()
    except FormatError:
        return 0
    return 0 if _TAG.search(text, reader.at) else reader.at
