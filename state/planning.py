"""Plan-execute-reflect's working state, and what each kind of repair does to it.

A record is a step as a dict, with its `status` (pending, done, failed or blocked) and, once it
has run, its `result` or `error`, `started` and `seconds`.
"""

from collections.abc import Iterable, Mapping
from dataclasses import asdict
from typing import Any

from typing_extensions import TypedDict

from mullover.state.contract import Input, Result, State
from mullover.state.plan import Plan, PlanStep, read_steps

StepRecord = dict[str, Any]


class Review(TypedDict):
    score: float
    fault: str
    failed_steps: list[str]
    feedback: str


class Repair(TypedDict):
    fault: str
    feedback: str
    replaced: list[StepRecord]


class PlanRecord(TypedDict):
    steps: list[StepRecord]
    repairs: list[Repair]


class PlanInput(Input, total=False):
    plan: Any


class PlanResult(Result):
    plan: Any


class PlanState(State):
    plan: Any  # A PlanRecord; at the start, the user's ready plan or None.
    earlier: PlanRecord | None  # The plan of the thread's last task, for a follow-up.
    earlier_task: str
    known: dict[str, Any]  # Results of finished calls that a new plan may reuse.
    review: Review | None
    best_score: float  # The judge's, for `answer`.
    objection: str  # Why a person turned the plan down.
    shortfall: str  # Why the run cannot be done, if so.
    next: str


def plan_of(records: Iterable[StepRecord]) -> Plan:
    return Plan(read_steps({"steps": [_bare(record) for record in records]}))


def _bare(record: StepRecord) -> StepRecord:
    return {key: record[key] for key in ("id", "description", "tool", "args", "depends_on")}


def pending(step: PlanStep | StepRecord) -> StepRecord:
    return (asdict(step) if isinstance(step, PlanStep) else _bare(step)) | {"status": "pending"}


def with_status(records: Iterable[StepRecord], status: str) -> list[str]:
    return [record["id"] for record in records if record["status"] == status]


def finished_calls(records: Iterable[StepRecord]) -> dict[str, Any]:
    return {r["call"]: r["result"] for r in records if r["status"] == "done" and "call" in r}


def carried_over(plan: Plan, old: Iterable[StepRecord]) -> list[StepRecord]:
    """Records for `plan`. A step keeps its old one if it, and all that it needs, are unchanged."""
    before = {record["id"]: record for record in old}
    kept: dict[str, StepRecord] = {}
    for id_ in plan.order():
        step = plan.steps[id_]
        same = id_ in before and _bare(before[id_]) == asdict(step)
        if same and all(need in kept for need in step.depends_on):
            kept[id_] = before[id_]
    return [kept.get(id_) or pending(step) for id_, step in plan.steps.items()]


def settled(review: Review, records: list[StepRecord], pass_score: float) -> Review:
    """The review as it counts: praise is no pass while a step stands failed, or below the mark."""
    failed, ids = with_status(records, "failed"), {record["id"] for record in records}
    fault, named = review["fault"], [id_ for id_ in review["failed_steps"] if id_ in ids]
    if fault == "none" and failed:
        fault, named = "execution", failed
    elif fault == "none" and review["score"] < pass_score:
        fault = "decomposition"
    elif fault in ("execution", "plan") and not named:
        fault, named = (fault, failed) if failed else ("decomposition", [])
    return review | {"fault": fault, "failed_steps": named}


def repaired(
    current: PlanRecord, review: Review, known: dict[str, Any]
) -> tuple[PlanRecord, dict[str, Any]]:
    """The plan without what the review condemns, and the calls that may still be reused."""
    records, fault = current["steps"], review["fault"]
    if fault == "decomposition":
        replaced, kept, known = records, [], known | finished_calls(records)
    else:
        ids = plan_of(records).subtree(*review["failed_steps"])
        replaced = [record for record in records if record["id"] in ids]
        wrong = finished_calls(replaced)
        known = {call: result for call, result in known.items() if call not in wrong}
        again = [pending(record) if record["id"] in ids else record for record in records]
        kept = again if fault == "execution" else [r for r in records if r["id"] not in ids]
    repair = Repair(fault=fault, feedback=review["feedback"], replaced=replaced)
    return PlanRecord(steps=kept, repairs=[*current["repairs"], repair]), known


def with_ready_plan(given: Mapping[str, Any]) -> Mapping[str, Any]:
    """`plan` is a key of the result too, so an input without one must clear it."""
    plan = given.get("plan")
    return {**given, "plan": plan.to_dict() if isinstance(plan, Plan) else plan}
