"""Which finished calls of this task a new plan may reuse."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from typing_extensions import TypedDict

StepRecord = dict[str, Any]


class Finished(TypedDict):
    call: str
    tool: str
    result: Any
    after: list[str]  # The calls that it depended on.


def still_valid(finished: list[Finished], records: list[StepRecord]) -> list[Finished]:
    """`finished`, less what `records` may have undone: calls of their tools, and what followed."""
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
            result=r["result"],
            after=[names[id_] for id_ in r["depends_on"]],
        )
        for r in records
        if r["status"] == "done" and "call" in r and not r.get("earlier")
    ]
    calls = {each["call"] for each in new}
    return [each for each in still_valid(finished, records) if each["call"] not in calls] + new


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
        for record in records:
            if record["status"] == "done" and self._free.get(record.get("call", "")):
                self._free[record["call"]].pop(0)

    def __bool__(self) -> bool:
        return bool(self._after)

    def take(self, call: str, needs: list[StepRecord]) -> Finished | None:
        """The call's result, if all that it `needs` was reused too, and came before it then."""
        if not all(need.get("reused") for need in needs):
            return None
        free = self._free.get(call, [])
        for number, each in enumerate(free):
            if self._followed(each, {_name(need) for need in needs}):
                return free.pop(number)
        return None

    def _followed(self, finished: Finished, calls: set[str]) -> bool:
        seen, level = set[str](), set(finished["after"])
        while (calls := calls - level) and level:
            seen |= level
            level = {before for call in level for before in self._after.get(call, ())} - seen
        return not calls
