"""When two answers are the same: for grading, and for a majority vote.

Only a plain statement of the expected answer is right. A plain statement of another one is wrong,
as is a text with no trace of it. All else is ambiguous.
"""

import re
from collections.abc import Mapping
from decimal import Decimal
from typing import NamedTuple

from mullover.parsing.answers import claims
from mullover.parsing.answers.numbers import Number, amount, equal, find_numbers
from mullover.parsing.answers.quantities import Match as Match
from mullover.parsing.answers.quantities import (
    compare_numbers,
    given_number,
    may_be_omitted,
    read_quantity,
    unit_of,
)
from mullover.parsing.answers.statements import Statement, final_statement, marked_statement
from mullover.parsing.answers.text import FORMULA, clean, same_text, text_key, words
from mullover.parsing.answers.units import UNITS


def matches(answer: str, expected: str | int | float, task: str = "") -> bool | None:
    """Whether `answer` is right, or None if there is nothing to compare with."""
    match = assess(answer, expected, task)
    return None if match is None else match == "right"


def assess(answer: str, expected: str | int | float, task: str = "") -> Match | None:
    """`ambiguous` is an answer that may be right, but does not plainly give the expected one.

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
    target = marked.text if (marked := marked_statement(wanted)) and marked.text else wanted
    final, task = final_statement(text), clean(task)
    options = claims.listed_options(task)
    if letter := re.fullmatch(r"\(?([a-z])[.)]?", target):
        match = _option(final.text, text, letter[1], options)
    elif re.fullmatch(r"[A-J](?:[ ,，、]{0,2}[A-J]){1,9}", str(expected).strip()):
        match = _options(final.text, text, claims.given_letters(target))
    else:
        match = _value(final, text, target, task)
        keys = [key for key, option in options.items() if target in (option, f"({key}) {option}")]
        if match != "right" and len(keys) == 1:
            match = _option(final.text, text, keys[0], options)
    if final.doubtful and (match == "right" or words(target) & words(final.rest)):
        return "ambiguous"
    return match


def _unless(possible: object) -> Match:
    return "ambiguous" if possible else "wrong"


def _option(statement: str, text: str, letter: str, options: Mapping[str, str]) -> Match:
    found = {key: _value(Statement(statement), text, option) for key, option in options.items()}
    by_text = [key for key, option in options.items() if same_text(statement, option)]
    by_text = by_text or [key for key, match in found.items() if match == "right"]
    given = claims.given_letter(statement, options)
    if given and (given in options or not by_text):
        return "right" if given == letter else "wrong"
    if len(by_text) == 1:
        return "right" if by_text == [letter] else "wrong"
    if not options and letter in claims.phrases(statement):
        return "right"
    return _unless(letter in claims.named_letters(text) or found.get(letter, "wrong") != "wrong")


def _options(statement: str, text: str, letters: str) -> Match:
    if given := claims.given_letters(statement):
        # The order may be what was asked for.
        return "right" if given == letters else _unless(sorted(given) == sorted(letters))
    if letters in claims.phrases(statement):
        return "right"
    return _unless(letters in words(text) or set(letters) <= claims.named_letters(text))


def _value(final: Statement, text: str, target: str, task: str = "") -> Match:
    statement = final.text
    if wanted := read_quantity(target):
        match = _number(statement, text, wanted, task)
        # In "2,74" and "1 000", what the separator means depends on the language.
        regrouped = re.search(r"\d[, ]\d", f"{statement};{target}")
        digits = {re.sub(r"\D", "", each) for each in (statement, target)}
        return _unless(regrouped and len(digits) == 1) if match == "wrong" else match
    if (verdict := claims.VERDICTS.get(text_key(target))) is not None:
        given = claims.given_verdict(statement)
        return "right" if given == verdict else _unless(given is None and text)
    # The full stop in "J. K. Rowling" ends the statement too soon.
    phrases = [*claims.phrases(statement), statement + final.rest]
    if any(same_text(phrase, target) for phrase in phrases):
        return "right"
    if days := claims.dates(target):
        meant = set().union(*map(claims.dates, phrases))
        if meant:
            return "right" if len(days) == 1 and days == meant else _unless(days & meant)
    # Formulas are not simplified, so one that is written differently may be equal.
    formulas = words(statement) and FORMULA.search(target) and FORMULA.search(statement)
    return _unless(formulas or words(target) & words(text) or target in text)


def _number(statement: str, text: str, wanted: Number, task: str) -> Match:
    if given := given_number(statement):
        return compare_numbers(given, wanted, task)
    named = any(equal(n, wanted) or n.value == wanted.value for n in find_numbers(text))
    return _unless(named or (FORMULA.search(statement) and "=" not in statement))


class VoteKey(NamedTuple):
    value: str
    unit: str = ""
    optional: bool = False  # Whether the same answer may be given without the unit.


def vote_key(answer: str) -> VoteKey:
    """A key that is equal only for spellings of one answer."""
    text = statement = clean(answer)
    if (marked := marked_statement(text)) and marked.text and not marked.doubtful:
        statement, text = marked.text, marked.text + marked.rest
    if number := read_quantity(statement):
        unit = unit_of(number)
        counted = re.fullmatch(r" [a-z]+[^s]s\W*|[个只支本人名次件条张辆]\W*", number.after)
        optional = set(unit) <= UNITS or (may_be_omitted(unit) and bool(counted))
        return VoteKey(str(amount(number)), " ".join(unit), optional)
    # Without the brackets, "A. Smith" and "A. Jones" would be one option.
    if re.match(r"\(?[a-z]\)", statement) and (letter := claims.given_letter(statement, {})):
        return VoteKey(letter)
    return VoteKey(text_key(text), "".join(re.findall(r"[(\[{](?=.{0,40},)|(?<=\d)[)\]}]", text)))
