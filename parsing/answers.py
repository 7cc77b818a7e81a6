"""When two answers are the same: for grading, and for a majority vote.

The number that an answer gives is chosen without looking at the expected one, so naming many
numbers never helps:

1. A marked answer is read alone: the last `\\boxed{}`, else the sentence after the last `####`,
   "The answer is" or "答案是". Without a mark, the last sentence that holds a number is read.
2. Asides in brackets and reasons ("because ...") are skipped, and so is a denied number.
3. A bold number wins, else the result after the last `=`.
4. Else numbers that only give the circumstances ("from 9 eggs", "in 3 days") give way, and of
   the rest the first is taken after a mark, and the last without one.
5. If that number is part of a hedge, range, list or unfinished sum, the answer gives none.

Every pattern here is bounded or cannot backtrack far, as the text comes from a model.
"""

import re
import unicodedata
from dataclasses import dataclass
from decimal import MAX_EMAX, MIN_EMIN, Context, Decimal

__all__ = ["matches", "vote_key"]


def matches(answer: str, expected: str | int | float) -> bool | None:
    """Whether `answer` is right: by value if `expected` is a number, else as normalised text.

    None if there is nothing to compare with: `expected` is blank, NaN or infinite.
    """
    if not isinstance(expected, str | bool):
        # Through Decimal, as str() refuses very long integers.
        value = Decimal(repr(expected)) if isinstance(expected, float) else Decimal(expected)
        if not value.is_finite():
            return None
        expected = str(value)
    if not (wanted := _clean(str(expected))):
        return None
    text = _clean(answer)
    marked = _marked(text)
    target = _marked(wanted) or wanted
    if _text_key(text) == _text_key(wanted):
        return True
    if quantity := _quantity(target):
        number, unit = quantity
        given = _given(marked, first=True) if marked else _given(text, first=False)
        return given is not None and _equal(given, number) and _same_unit(given, unit)
    readings = [marked, _SENTENCE_END.split(marked, maxsplit=1)[0]] if marked else [text]
    return _text_key(target) in map(_text_key, readings)


def vote_key(answer: str) -> str:
    """A key that is equal for answers that a vote counts as one. Units are ignored."""
    text = _clean(answer)
    text = _marked(text) or text
    plain = text.replace("**", "")
    left, equals, right = plain.rpartition("=")
    if equals and _ARITHMETIC.fullmatch(left):
        plain = right.strip()
    numbers = _numbers(plain)
    if numbers and all(number.value == numbers[0].value for number in numbers):
        number = numbers[0]
        stated = _STATES.search(number.before) and not _VERDICT.search(plain)
        if stated and number.value.is_finite() and _UNIT.fullmatch(plain[number.end :]):
            value = _exact(plain).normalize(number.value) or Decimal(0)
            return format(value, "f" if abs(value.adjusted()) < 30 else "e")
    return _text_key(text)


# Text

_REWRITES = [
    (re.compile(pattern), replacement)
    for pattern, replacement in [
        (r"[^\S\n]+", " "),
        (r"[−–‐]", "-"),
        (r"[\u200b\ufeff`]|\\[,!()\[\]]|\\left\b|\\right\b", ""),
        (r"\\([$%#])", r"\1"),
        (r"\{,\}", ","),
        (r"\\(?:text|textbf|mathrm|mathbf) ?\{([^{}]*)\}", r" \1"),
        (r"\\[dt]?frac\{(-?[\d.]+)\}\{([\d.]+)\}", r" \1/\2"),
        (r"⁄", "/"),
        (r"\\times|\\cdot|×|(?<=\d) ?x ?(?=\d)", "*"),
        (r"(?<=\d) ?\*\* ?(?=\d)", "^"),
        (r"(?<=\d) ?\* ?10\^\{?([-+]?\d+)\}?", r"e\1"),
        (r"(?<=\d)'(?=\d{3}(?!\d))", ","),
        (r" +", " "),
        (r"(?<=\d) ?([-*/]) ?(?=\d)", r"\1"),
        (r"= ?- (?=\d)", "= -"),
        (r"(?<=\d) and a half\b", " 1/2"),
        (r"[.?。] ?(?=or |或)", " "),  # An afterthought is still a hedge.
    ]
]
_MARK = re.compile(
    r"(?<!#)####(?= ?[-$]{0,2}\d[^ \n]{0,99}\Z)"
    r"|\banswer[* ]{0,3}(?:(?:is|was|would be|should be|will be)\b|[:=])"
    r"|\bfinal answer[* ]{0,3}\n|答案[* ]{0,3}(?:[应就]?该?[是为]|:)|(?<![回解])答:"
)
_SENTENCE_END = re.compile(r"[.!?](?= |$)|[。\n]")
_ARTICLE = re.compile(r"\b(?:the|an?) (?=\w\w)")
_THOUSANDS = re.compile(r"(?<=\d),(?=\d{3}(?!\d))")
# Punctuation that carries meaning: -5, 2.6, 3:30, 1 2, C#, a grade of B-.
_TEXT_PIECE = re.compile(
    r"(?P<kept>(?<![a-z])-(?=\d)|(?<=\d)[./:*](?=\d)|(?<=[a-z])#|(?<=\b[a-z])-{1,2}(?![\w-]))"
    r"|(?P<gap>(?<=\d)[ ,;\n]{1,4}(?=\d))|.",
    re.DOTALL,
)


def _clean(text: str) -> str:
    """One spelling for case, width, dashes and LaTeX."""
    # Folded as they stand, 1½ would be 11/2 and 10² would be 102.
    text = re.sub(r"[¼-¾⅐-⅞]", r" \g<0>", text)
    text = re.sub(r"[⁻⁰¹²³⁴-⁹]+", r"^\g<0>", text)
    text = re.sub(r"(?<=\d)[\u2009\u202f\xa0](?=\d{3}(?!\d))", ",", text)
    # In pieces, as sorting a long run of accents takes quadratic time.
    pieces = (text[start : start + 256] for start in range(0, len(text), 256))
    text = "".join(unicodedata.normalize("NFKD", piece) for piece in pieces).casefold()
    for pattern, replacement in _REWRITES:
        text = pattern.sub(replacement, text)
    return text.strip()


def _marked(text: str) -> str:
    """What the text marks as its answer, or "" if it marks nothing."""
    earlier, boxed, rest = text.rpartition("\\boxed{")
    if boxed and earlier.rstrip(" $").endswith((" or", "或")):
        return text.replace("\\boxed{", "").replace("}", "").replace("$", "")
    if boxed:
        depth = 1
        for end, char in enumerate(rest):
            depth += (char == "{") - (char == "}")
            if not depth:
                return rest[:end].strip()
    marks = list(_MARK.finditer(text))
    return text[marks[-1].end() :].lstrip(" \n:*") if marks else ""


def _text_key(text: str) -> str:
    bare = _THOUSANDS.sub("", _ARTICLE.sub("", text.replace("**", "")))
    key = "".join(
        " " if piece["gap"] else piece[0]
        for piece in _TEXT_PIECE.finditer(bare)
        if piece.lastgroup or (unicodedata.category(piece[0])[0] in "LMNS" and piece[0] != "$")
    )
    return key or text


# Reading numbers

_SMALL = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen "
    "fifteen sixteen seventeen eighteen nineteen"
)
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_WORDS = {word: value for value, word in enumerate(_SMALL.split())} | {
    word: 10 * value for value, word in enumerate(_TENS.split(), start=2)
}
_HAN_DIGITS = dict(zip("零一二三四五六七八九〇两", [*range(10), 0, 2], strict=True))
_POWERS = {"hundred": 2, "thousand": 3, "million": 6, "billion": 9, "trillion": 12}
_POWERS |= {"k": 3, "十": 1, "百": 2, "千": 3, "万": 4, "亿": 8}

_HAN = "".join(_HAN_DIGITS)
_SCALE = "(?:hundred|thousand|million|billion|trillion)"
_ONES = "|".join(_SMALL.split()[1:10])
_WORD = rf"(?:(?:{_TENS.replace(' ', '|')})(?:[ -](?:{_ONES}))?|{_SMALL.replace(' ', '|')})\b"
_DIGITS = r"(?:\d{1,3}(?:,\d{3}){1,30}+(?!\d)|\d++)(?:\.\d++)?|(?<![^\W\d])\.\d++"
# Without a measure word after them, Chinese numerals are mostly parts of words: 一共, 四川.
_MEASURES = "个支只本元块岁天年人名次件条张米倍分秒小公千厘克斤升辆台位页棵颗根种度周杯瓶箱场道份"
_NUMBER = re.compile(
    rf"""(?P<minus>(?<![a-z\d)%])-|\bnegative[ ]|(?<!\d[ ])\bminus[ ]|负)?
    (?:(?:us)?[$€£¥₹][ ]?(?P<late_minus>-)?)?(?P<han_percent>百分之)?
    (?:(?<![a-z\d])(?<![a-z]\^)(?<![a-z]\^\{{)(?<!\.\.)
        (?:(?:(?P<whole>\d++)(?:[ ]|[ ]and[ ]|又))?(?P<top>{_DIGITS})[ ]?/[ ]?(?P<bottom>{_DIGITS})
        |(?P<mixed>(?:\d{{1,4}}[万亿]){{1,2}}\d{{1,4}}[千百]?(?![\d.]))
        |(?P<digits>(?:{_DIGITS})(?:e[-+]?\d++)?))
        (?P<scale>[ ]{_SCALE}\b|k\b|[ ]?[百千万]?[万亿]|[百千](?![克米瓦卡升]))?
    |(?<![a-z])(?<!\bno[ ])(?<!\bthe[ ])(?<!\bwhich[ ])(?<!\bthis[ ])(?<!\beach[ ])
        (?P<words>(?:{_WORD}|a(?=[ ]{_SCALE}))
            (?:[ ]{_SCALE}\b(?:(?:[ ]and)?[ ]{_WORD})?){{0,6}})
        (?![ ]of\b|[ -](?:half|third|quarter|fourth|fifth))
    |(?<![{_HAN}十百千万亿第每这那哪])(?:(?P<han_bottom>[{_HAN}十]{{1,4}})分之)?
        (?P<han>[{_HAN}十](?:[{_HAN}十百万亿]|千(?![克米])){{0,30}}+(?:点[{_HAN}]{{1,20}}+)?)
        (?=[{_MEASURES}或到至]|\W|$))
    (?P<percent>[ ]?(?:%|per[ ]?cent\b))?""",
    re.VERBOSE,
)
_REACH = 40


@dataclass(frozen=True)
class _Number:
    value: Decimal
    percent: bool
    fraction: bool
    spelled: bool
    start: int
    end: int
    before: str
    after: str


def _numbers(text: str) -> list[_Number]:
    return [
        _Number(
            value=_value(found),
            percent=bool(found["percent"] or found["han_percent"]),
            fraction=bool(found["top"] or found["han_bottom"]),
            spelled=bool(found["words"] or found["han"]),
            start=found.start(),
            end=found.end(),
            before=text[max(0, found.start() - _REACH) : found.start()],
            after=text[found.end() : found.end() + _REACH],
        )
        for found in _NUMBER.finditer(text)
    ]


def _context(digits: int) -> Context:
    """Arithmetic that never raises and never expands an exponent: 1/0 is infinite."""
    return Context(prec=digits, Emax=MAX_EMAX, Emin=MIN_EMIN, traps=[])


def _exact(text: str) -> Context:
    return _context(len(text) + 80)


def _value(found: re.Match[str]) -> Decimal:
    exact, rounded = _exact(found[0]), _context(30)

    def read(group: str) -> Decimal:
        return exact.create_decimal((found[group] or "0").replace(",", ""))

    if found["top"]:
        top = exact.fma(read("whole"), read("bottom"), read("top"))
        value = rounded.divide(top, read("bottom"))
    elif found["words"]:
        value = Decimal(_english(found["words"]))
    elif numeral := found["han"] or found["mixed"]:
        whole, _, places = numeral.partition("点")
        value = Decimal(f"{_chinese(whole)}.{''.join(str(_HAN_DIGITS[c]) for c in places)}")
        if found["han_bottom"]:
            value = rounded.divide(value, _chinese(found["han_bottom"]))
    else:
        value = read("digits")
    if scale := (found["scale"] or "").strip():
        value = exact.scaleb(value, _POWERS.get(scale) or sum(_POWERS[c] for c in scale))
    return value.copy_negate() if found["minus"] or found["late_minus"] else value


def _english(words: str) -> int:
    total = group = 0
    for word in re.split("[ -]", words):
        if word == "hundred":
            group = (group or 1) * 100
        elif word in _POWERS:
            total, group = total + (group or 1) * 10 ** _POWERS[word], 0
        else:
            group += _WORDS.get(word, 0)
    return total + group


def _chinese(numeral: str) -> int:
    for unit in "亿万千百十":
        high, found, low = numeral.rpartition(unit)
        if found:
            size: int = 10 ** _POWERS[unit]
            # A lone last digit counts in the next unit down: 一万二 is 12,000.
            rest = _chinese(low) * (size // 10 if len(low) == 1 and low != "十" else 1)
            return (_chinese(high) or 1) * size + rest
    return int("".join(str(_HAN_DIGITS.get(char, char)) for char in numeral) or 0)


# Choosing among numbers

_ASIDE = re.compile(r"\([^()]*\)")
_REASON = re.compile(r"\b(?:because|since|given that)\b|因为")
_BOLD = re.compile(r"\*\*([^*]{1,80})(?<!:)\*\*(?!:)")
_DENIED = re.compile(
    r"(?:\bnot|n['’]t|\bnever|\bnor|\bneither|(?:more|less|fewer|greater|rather) than|instead of"
    r"|!=|=\u0338|[<>]|不是|不等于|并非|\bstep)(?: be| equal(?: to)?)? ?$"
)
_CIRCUMSTANCE = re.compile(
    r"\b(?:from|for|in|after|before|per|at|over|during|within|with|on|by|among|across|each|every"
    r"|out of|(?<!equal )(?<!comes )to [a-z]+) (?:(?:the|all|his|her|their|these|those) ){0,2}$"
)
_JOINED = re.compile(
    r" ?(?:[-+*/^:~÷.,、]|, and|and|to|到|至|plus|minus|times)? ?"
    r"|(?: ?\w{1,15})?[ ,(]{0,3}(?:or|maybe|perhaps|possibly|或者?|还是)"
    r"(?: (?:maybe|perhaps|possibly|about))?是? ?(?:\w ?= ?)?"
)
_ARITHMETIC = re.compile(r"[-+*/^÷().,%$=\d ]+")
_STATES = re.compile(
    r"(?:^|[=:≈是为有共要了得剩]|\b(?:is|are|was|were|be|ha[sd]|have|equals?|total of|about|"
    r"approximately|(?:make|cost|need|take|get|earn|pay|spend)s?|made|took|paid|spent)\b)"
    r"""[ $"'(约]{0,3}(?:about |approximately )?$"""
)
_VERDICT = re.compile(r"\b(?:yes|no|not|never)\b|n['’]t|[不没]")
# A few words, but none that makes the number a date, a bound or a part of something larger.
_UNIT = re.compile(
    r"(?![a-z]\b(?<![gmslh])| ?(?:[ap]\.?m|bce?|or|january|february|march|april|may|june|july"
    r"|august|september|october|november|december)\b| ?(?:pi\b|π|以[上下]))"
    r"""(?P<unit>(?:[ /°]{0,2}[^\W\d_]{1,20}+){0,5}(?:\^[23])?)[ .!。$€°*"')]{0,6}"""
)


def _given(text: str, *, first: bool) -> _Number | None:
    """The number that `text` gives as its answer, by the rules at the top of this file."""
    sentences = _SENTENCE_END.split(text)
    if not first:
        sentences.reverse()
    # Digits come before words, or "Ask if you need one more" would be the answer.
    spelled = None
    for sentence in sentences:
        numbers = _numbers(sentence)
        if any(first or not number.spelled for number in numbers):
            return _choose(sentence, first=first)
        if numbers and spelled is None:
            spelled = sentence
    return _choose(spelled, first=first) if spelled else None


def _choose(sentence: str, *, first: bool) -> _Number | None:
    without_asides = _ASIDE.sub(lambda aside: _keep_hedge(aside[0]), sentence)
    sentence = without_asides if _NUMBER.search(without_asides) else sentence
    claim = _REASON.split(sentence, maxsplit=1)[0]
    sentence = claim if _NUMBER.search(claim) else sentence
    bold = {number.value for span in _BOLD.findall(sentence) for number in _numbers(span)}
    sentence = sentence.replace("**", "")
    equals = max(sentence.rfind("="), sentence.rfind("≈"))

    numbers = _numbers(sentence)
    pool = [number for number in numbers if not _DENIED.search(number.before)]
    pool = [number for number in pool if not number.spelled] or pool
    pool = [number for number in pool if number.value in bold] or pool
    pool = [number for number in pool if 0 <= equals < number.start][:1] or pool
    pool = [number for number in pool if not _CIRCUMSTANCE.search(number.before)] or pool
    if not pool:
        return None
    chosen = pool[0 if first else -1]
    at = numbers.index(chosen)
    for left, right in zip(numbers[max(0, at - 1) : at + 1], numbers[max(1, at) :], strict=False):
        if joint := _JOINED.fullmatch(sentence[left.end : right.start]):
            # In "After day 3, 12 are left" and "2+2 = 4, 1 more than before" a comma ends a clause.
            clause = joint[0] == ", " and not _ARITHMETIC.fullmatch(sentence)
            restated = "or" in joint[0] and _equal(left, right)
            if not (clause or restated):
                return None
    return chosen


def _keep_hedge(aside: str) -> str:
    return aside if aside.startswith(("(or ", "(maybe ", "(或")) else ""


def _quantity(text: str) -> tuple[_Number, str] | None:
    """The number and its unit, if `text` is no more than that."""
    text = text.replace("**", "")
    numbers = _numbers(text)
    if len(numbers) != 1 or numbers[0].before.strip("$+ ") or not numbers[0].value.is_finite():
        return None
    rest = _UNIT.fullmatch(text[numbers[0].end :])
    # "One Direction" is a name.
    if not rest or (numbers[0].spelled and rest["unit"].startswith(" ")):
        return None
    return numbers[0], rest["unit"].strip()


def _same_unit(given: _Number, unit: str) -> bool:
    """An answer may leave out the expected unit, but not name another."""
    after = _SENTENCE_END.split(given.after)[0].strip()
    return not after[:1].isalpha() or _text_key(after).startswith(_text_key(unit).rstrip("s"))


def _equal(a: _Number, b: _Number) -> bool:
    if not (a.value.is_finite() and b.value.is_finite()):
        return False
    if a.value == b.value:
        return True
    context = _context(30)
    if a.percent != b.percent:
        share, plain = (a, b) if a.percent else (b, a)
        if context.scaleb(share.value, -2) == plain.value:
            return True
    gap = context.subtract(a.value, b.value).copy_abs()
    fraction, decimal = (a, b) if a.fraction else (b, a)
    places = -int(decimal.value.as_tuple().exponent)
    if fraction.fraction and not decimal.fraction and len(decimal.value.as_tuple().digits) >= 3:
        return places > 0 and gap <= context.scaleb(5, -places - 1)
    # A calculator's 0.30000000000000004 is 0.3, but large integers must be exact.
    return gap < min(Decimal("1e-6"), context.scaleb(a.value.copy_abs(), -12))
