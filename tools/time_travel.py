"""Time travel. A state reads `year 2025; target 1800; jumps -100 -30; range 1800 to 2025`."""

import re
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Self

from mullover.state.problem import Problem
from mullover.tools.notation import normalize

_RULES = """\
The state gives the current year, the target year, the allowed jumps, and the range of years \
to stay within. A step makes one jump. A jump may be used many times. The goal is to land \
exactly on the target.
Write a step as the jump and the year it lands on. From 1990, one step is: Jump -20 to 1970"""

_EXAMPLE = 'Write a task such as "Travel from 2025 to exactly 1800 by jumps of -100 and -30".'
_YEAR = r"(?: |:|exactly|precisely|the|year|ad|恰好|正好|公元){0,9}(?P<year>-?\d+)"
_START = re.compile(
    r"(?:\b(?:from|start(?:s|ing)?(?: in| at)?|(?:are|am) (?:in|at)|it is)"
    r"|从|從|现在是|今年是|起点[是为]?)" + _YEAR
)
_TARGET = re.compile(
    r"(?P<back>\bback (?:in time )?|退?回)?"
    r"(?:\b(?:to|reach|target(?: is)?|(?:land|arrive)(?: exactly)? (?:in|on|at))"
    r"|[到至达往]|目标[是为]?)" + _YEAR
)
_JUMP = re.compile(
    r"(?P<number>(?:±|\+/-|[+-])?\d+)"
    r"|(?P<back>\b(?:back(?:wards?)?|earlier|past|minus)\b|[向往][后後]|退|回|过去)"
    r"|\b(?:forwards?|ahead|later|future|plus)\b|[向往]前|前进|快进|未来"
)
_SIGNS = {"±": {1, -1}, "+/-": {1, -1}, "+": {1}, "-": {-1}}
# Each of these would otherwise be taken for a jump or a wrong year, and so pose another puzzle.
_UNSUPPORTED = {
    r"\d ?(?:(?:jumps|steps|moves|times)\b|[次步])": "A number of jumps cannot be set.",
    r"\d ?b\.?ce?\b|公元前": "Write a year BC as a negative number.",
    r"\d\.\d|\d{19}": "Years and jumps are whole numbers of 1 to 18 digits.",
    r"(?<!\d)\d,\d{3}(?!\d)|\d,0\d\d": "Leave out thousands separators.",
}


@dataclass(frozen=True)
class _Trip:
    year: int
    target: int
    jumps: tuple[int, ...]
    first: int
    last: int

    @classmethod
    def read(cls, state: str) -> Self:
        year, target, *jumps, first, last = map(int, re.findall(r"-?\d+", state))
        return cls(year, target, tuple(jumps), first, last)

    def __str__(self) -> str:
        jumps = " ".join(f"{jump:+}" for jump in self.jumps)
        return (
            f"year {self.year}; target {self.target}; jumps {jumps}; "
            f"range {self.first} to {self.last}"
        )

    def legal_jumps(self) -> list[int]:
        return [jump for jump in self.jumps if self.first <= self.year + jump <= self.last]


def time_travel() -> Problem:
    """Land exactly on a year by the given jumps. Proposals and scores need no model."""
    return Problem(start, apply, solved, propose=propose, score=score, rules=_RULES)


def start(task: str) -> str:
    text = normalize(task)
    for pattern, problem in _UNSUPPORTED.items():
        if re.search(pattern, text):
            raise ValueError(f"{problem} {_EXAMPLE}")
    origin, text = _take_year(_START, text)
    goal, text = _take_year(_TARGET, text)
    year, target = int(origin["year"]), int(goal["year"])
    jumps = sorted(set(_read_jumps(text, going_back=bool(goal["back"]))) - {0})
    if not jumps:
        raise ValueError(f"The task names no jumps. {_EXAMPLE}")
    # Any solution can be reordered to head for the target whenever it has a jump that does, and
    # then strays by one jump at most. So this margin makes the space finite and loses nothing.
    margin = max(map(abs, jumps)) if jumps[0] < 0 < jumps[-1] else 0
    first, last = sorted((year, target))
    return str(_Trip(year, target, tuple(jumps), first - margin, last + margin))


def apply(state: str, thought: str) -> str | None:
    """Takes `Jump -100 to 1925`, `-100`, `2025 - 100 = 1925` and `2025 -> 1925`."""
    trip = _Trip.read(state)
    text = normalize(thought).replace("- ", "-")
    numbers = [int(number) for number in re.findall(r"-?\d{1,20}", text)]
    for jump in trip.legal_jumps():
        year = trip.year + jump
        if numbers in ([jump], [jump, year], [trip.year, jump, year], [trip.year, year]):
            return str(replace(trip, year=year))
    return None


def solved(state: str) -> bool:
    trip = _Trip.read(state)
    return trip.year == trip.target


def propose(state: str) -> list[str]:
    trip = _Trip.read(state)
    return [f"Jump {jump:+} to {trip.year + jump}" for jump in trip.legal_jumps()]


def score(state: str) -> float:
    """From 1 at the target down to 0.5: distance orders the search, but proves no dead end."""
    trip = _Trip.read(state)
    return 1 - abs(trip.target - trip.year) / max(trip.last - trip.first, 1) / 2


def _take_year(pattern: re.Pattern[str], text: str) -> tuple[re.Match[str], str]:
    match = pattern.search(text)
    if not match:
        raise ValueError(f"The task needs a year to start from and a year to reach. {_EXAMPLE}")
    return match, f"{text[: match.start()]} ; {text[match.end() :]}"


def _read_jumps(text: str, going_back: bool) -> list[int]:
    """A jump goes the way of its sign, else of the words beside it, else of "back to 1800"."""
    tokens = list(_JUMP.finditer(text))
    signed = any(token[0][0] in "+-" for token in tokens)
    if tokens and not tokens[-1]["number"] and not signed:
        tokens.reverse()  # "100 back or 30 forward": the words follow their numbers.
    jumps: list[int] = []
    signs = {-1 if going_back and not signed else 1}
    for is_number, run in groupby(tokens, key=lambda token: bool(token["number"])):
        if is_number:
            for token in run:
                size = token[0].lstrip("±+/-")
                jumps += (int(size) * s for s in _SIGNS.get(token[0].removesuffix(size), signs))
        elif not signed:  # Beside signed jumps, "travel back" describes only the trip.
            signs = _directions(text, list(run))
    return jumps


def _directions(text: str, words: list[re.Match[str]]) -> set[int]:
    """The signs that the words nearest a number give it: both for "forward or back"."""
    nearest = words[-2:]
    left, right = sorted((nearest[0].span(), nearest[-1].span()))
    if text[left[1] : right[0]].strip() not in ("or", "and", "/", "或", "或者"):
        nearest = words[-1:]
    return {-1 if word["back"] else 1 for word in nearest}
