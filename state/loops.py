"""Telling a loop from work that goes on, such as running the same tests after each new edit."""

from itertools import takewhile


def repeats(seen: list[str], call: str, mark: str) -> int:
    """0 for a call that may tell something new, 1 for a needless repeat, and 2 for a loop.

    `seen` has a mark for each earlier call: a digest of the `call`, then one of its result. A
    repeat is needless if the result is the same and no new mark has come since the last time.
    """
    earlier = (at for at in reversed(range(len(seen))) if seen[at].startswith(call))
    same = list(takewhile(lambda at: seen[at] == mark, earlier))

    def nothing_new(start: int, end: int) -> bool:
        return set(seen[start:end]) <= set(seen[: start + 1])

    if not same or not nothing_new(same[0], len(seen)):
        return 0
    if len(same) == 1:
        return 1
    last, before = same[:2]
    is_cycle = set(seen[before:last]) == set(seen[last:])
    return 2 if is_cycle or nothing_new(before, last) else 1


def ends_twice(marks: list[str]) -> bool:
    """Whether `marks` ends with a round of different marks, which also came just before it."""
    starts = (at for at in range(len(marks) - 2) if marks[at] == marks[-1])
    rounds = (marks[at + 1 :] for at in starts)
    return any(len(set(each)) > 1 and marks[-2 * len(each) :] == each * 2 for each in rounds)
