"""Finding the markup of tool calls in text, and telling it from text that only shows it.

Each family of models has tags of its own, but nearly all name them after a tool call. So a tag
is known by its words, whatever bars, namespace and suffix they have.
"""

import re
from dataclasses import dataclass

from mullover.parsing.errors import FormatError
from mullover.parsing.labels import leads_in, mid_sentence
from mullover.parsing.lenient_json import Reader

_BARS = r"(?:[^\w<>/\n]|[丨ǀǁ]){0,8}+"  # Any sign, and the letters that look like a bar.
_SPACE = rf"(?:{_BARS}DSML{_BARS}|[a-z]{{1,20}}+:)?"  # A namespace.
_CALL = r"(?:[a-z]{1,20}_)??(?:tool|function)[_▁-]?(?:calls?|use)(?:[_▁]section)?"
_TOKEN = r"(?:action|python|tools)"  # These count only between bars.
_OPENING = (
    rf"<(?!end_){_SPACE}{_CALL}>|<[|｜](?!end_){_CALL}(?:[_▁](?:begin|start))?[|｜]?>"
    rf"|<\|(?:{_TOKEN}_(?:start|tag|prefix)|start_action)\|>(?:<\|plugin\|>)?"
    rf"|<{_BARS}DSML{_BARS}calls>"
    rf"|<function=|<{_SPACE}(?:invoke|function) name=|\[TOOL_(?:CALLS?|REQUEST)\]"
    r"|\bfunctools(?=\[\{)"
    # Harmony, whose special tokens a server may have dropped.
    r"|(?:<\|start\|>)?(?:assistant ?)?(?:(?:<\|channel\|>)?(?:commentary|analysis) ?)?"
    r"to=(?=functions\.)|<\|channel\|>(?:commentary|analysis) to="
)
_CLOSING = (
    rf"<[|｜]?/{_SPACE}(?:{_CALL}|function|invoke)[|｜]?>|<[|｜]?{_CALL}[_▁]end[|｜]?>"
    rf"|</{_BARS}DSML{_BARS}calls>"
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
_GOES_ON = re.compile(r"[ ,]++[^\W\d_]++[ ,]++[\w<]| ?[，、是和]")


@dataclass(frozen=True)
class Markup:
    before: str
    bodies: list[tuple[str, bool]]  # What each opening tag holds, and whether it is closed.
    after: str = ""
    led_in: bool = False

    @property
    def exact(self) -> bool:
        """Whether the calls open or end the turn, as a template has them, and stand apart."""
        return not (self.led_in or (self.before and self.after))


def find_markup(text: str) -> Markup | None:
    """The calls that `text` has in tags. None if any tags are quoted, or words of a sentence."""
    if listed := _AS_LISTED.fullmatch(text):
        return Markup("", [(listed[1].strip(), True)])
    tags = _from_first_unquoted(text)
    if not tags or _within_sentence(text, tags):
        return None
    before, bodies, after = text[: tags[0].start()], [], ""
    for tag, following in zip(tags, [*tags[1:], None], strict=True):
        body = text[tag.end() : following.start() if following else None].strip()
        if tag["opening"] and body:
            bodies.append((body, bool(following and following["closing"])))
        elif _END_OF_TURN.sub("", body).strip():
            after = text[tag.end() :].strip()
            break
    return Markup(before.strip(), bodies, after, leads_in(before))


def has_markup(text: str) -> bool:
    """Whether `text` has a tag that opens a call, quoted or not."""
    return any(tag["opening"] for tag in _TAG.finditer(text))


def calls_in_markup(text: str) -> bool:
    """For a reply that can run nothing: whether it has calls that are not enclosed in its prose."""
    markup = find_markup(text)
    return markup is not None and not (markup.led_in and markup.after)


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


def _within_sentence(text: str, tags: list[re.Match[str]]) -> bool:
    first, before = tags[0], text[: tags[0].start()]
    closings = [tag for tag in tags if tag["closing"]]
    end = closings[-1].end() if closings else _end_of_object(text, first.end())
    after = _END_OF_TURN.sub("", text[end:]).strip() if end else ""
    bare = not closings and "{" not in text[first.end() :]
    return bool((after or bare) and (mid_sentence(before) or _GOES_ON.match(text, first.end())))


def _end_of_object(text: str, at: int) -> int:
    if not (start := re.compile(r"\[?\{").search(text, at)):
        return 0
    reader = Reader(text, start.start())
    try:
        reader.value()
    except FormatError:
        return 0
    return 0 if _TAG.search(text, reader.at) else reader.at
