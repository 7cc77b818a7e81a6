"""Counting votes, and the Beta rule for when to stop (Aggarwal et al., 2023).

With `a` votes for the leader, `b` for the second and a uniform prior, the leader is the likelier
answer with the probability that a + b + 1 tosses of a coin give more than `b` heads. The sums are
of integers, so they are exact at any size.
"""

import json
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress

from mullover.parsing.answers.matching import vote_key
from mullover.parsing.lenient_json import unfenced
from mullover.state.contract import State


class VoteState(State):
    answers: list[str]
    shortfall: str  # Why the run cannot be done, if so.
    rounds: int
    drawn: int  # Samples, with those that gave no vote.


class Tally:
    """Answers in the order of their samples. A tie goes to the earliest."""

    def __init__(self, answers: Iterable[str] = ()) -> None:
        self.answers: list[str] = []
        self._votes: Counter[str] = Counter()
        self._first: dict[str, str] = {}
        self.add(answers)

    def add(self, answers: Iterable[str]) -> None:
        for answer in answers:
            self.answers.append(answer)
            self._votes[key := vote_key(_in_order(answer))] += 1
            self._first.setdefault(key, answer)

    @property
    def leader(self) -> str:
        return self._first[self._votes.most_common(1)[0][0]] if self.answers else ""

    @property
    def top_two(self) -> tuple[int, int]:
        counts = [count for _, count in self._votes.most_common(2)] + [0, 0]
        return counts[0], counts[1]

    @property
    def confidence(self) -> float:
        tosses, tail, _ = self._tail()
        return ((1 << tosses) - tail) / (1 << tosses)

    def needed(self, confidence: float, at_most: int) -> int:
        """The fewest further votes that could give this confidence: 0 if it is reached."""
        (tosses, tail, term), second = self._tail(), self.top_two[1]
        part, whole = confidence.as_integer_ratio()
        for more in range(at_most):
            if (self.answers or more) and tail * whole <= (whole - part) << tosses:
                return more
            tosses, tail = tosses + 1, 2 * tail - term
            term = term * tosses // (tosses - second)
        return at_most

    def _tail(self) -> tuple[int, int, int]:
        """The tosses, and their outcomes with at most and with exactly `b` heads."""
        first, second = self.top_two
        tosses, tail, term = first + second + 1, 1, 1
        for heads in range(second):
            term = term * (tosses - heads) // (heads + 1)
            tail += term
        return tosses, tail, term


def _in_order(answer: str) -> str:
    """A JSON object is the same answer in any order of its keys, with or without a code fence."""
    with suppress(ValueError, RecursionError):
        if (text := unfenced(answer)).startswith("{"):
            return json.dumps(json.loads(text), sort_keys=True, ensure_ascii=False)
    return answer
