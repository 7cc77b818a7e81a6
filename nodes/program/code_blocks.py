"""The first block of Python in a reply."""

import ast
import re
import textwrap
from itertools import islice
from typing import NamedTuple

from mullover.parsing.errors import FormatError

_PYTHON = "(?:i?python3?|py3?|tool_code)"
_OPENING = re.compile(rf"(?<!`)(`{{3,}})[ \t]*{_PYTHON}[ \t]*\r?\n", re.IGNORECASE)
_ONE_LINE = re.compile(r"^```(?:python3?|py|tool_code)[ \t]+(\S[^\n]*)```[ \t]*$", re.MULTILINE)
# Any fence, so that what one with a language holds is passed over; or tags.
_QUOTED = re.compile(
    r"(?<!`)(?P<fence>`{3,}(?!`)|^~{3,}(?!~))(?:(?P<language>[^\n`]*)\n)?"
    r"(?P<fenced>.*?)(?:(?P=fence)|\Z)"
    r"|<code>(?P<tagged>.*?)(?:</code>|\Z)",
    re.DOTALL | re.MULTILINE,
)
# No language, or Python in a form that does not run, such as `python title="a.py"`.
_NO_OTHER_LANGUAGE = re.compile(rf"\s*(?:$|[{{.]*{_PYTHON}\b)", re.IGNORECASE)
_ACTS = ast.Call | ast.Assign | ast.Import | ast.ImportFrom | ast.FunctionDef | ast.For | ast.While
_FENCES_TRIED = 20
_UNCLEAR = (
    "it has code that is not in a ```python block, so nothing was run. To run the code, put it in "
    "such a block. If it is a part of your answer, put it in a ```text block"
)


class CodeBlock(NamedTuple):
    before: str
    code: str
    after: str


def find_block(text: str) -> CodeBlock | None:
    """None if `text` has no block. Raises FormatError for one that is not closed, and for code
    that may be meant either to run or to be read."""
    if not (opening := _OPENING.search(text)):
        if line := _ONE_LINE.search(text):
            return CodeBlock(text[: line.start()], line[1].strip(), text[line.end() :])
        for quoted in _QUOTED.finditer(text):
            code = quoted["fenced"] or quoted["tagged"] or ""
            if _NO_OTHER_LANGUAGE.match(quoted["language"] or "") and _may_be_code(code):
                raise FormatError(_UNCLEAR)
        return None
    closing = re.compile(rf"(?<!`){opening[1]}`*(?=[ \t]*\r?$)|^{opening[1]}`*", re.MULTILINE)
    blocks = [
        CodeBlock(
            text[: opening.start()],
            textwrap.dedent(text[opening.end() : fence.start()]).strip("\r\n").rstrip(),
            text[fence.end() :],
        )
        for fence in islice(closing.finditer(text, opening.end()), _FENCES_TRIED)
    ]
    if not blocks:
        raise FormatError("its block of code has no closing ```, so it may have been cut off")
    return next((block for block in blocks if not _ends_in_string(block.code)), blocks[0])


def _may_be_code(text: str) -> bool:
    try:
        tree = ast.parse(textwrap.dedent(text).strip())
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return bool(re.search(r"\b(print|final_answer)\(", text))
    return any(isinstance(node, _ACTS) for node in ast.walk(tree))


def _ends_in_string(code: str) -> bool:
    """Whether the fence after `code` is only text in one of its strings."""
    try:
        ast.parse(code)
    except SyntaxError as error:
        return "unterminated triple-quoted" in error.msg
    except (ValueError, RecursionError, MemoryError):  # Running it will say what is wrong.
        return False
    return False
