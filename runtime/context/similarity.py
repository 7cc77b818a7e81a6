"""How alike two texts are by their words, for a store that has no semantic index."""

import math
import re
import unicodedata

_COMMON = frozenset(
    """a about an and answer any are as at be by can could did do does find for from give had has
    have how i if in is it its many me much my of on or please s should solve tell than that the
    their then there they this to us was we were what when where which who why will with would
    write you your""".split()  # noqa: SIM905
)
_COMMON_CHINESE = re.compile("什么|多少|怎么样?|如何|请问?|一个|一下|帮我|[的了是在吗呢和与我你有]")
_HAN = "\u3040-\u30ff\u3400-\u9fff"


def words(text: str, *, numbers: bool = False) -> set[str]:
    """Chinese has no spaces, so each pair of adjacent characters counts as a word."""
    text = _COMMON_CHINESE.sub(" ", unicodedata.normalize("NFKC", text).casefold())
    found: set[str] = set()
    for run in re.findall(f"[{_HAN}]+", text):
        found |= {run[i : i + 2] for i in range(max(len(run) - 1, 1))}
    tokens = set(re.findall(rf"\d+|[^\W\d{_HAN}]+", text)) - _COMMON
    found |= {re.sub(r"(?<=\w{3})(?:ing|ed|es|s|e)$", "", t) for t in tokens if not t.isdigit()}
    return found | tokens if numbers or not found else found


def overlap(a: set[str], b: set[str]) -> float:
    """From 0 to 1."""
    return len(a & b) / math.sqrt(len(a) * len(b)) if a and b else 0.0
