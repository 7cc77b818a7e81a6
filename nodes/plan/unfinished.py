"""A plan that is still being written: which of its calls can be made already."""

from collections import defaultdict, deque
from typing import Any

from mullover.nodes.plan.drafts import one_step
from mullover.nodes.plan.progress import Progress, Unit
from mullover.parsing.errors import FormatError
from mullover.runtime.run import Run, Tools
from mullover.state.plan.items import StepRecord
from mullover.state.plan.records import pending, plan_of
from mullover.state.plan.steps import MAX_STEPS, steps_named

_SETTLED = ("done", "skipped")


class UnfinishedPlan:
    """`ready` has the units of the read-only steps whose inputs are there.

    Nothing here decides a step's fate: the whole plan does, and takes only the calls that fit it.
    """

    def __init__(
        self, run: Run, tools: Tools, kept: list[StepRecord], earlier: list[StepRecord]
    ) -> None:
        self.ready = deque[Unit]()
        self._run, self._tools = run, tools
        self._settled = {r["id"]: r for r in (*earlier, *kept) if r["status"] in _SETTLED}
        self._own = {record["id"] for record in kept}
        self._ids = self._own | self._settled.keys()
        self._waiting: dict[str, list[StepRecord]] = defaultdict(list)  # By a step that they need.
        self._under_way: dict[str, Progress] = {}
        self._written = self._units = 0
        self._closed = any(self._runs_alone(r["tool"]) for r in kept if r["status"] not in _SETTLED)

    @property
    def settled(self) -> set[str]:
        return set(self._settled)

    def add(self, written: Any) -> None:
        """Take the reply's next step."""
        self._written += 1
        if self._closed or self._written > MAX_STEPS:
            return
        try:
            step = one_step(written, self._written, self._tools, self._ids)
            needs = [*step.depends_on, *step.after, *steps_named(step, self._ids)]
        except FormatError:  # The check of the whole plan reports it.
            self._closed = True
            return
        self._closed = self._runs_alone(step.tool)  # All that is listed after it must follow it.
        self._settled.pop(step.id, None)
        is_new = step.id not in self._own
        self._own.add(step.id)
        self._ids.add(step.id)
        if is_new and step.tool and self._run.tools.may_start_early(self._tools[step.tool]):
            needs = [id_ for id_ in dict.fromkeys(needs) if id_ != step.id]
            self._open([pending(step) | {"needs": needs, "fresh": written.get("fresh")}])

    def ended(self, unit: Unit, outcome: StepRecord) -> None:
        self._under_way[unit.step_id].ended(unit, outcome)
        self._open(self._freed_by(unit.step_id))

    def _runs_alone(self, tool: str | None) -> bool:
        return self._run.tools.runs_alone(self._tools.get(tool or ""))

    def _open(self, records: list[StepRecord]) -> None:
        for record in records:  # It grows by the steps that follow a skipped one.
            id_, needs = record["id"], record["needs"]
            if missing := next((need for need in needs if need not in self._settled), None):
                self._waiting[missing].append(record)
                continue
            given = [_as_given(self._settled[need]) for need in needs]
            try:
                step = pending(plan_of([*given, record]).steps[id_]) | {"fresh": record["fresh"]}
            except FormatError:
                self._closed = True
                continue
            self._under_way[id_] = progress = Progress(self._run, [*given, step], (), quiet=True)
            self._units += len(progress.ready)
            if self._units <= MAX_STEPS:
                self.ready += map(progress.take, progress.ready)
                records += self._freed_by(id_)

    def _freed_by(self, id_: str) -> list[StepRecord]:
        if (record := self._under_way[id_].record(id_))["status"] not in _SETTLED:
            return []
        self._settled[id_] = record
        return self._waiting.pop(id_, [])


def _as_given(record: StepRecord) -> StepRecord:
    """A step with its result, which needs no other. A plan with a skipped step has a condition."""
    when = "false" if record["status"] == "skipped" else None
    unlinked: StepRecord = {
        "args": {},
        "depends_on": [],
        "after": [],
        "for_each": None,
        "when": when,
    }
    return record | unlinked | {"description": "given"}
