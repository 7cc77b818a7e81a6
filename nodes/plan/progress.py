"""How far a plan has come: which of its steps and items can run, are skipped, or have ended."""

from collections import Counter, defaultdict, deque
from collections.abc import Container, Mapping
from typing import Any, NamedTuple

from mullover.nodes.plan.report import result_of
from mullover.parsing.conditions import holds
from mullover.parsing.errors import FormatError
from mullover.parsing.references import ITEM, SKIPPED, elements, referenced_steps
from mullover.parsing.text import as_text, clip
from mullover.runtime.run import Run
from mullover.state.plan.causes import WRONG_INPUT
from mullover.state.plan.items import (
    Item,
    StepRecord,
    item_record,
    items_of,
    pending_item,
    tally,
    with_items,
)
from mullover.state.plan.records import plan_of
from mullover.state.plan.steps import MAX_STEPS, sorter_for

_BRIEF = 200
_STOPPED = ("failed", "blocked")


class Unit(NamedTuple):
    """One call or one agent's task: a step, or an item of a loop."""

    record: StepRecord
    needs: list[StepRecord]
    results: Mapping[str, Any]  # What its references name.

    @property
    def step_id(self) -> str:
        """For an item, that of its loop."""
        return str(self.record.get("step", self.record["id"]))

    @property
    def work(self) -> str:
        """Its name in the journal."""
        return f"step/{self.record['id']}"


def names(record: StepRecord) -> dict[str, Any]:
    """What the run's steps say of whose they are."""
    item = {"step": record["step"], "item": record["index"]} if "index" in record else {}
    return {"id": record["id"]} | item


class Progress:
    """`ready` has a step's id once for each of its units.

    Conditions and lists depend on results alone, so a resume finds them again without a journal.
    """

    def __init__(
        self,
        run: Run,
        records: list[StepRecord],
        alone: Container[str],
        left_out: Container[str] = (),
        *,
        quiet: bool = False,
    ) -> None:
        """Steps that are `left_out` stay as they are, with all that must follow them."""
        self._left_out, self._quiet = left_out, quiet
        self.ready = deque[str]()
        self._run, self._plan = run, plan_of(records)
        self._records = {record["id"]: record for record in records}
        self._sorter = sorter_for(self._plan, alone)
        self._units: dict[str, deque[Unit]] = defaultdict(deque)
        self._items: dict[str, list[Item]] = {}  # Of the loops that are under way.
        self._left = Counter[str]()
        self._size = len(records) + sum(len(record.get("items", ())) for record in records)
        self._cause = ""  # The work that ended last. What follows from it is streamed only once.
        self._release()

    def take(self, id_: str) -> Unit:
        return self._units[id_].popleft()

    def record(self, id_: str) -> StepRecord:
        return self._records[id_]

    def ended(self, unit: Unit, outcome: StepRecord) -> None:
        self._cause = unit.work
        if "index" in unit.record:
            id_ = unit.record["step"]
            self._items[id_][unit.record["index"]] |= outcome
            self._left[id_] -= 1
            if not self._left[id_]:
                self._close(id_)
        else:
            self._settle(unit.record | outcome)
        self._release()

    def records(self) -> list[StepRecord]:
        """The plan as it stands, with the steps that a failure has blocked."""
        records = self._records | {
            id_: with_items(self._records[id_], items) for id_, items in self._items.items()
        }
        failed = {id_ for id_, record in records.items() if record["status"] == "failed"}
        blocked = self._plan.subtree(*failed) - failed
        return [r | {"status": "blocked"} if id_ in blocked else r for id_, r in records.items()]

    def _release(self) -> None:
        while ids := self._sorter.get_ready():
            for record in map(self._records.__getitem__, ids):
                if record["id"] in self._left_out:
                    continue
                if record["status"] not in ("pending", "blocked"):
                    self._settle(record)
                    continue
                if any(self._records[id_]["status"] in _STOPPED for id_ in record["depends_on"]):
                    self._settle(record | {"status": "blocked"})
                    continue
                try:
                    self._open(record | {"status": "pending"})
                except FormatError as fault:
                    self._settle(record | self._decided(record, _failure(fault)))

    def _settle(self, record: StepRecord) -> None:
        self._records[record["id"]] = record
        self._sorter.done(record["id"])

    def _open(self, record: StepRecord) -> None:
        needs = [self._records[id_] for id_ in record["depends_on"]]
        results = {
            need["id"]: SKIPPED if need["status"] == "skipped" else result_of(self._run, need)
            for need in needs
        }
        if reason := self._why_skipped(record, results):
            skipped = {"status": "skipped", "result": None, "reason": reason}
            self._settle(record | self._decided(record, skipped))
        elif "for_each" in record:
            self._loop(record, needs, results)
        else:
            self._add(record["id"], Unit(record, needs, results))

    def _why_skipped(self, record: StepRecord, results: Mapping[str, Any]) -> str:
        own = {ITEM} if "for_each" in record else set()
        used = [id_ for id_ in referenced_steps(record["args"], results) if id_ not in own]
        for id_ in [*referenced_steps(record.get("for_each"), results), *used]:
            if results[id_] is SKIPPED:
                return f"it needs the result of step {id_}, which was skipped"
        for id_ in record["depends_on"]:
            if results[id_] is SKIPPED and id_ not in record.get("after", ()):
                return f"it depends on step {id_}, which was skipped"
        if "when" in record and not _by_item(record) and not holds(record["when"], results):
            return f"its condition is false: {record['when']}"
        return ""

    def _loop(self, loop: StepRecord, needs: list[StepRecord], results: dict[str, Any]) -> None:
        id_, values, items = loop["id"], elements(loop["for_each"], results), items_of(loop)
        if not items:
            if self._size + len(values) > MAX_STEPS:
                raise FormatError(
                    f"{loop['for_each']} has {len(values)} items, but a plan has at most "
                    f"{MAX_STEPS} steps and items, and this one has {self._size} already"
                )
            self._size += len(values)
            items = [pending_item(index) for index in range(len(values))]
        self._records[id_], self._items[id_] = loop, [dict(item) for item in items]
        by_item = _by_item(loop)
        for item, value in zip(self._items[id_], values, strict=True):
            if item["status"] != "pending":
                continue
            item["input"] = {ITEM: _brief(value)}  # Until a call's arguments replace it.
            record, given = item_record(loop, item), results | {ITEM: value}
            try:
                if by_item and not holds(loop["when"], given):
                    item |= self._decided(record, {"status": "skipped"})
                    continue
            except FormatError as fault:
                item |= self._decided(record, _failure(fault))
                continue
            self._left[id_] += 1
            self._add(id_, Unit(record | {"for_each": loop["for_each"]}, needs, given))
        if not self._left[id_]:
            self._close(id_)

    def _add(self, id_: str, unit: Unit) -> None:
        self._units[id_].append(unit)
        self.ready.append(id_)

    def _close(self, id_: str) -> None:
        loop = self._now() | with_items(self._records[id_], self._items.pop(id_))
        self._note(loop, tally(loop))
        self._settle(loop)

    def _decided(self, record: StepRecord, outcome: StepRecord) -> StepRecord:
        """An `outcome` for which nothing has run."""
        outcome = outcome | self._now()
        reason = outcome.get("reason", "its condition is false")
        self._note(record | outcome, outcome.get("error") or f"Skipped: {reason}")
        return outcome

    def _now(self) -> StepRecord:
        return {"started": round(self._run.budget.seconds(), 4), "seconds": 0.0}

    def _note(self, record: StepRecord, text: str) -> None:
        if self._quiet:
            return
        data = {key: record[key] for key in ("tool", "status", "started", "seconds")}
        self._run.note("observation", text, self._cause, **names(record), **data)


def _brief(value: Any) -> Any:
    """An element for its item's record. All of a long one is in the list that it came from."""
    return value if len(text := as_text(value)) <= _BRIEF else clip(text, _BRIEF)


def _by_item(record: StepRecord) -> bool:
    """Whether the condition is about each item. If not, it is about the whole step."""
    return "for_each" in record and ITEM in referenced_steps(record.get("when"), ())


def _failure(fault: FormatError) -> StepRecord:
    return {"status": "failed", "error": f"{WRONG_INPUT}: {fault}"}
