"""Which finished calls of this task a new plan may reuse."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any, NotRequired

from typing_extensions import TypedDict

from mullover.state.plan.items import StepRecord, and_items, item_records


class Finished(TypedDict):
    call: str
    tool: str
    result: Any
    after: list[str]  # The calls that it depended on.
    given: NotRequired[list[str]]  # For an item, the very runs of steps that it depended on.


def still_valid(finished: list[Finished], records: list[StepRecord]) -> list[Finished]:
    """`finished`, less what `records` may have undone: calls of their tools, and what followed."""
    records = and_items(records)
    ran = [record for record in records if "call" in record and not record.get("reused")]
    tools = {record["tool"] for record in ran}
    reused = {record.get("call") for record in records if record.get("reused")}
    stale = {record["call"] for record in ran}
    stale |= {each["call"] for each in finished if each["tool"] in tools} - reused
    return [each for each in finished if stale.isdisjoint([each["call"], *each["after"]])]


def remembered(finished: list[Finished], records: list[StepRecord]) -> list[Finished]:
    """What may be reused once the plan with these `records` has been set aside."""
    names = {record["id"]: _name(record) for record in records}
    new = [
        Finished(
            call=r["call"],
            tool=r["tool"],
            result=None if "items" in r else r["result"],
            after=[names[id_] for id_ in r["depends_on"]],
        )
        for r in records
        if r["status"] == "done" and "call" in r and not r.get("earlier")
    ]
    new += finished_items(records, records)
    calls = {each["call"] for each in new}
    return [each for each in still_valid(finished, records) if each["call"] not in calls] + new


def finished_items(loops: Iterable[StepRecord], records: list[StepRecord]) -> list[Finished]:
    """The calls that the items of `loops` have finished. `records` is their whole plan."""
    by_id, found = {record["id"]: record for record in records}, []
    for loop in loops:
        needs = [by_id[id_] for id_ in loop["depends_on"]]
        after, given = list(map(_name, needs)), list(map(_run_of, needs))
        found += [
            Finished(call=r["call"], tool=r["tool"], result=r["result"], after=after, given=given)
            for r in item_records(loop)
            if r["status"] == "done" and "call" in r and not r.get("earlier")
        ]
    return found


def _run_of(record: StepRecord) -> str:
    return f"{record['id']}@{record.get('started')}"


def _name(record: StepRecord) -> str:
    return str(record.get("call") or record["id"])


class Reusable:
    """Hands each finished call to at most one step, so that a call listed twice is made twice."""

    def __init__(self, finished: list[Finished], records: Iterable[StepRecord]) -> None:
        self._free: dict[str, list[Finished]] = defaultdict(list)
        self._after: dict[str, set[str]] = defaultdict(set)
        for each in finished:
            self._free[each["call"]].append(each)
            self._after[each["call"]].update(each["after"])
        for record in and_items(records):
            if record["status"] == "done" and self._free.get(record.get("call", "")):
                self._free[record["call"]].pop(0)

    def __bool__(self) -> bool:
        return bool(self._after)

    def take(self, call: str, needs: list[StepRecord]) -> Finished | None:
        """The call's result, if all that it `needs` came before it then, and has not run since."""
        ran = {_run_of(need) for need in needs if not need.get("reused")}
        free = self._free.get(call, [])
        for number, each in enumerate(free):
            if ran.issubset(each.get("given", ())) and self._followed(each, set(map(_name, needs))):
                return free.pop(number)
        return None

    def _followed(self, finished: Finished, calls: set[str]) -> bool:
        seen, level = set[str](), set(finished["after"])
        while (calls := calls - level) and level:
            seen |= level
            level = {before for call in level for before in self._after.get(call, ())} - seen
        return not calls
