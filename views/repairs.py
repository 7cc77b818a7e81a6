"""What each repair did to a plan, read from the plans that the run noted before and after it."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from mullover.parsing.text import as_text
from mullover.state.plan.items import StepRecord
from mullover.state.plan.records import PlanRecord
from mullover.views.steps import Steps, drawn_as

KEPT, RETRIED, AGAIN, ADDED = "kept", "retried", "planned again", "added"


@dataclass
class Change:
    marks: dict[str, str] = field(default_factory=dict)  # For each id in the plan that followed.
    removed: list[str] = field(default_factory=list)
    unfinished: bool = False  # The run ended before the repair was carried out.

    @property
    def groups(self) -> dict[str, list[str]]:
        found = {KEPT: [], "removed": self.removed, RETRIED: [], AGAIN: [], ADDED: []}
        for id_, mark in self.marks.items():
            found[mark].append(id_)
        return {mark: ids for mark, ids in found.items() if ids}


def changes(plan: PlanRecord, steps: Steps) -> list[Change]:
    """One for each repair. They are empty if the steps do not tell."""
    if not (versions := _versions(plan, steps)):
        return [Change() for _ in plan["repairs"]]
    found, later = [], {step["id"]: step for step in plan["steps"]}
    # No plan is noted after an `execution` repair, which leaves it as it was.
    before: list[list[StepRecord]] = []
    for noted in versions:
        before.append(before[-1] if noted is None and before else noted or [])
    for number, repair in reversed(list(enumerate(plan["repairs"]))):
        old = {step["id"]: step for step in repair["replaced"]}
        change = Change({step["id"]: KEPT for step in before[number] if step["id"] not in old})
        if repair["fault"] == "execution":
            again = [
                id_ for id_ in old if "started" in old[id_] and "started" in later.get(id_, ())
            ]
            change.marks |= dict.fromkeys(old, KEPT) | dict.fromkeys(again, RETRIED)
            change.unfinished = not again
        else:
            _replan(change, old, versions[number + 1], later)
        found.append(change)
        later |= old
    return found[::-1]


def last_marks(found: list[Change]) -> dict[str, tuple[str, int]]:
    """For each step, the last repair that did more than keep it, or else the last that kept it."""
    marks: dict[str, tuple[str, int]] = {}
    for number, change in enumerate(found, 1):
        for id_, mark in change.marks.items():
            if mark != KEPT or id_ in change.removed or marks.get(id_, (KEPT,))[0] == KEPT:
                marks[id_] = mark, number
    return marks


def _replan(
    change: Change,
    old: dict[str, StepRecord],
    after: list[StepRecord] | None,
    later: dict[str, StepRecord],
) -> None:
    left: dict[str, list[str]] = defaultdict(list)
    for id_, step in old.items():
        left[_work(step)].append(id_)
    for step in after or ():
        if (id_ := step["id"]) in change.marks:
            continue
        if same := left[_work(step)]:
            same.remove(id_ if id_ in same else same[0])
            change.marks[id_] = KEPT if later.get(id_, {}).get("reused") else AGAIN
        else:
            change.marks[id_] = ADDED
    change.removed = [id_ for ids in left.values() for id_ in ids]
    change.unfinished = after is None


def _work(step: Mapping[str, Any]) -> str:
    args = sorted((step.get("args") or {}).items())
    return as_text([step["tool"], args] if step.get("tool") else step["description"])


def _versions(plan: PlanRecord, steps: Steps) -> list[list[StepRecord] | None]:
    """The last plan noted before each repair and after the last, by the graph that made `plan`."""
    faults: dict[tuple[str, ...], list[tuple[str, str]]] = defaultdict(list)
    noted: dict[tuple[str, ...], dict[int, list[StepRecord]]] = defaultdict(dict)
    for step in steps:
        path, data = tuple(step.get("path") or ()), step.get("data") or {}
        if drawn_as(step) == "plan":
            noted[path][len(faults[path])] = data["steps"]
        elif step["kind"] == "review" and data.get("fault", "none") != "none":
            faults[path].append((data["fault"], data.get("feedback", "")))
    wanted = [(repair["fault"], repair["feedback"]) for repair in plan["repairs"]]
    final = {(step["id"], _work(step)) for step in plan["steps"]}
    for path, plans in noted.items():
        last = {(step["id"], _work(step)) for step in plans[max(plans)]}
        if faults[path][: len(wanted)] == wanted and final <= last:
            return [plans.get(number) for number in range(len(wanted) + 1)]
    return []
