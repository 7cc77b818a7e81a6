"""A plan's loops and conditions in words, for the terminal and the page."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

FEW_ITEMS = 10  # A loop with more is summarized.


def clauses(step: Mapping[str, Any]) -> list[str]:
    """What decides how often a step runs."""
    words = {"for_each": "for each", "when": "when"}
    return [f"{word} {step[key]}" for key, word in words.items() if step.get(key)]


def joins(step: Mapping[str, Any], plan: Iterable[Mapping[str, Any]]) -> list[str]:
    """The steps that `step` follows even if they are skipped, in a plan that can skip any."""
    after: list[str] = step.get("after") or []
    return after if after and any(each.get("when") for each in plan) else []


def rules(step: Mapping[str, Any], plan: Iterable[Mapping[str, Any]]) -> list[str]:
    after = joins(step, plan)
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
