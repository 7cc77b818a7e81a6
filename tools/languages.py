"""Guessing a query's language, and cutting prose into sentences."""

import re
from itertools import pairwise

# Kana comes first because Japanese is written with Han characters too.
_SCRIPTS = {"ja": "[\u3041-\u30fa]", "ko": "[\uac00-\ud7a3]", "zh": "[\u3400-\u9fff]"}
_SENTENCE_END = re.compile(r"""[。！？।؟۔]+[”’」』）》]*|[.!?]["”’')]*(?= )""")
_ABBREVIATION = re.compile(r"\b(?:[A-Z]|Mrs?|Ms|Dr|Prof|St|Mt|Jr|Sr|Gen|Lt|No|Vol|vs|ca?|[bd])$")


def guess_language(text: str) -> str:
    """`zh`, `ja` or `ko` by script, else `en`."""
    return next((code for code, script in _SCRIPTS.items() if re.search(script, text)), "en")


def sentences(text: str) -> list[str]:
    """The sentences of `text`. A line break always ends one."""
    found = []
    for paragraph in text.splitlines():
        line = " ".join(paragraph.split())
        cuts = [end.end() for end in _SENTENCE_END.finditer(line) if not _runs_on(line, end)]
        found += [line[start:stop].strip() for start, stop in pairwise([0, *cuts, len(line)])]
    return [sentence for sentence in found if sentence]


def _runs_on(line: str, end: re.Match[str]) -> bool:
    if not end[0][0].isascii():
        return end[0].endswith("》")  # The mark belongs to the title of a work.
    if line[end.end() + 1].islower():
        return True
    stop = end.start()
    return end[0] == "." and bool(_ABBREVIATION.search(line, max(0, stop - 4), stop))
