"""Which of its numbers an answer gives.

The number that an answer gives is chosen without looking at the expected one, so naming many
numbers never helps:

1. A marked answer is read alone: the last `\\boxed{}`, else the sentence after the last `####`,
   "The answer is" or "答案是". Without a mark, the last sentence that holds a number is read.
2. Asides in brackets and reasons ("because ...") are skipped, and so is a denied number.
3. A bold number wins, else the result after the last `=`, else one that is called the total.
4. Else numbers that only give the circumstances ("from 9 eggs", "in 3 days") give way, and of
   the rest the first is taken after a mark, and the last without one.
5. If that number is part of a hedge, range, list or unfinished sum, the answer gives none.

Every pattern here is bounded or cannot backtrack far, as the text comes from a model.
"""

import re

from mullover.parsing.answers.numbers import NUMBER, Number, equal, find_numbers
from mullover.parsing.answers.text import BOLD, REASON, SENTENCE_END

_ASIDE = re.compile(r"\((?!or |maybe |或)[^()]*\)")  # A hedge in brackets is no aside.
_DENIED = re.compile(
    r"(?:\bnot|n['’]t|\bnever|\bnor|\bneither|(?:more|less|fewer|greater|rather) than|instead of"
    r"|!=|=\u0338|[<>]|不是|不等于|并非|\bstep)(?: be| equal(?: to)?)? ?$"
)
_CIRCUMSTANCE = re.compile(
    r"\b(?:from|for|in|after|before|per|at|over|during|within|with|on|by|among|across|each|every"
    r"|into|onto|using|including"
    r"|out of|(?<!equal )(?<!comes )to [a-z]+) (?:(?:the|all|his|her|their|these|those) ){0,2}$"
)
_TOTAL_BEFORE = re.compile(
    r"(?:\btotal(?: [a-z]+){0,4} (?:is|was|comes to)|\btotal(?: of|l?ing|s|:)|总共有?|一共有?"
    r"|, (?:leaving|giving|making|resulting in)(?: (?:him|her|them))?(?: with)?) ?$"
)
_TOTAL_AFTER = re.compile(r"(?: [a-z]+){0,2} (?:in total|in all(?! [a-z])|altogether)\b")
_CONCLUSION = re.compile(r"\b(?:so|therefore|thus|hence)\b|所以|因此")
# A clause that only says more about what came before it.
_DETAIL = re.compile(
    r", ?(?:(?!divided|multiplied|added|rounded)[a-z]{3,15}ed "
    r"|split |spread |sold |of wh|其中|分?装)"
    r"|,(?= \d+ of (?:them|which|whom)\b)"
)
_BESIDE = re.compile(r"(?:\band|\bbut|\bwhile|和) ?$")
_JOINED = re.compile(
    r" ?(?:[-+*/^:~÷.,、]|, and|and|to|到|至|plus|minus|times)? ?"
    r"|(?: ?\w{1,15})?[ ,(]{0,3}(?:or|maybe|perhaps|possibly|或者?|还是)"
    r"(?: (?:maybe|perhaps|possibly|about))?是? ?(?:\w ?= ?)?"
)
ARITHMETIC = re.compile(r"[-+*/^÷().,%$=\d ]+")
STATES = re.compile(
    r"(?:^|[=:≈是为有共要了得剩]|\b(?:is|are|was|were|be|ha[sd]|have|equals?|total of|about|"
    r"approximately|(?:make|cost|need|take|get|earn|pay|spend)s?|made|took|paid|spent)\b)"
    r"""[ $"'(约]{0,3}(?:about |approximately )?$"""
)
VERDICT = re.compile(r"\b(?:yes|no|not|never)\b|n['’]t|[不没]")
# A few words, but none that makes the number a date, a bound or a part of something larger.
UNIT = re.compile(
    r"(?![a-z]\b(?<![gmslh])| ?(?:[ap]\.?m|bce?|or|january|february|march|april|may|june|july"
    r"|august|september|october|november|december)\b| ?(?:pi\b|π|以[上下]))"
    r"""(?P<unit>(?:[ /°]{0,2}[^\W\d_]{1,20}+){0,5}(?:\^[23])?)[ .!。$€°*"')]{0,6}"""
)


def given_number(text: str, *, first: bool) -> tuple[Number | None, list[Number]]:
    """The number that `text` gives as its answer, and those that it might have meant."""
    sentences = [sentence for sentence in SENTENCE_END.split(text) if NUMBER.search(sentence)]
    if not sentences:
        return None, []
    if first:
        return _choose(sentences[0], first=True)
    # Digits come before words, or "Ask if you need one more" would be the answer.
    in_digits = (s for s in reversed(sentences) if not all(n.spelled for n in find_numbers(s)))
    return _choose(next(in_digits, sentences[-1]), first=False)


def _choose(sentence: str, *, first: bool) -> tuple[Number | None, list[Number]]:
    without_asides = _ASIDE.sub("", sentence)
    sentence = without_asides if NUMBER.search(without_asides) else sentence
    claim = REASON.split(sentence, maxsplit=1)[0]
    sentence = claim if NUMBER.search(claim) else sentence
    bold = {number.value for span in BOLD.findall(sentence) for number in find_numbers(span)}
    sentence = sentence.replace("**", "")
    equals = max(sentence.rfind("="), sentence.rfind("≈"))

    numbers = find_numbers(sentence)
    pool = [number for number in numbers if not _DENIED.search(number.before)]
    pool = [number for number in pool if not number.spelled] or pool
    pool = [number for number in pool if number.value in bold] or pool
    pool = [number for number in pool if 0 <= equals < number.start][:1] or pool
    if not first:
        pool = _concluded(pool, sentence)
    pool = [number for number in pool if not _CIRCUMSTANCE.search(number.before)] or pool
    if not pool:
        return None, []
    chosen = pool[0 if first else -1]
    at = numbers.index(chosen)
    for left, right in zip(numbers[max(0, at - 1) : at + 1], numbers[max(1, at) :], strict=False):
        if joint := _JOINED.fullmatch(sentence[left.end : right.start]):
            # In "After day 3, 12 are left" and "2+2 = 4, 1 more than before" a comma ends a clause.
            clause = joint[0] == ", " and not ARITHMETIC.fullmatch(sentence)
            restated = "or" in joint[0] and equal(left, right)
            if not (clause or restated):
                return None, numbers
    if not first and pool[1:] and not equal(pool[-2], chosen) and _side_by_side(pool[-2], chosen):
        return None, pool
    return chosen, [] if first else pool


def _concluded(pool: list[Number], sentence: str) -> list[Number]:
    """Those that the sentence leads up to, without the details that follow them."""
    start = max((found.end() for found in _CONCLUSION.finditer(sentence)), default=0)
    pool = [number for number in pool if number.start >= start] or pool
    totals = [n for n in pool if _TOTAL_BEFORE.search(n.before) or _TOTAL_AFTER.match(n.after)]
    pool = totals or pool
    claims = [number for number in pool if not _CIRCUMSTANCE.search(number.before)]
    detail = _DETAIL.search(sentence, claims[0].end) if claims else None
    return [number for number in pool if not detail or number.start < detail.start()]


def _side_by_side(left: Number, right: Number) -> bool:
    """As in "3 pens and 5 boxes", or "Tom has 3 and Ann has 5"."""
    verbs = [number.before.split()[-1:] for number in (left, right)]
    return bool(_BESIDE.search(right.before)) or verbs[0] == verbs[1] != []


def read_quantity(text: str) -> tuple[Number, str] | None:
    """The number and its unit, if `text` is no more than that."""
    text = text.replace("**", "")
    numbers = find_numbers(text)
    if len(numbers) != 1 or numbers[0].before.strip("$+ ") or not numbers[0].value.is_finite():
        return None
    rest = UNIT.fullmatch(text[numbers[0].end :])
    # "One Direction" is a name.
    if not rest or (numbers[0].spelled and rest["unit"].startswith(" ")):
        return None
    return numbers[0], rest["unit"].strip()
