"""A plan's loops and conditions in words, for the terminal and the page."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

from mullover.parsing.references import referenced_steps

FEW_ITEMS = 10  # A loop with more is summarized.


def clauses(step: Mapping[str, Any]) -> list[str]:
    """What decides how often a step runs."""
    words = {"for_each": "for each", "when": "when"}
    return [f"{word} {step[key]}" for key, word in words.items() if step.get(key)]


def joins(plan: Iterable[Mapping[str, Any]]) -> dict[str, list[str]]:
    """For each step, those that may be skipped without its being skipped too."""
    steps = {step["id"]: step for step in plan}
    optional: dict[str, list[str]] = {}
    dependents: dict[str, list[str]] = defaultdict(list)
    for id_, step in steps.items():
        used = set(referenced_steps([step.get("args"), step.get("for_each")], steps))
        optional[id_] = [need for need in step.get("after") or () if need not in used]
        for need in set(step["depends_on"]).difference(optional[id_]):
            dependents[need].append(id_)
    skippable, waiting = set(), [id_ for id_, step in steps.items() if step.get("when")]
    while waiting:
        skippable.add(id_ := waiting.pop())
        waiting += dependents.pop(id_, ())
    return {id_: [need for need in needs if need in skippable] for id_, needs in optional.items()}


def rules(step: Mapping[str, Any], joined: Mapping[str, list[str]]) -> list[str]:
    after = joined.get(step["id"])
    return clauses(step) + ([f"after {', '.join(after)}, even if skipped"] if after else [])


def state_of(record: Mapping[str, Any]) -> str:
    """The status of a plan's step or item, or why no call was made for it."""
    if record.get("reused") and record["status"] == "done":
        return "reused"
    return "held" if record.get("held") else str(record["status"])


def tally(statuses: Iterable[str]) -> str:
    """As in "2 failed, 198 done". Failures come first, in case the line is cut."""
    counts = Counter(statuses)
    order = sorted(counts, key=lambda status: (status not in ("failed", "held"), status))
    return ", ".join(f"{counts[status]:,} {status}" for status in order) or "no items"


def loop_of(step: Mapping[str, Any]) -> str | None:
    """The id of the loop, if this step of a run is about one of its items."""
    match step.get("data"):
        case {"id": str(id_), "step": str(loop), "item": int(index)} if id_ == f"{loop}[{index}]":
            return loop
    return None
