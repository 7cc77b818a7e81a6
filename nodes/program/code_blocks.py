"""The first block of Python in a reply."""

import ast
import re
import textwrap
from itertools import islice
from typing import NamedTuple

from mullover.parsing.errors import FormatError

_OPENING = re.compile(r"(?<!`)(`{3,})[ \t]*(?:i?python3?|py3?)[ \t]*\r?\n", re.IGNORECASE)
_ONE_LINE = re.compile(r"^```(?:python3?|py)[ \t]+(\S[^\n]*)```[ \t]*$", re.MULTILINE)
_FENCES_TRIED = 20


class CodeBlock(NamedTuple):
    before: str
    code: str
    after: str


def find_block(text: str) -> CodeBlock | None:
    """None if `text` has no block. Raises FormatError for one that is not closed."""
    if not (opening := _OPENING.search(text)):
        line = _ONE_LINE.search(text)
        return line and CodeBlock(text[: line.start()], line[1].strip(), text[line.end() :])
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


def _ends_in_string(code: str) -> bool:
    """Whether the fence after `code` is only text in one of its strings."""
    try:
        ast.parse(code)
    except SyntaxError as error:
        return "unterminated triple-quoted" in error.msg
    except (ValueError, RecursionError, MemoryError):  # Running it will say what is wrong.
        return False
    return False
