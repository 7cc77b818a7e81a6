"""Reading a score that a model gave as a number or in words. A doubtful one is unreadable."""

import re
from typing import Any

from mullover.parsing.errors import FormatError, TruncatedError
from mullover.parsing.lenient_json import find_object

_NUMBER = r"(-?\d{1,4}(?:\.\d{1,9})?|\.\d{1,9})(?![\d.]?\d)"
_OUT_OF = r"(?: ?(%)| ?分? ?(?:/|out of|\(out of|[（(]满分) ?(\d{1,3})\b)?"
_NAME = r"(?:score|rating|grade|^value(?=:)|评分|得分|分数|打分)"
_LABELLED = re.compile(rf"{_NAME}(?: is| of|为|是)?[ :：=]{{0,4}}{_NUMBER}{_OUT_OF}", re.I)
_ALONE = re.compile(
    rf"(?!1[,，:：)] ?\D){_NUMBER}{_OUT_OF}分?(?:\)?[.。!]?$|\)? ?[,，:：—(（]| [-–] (?!\d))"
)
_RATIO = re.compile(rf"(?<![\d./-]){_NUMBER}()(?: ?/ ?| out of )(10|100)\b(?! ?[-+*/=] ?\d)")
# The longer word comes first where one holds the other.
_WORDS = {
    0.0: r"\b(?:impossible|hopeless|dead.end|wrong|incorrect|invalid|fails?)\b|不可能|无解|错误",
    0.15: r"\b(?:unlikely|unpromising|improbable|doubtful)\b|不太可能|希望不大|可能性不大",
    0.7: r"\b(?:likely|probable)\b|很可能|很有可能",
    0.8: r"\bpromising\b|有希望|有前景",
    0.5: r"\b(?:maybe|possible|uncertain|unsure)\b|可能|也许",
    1.0: r"(?<!make )\b(?:sure(?![,!] \w)|certain|correct)\b|肯定|一定|确定|正确",
}
_VERDICT = re.compile("|".join(f"({words})" for words in _WORDS.values()))
# Praise counts only as a verdict: "the correct answer is 42" is none.
_ENDS_A_VERDICT = re.compile(r"(?: step| direction| path| approach|的)?\s*+(?:$|[,:：!！(（—-])")
_NEGATION = re.compile(r"\b(?:not|no|never|cannot|hardly|barely|far from|less)\b|n['’]t|[不没无未]")


def read_score(text: str, scale: int) -> float:
    """A score from 0 to 1, from a reply that was asked for one from 0 to `scale`."""
    try:
        return score_of(find_object(text, "score")["score"], scale)
    except FormatError as fault:
        if isinstance(fault, TruncatedError) or text.lstrip().startswith("{"):
            raise
    lines = [line.strip(" \t#>") for line in re.sub(r"[*`]", "", text).splitlines() if line.strip()]
    if labelled := [match for line in lines for match in _LABELLED.finditer(line)]:
        return _scaled(*labelled[-1].groups(), scale=scale)
    # A verdict stands last or first; numbers in between are the model's working.
    for line in lines[-1:] + lines[:1]:
        if match := _ALONE.match(line) or _RATIO.search(line):
            return _scaled(*match.groups(), scale=scale)
        if (score := _from_words(line.lower())) is not None:
            return score
    raise FormatError(f"it gives no score from 0 to {scale}")


def score_of(value: Any, scale: int) -> float:
    """The score that a JSON field holds."""
    if isinstance(value, str):
        return read_score(value, scale)
    if isinstance(value, bool) or not isinstance(value, int | float):
        raise FormatError(f"the score must be a number from 0 to {scale}")
    return _scaled(repr(value), None, None, scale=scale)


def _scaled(number: str, percent: str | None, out_of: str | None, *, scale: int) -> float:
    value = float(number)
    if percent or out_of:
        top = int(out_of or 100)
    else:  # Whatever the scale, 0.7 is a share. On a scale of ten, 1 is one tenth.
        top = 1 if value <= 1 and not number.isdigit() else scale
    if not top or not 0 <= value <= top:
        raise FormatError(f"the score must be from 0 to {scale}, not {number}")
    return value / top


def _from_words(line: str) -> float | None:
    scores = []
    for clause in re.split(r"[.;。；，]|\bbut\b", line):
        negation = _NEGATION.search(clause)
        for match in _VERDICT.finditer(clause):
            score = list(_WORDS)[(match.lastindex or 1) - 1]
            if negation and negation.start() < match.start():
                scores.append(0.05 if score >= 0.5 else 0.4)
            elif score < 0.8 or _ENDS_A_VERDICT.match(clause, match.end()):
                scores.append(score)
    return min(scores, default=None)
