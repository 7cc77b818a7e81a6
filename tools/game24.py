"""The Game of 24. A state is the numbers left, sorted, as exact fractions: `-1 3/2 10`."""

import operator
import re
from collections.abc import Callable, Iterable
from fractions import Fraction
from itertools import permutations

from mullover.state.problem import Problem
from mullover.tools.notation import normalize

_RULES = """\
The state lists the numbers that are left. A step takes two of them, combines them with \
+, -, * or /, and puts the result in their place. The goal is to have only 24 left.
Write a step as one equation. From the state 2 3 8 12, one step is: 2 * 3 = 6 (left: 6 8 12)
Write a result that is not whole as a fraction, such as 8/3. Never round."""

_MAX_EQUATION = 200
_OPERATORS: dict[str, Callable[[Fraction, Fraction], Fraction]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
}
_SPELLINGS = {
    "+": r"加上?",
    "-": r"减去?",
    "*": r"乘以?|(?<![a-z])x(?![a-z])|\\times",
    "/": r"除以|\\div",
    "=": r"等于|得到?(?= ?[-(\d])",
    "": r"\*\*|[`$]",
}
_GIVEN = re.compile(r"(?:(?<![0-9a-z])-)?\d+(?:\.\d+|/\d+)?")
# Digits that are not among the four: the goal, and the count in "these 4 numbers".
_NOT_GIVEN = re.compile(
    r"(?:\b(?:makes?|get|reach|obtain|equals?|to|of|is)|[=算得到出成于为]) ?24"
    r"(?![./]?\d|[ ,、]{1,3}\d)"
    r"|(?<![\d./])(?:24[ -]?(?:点|點|game|point|puzzle)|4 ?(?:numbers|cards|个数|张))"
)
_MARKER = re.compile(r"^(?:[-*•>] )?(?:[^:=]*:|\d+(?:\. |\)|、)|\(\d+\) (?=[\d(]))?")
_LEFT = re.compile("left|remaining|剩")
_NUMBER = r"-?\d+(?:\.\d+)?(?: ?/ ?\d+)?"
_OPERAND = re.compile(rf"{_NUMBER}|\( ?{_NUMBER} ?\)")
# Atomic, or the 9 of "= 96 + 1" would pass for a whole result.
_RESULT = re.compile(rf"(?>{_OPERAND.pattern})(?! ?[-+*/^] ?[\d(])")


def game24() -> Problem:
    """Make 24 from four numbers. The model proposes and scores; each step is checked exactly."""
    return Problem(start, apply, solved, rules=_RULES, moves=moves)


def start(task: str) -> str:
    numbers = [_number(text) for text in _GIVEN.findall(_NOT_GIVEN.sub(" ; ", normalize(task)))]
    if len(numbers) == 5 and 24 in numbers:  # The goal, in other words than those above.
        numbers.remove(Fraction(24))
    if len(numbers) != 4 or None in numbers:
        raise ValueError('The Game of 24 needs a task with four numbers, such as "4 5 6 10".')
    return _state(number for number in numbers if number is not None)


def apply(state: str, thought: str) -> str | None:
    equation, *results = _sides(thought)
    claims = {_result(text) for text in results}
    if len(claims) != 1 or len(equation) > _MAX_EQUATION:
        return None
    # "8/3/2" has two readings, so each operator is tried as the one that joins the numbers.
    for at, symbol in enumerate(equation):
        if symbol not in _OPERATORS:
            continue
        a, b = _number(equation[:at]), _number(equation[at + 1 :])
        if a is None or b is None or (symbol == "/" and b == 0):
            continue
        numbers = [Fraction(text) for text in state.split()]
        result = _OPERATORS[symbol](a, b)
        if result in claims and a in numbers and numbers.count(b) > (a == b):
            numbers.remove(a)
            numbers.remove(b)
            return _state([*numbers, result])
    return None


def moves(state: str) -> list[str]:
    def operand(number: Fraction) -> str:
        return str(number) if number.denominator == 1 and number >= 0 else f"({number})"

    steps = [
        f"{operand(a)} {symbol} {operand(b)} = {work(a, b)}"
        for a, b in permutations(map(Fraction, state.split()), 2)
        for symbol, work in _OPERATORS.items()
        if b or symbol != "/"
    ]
    return list(dict.fromkeys(steps))


def solved(state: str) -> bool:
    return state == "24"


def _state(numbers: Iterable[Fraction]) -> str:
    return " ".join(map(str, sorted(numbers)))


def _sides(thought: str) -> list[str]:
    """The sides of the thought's equation, without its list marker or its `left` part."""
    text = normalize(thought)
    for symbol, spelling in _SPELLINGS.items():
        text = re.sub(spelling, symbol, text)
    equation, _, rest = _MARKER.sub("", text).partition("=")
    return [equation, *_LEFT.split(rest, maxsplit=1)[0].split("=")]


def _result(text: str) -> Fraction | None:
    match = _RESULT.match(text.strip())
    return _number(match[0]) if match else None


def _number(text: str) -> Fraction | None:
    if len(text) > _MAX_EQUATION or not _OPERAND.fullmatch(text.strip()):
        return None
    top, _, bottom = text.strip("() ").partition("/")
    divisor = int(bottom or 1)
    return Fraction(top) / divisor if divisor else None
