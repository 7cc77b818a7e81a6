"""Why a plan failed: which step is to blame, and whether a repair would only fail again."""

from typing import Any

from mullover.parsing.references import referenced_steps
from mullover.state.plan.items import StepRecord, and_items

WRONG_INPUT = "Its input is wrong"
_WORK = ("tool", "args", "for_each", "when")


def has_wrong_input(record: StepRecord) -> bool:
    """Whether it failed before its call, as it would again with the same results."""
    return str(record.get("error", "")).startswith(WRONG_INPUT)


def empty_sources(failed: list[str], records: list[StepRecord]) -> list[str]:
    """The steps whose empty results these could not use."""
    by_id = {record["id"]: record for record in records}
    starved = [r for r in and_items(records) if r["id"] in failed and has_wrong_input(r)]
    named = referenced_steps(
        [[r["args"], r.get("for_each"), r.get("when")] for r in starved], by_id
    )
    sources = (by_id[id_] for id_ in dict.fromkeys(named) if id_ in by_id)
    return [r["id"] for r in sources if r["status"] == "done" and r["result"] in ([], {}, "", None)]


def repeated_failure(records: list[StepRecord], repairs: list[Any]) -> str:
    """The id of a step that has failed, if the new steps are just those that a repair removed.
    A call that a person rejected or that was held may be asked for again, and a loop that worked
    for some of its items may be, once."""
    new = [_work(record) for record in records if record["status"] == "pending"]
    again = False
    for repair in repairs:
        removed = [] if repair["fault"] == "execution" else repair["replaced"]
        failed = [r for r in removed if r["status"] == "failed" and r["tool"]]
        insisting = any(r.keys() & {"rejected", "held"} for r in and_items(removed))
        if failed and not insisting and new == list(map(_work, removed)):
            if again or all(r["status"] != "done" for r in and_items(failed)):
                return str(failed[0]["id"])
            again = True
    return ""


def _work(record: StepRecord) -> list[Any]:
    return [record.get(key) for key in _WORK] + [len(record["depends_on"])]
