"""The items in the record of a step with `for_each`.

Each result is kept once: on its item until the whole loop is done, then in the loop's `result`.
"""

from collections import Counter
from collections.abc import Iterable
from typing import Any

from mullover.parsing.text import digest
from mullover.state.plan.steps import item_id

StepRecord = dict[str, Any]
Item = dict[str, Any]

_OF_THE_ITEMS = ("result", "error", "call", "reused", "started", "seconds")
_NAMED = 10  # How many failed items a loop's error names.


def pending_item(index: int) -> Item:
    return {"index": index, "status": "pending", "input": {}, "started": None, "seconds": None}


def items_of(record: StepRecord) -> list[Item]:
    """A loop's items, each with its own result."""
    items: list[Item] = record.get("items", [])
    if record["status"] != "done" or not items:
        return list(items)
    results = iter(record["result"])
    return [
        item | {"result": next(results)} if item["status"] == "done" else item for item in items
    ]


def with_items(record: StepRecord, items: list[Item]) -> StepRecord:
    """`record` as these items, each with its own result, make it."""
    loop = {key: value for key, value in record.items() if key not in _OF_THE_ITEMS}
    if timed := [item for item in items if item["started"] is not None]:
        loop["started"] = min(item["started"] for item in timed)
        ended = max(item["started"] + item["seconds"] for item in timed)
        loop["seconds"] = round(ended - loop["started"], 4)
    if any(item["status"] == "pending" for item in items):
        return loop | {"status": "pending", "items": items}
    if failed := [item_id(loop["id"], i["index"]) for i in items if i["status"] == "failed"]:
        named = ", ".join(failed[:_NAMED]) + (", ..." if len(failed) > _NAMED else "")
        error = f"{len(failed)} of {len(items)} items failed: {named}"
        return loop | {"status": "failed", "error": error, "items": items}
    done = [item for item in items if item["status"] == "done"]
    if loop["tool"]:  # For the steps after it, the loop counts as one call.
        loop["call"] = digest("for_each", [item["call"] for item in done])
    if done and all(item.get("reused") for item in done):
        loop["reused"] = True
    bare = [{key: value for key, value in item.items() if key != "result"} for item in items]
    return loop | {"status": "done", "result": [item["result"] for item in done], "items": bare}


def item_record(loop: StepRecord, item: Item) -> StepRecord:
    """An item in the form of a step's record."""
    shared = {key: loop[key] for key in ("description", "tool", "args", "depends_on")}
    shared |= {key: loop[key] for key in ("fresh", "earlier") if key in loop}
    return shared | item | {"id": item_id(loop["id"], item["index"]), "step": loop["id"]}


def item_records(loop: StepRecord) -> list[StepRecord]:
    return [item_record(loop, item) for item in items_of(loop)]


def and_items(records: Iterable[StepRecord]) -> list[StepRecord]:
    """Each of `records`, followed by its items."""
    return [each for record in records for each in (record, *item_records(record))]


def tally(loop: StepRecord) -> str:
    """Such as `200 items: 199 done, 1 failed`."""
    counts, total = Counter(item["status"] for item in loop["items"]), len(loop["items"])
    parts = ", ".join(f"{count} {status}" for status, count in sorted(counts.items()))
    return f"{total} item{'' if total == 1 else 's'}" + (f": {parts}" if parts else "")
