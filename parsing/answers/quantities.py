"""The one number that a statement gives, and how it compares with an expected one."""

import re
from typing import Literal

from mullover.parsing.answers.numbers import NUMBER, Number, equal, find_numbers
from mullover.parsing.answers.statements import claim_of, qualified
from mullover.parsing.answers.text import SENTENCE_END
from mullover.parsing.answers.units import UNITS, symbols_of

Match = Literal["right", "ambiguous", "wrong"]

_ARITHMETIC = re.compile(r"[-+*/^÷().,%$=\d ]+")
_PROSE = re.compile(
    r"""(?:[^\W\d_π]|[\u0300-\u036f ,.:;!'’"“”。、\n°$€≈]|(?<=[a-z]{2})-(?=[a-z]))*"""
)
_UNIT_SIGNS = re.compile(r"(?<=[a-z])\^\{?[23]\}?|/(?=[^\W\d])")
# Words that make a number a bound, a date or a part of another value.
_ALTERED_BEFORE = re.compile(
    r"(?:\b(?:than|least|most|over|under|above|below|up to|almost|nearly|half of|twice|double|plus"
    r"|root of|sqrt|sin|cos|tan|log|ln|step|instead of"
    r"|of (?:the|these|those|his|her|their|all))|[大小多少高低]于|超过|至[少多]|最[少多]|根号) ?$"
)
_ALTERED_AFTER = re.compile(
    r" ?(?:(?:pi|dozen|hundred|thousand|[mb]illion|half|halve|third|quarter|fourth|fifth|tenth"
    r"|squared|cubed|factorial|[ap]\.?m|bce?|january|february|march|april|may|june|july|august"
    r"|september|october|november|december)s?\b|[abeinpqrtuxyz]\b(?! [a-z]))"
    r"|.{0,20}(?:below zero|at (?:least|most)|以[上下内]|的一半|的平方)"
)


def given_number(statement: str) -> Number | None:
    """The statement's number, if it has just one and otherwise only plain words."""
    claim = claim_of(statement)
    left, equals, right = claim.rpartition("=")
    if equals and (_ARITHMETIC.fullmatch(left) or re.fullmatch(r"[a-z ]+", left)):
        claim = "" if qualified(left) else right.strip()
    if len(NUMBER.findall(claim)) != 1:
        return None
    [number] = find_numbers(claim)
    altered = _ALTERED_BEFORE.search(number.before) or _ALTERED_AFTER.match(number.after)
    prose = _PROSE.fullmatch(_UNIT_SIGNS.sub("", NUMBER.sub(" ", claim)))
    return number if prose and not altered and not qualified(claim) else None


def read_quantity(text: str) -> Number | None:
    """The number, if `text` is no more than that and a few words after it."""
    left, equals, right = text.rpartition("=")
    text = right.strip() if equals and _ARITHMETIC.fullmatch(left) else text
    text = text.strip("+\"' ")
    number = given_number(text)
    if not number or number.before or "=" in text or len(NUMBER.findall(text)) > 1:
        return None
    words = number.after.rstrip(".!。")
    # "One Direction" is a name.
    name = number.spelled and words.startswith(" ") and not set(unit_of(number)) <= UNITS
    short = (
        len(words) < 40 and not re.search(r"[,;:.。\n]", words) and claim_of(text).endswith(words)
    )
    return number if short and not name else None


def unit_of(number: Number) -> list[str]:
    return symbols_of(f"{number.currency} {SENTENCE_END.split(number.after)[0]}")


def may_be_omitted(unit: list[str]) -> bool:
    """True of "km/h" and "apples", but not of "degrees warmer"."""
    return len(unit) < 2 or set(unit) <= UNITS


def compare_numbers(given: Number, wanted: Number, task: str) -> Match:
    unit, wanted_unit = unit_of(given), unit_of(wanted)
    other_unit = bool(unit and wanted_unit) and unit[0] != wanted_unit[0]
    if not equal(given, wanted):
        if given.value != wanted.value:
            # Units are not converted, so 120 minutes may be 2 hours.
            return "ambiguous" if other_unit and {unit[0], wanted_unit[0]} <= UNITS else "wrong"
        if not re.search(r"%|per ?cent|百分", task):  # Only then is 50 short for 50%.
            return "ambiguous"
    if not wanted_unit or (not unit and may_be_omitted(wanted_unit)):
        return "right"
    if unit[: len(wanted_unit)] == wanted_unit:
        # 7 km/h and 7 km² are not 7 km.
        more = unit[len(wanted_unit) :][:1]
        other = more in (["/"], ["^2"], ["^3"]) and not wanted.currency
        return "ambiguous" if other else "right"
    if {(*unit,), (*wanted_unit,)} in ({("°",), ("c",)}, {("°",), ("f",)}):
        return "right"
    return "wrong" if other_unit and {*unit, *wanted_unit} <= UNITS else "ambiguous"
