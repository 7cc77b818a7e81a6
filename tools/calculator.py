"""The calculator. It has its own small grammar, so nothing it reads is ever run as code."""

import math
import operator
import re
from collections.abc import Callable
from fractions import Fraction

from mullover.tools.functions import look_up
from mullover.tools.notation import normalize
from mullover.tools.rationals import MAX_DIGITS, OUT_OF_RANGE, Arithmetic

MAX_LENGTH = 2000
MAX_DEPTH = 50

_HELP = "Use only numbers, + - * / ^ %, brackets, and sqrt, abs, round, min, max, floor, ceil."
_TOKEN = re.compile(
    r"""(?P<grouped> [1-9]\d{0,2} (?:,\d{3})+ (?!\d) (?:\.\d+)? )
      | (?: \d+\.?\d* | \.\d+ ) (?:e[+-]?\d+)?
      | (?P<modulo> %(?=\ ?(?:[\d.(]|(?!of|x)[a-z])) | (?<=\ )%(?=\ -[\d.(]) )
      | [a-z]+ | \*\* | // | \S""",
    re.VERBOSE | re.ASCII,
)
_NUMBER = re.compile(r"\.?[0-9]")
_SPELLINGS = {"**": "^", "x": "*", "of": "*", "[": "(", "]": ")", "{": "(", "}": ")", "π": "pi"}
_SUPERSCRIPTS = str.maketrans("⁻⁰¹²³⁴⁵⁶⁷⁸⁹", "-0123456789")
_PRODUCTS: dict[str, Callable[[Fraction, Fraction], Fraction | int]] = {
    "*": operator.mul,
    "/": operator.truediv,
    "//": operator.floordiv,
    "mod": operator.mod,
}
_CURRENCY = re.compile("[$€£¥￥]")
_FUNCTIONS = ("sqrt", "abs", "round", "min", "max", "floor", "ceil")


def calculator(expression: str) -> str:
    """Do arithmetic with + - * / and brackets."""
    if len(expression) > MAX_LENGTH:
        raise ValueError(f"The expression is too long: the limit is {MAX_LENGTH} characters.")
    try:
        return _Parser(_tokens(_tidy(expression))).result()
    except ZeroDivisionError:
        raise ValueError("Division by zero.") from None


look_up(calculator)


def _ambiguous(what: str, one: str, other: str) -> ValueError:
    return ValueError(f"'{what}' is ambiguous. Write {one}, or {other}.")


def _tidy(expression: str) -> str:
    if len(set(_CURRENCY.findall(expression.replace("￥", "¥")))) > 1:
        raise ValueError("The amounts are in different currencies. Convert them to one first.")
    text = normalize(_CURRENCY.sub(" ", re.sub(r"`|\bmath\.", "", normalize(expression))))
    if re.search(r"[⁰¹²³⁴⁵⁶⁷⁸⁹] ?(?:\^|\*\*)", text):
        raise _ambiguous("a²^b", "(a^2)^b", "a^(2^b)")
    text = re.sub("⁻?[⁰¹²³⁴⁵⁶⁷⁸⁹]+", lambda run: f"^({run[0].translate(_SUPERSCRIPTS)})", text)
    if re.search(r"(?<! )%(?: [\d.]| ?\()", text):
        raise _ambiguous("a% b", "a% * b for a percentage of b", "a mod b for the remainder")
    if re.search(r"(?<! )%[-+][\d.]++(?!%)| %(?: [-+] |[-+]| \+)", text):
        raise _ambiguous("a%-b", "a/100 - b for a percentage", "a mod -b for the remainder")
    if re.search(r"(?<![\d.])0x\d", text):  # It would otherwise be read as a product with zero.
        raise ValueError("Write numbers in decimal, and * to multiply.")
    return text.rstrip("=? ").lstrip("= ")


def _tokens(text: str) -> list[str]:
    tokens: list[str] = []
    in_list = [False]  # For each open bracket: does it hold the arguments of min or max?
    for match in _TOKEN.finditer(text):
        token = "mod" if match["modulo"] else _SPELLINGS.get(match[0], match[0])
        if match["grouped"] and in_list[-1]:
            # Only alone is it plain: min and max of one number would be pointless.
            alone = tokens[-1] == "(" and text.startswith(")", match.end())
            if not alone or token.count(",") > 1 or ",0" in token:
                one, several = token.replace(",", ""), token.replace(",", ", ")
                raise _ambiguous(token, f"{one} for one number", f"{several} for several")
            tokens += re.split("(,)", token)
            continue
        if token == "(":
            in_list.append(tokens[-1:] in (["min"], ["max"]))
        elif token == ")" and len(in_list) > 1:
            in_list.pop()
        tokens.append(token.replace(",", "") if match["grouped"] else token)
    return tokens


class _Parser:
    """Recursive descent that calculates as it reads, with Python's precedence."""

    def __init__(self, tokens: list[str]) -> None:
        self.rest = ["", *reversed(tokens)]  # The next token is last; "" marks the end.
        self.depth = 0
        self.percent = False  # Whether what was read last is a percentage and nothing more.
        self.numbers = Arithmetic()

    def result(self) -> str:
        value = self.sum()
        if self.rest[-1]:
            raise self.unexpected()
        return self.numbers.show(value)

    def take(self, *choices: str) -> str:
        return self.rest.pop() if self.rest[-1] in choices else ""

    def expect(self, token: str) -> None:
        if not self.take(token):
            raise self.unexpected()

    def unexpected(self) -> ValueError:
        token = self.rest[-1]
        problem = f"Unexpected {token[:20]!r}" if token else "The expression is incomplete"
        return ValueError(f"{problem}. {_HELP}")

    def sum(self) -> Fraction:
        value, percent = self.product(), self.percent
        while sign := self.take("+", "-"):
            term = self.product()
            if self.percent and not percent and value * term != term:
                raise self.of_what(value, sign, term)
            percent &= self.percent
            value = self.numbers.bounded(value + term if sign == "+" else value - term)
        self.percent = percent
        return value

    def of_what(self, value: Fraction, sign: str, share: Fraction) -> ValueError:
        a, b, part = map(self.numbers.show, (value, share * 100, share))
        change = self.numbers.show(value * (1 + share if sign == "+" else 1 - share))
        plain = self.numbers.show(value + share if sign == "+" else value - share)
        return _ambiguous(
            f"{a} {sign} {b}%",
            f"{a} * (1 {sign} {part}) for {change}",
            f"{a} {sign} {part} for {plain}",
        )

    def product(self) -> Fraction:
        value, last = self.power(), "*"
        while (symbol := self.take(*_PRODUCTS)) or self.rest[-1] in ("(", "pi", *_FUNCTIONS):
            if not symbol and last != "*":
                raise _ambiguous(f"a {last} b(c)", f"(a {last} b) * c", f"a {last} (b * c)")
            last = symbol or "*"
            value = self.numbers.bounded(Fraction(_PRODUCTS[last](value, self.power())))
            self.percent = False
        return value

    def power(self) -> Fraction:
        self.depth += 1
        if self.depth > MAX_DEPTH:
            raise ValueError(f"The expression is nested more than {MAX_DEPTH} levels deep.")
        if sign := self.take("+", "-"):
            value = self.power() if sign == "+" else -self.power()
        else:
            self.percent = False
            value = self.operand()
            if self.take("%"):
                value, self.percent = value / 100, True
            value = self.numbers.bounded(value)
            if self.take("^"):
                value, self.percent = self.numbers.power(value, self.power()), False
        self.depth -= 1
        return value

    def operand(self) -> Fraction:
        if self.take("("):
            value = self.sum()
            self.expect(")")
            return value
        if name := self.take(*_FUNCTIONS):
            self.expect("(")
            arguments = [self.sum()]
            while self.take(","):
                arguments.append(self.sum())
            self.expect(")")
            return self.call(name, arguments)
        if self.take("pi"):
            return self.numbers.pi()
        if not _NUMBER.match(self.rest[-1]):
            raise self.unexpected()
        number = self.rest.pop()
        if abs(int(number.partition("e")[2] or 0)) > MAX_DIGITS:
            raise ValueError(OUT_OF_RANGE)
        return Fraction(number)

    def call(self, name: str, arguments: list[Fraction]) -> Fraction:
        match name, arguments:
            case "sqrt", [value]:
                return self.numbers.power(value, Fraction(1, 2))
            case "abs", [value]:
                return abs(value)
            case "floor", [value]:
                return Fraction(math.floor(self.numbers.settled(value)))
            case "ceil", [value]:
                return Fraction(math.ceil(self.numbers.settled(value)))
            case "round", [_] | [_, _]:
                return self.numbers.round(*arguments)
            case "min", _:
                return min(arguments)
            case "max", _:
                return max(arguments)
        raise ValueError(f"{name} cannot take {len(arguments)} arguments.")
