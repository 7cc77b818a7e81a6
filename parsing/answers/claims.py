"""What a statement gives, if that is plain: options, yes or no, a date, or a phrase."""

import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import date, datetime

from mullover.parsing.answers.statements import HEDGE, claim_of, qualified
from mullover.parsing.answers.text import same_text

# Options

_OPTION_LINE = re.compile(r"^ ?(?:\(([a-z])\)|([a-z])[.):、]) ?(.+)$", re.MULTILINE)
_OPTION = r"(?:(?:option|choice|letter) |选[项择]? ?)?"
_ONE = re.compile(
    rf"{_OPTION}(?:[(\[] ?)?([a-z])"
    r"(?: ?选?项)?(?:$| ?[)\]][.:]?|[.:、。](?![a-z]\.)| -(?= )| (?=\()"
    r"| is (?:the )?(?:correct|right|best)(?: answer| option| choice)?$|正确$)(.*)",
    re.DOTALL,
)
_SEVERAL = re.compile(rf"{_OPTION}((?:[a-j]|[ ,、()和]|and){{2,40}}+)")
_NAMED = re.compile(r"(?<![a-z\d'’])(?!a [a-z]{3}|i [a-z])[a-z](?![a-z\d'’])")
_MARKED = re.compile(r"(?:^ ?|\(|\b(?:option|or|and) |[或和])([a-j])(?=[).:、]|$| is )", re.M)


def listed_options(task: str) -> dict[str, str]:
    """The options that a task lists on lines of their own, by letter."""
    options = {found[1] or found[2]: found[3] for found in _OPTION_LINE.finditer(task)}
    return options if {"a", "b"} <= options.keys() else {}


def given_letter(statement: str, options: Mapping[str, str]) -> str:
    """The letter that the statement opens with, unless its other words put that in doubt."""
    if not (found := _ONE.match(statement) or _ONE.match(claim_of(statement))):
        return ""
    letter, rest = found[1], found[2].strip()
    if letter in options and same_text(rest, options[letter]):
        return letter
    rest = claim_of(rest.replace(options.get(letter, ""), ""))
    another = set(_MARKED.findall(rest)) - {letter} or any(
        same_text(rest, option) for option in options.values()
    )
    return "" if another or qualified(rest) else letter


def given_letters(statement: str) -> str:
    """Those of a statement that is only letters, such as "A and D", in its order."""
    found = _SEVERAL.fullmatch(claim_of(statement).replace("and", ","))
    return re.sub("[^a-j]", "", found[1]) if found else ""


def named_letters(text: str) -> set[str]:
    return set(_NAMED.findall(text))


# Yes and no

VERDICTS = dict.fromkeys(["yes", "true", "是", "是的", "对", "对的", "正确"], True)
VERDICTS |= dict.fromkeys(
    ["no", "false", "否", "不是", "不对", "错", "错的", "错误", "不正确"], False
)
_VERDICT = re.compile(rf"(?<!\w)({'|'.join(VERDICTS)})(?= ?(?:$|[^\w ])| (?:and|or)\b)")


def _named_verdicts(text: str) -> set[bool]:
    return {VERDICTS[word] for word in _VERDICT.findall(text)}


def given_verdict(statement: str) -> bool | None:
    """That of "No", "No, it is not" or "The claim is false"."""
    if len(_named_verdicts(statement)) > 1 or HEDGE.search(statement):
        return None
    if opening := _VERDICT.match(statement):
        return VERDICTS[opening[1]]
    return next((VERDICTS[part] for part in phrases(statement) if part in VERDICTS), None)


# Dates

_DATE_FORMS = ("%Y %m %d", "%d %m %Y", "%m %d %Y", "%d %B %Y", "%d %b %Y", "%B %d %Y", "%b %d %Y")


def dates(text: str) -> set[date]:
    """The days that `text` may mean, if it is no more than a date: two for 01/02/2024."""
    found: set[date] = set()
    if len(text) < 40 and not re.fullmatch(r"[\d, ]*", text):
        text = re.sub(r"(?<=\d)(?:st|nd|rd|th)\b|\b(?:of|the)\b|[ t]00:00(?::00)?$", "", text)
        for form in _DATE_FORMS:
            with suppress(ValueError):
                found.add(datetime.strptime(" ".join(re.findall(r"[a-z]+|\d+", text)), form).date())
    return found


# Phrases

_COPULA = re.compile(r" (?:is|are|was|were):? |^it['’]s |(?<![但于还])是")
_PASSIVE = re.compile(r"(?:[a-z]+(?:ed|en|t|rn|de|wn) )?(?:by|in|on) |called |named ")


def phrases(statement: str) -> list[str]:
    """The statement itself, and what it names if it is one clause of the form "X is Y"."""
    claim = claim_of(statement)
    parts = _COPULA.split(claim)
    if len(parts) != 2 or qualified(claim) or re.search(r"[,;]|\band\b", parts[0]):
        return [statement, claim]
    subject, complement = parts
    passive = _PASSIVE.match(complement)
    # "Paris is the capital" names Paris, while "Paris is large" only speaks of it.
    named = [subject] if re.fullmatch(r"(?:the |.{1,20}的)[^,;.。\n]*", complement) else []
    return [statement, claim, complement, complement[passive.end() if passive else 0 :], *named]
