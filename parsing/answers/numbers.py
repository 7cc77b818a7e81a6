"""The numbers in a text, in digits, English or Chinese, and when two are equal."""

import re
from dataclasses import dataclass
from decimal import MAX_EMAX, MIN_EMIN, Context, Decimal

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
NUMBER = re.compile(
    rf"""(?P<minus>(?<![a-z\d)%])-|\bnegative[ ]|(?<!\d[ ])\bminus[ ]|负)?
    (?:(?:us)?(?P<currency>[$€£¥₹])[ ]?(?P<late_minus>-)?)?(?P<han_percent>百分之)?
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
_REACH = 200


@dataclass(frozen=True)
class Number:
    value: Decimal
    percent: bool
    fraction: bool
    spelled: bool
    currency: str
    before: str
    after: str


def find_numbers(text: str) -> list[Number]:
    return [
        Number(
            value=_value(found),
            percent=bool(found["percent"] or found["han_percent"]),
            fraction=bool(found["top"] or found["han_bottom"]),
            spelled=bool(found["words"] or found["han"]),
            currency=found["currency"] or "",
            before=text[max(0, found.start() - _REACH) : found.start()],
            after=text[found.end() : found.end() + _REACH],
        )
        for found in NUMBER.finditer(text)
    ]


def arithmetic(digits: int) -> Context:
    """Arithmetic that never raises and never expands an exponent: 1/0 is infinite."""
    return Context(prec=digits, Emax=MAX_EMAX, Emin=MIN_EMIN, traps=[])


def exact_arithmetic(text: str) -> Context:
    return arithmetic(len(text) + 80)


def _value(found: re.Match[str]) -> Decimal:
    exact, rounded = exact_arithmetic(found[0]), arithmetic(30)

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


def amount(number: Number) -> Decimal:
    """In one form for each value: 50% is 0.5."""
    exact = exact_arithmetic(str(number.value))
    return exact.normalize(exact.scaleb(number.value, -2 * number.percent)) or Decimal(0)


def equal(a: Number, b: Number) -> bool:
    if not (a.value.is_finite() and b.value.is_finite()):
        return False
    if a.percent != b.percent:
        return amount(a) == amount(b)
    if a.value == b.value:
        return True
    context = arithmetic(30)
    gap = context.subtract(a.value, b.value).copy_abs()
    fraction, decimal = (a, b) if a.fraction else (b, a)
    places = -int(decimal.value.as_tuple().exponent)
    if fraction.fraction and not decimal.fraction and len(decimal.value.as_tuple().digits) >= 3:
        return places > 0 and gap <= context.scaleb(5, -places - 1)
    # A calculator's 0.30000000000000004 is 0.3, but large integers must be exact.
    return gap < min(Decimal("1e-6"), context.scaleb(a.value.copy_abs(), -12))
