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


def _tidy(expression: str) -> str:
    text = re.sub(r"[$€£¥￥`]|\bmath\.", "", normalize(expression))
    text = re.sub("⁻?[⁰¹²³⁴⁵⁶⁷⁸⁹]+", lambda run: "^" + run[0].translate(_SUPERSCRIPTS), text)
    if re.search(r"(?<![\d.])0x\d", text):  # It would otherwise be read as a product with zero.
        raise ValueError("Write numbers in decimal, and * to multiply.")
    return text.rstrip("=? ").lstrip("= ")


def _tokens(text: str) -> list[str]:
    tokens: list[str] = []
    in_list = [False]  # For each open bracket: does it hold the arguments of min or max?
    spaced_commas = ", " in text
    for match in _TOKEN.finditer(text):
        token = "mod" if match["modulo"] else _SPELLINGS.get(match[0], match[0])
        if match["grouped"] and in_list[-1]:
            if spaced_commas or ",0" in token:
                raise ValueError(f"'{token}' is ambiguous. Leave out thousands separators.")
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
        value = self.product()
        while sign := self.take("+", "-"):
            term = self.product()
            value = self.numbers.bounded(value + term if sign == "+" else value - term)
        return value

    def product(self) -> Fraction:
        value = self.power()
        while (symbol := self.take(*_PRODUCTS)) or self.rest[-1] in ("(", "pi", *_FUNCTIONS):
            value = self.numbers.bounded(Fraction(_PRODUCTS[symbol or "*"](value, self.power())))
        return value

    def power(self) -> Fraction:
        self.depth += 1
        if self.depth > MAX_DEPTH:
            raise ValueError(f"The expression is nested more than {MAX_DEPTH} levels deep.")
        if sign := self.take("+", "-"):
            value = self.power() if sign == "+" else -self.power()
        else:
            value = self.numbers.bounded(self.operand() / (100 if self.take("%") else 1))
            if self.take("^"):
                value = self.numbers.power(value, self.power())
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
