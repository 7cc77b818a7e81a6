"""Reading a score that a model gave as a number. Any other is asked for again."""

import re
from typing import Any

from mullover.parsing.errors import FormatError, TruncatedError
from mullover.parsing.lenient_json import find_object

_NUMBER = r"(-?\d{1,4}(?:\.\d{1,9})?|\.\d{1,9})(?![\d.]?\d)"
_OUT_OF = r"(?: ?(%)| ?分? ?(?:/|out of|\(out of|[（(]满分) ?(\d{1,3})\b)?"
_NAME = r"(?:score|rating|grade|^value(?=:)|评分|得分|分数|打分)"
_LABELLED = re.compile(
    rf"{_NAME}(?: is| of|为|是)?[ :：=]{{0,4}}{_NUMBER}{_OUT_OF}( ?(?:[-–~到至或]|to|or) ?\d)?",
    re.I,
)
_ALONE = re.compile(
    rf"(?!1[,，:：)] ?\D){_NUMBER}{_OUT_OF}分?(?:\)?[.。!]?$|\)? ?[,，:：—(（]| [-–] (?!\d))"
)


def read_score(text: str, scale: int) -> float:
    """A score from 0 to 1, from a reply that was asked for one from 0 to `scale`."""
    try:
        return score_of(find_object(text, "score")["score"], scale)
    except FormatError as fault:
        if isinstance(fault, TruncatedError) or text.lstrip().startswith("{"):
            raise
    lines = [line.strip(" \t#>") for line in re.sub(r"[*`]", "", text).splitlines() if line.strip()]
    given = [match.groups() for line in lines for match in _LABELLED.finditer(line)]
    # A score with no label stands last or first; numbers in between are the model's working.
    ends = filter(None, map(_ALONE.match, lines[-1:] + lines[:1]))
    given = given or [(*match.groups(), None) for match in ends]
    scores = {_scaled(number, percent, out_of, scale=scale) for number, percent, out_of, _ in given}
    if len(scores) != 1 or any(is_range for *_, is_range in given):
        raise FormatError(f"it gives no single score from 0 to {scale}")
    return scores.pop()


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
