"""Which sample of a vote gave which answer."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from mullover.views.votes import tally

Step = Mapping[str, Any]

_SAMPLE, _DRAWN = re.compile(r"sample (\d+)"), re.compile(r"\d+ of (\d+) samples")


def with_answers(steps: Sequence[Step]) -> list[Step]:
    """`steps` with those of each sample under its own path, ending in a step for its answer."""
    found = list(steps)
    since: dict[tuple[str, ...], list[int]] = defaultdict(list)
    added: dict[int, list[Step]] = defaultdict(list)  # By the place that they go before.
    for place, step in enumerate(steps):
        path = tuple(step.get("path") or ())
        if tally(step):
            last, lost = {}, set[int]()
            for at, number, is_lost in _of_samples(steps, since.pop(path, []), len(path)):
                last[number] = at
                lost |= {number} if is_lost else set()
                if len(steps[at].get("path") or ()) == len(path):
                    data = {k: v for k, v in steps[at]["data"].items() if k != "sample"}
                    found[at] = {**steps[at], "path": [*path, f"sample {number}"], "data": data}
            numbers = _voters(step, last.keys() - lost, lost)
            for index, answer in enumerate(step["data"]["answers"]):
                name = f"sample {numbers[index]}" if numbers else f"vote {index + 1}"
                at = last.get(numbers[index], place - 1) if numbers else place - 1
                given = {"kind": "answer", "text": answer, "path": [*path, name], "data": {}}
                added[at + 1].append(given | {"number": None, "turn": None})
        for depth in range(len(path) + 1):
            since[path[:depth]].append(place)
    return [each for place, step in enumerate(found) for each in (*added[place], step)]


def _of_samples(
    steps: Sequence[Step], places: list[int], depth: int
) -> Iterator[tuple[int, int, bool]]:
    """The place of each step of a sample, its number, and whether it says that it is no vote."""
    for place in places:
        step = steps[place]
        if inner := (step.get("path") or ())[depth:]:
            if named := _SAMPLE.fullmatch(inner[0]):
                yield place, int(named[1]), False
        elif isinstance(number := step["data"].get("sample"), int):
            yield place, number, step["kind"] in ("warning", "correction")


def _voters(vote: Step, seen: set[int], lost: set[int]) -> list[int]:
    """The numbers of the samples that voted. Empty if the steps leave that open."""
    drawn = _DRAWN.match(str(vote["text"]))
    others = set(range(1, int(drawn[1]) + 1)) - lost if drawn else set()
    fitting = (each for each in (seen, others) if len(each) == len(vote["data"]["answers"]))
    return sorted(next(fitting, ()))
