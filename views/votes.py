"""A run's votes and its cascade, read from its steps."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from mullover.state.tally import Tally

_MOST_ANSWERS, _MOST_VOTES = 8, 6
# The second release stored a move only as text.
_MOVE = re.compile(r"Moving up to [^:]*: (.+?) ended (\w+) \((.*)\), and budget is left", re.S)


@dataclass(frozen=True)
class Rung:
    name: str
    status: str
    why_left: str = ""


def tally(step: Mapping[str, Any]) -> list[tuple[str, int]]:
    """Each answer with its votes, the leader first. Empty for any other step than a vote."""
    match step["kind"], step.get("data"):
        case "vote", {"answers": [*answers]} if all(isinstance(each, str) for each in answers):
            counts = [(answers[group[0]], len(group)) for group in Tally(answers).groups]
            if len(rest := counts[_MOST_ANSWERS:]) > 1:
                counts[_MOST_ANSWERS:] = [(f"({len(rest)} others)", sum(n for _, n in rest))]
            return counts
    return []


def outer_votes(result: Mapping[str, Any]) -> list[Mapping[str, Any]]:
    """The run's own vote, or those of its rungs. The others appear in the steps."""
    votes = [step for step in result["steps"] if len(step.get("path") or ()) <= 1 and tally(step)]
    return ([step for step in votes if not step.get("path")] or votes)[-_MOST_VOTES:]


def rungs(result: Mapping[str, Any]) -> list[Rung]:
    """The rungs that ran, if the run moved up or is known to be a cascade."""
    found, last = [], ""
    for step in result["steps"]:
        data = step.get("data") or {}
        if step["kind"] != "choice" or step.get("path") or not data.get("pattern"):
            continue
        if "left" in data:
            found.append(Rung(data["left"], data["status"], data["reason"]))
        elif move := _MOVE.match(str(step["text"])):
            found.append(Rung(*move.groups()))
        last = str(data["pattern"]) if found else ""
    if not last and re.match(r"\s*cascade\s*\(", str(result.get("pattern"))):
        last = next(iter(result["usage"]["parts"]), "").partition(" / ")[0]
    return [*found, Rung(last, result["status"])] if last else []
