"""Counting votes, and the Beta rule for when to stop (Aggarwal et al., 2023).

With `a` votes for the leader, `b` for the second and a uniform prior, the leader is the likelier
answer with the probability that a + b + 1 tosses of a coin give more than `b` heads. The sums are
of integers, so they are exact at any size.
"""

import json
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterable, Mapping
from contextlib import suppress
from typing import Any

from mullover.parsing.answers.matching import VoteKey, vote_key
from mullover.parsing.lenient_json import unfenced
from mullover.state.contract import State, Update
from mullover.state.settings import ResolvedSettings


class VoteState(State):
    answers: list[str]
    shortfall: str  # Why the run cannot be done, if so.
    rounds: int
    drawn: int  # Samples, with those that gave no vote.


class Tally:
    """Answers in the order of their samples. A tie goes to the earliest."""

    def __init__(self, answers: Iterable[str] = ()) -> None:
        self.answers: list[str] = []
        self._keys: list[VoteKey] = []
        self.add(answers)

    def add(self, answers: Iterable[str]) -> None:
        for answer in answers:
            self.answers.append(answer)
            self._keys.append(vote_key(_in_order(answer)))

    @property
    def groups(self) -> list[list[int]]:
        """The places of the answers that count as one, the leader's first.

        A bare number counts with the same number in a unit, unless the vote has it in two.
        """
        readings: defaultdict[str, set[str]] = defaultdict(set)
        for key in self._keys:
            if key.unit:
                readings[key.value].add(key.unit)
        groups: defaultdict[tuple[str, str], list[int]] = defaultdict(list)
        for place, key in enumerate(self._keys):
            omitted = key.optional and len(readings[key.value]) == 1
            groups[key.value, "" if omitted else key.unit].append(place)
        return sorted(groups.values(), key=len, reverse=True)

    @property
    def leader(self) -> str:
        return self.answers[self.groups[0][0]] if self.answers else ""

    @property
    def top_two(self) -> tuple[int, int]:
        counts = [*map(len, self.groups[:2]), 0, 0]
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


# From samples' numbers, counted from 0, to their votes in order, and the budget that ran out.
Draw = Callable[[range], Awaitable[tuple[list[str], str]]]


async def draw_votes(settings: ResolvedSettings, draw: Draw) -> Update:
    """A round is the fewest samples that could settle the vote, and is counted once all of them
    have ended, so the outcome does not depend on which ends first."""
    tally, most, wanted = Tally(), settings.samples, settings.confidence
    drawn, rounds, shortfall = 0, 0, ""
    while not shortfall:
        left = most - drawn
        if not (more := left if wanted is None else tally.needed(wanted, left + 1)):
            break
        if not left:
            shortfall = f"samples ({most}) was reached before confidence ({wanted:g})"
            break
        numbers = range(drawn, drawn + min(more, left))
        answers, shortfall = await draw(numbers)
        tally.add(answers)
        drawn, rounds = numbers.stop, rounds + 1
    return {"answers": tally.answers, "shortfall": shortfall, "rounds": rounds, "drawn": drawn}


def count_votes(
    state: Mapping[str, Any], settings: ResolvedSettings, note: Callable[..., None]
) -> tuple[str, float | None]:
    """The leading answer, and the confidence in it if there was a vote, which a step then shows."""
    tally = Tally(state["answers"])
    drawn = state.get("drawn") or settings.samples  # The first release had one round.
    if not tally.answers or (drawn == 1 and settings.confidence is None):
        return tally.leader, None
    votes, confidence = tally.top_two[0], tally.confidence
    note(
        "vote",
        f"{votes} of {drawn} samples agree on: {tally.leader}",
        agreement=votes / drawn,
        answers=tally.answers,
        confidence=confidence,
        rounds=state.get("rounds") or 1,
    )
    return tally.leader, confidence


def _in_order(answer: str) -> str:
    """A JSON object is the same answer in any order of its keys, with or without a code fence."""
    with suppress(ValueError, RecursionError):
        if (text := unfenced(answer)).startswith("{"):
            return json.dumps(json.loads(text), sort_keys=True, ensure_ascii=False)
    return answer
