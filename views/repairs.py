"""What each repair did to a plan, read from the plans that the run noted before and after it."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from mullover.parsing.text import as_text
from mullover.state.plan.items import StepRecord
from mullover.state.plan.records import PlanRecord
from mullover.state.plan.steps import item_id
from mullover.views.loops import FEW_ITEMS
from mullover.views.steps import Steps, drawn_as

KEPT, RETRIED, AGAIN, ADDED = "kept", "retried", "planned again", "added"
REPLACED = "replaced"  # Other work under the same id.


@dataclass
class Change:
    marks: dict[str, str] = field(default_factory=dict)  # For each id in the plan that followed.
    removed: list[str] = field(default_factory=list)
    # For a loop of which only some items ran again: their indexes, and how many it has in all.
    partly: dict[str, tuple[list[int], int]] = field(default_factory=dict)
    unfinished: bool = False  # The run ended before the repair was carried out.

    @property
    def groups(self) -> dict[str, list[str]]:
        found = {KEPT: [], "removed": self.removed, REPLACED: [], RETRIED: [], AGAIN: [], ADDED: []}
        for id_, mark in self.marks.items():
            indexes = self.partly[id_][0] if id_ in self.partly and mark == RETRIED else []
            if len(indexes) > FEW_ITEMS:
                found[mark].append(f"{len(indexes):,} items of {id_}")
            else:
                found[mark] += [item_id(id_, index) for index in indexes] or [id_]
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
            _retry(change, old, later)
        else:
            _replan(change, old, versions[number + 1], later)
        found.append(change)
        later |= {id_: _whole(step, later, change) for id_, step in old.items()}
    return found[::-1]


def last_marks(found: list[Change]) -> dict[str, tuple[str, int]]:
    """For each step, the last repair that did more than keep it, or else the last that kept it."""
    marks: dict[str, tuple[str, int]] = {}
    for number, change in enumerate(found, 1):
        for id_, mark in change.marks.items():
            if mark != KEPT or id_ in change.removed or marks.get(id_, (KEPT,))[0] == KEPT:
                marks[id_] = mark, number
    return marks


def _retry(change: Change, old: dict[str, StepRecord], later: dict[str, StepRecord]) -> None:
    for id_, step in old.items():
        now = later.get(id_, {})
        items, all_items = step.get("items", []), now.get("items", [])
        if 0 < len(items) < len(all_items) and old.keys().isdisjoint(step["depends_on"]):
            change.partly[id_] = [item["index"] for item in items], len(all_items)
            ran = any(all_items[item["index"]]["status"] != "pending" for item in items)
        else:
            ran = "started" in step and "started" in now
        change.marks[id_] = RETRIED if ran else KEPT
    change.unfinished = RETRIED not in change.marks.values()


def _whole(step: StepRecord, later: dict[str, StepRecord], change: Change) -> StepRecord:
    """A repair records only the items that it retries. The others are as they were later."""
    if step["id"] not in change.partly:
        return step
    own = {item["index"]: item for item in step["items"]}
    return step | {"items": [own.get(item["index"], item) for item in later[step["id"]]["items"]]}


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
            same.remove(was := id_ if id_ in same else same[0])
            now = later.get(id_, {})
            kept = now.get("reused") and now.get("call") == old[was].get("call")
            change.marks[id_] = KEPT if kept else AGAIN
        else:
            change.marks[id_] = ADDED
    for id_ in (id_ for ids in left.values() for id_ in ids):
        if change.marks.get(id_) == ADDED:
            change.marks[id_] = REPLACED
        else:
            change.removed.append(id_)
    change.unfinished = after is None


def _work(step: Mapping[str, Any]) -> str:
    args = sorted((step.get("args") or {}).items())
    what = [step["tool"], args] if step.get("tool") else step["description"]
    return as_text([what, step.get("for_each") or None, step.get("when") or None])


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
