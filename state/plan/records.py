"""Plan-execute-reflect's working state, and what each kind of repair does to it.

A record is a step as a dict, with its `status` (pending, done, failed, skipped or blocked) and,
once it has run, its `result` or `error`, `started` and `seconds`. It is `reused` if no call was
made for it, and `earlier` too if it is the result of an earlier task. An agent's step has the
`calls` that the agent made, each as [call, result]. A skipped step has a `reason`, and a loop
has `items`. A failed call is `rejected` if a person turned it down, and `held` if an earlier try
made it. A `note` is for the model.
"""

from collections.abc import Iterable, Mapping
from typing import Any

from typing_extensions import TypedDict

from mullover.state.contract import Input, Result, State
from mullover.state.plan.causes import empty_sources
from mullover.state.plan.items import StepRecord, and_items, items_of, pending_item, with_items
from mullover.state.plan.reuse import Finished, finished_items, remembered, still_valid
from mullover.state.plan.steps import Plan, PlanStep, as_given, read_steps, split_item_id, step_dict

_OLDER_RESULTS = 50  # How many results from before the last plan a follow-up is shown.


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
    earlier: PlanRecord | None  # The steps of the thread's earlier tasks, for a follow-up.
    earlier_task: str
    reusable: list[Finished]  # This task's finished calls that a new plan may reuse.
    known: dict[str, Any]  # The first release's form of `reusable`. It is only read.
    overruled: list[Repair]  # What was removed outside a repair, as by a person's edit.
    ignored: dict[str, list[str]]  # A ready plan's unknown keys, by step.
    more: bool  # Whether the planner goes on once the plan's steps have run.
    stage: int  # Counted from 1.
    findings: list[str]  # A digest of the calls and results after each stage.
    program: dict[str, Any] | None  # The `code` that the plan was read from, with `seed` and `now`.
    computed: str  # Its answer.
    review: Review | None
    best_score: float  # The judge's, for `answer`.
    objection: str  # Why a person turned the plan down.
    shortfall: str  # Why the run cannot be done, if so.
    next: str


def plan_of(records: Iterable[StepRecord]) -> Plan:
    return Plan(steps_of(records))


def steps_of(records: Iterable[StepRecord]) -> list[PlanStep]:
    return read_steps({"steps": [_bare(record) for record in records]})


def _bare(record: StepRecord) -> StepRecord:
    keys = ("id", "description", "tool", "args", "depends_on", "after", "for_each", "when")
    return {key: record[key] for key in keys if key in record}


def pending(step: PlanStep | StepRecord) -> StepRecord:
    return (step_dict(step) if isinstance(step, PlanStep) else _bare(step)) | {"status": "pending"}


def with_status(records: Iterable[StepRecord], status: str) -> list[str]:
    return [record["id"] for record in records if record["status"] == status]


def reusable(state: PlanState) -> list[Finished]:
    if (finished := state.get("reusable")) is not None:
        return finished
    found: list[Finished] = []
    for repair in state["plan"]["repairs"]:
        if repair["fault"] == "decomposition":
            found = remembered(found, repair["replaced"])
    return [each for each in found if each["call"] in state["known"]]


def removals(state: PlanState) -> list[Repair]:
    """Each time that steps left the plan. An `execution` repair removes none."""
    repairs = [repair for repair in state["plan"]["repairs"] if repair["fault"] != "execution"]
    return [*repairs, *state.get("overruled", ())]


def removed(state: PlanState) -> list[StepRecord]:
    return [record for removal in removals(state) for record in removal["replaced"]]


def for_follow_up(state: PlanState) -> PlanRecord:
    """The last plan, after the latest older results whose ids it does not use."""
    last = [record for record in state["plan"]["steps"] if not record.get("earlier")]
    ids, earlier = {record["id"] for record in last}, state.get("earlier")
    records = [*(earlier["steps"] if earlier else ()), *removed(state)]
    older = {
        record["id"]: record
        for record in records
        if record["status"] in ("done", "failed") and record["id"] not in ids
    }
    return PlanRecord(steps=[*list(older.values())[-_OLDER_RESULTS:], *last], repairs=[])


def earlier_steps(state: PlanState, task: str) -> list[StepRecord]:
    """What a follow-up may build on. The same task again asks for new results."""
    earlier = state.get("earlier")
    return earlier["steps"] if earlier and state.get("earlier_task") != task else []


def carried_over(plan: Plan, old: Iterable[StepRecord]) -> list[StepRecord]:
    """Records for `plan`. A step keeps its old one if it, and all that it needs, are unchanged."""
    before = {record["id"]: record for record in old}
    kept: dict[str, StepRecord] = {}
    for id_ in plan.order():
        step = plan.steps[id_]
        same = id_ in before and _bare(before[id_]) == step_dict(step)
        if same and all(need in kept for need in step.depends_on):
            kept[id_] = before[id_]
    return [kept.get(id_) or pending(step) for id_, step in plan.steps.items()]


def settled(review: Review, records: list[StepRecord], pass_score: float) -> Review:
    """The review as it counts: praise is no pass while a step stands failed, or below the mark."""
    failed, ids = with_status(records, "failed"), {r["id"] for r in and_items(records)}
    fault, named = review["fault"], [id_ for id_ in review["failed_steps"] if id_ in ids]
    if fault == "none" and failed:
        fault, named = "execution", failed
    elif fault == "none" and review["score"] < pass_score:
        fault = "decomposition"
    elif fault in ("execution", "plan") and not named:
        fault, named = (fault, failed) if failed else ("decomposition", [])
    unasked = {"earlier", "rejected"} | ({"held"} if review["fault"] == "none" else set())
    meant = and_items(r for r in and_items(records) if r["id"] in named)
    if fault == "execution" and any(r.keys() & unasked for r in meant):
        fault = "plan"  # Such a call is repeated only if the planner lists it.
    sources = empty_sources(named, records) if fault in ("execution", "plan") else []
    if sources and (fault == "plan" or set(sources).isdisjoint(named)):
        fault, named = "plan", list(dict.fromkeys([*sources, *named]))
    return review | {"fault": fault, "failed_steps": named}


def repaired(
    current: PlanRecord, review: Review, known: list[Finished]
) -> tuple[PlanRecord, list[Finished]]:
    """The plan without what the review condemns, and the calls that may still be reused."""
    records, fault = current["steps"], review["fault"]
    if fault == "decomposition":
        replaced, kept, known = records, [], remembered(known, records)
    else:
        plan, named = plan_of(records), _named(review["failed_steps"], records)
        ids = plan.subtree(*named)
        # A loop keeps its other items, unless a step before it is condemned too.
        partly = {
            id_: indexes
            for id_, indexes in named.items()
            if indexes and ids.isdisjoint(plan.steps[id_].depends_on)
        }
        replaced = [record for record in records if record["id"] in ids]
        condemned = [_only(r, partly[r["id"]]) if r["id"] in partly else r for r in replaced]
        wrong = {record.get("call") for record in and_items(condemned)}
        known = still_valid(known, records)
        if fault == "execution":
            kept = [_again(r, partly.get(r["id"])) if r["id"] in ids else r for r in records]
            replaced = condemned
        else:
            kept = [record for record in records if record["id"] not in ids]
            spared = finished_items([r for r in replaced if r["id"] in partly], records)
            calls = {each["call"] for each in spared}
            known = [each for each in known if each["call"] not in calls] + spared
        known = [each for each in known if each["call"] not in wrong]
    repair = Repair(fault=fault, feedback=review["feedback"], replaced=replaced)
    return PlanRecord(steps=kept, repairs=[*current["repairs"], repair]), known


def _named(names: list[str], records: list[StepRecord]) -> dict[str, set[int]]:
    """The steps that a review names, each with those of its items, if it means only some."""
    by_id, named = {record["id"]: record for record in records}, dict[str, set[int]]()
    for name in names:
        id_, index = (name, None) if name in by_id else split_item_id(name)
        indexes = named.setdefault(id_, set())
        if index is None:
            indexes |= {i["index"] for i in by_id[id_].get("items", ()) if i["status"] == "failed"}
        else:
            indexes.add(index)
    return named


def _only(loop: StepRecord, indexes: set[int]) -> StepRecord:
    return with_items(loop, [item for item in items_of(loop) if item["index"] in indexes])


def _again(record: StepRecord, indexes: set[int] | None) -> StepRecord:
    if not indexes:
        return pending(record)
    items = [pending_item(i["index"]) if i["index"] in indexes else i for i in items_of(record)]
    return with_items(record, items)


def with_ready_plan(given: Mapping[str, Any]) -> Mapping[str, Any]:
    """`plan` is a key of the result too, so an input without one must clear it."""
    plan = given.get("plan")
    return {**given, "plan": as_given(plan) if isinstance(plan, Plan) else plan}
