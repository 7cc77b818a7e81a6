"""An answer's final statement, which alone is graded.

The words listed here can only make an answer ambiguous. Every pattern is bounded or cannot
backtrack far, as the text comes from a model.
"""

import re
from typing import NamedTuple

from mullover.parsing.answers.text import SENTENCE_END
from mullover.parsing.answers.units import UNITS, symbols_of
from mullover.parsing.lenient_json import past_braces

_MARK = re.compile(
    r"(?<!#)####(?= ?[-$]{0,2}\d[^ \n]{0,99}\Z)|\\boxed ?(?=\{)"
    r"|\b(?:answer|(?:correct|right|best) (?:option|choice)) ?"
    r"(?:(?:is|was|would be|should be|will be)\b|[:=])|\bfinal answer ?\n"
    r"|(?:答案|正确的?选项) ?(?:[应就]?该?[是为选]|[:】])|(?<![回解])答:"
    r"|(?:故|所以|因此|应该?|本题)选[择项]?"
)
_CONCLUSION = re.compile(r"(?:^ ?|, ?)(?:(?:so|therefore|thus|hence)\b|所以|因此),? ?")
_LAST_LINE = re.compile(r"[.:。]\n+ ?(-?[\d.,/]{1,30}|\(?[a-j]\)?)\Z")
_FIRST_LINE = re.compile(r"(-?[\d.,/]{1,30}|\(?[a-j]\)?)\n\n ?(?=[^\W\d]{2})")
_LABELLED = re.compile(r"[a-z]\. (?![^.\n]{0,80} (?:is|are) )")
_EXPLANATION = re.compile(r",? (?:because|since) |,?因为|, (?:not|which) ")
HEDGE = re.compile(
    r"\b(?:maybe|perhaps|possibly|might|(?:may|could)(?: also)? be|either|unsure|not sure|unclear"
    r"|depends|guess|also (?:be )?(?:correct|right|possible)|possible answer|actually|wait)\b|\?"
    r"|(?<!最)(?<!最有)可能(?![的性])|也许|或许|不确定"
)
_QUALIFIER = re.compile(
    r"\b(?:not|no|never|neither|nor|cannot|or|but|if|unless|whether|except|doubt|unlikely|wrong"
    r"|incorrect|impossible|wrongly|mistakenly|claims|claimed|says?|said|thought)\b|n['’]t"
    r"|[不没非或但错]|还是|如果|排除"
)
_REOPENED = re.compile(
    r"(?:^|[.!。\n])[ ,]{0,3}(?:(?:or|actually|wait|correction|alternatively|sorry|oops)\b"
    r"|no,|或|不对)"
)
_REACH = 200


class Statement(NamedTuple):
    text: str
    rest: str = ""  # What the answer goes on to say.
    doubtful: bool = False  # The words around it hedge, deny or withdraw it.


def qualified(text: str) -> bool:
    return bool(HEDGE.search(text) or _QUALIFIER.search(text))


def claim_of(statement: str) -> str:
    """Without its explanation, unless that hedges."""
    claim = statement if HEDGE.search(statement) else _EXPLANATION.split(statement, maxsplit=1)[0]
    return claim.rstrip(" ,.!。\n").lstrip()


def marked_statement(text: str) -> Statement | None:
    """The last `\\boxed{}`, or the sentence after the last mark such as "The answer is"."""
    if not (marks := list(_MARK.finditer(text))):
        return None
    mark = marks[-1]
    lead = SENTENCE_END.split(text[max(0, mark.start() - _REACH) : mark.start()])[-1]
    clause = _CONCLUSION.split(lead)[-1].rpartition(",")[2]
    doubtful = bool(HEDGE.search(clause)) or qualified(" ".join(clause.split()[-4:])[-24:])
    doubtful |= lead.lstrip().startswith(("if ", "如果"))
    if mark[0].startswith("\\") and (end := past_braces(text, mark.start())):
        statement, rest = text[mark.end() + 1 : end - 1], text[end:]
        second = "\\boxed" in lead and f"{{{statement}}}" not in lead
        tail = SENTENCE_END.split(rest, maxsplit=1)[0]
        doubtful |= second or qualified(claim_of(tail))
        unit = set(symbols_of(tail[:_REACH])) - {"$"}
        if tail.strip() == "%" or (unit and unit <= UNITS):  # It stands outside the box.
            statement, rest = statement + tail, rest[len(tail) :]
    else:
        after = text[mark.end() :].lstrip(" \n:*")
        # The full stop of "C. heptagon" ends no sentence.
        stop = SENTENCE_END.search(after, 2 if _LABELLED.match(after) else 0)
        cut = stop.start() + (stop[0] == "?") if stop else len(after)
        statement, rest = after[:cut], after[cut:]
    return Statement(statement.strip(), rest, doubtful or _withdraws(rest))


def _withdraws(rest: str) -> bool:
    """A long sentence with a "might" in it explains, while a short one is an afterthought."""
    following = SENTENCE_END.split(rest.lstrip(" .!。\n"), maxsplit=1)[0]
    return bool(_REOPENED.search(rest) or (len(following) < 60 and HEDGE.search(following)))


def final_statement(text: str) -> Statement:
    """What is marked, else a closing "So ..." or a value on a line alone, else all of it."""
    if marked := marked_statement(text):
        return marked
    last = SENTENCE_END.split(text.rstrip(".!。"))[-1]
    *lead, conclusion = _CONCLUSION.split(last)
    if lead and conclusion:
        return Statement(conclusion, doubtful=bool(HEDGE.search(last)))
    if alone := _LAST_LINE.search(text[-_REACH:]):
        return Statement(alone[1])
    if alone := _FIRST_LINE.match(text):
        return Statement(alone[1], rest := text[alone.end(1) :], _withdraws(rest))
    return Statement(text)
