"""When two answers are the same: for grading, and for a majority vote."""

import re
from collections.abc import Mapping
from decimal import Decimal
from typing import Literal

from mullover.parsing.answers import claims
from mullover.parsing.answers.numbers import equal, exact_arithmetic, find_numbers
from mullover.parsing.answers.quantities import (
    ARITHMETIC,
    STATES,
    UNIT,
    VERDICT,
    given_number,
    read_quantity,
)
from mullover.parsing.answers.text import (
    SENTENCE_END,
    clean,
    marked_part,
    mentions,
    same_text,
    text_key,
)
from mullover.parsing.answers.units import same_unit

Match = Literal["right", "ambiguous", "wrong"]


def matches(answer: str, expected: str | int | float, task: str = "") -> bool | None:
    """Whether `answer` is right, or None if there is nothing to compare with."""
    match = assess(answer, expected, task)
    return None if match is None else match == "right"


def assess(answer: str, expected: str | int | float, task: str = "") -> Match | None:
    """`ambiguous` is an answer that names the expected one without plainly giving it.

    If `task` lists options, one may be given by its letter or its text.
    None if there is nothing to compare with: `expected` is blank, NaN or infinite.
    """
    if not isinstance(expected, str | bool):
        # Through Decimal, as str() refuses very long integers.
        value = Decimal(repr(expected)) if isinstance(expected, float) else Decimal(expected)
        if not value.is_finite():
            return None
        expected = str(value)
    if not (wanted := clean(str(expected))):
        return None
    text = clean(answer)
    if same_text(text, wanted):
        return "right"
    target = marked_part(wanted) or wanted
    options = claims.listed_options(clean(task))
    if letter := re.fullmatch(r"\(?([a-z])[.)]?", target):
        return _option(text, letter[1], options)
    match = _value(text, target)
    letters = [key for key, option in options.items() if target in (option, f"({key}) {option}")]
    return _option(text, letters[0], options) if match != "right" and len(letters) == 1 else match


def _match(*, right: bool, named: bool) -> Match:
    return "right" if right else "ambiguous" if named else "wrong"


def _option(text: str, letter: str, options: Mapping[str, str]) -> Match:
    named = claims.named_letters(text)
    named = {key: after for key, after in named.items() if not options or key in options}
    if named:
        # "(C) a hexagon" names two options if the hexagon is (B).
        after = named.get(letter, "")
        meant = {key for key, option in options.items() if same_text(after, option)}
        own = options.get(letter, "")
        hedged = claims.DOUBT.search(text.replace(own, "")) or (
            re.search(r"\bor\b|或", after) and not mentions(own, "or") and "或" not in own
        )
        sure = named.keys() == {letter} and (letter in meant or not meant) and not hedged
        return _match(right=sure, named=letter in named)
    if not options:
        return "right" if _value(text, letter) == "right" else "wrong"
    exact = [key for key, option in options.items() if same_text(marked_part(text) or text, option)]
    found = {key: _value(text, option) for key, option in options.items()}
    given = exact or [key for key, match in found.items() if match == "right"]
    possible = letter in given if given else found.get(letter) == "ambiguous"
    return _match(right=given == [letter], named=possible)


def _value(text: str, target: str) -> Match:
    marked = marked_part(text)
    if quantity := read_quantity(target):
        number, unit = quantity
        given, rivals = given_number(marked or text, first=bool(marked))
        right = given is not None and equal(given, number) and same_unit(given.after, unit)
        named = any(equal(rival, number) and same_unit(rival.after, unit) for rival in rivals)
        return _match(right=right, named=named)
    readings = [marked, SENTENCE_END.split(marked, maxsplit=1)[0]] if marked else [text]
    if any(same_text(reading, target) for reading in readings):
        return "right"
    if (verdict := claims.VERDICTS.get(text_key(target))) is not None:
        verdicts = claims.named_verdicts(text)
        sure = verdicts == {verdict} and not claims.DOUBT.search(marked or text)
        return _match(right=sure, named=verdict in verdicts)
    phrases = claims.stated_phrases(text)
    if any(same_text(phrase, target) for phrase in phrases):
        return "right"
    if days := claims.dates(target):
        meant = [claims.dates(phrase) for phrase in [*readings, *phrases]]
        if any(days & other for other in meant):
            return _match(right=len(days) == 1 and days in meant, named=True)
    scope = re.sub(r"(?:\bnot|n['’]t|不是) ?(?:the )?\w+", "", marked or text)
    return _match(right=False, named=mentions(scope, target))


def vote_key(answer: str) -> str:
    """A key that is equal for answers that a vote counts as one. Units are ignored."""
    text = clean(answer)
    text = marked_part(text) or text
    plain = text.replace("**", "")
    option = re.match(r"\(?([a-z])\)[.:]? \w", plain)
    if option and _option(plain, option[1], {}) == "right":
        return option[1]
    left, equals, right = plain.rpartition("=")
    if equals and ARITHMETIC.fullmatch(left):
        plain = right.strip()
    numbers = find_numbers(plain)
    if numbers and all(number.value == numbers[0].value for number in numbers):
        number = numbers[0]
        stated = STATES.search(number.before) and not VERDICT.search(plain)
        if stated and number.value.is_finite() and UNIT.fullmatch(plain[number.end :]):
            value = exact_arithmetic(plain).normalize(number.value) or Decimal(0)
            return format(value, "f" if abs(value.adjusted()) < 30 else "e")
    return text_key(text)
