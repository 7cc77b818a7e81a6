"""What an answer in words commits to: an option, yes or no, a date, or a phrase.

Each is read from cleaned text, without looking at the expected answer.
"""

import re
from contextlib import suppress
from datetime import date, datetime

from mullover.parsing.answers.text import BOLD, REASON, SENTENCE_END, marked_part, text_key

DOUBT = re.compile(
    r"\b(?:maybe|perhaps|possibl[ey]|might|may be|could be|either|unsure|not sure|unclear|depends"
    r"|actually|wait|alternatively|or not|also (?:be )?(?:correct|right))\b|可能|也许|或许|不确定"
)

# Options

_OPTION_LINE = re.compile(r"^ ?(?:\(([a-z])\)|([a-z])[.):、]) ?(.+)$", re.MULTILINE)
_LETTER = re.compile(
    r"(?<![a-z\d])[(\[]([a-z])[)\]]"
    r"|(?:\b(?:option|choice|choose|letter) |选[项择]? ?)([a-z])(?![a-z\d])"
    r"|(?:^|\b(?:is|be|or|and|maybe|perhaps|possibly) |[,/、是为或和] ?)([a-z])"
    r"(?=$|[),:/、。或和]|\.(?![a-z]\.)| [-(]| (?:is|or|and|because|since)\b)",
    re.MULTILINE,
)
_DENIED_BEFORE = re.compile(r"(?:\bnot|n['’]t|\bnor|neither|than|rules? out|不是?|排除) ?(?:be )?$")
_DENIED_AFTER = re.compile(r"[^.,;(\n]{0,30}?(?:(?:is|are) (?:wrong|incorrect|not)|n['’]t|错|不)")


def listed_options(task: str) -> dict[str, str]:
    """The options that a task lists on lines of their own, by letter."""
    options = {found[1] or found[2]: found[3] for found in _OPTION_LINE.finditer(task)}
    return options if {"a", "b"} <= options.keys() else {}


def named_letters(text: str) -> dict[str, str]:
    """Each option's letter that the answer puts forward, with the words that follow it."""
    scope = (marked_part(text) or text).replace("**", "")
    # What follows an opening choice explains it, and may well name the other options.
    opening = _LETTER.match(scope)
    listing = len(_OPTION_LINE.findall(scope)) > 1 and _OPTION_LINE.match(scope.partition("\n")[2])
    chosen = opening and not _DENIED_AFTER.match(scope[opening.end() :][:14])
    if opening and chosen and not listing and not DOUBT.search(scope):
        end = SENTENCE_END.search(scope, opening.end() + 1)
        scope = REASON.split(scope[: end.start() if end else None])[0]
    letters = {}
    for found in _LETTER.finditer(scope):
        after = SENTENCE_END.split(scope[found.end() : found.end() + 300].lstrip(".):、 "))[0]
        before = scope[max(0, found.start() - 20) : found.start()]
        # The words of an option may hold a "not" of their own, so a lone opening one stands.
        denied = _DENIED_AFTER.match(after) and (len(after) < 16 or not opening or found.start())
        if not (_DENIED_BEFORE.search(before) or denied):
            letters[found[found.lastindex or 0]] = after
    return letters


# Yes and no

VERDICTS = dict.fromkeys(["yes", "true", "是", "是的", "对", "对的", "正确"], True)
VERDICTS |= dict.fromkeys(
    ["no", "false", "否", "不是", "不对", "错", "错的", "错误", "不正确"], False
)
_VERDICT = re.compile(
    rf"(?:^|[.,;:!/。] ?|\b(?:is|or|and|but|so|maybe) )({'|'.join(VERDICTS)})"
    r"(?=$|[.,;:!/。—]| [-—(]| (?:and|or|because|since|it|they)\b)",
    re.MULTILINE,
)


def named_verdicts(text: str) -> set[bool]:
    scope = (marked_part(text) or text).replace("**", "")
    verdicts = set()
    for found in _VERDICT.finditer(scope):
        clause = re.split(r"[.,;\n]", scope[max(0, found.start() - 60) : found.start(1)])[-1]
        if not _NEGATION.search(clause):
            verdicts.add(VERDICTS[found[1]])
    return verdicts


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

_COPULA = re.compile(r"\b(?:is|are|was|were)\b:? |\bit['’]s |(?<![但于还])是")
_LEAD_IN = re.compile(r"(?:[a-z]+(?:ed|en|t|rn|de|wn) )?(?:by|in|on|at|as) |called |named ")
_NEGATION = re.compile(r"\b(?:not|no|never|neither|nor|if|unless|whether|doubt)\b|n['’]t|[不没非]")
_RIVAL = re.compile(
    r"\b(?:or|but|however|though|although|while|whereas|also|too|some|wrong|incorrect|false)\b"
    r"|[?或但]|还是"
)
_DETAIL = re.compile(r", (?:not|which|who|where|as|with|[a-z]{3,15}(?:ed|ing)|known) |,(?=它|位于)")
_APPOSITION = re.compile(r", (?:the|an?) (?!.*(?:,|\band\b))")
_CONCLUSION = re.compile(r"(?:so|therefore|thus|hence)\b,? |(?:所以|因此),?")
_PRONOUN = re.compile(r"(?:its?|this|he|his|she|her|they|their)\b|[它他她这]")


def stated_phrases(text: str) -> list[str]:
    """The ways to read the one thing that the answer states. None, if it hedges."""
    marked = marked_part(text)
    sentences = [part.strip() for part in SENTENCE_END.split(marked or text) if part.strip()]
    if not sentences or DOUBT.search(marked or text):
        return []
    sentence, *others = sentences
    if not marked and (conclusion := _CONCLUSION.match(sentences[-1])):
        sentence = sentences[-1][conclusion.end() :]
    elif _RIVAL.search(marked or text) or (not marked and any(map(_competes, others))):
        return []
    claim = _DETAIL.split(REASON.split(sentence)[0])[0].strip(" ,")
    if not re.search(r"(?:^|\b(?:is|are|was|were) )(?:the|an?) [^,]{0,30}, (?:the|an?) ", claim):
        claim = _APPOSITION.split(claim[:1000])[0]
    parts = _COPULA.split(claim.replace("**", ""))
    if _RIVAL.search(sentence) or _NEGATION.search(claim) or len(parts) > 2:
        return []
    bold = BOLD.findall(claim)
    phrases = [claim, *(bold if len(bold) == 1 and not re.search(r",|\band\b", claim) else [])]
    if len(parts) == 2:
        subject, complement = parts
        lead_in = _LEAD_IN.match(complement)
        phrases += [complement, complement[lead_in.end() if lead_in else 0 :]]
        # "Paris is the capital" names Paris, while "Paris is large" only speaks of it.
        if re.match(r"the |.{1,20}的", complement) and not re.search(r",|\band\b", complement):
            phrases.append(subject)
    return [phrase.strip() for phrase in phrases]


def _competes(sentence: str) -> bool:
    """Whether a later sentence may give another answer, and not only describe the first."""
    parts = _COPULA.split(sentence, maxsplit=1)
    short = len(parts[-1].split()) < 3 and len(text_key(parts[-1])) < 20
    return short or (len(parts) > 1 and not _PRONOUN.match(sentence))
