"""Reading a model's or a person's plan into records, beside the steps that are there already."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from mullover.nodes.plan.near_references import respelled
from mullover.nodes.plan.report import result_of
from mullover.parsing.errors import FormatError
from mullover.parsing.lenient_json import find_object, read_value, unfenced
from mullover.parsing.references import ITEM, has_reference
from mullover.runtime.run import Run, Tools
from mullover.state.plan.items import StepRecord
from mullover.state.plan.records import (
    PlanRecord,
    Review,
    carried_over,
    pending,
    plan_of,
    repaired,
    steps_of,
    with_status,
)
from mullover.state.plan.steps import Plan, PlanStep, read_plan, steps_named, wants_more
from mullover.state.plan.types import Schemas, type_faults

NOTHING_TO_SEE = (
    '"more" is true, but there is no new step whose result you could wait for. List the steps '
    'to run now, or leave "more" out'
)

Ignored = dict[str, list[str]]  # Unknown keys, by step.


class WrongReference(FormatError):
    """A plan refers to a field that cannot exist."""


@dataclass(frozen=True)
class Draft:
    records: list[StepRecord]
    ignored: Ignored
    more: bool
    left_out: Sequence[str] = ()  # Lines of a reply that are no steps.
    is_program: bool = False
    code: str = ""  # The reply's program, if it is to run on the results.


def from_model(
    text: str, run: Run, tools: Tools, kept: list[StepRecord], earlier: list[StepRecord]
) -> Draft:
    """`kept` with the steps of the reply. Raises FormatError, which goes back to the planner."""
    listed = unfenced(text).startswith("[")
    reply = {"steps": read_value(unfenced(text))} if listed else find_object(text, "steps")
    new, ignored = read_plan(reply, strict=True)
    new = _respelled(new, [*kept, *earlier], strict=True)
    new, fresh = _fitted(new, tools), _fresh(new, reply)
    old = _second_tries([*kept, *_borrowed(new, kept, earlier)], new)
    records = _records(_joined(old, new), old, fresh)
    if faults := wrong_references(run, tools, records, {step.id for step in new}):
        raise WrongReference("; ".join(faults))
    if (more := wants_more(reply)) and not with_status(records, "pending"):
        raise FormatError(NOTHING_TO_SEE)
    return Draft(records, ignored, more)


def one_step(written: Any, number: int, tools: Tools, ids: set[str]) -> PlanStep:
    """A step of a reply that is still being written, after the steps `ids`."""
    given = {"id": f"s{number}"} | written if isinstance(written, dict) else written
    [step], _ = read_plan({"steps": [given]}, strict=True)
    return _fitted([_step_respelled(step, ids, strict=True)], tools)[0]


def from_user(plan: Mapping[str, Any] | None, tools: Tools, old: list[StepRecord]) -> Draft:
    borrowed = plan_of(record for record in old if record.get("earlier")).steps
    try:
        steps, ignored = read_plan(plan)
        steps = _respelled(steps, [], strict=False)
        # An earlier task's result has no arguments to check.
        steps = [s if s == borrowed.get(s.id) else _fitted([s], tools)[0] for s in steps]
        return Draft(_records(Plan(steps), old, _fresh(steps, plan)), ignored, wants_more(plan))
    except FormatError as fault:
        raise ValueError(f"The plan is invalid: {fault}.") from None


def wrong_references(run: Run, tools: Tools, records: list[StepRecord], ids: set[str]) -> list[str]:
    """What the steps `ids` refer to, but cannot exist by the types and results that are known."""
    declared: Schemas = {}
    if run.tools.keep_types:
        declared = {name: tool.result_type for name, tool in tools.items() if tool.returns}
    done = {r["id"]: result_of(run, r) for r in records if r["status"] == "done"}
    return type_faults(plan_of(records), ids - done.keys(), declared, done)


def _second_tries(kept: list[StepRecord], new: list[PlanStep]) -> list[StepRecord]:
    """A step that failed in an earlier stage and is listed again is retried or, if it has changed,
    replaced. So is a step that it blocked."""
    listed, steps = {step.id: step for step in new}, plan_of(kept).steps
    again = [r["id"] for r in kept if r["status"] in ("failed", "blocked") and r["id"] in listed]
    if not again:
        return kept
    retry = Review(score=0, fault="execution", failed_steps=again, feedback="")
    records = repaired(PlanRecord(steps=kept, repairs=[]), retry, [])[0]["steps"]
    changed = {id_ for id_ in again if _work(listed[id_]) != _work(steps[id_])}
    return [r for r in records if r["id"] not in changed]


def _joined(old: list[StepRecord], new: list[PlanStep]) -> Plan:
    """A planner may list a step that stays once more, and may give it more dependencies."""
    steps, added = {step.id: step for step in steps_of(old)}, []
    own = {record["id"] for record in old if not record.get("earlier")}
    for step in new:
        if step.id in own and _work(step) == _work(stays := steps[step.id]):
            after = [*stays.after, *(id_ for id_ in step.after if id_ not in stays.depends_on)]
            needs = [*stays.depends_on, *step.depends_on]
            steps[step.id] = replace(stays, depends_on=needs, after=after)
        else:
            added.append(step)
    return Plan([*steps.values(), *added])


def _work(step: PlanStep) -> tuple[object, ...]:
    return step.tool, step.args, step.tool or step.description, step.for_each, step.when


def _fresh(steps: list[PlanStep], plan: Any) -> set[str]:
    return {step.id for step, raw in zip(steps, plan["steps"], strict=True) if raw.get("fresh")}


def _records(plan: Plan, old: list[StepRecord], fresh: set[str]) -> list[StepRecord]:
    records = carried_over(plan, [record for record in old if record["id"] not in fresh])
    return [record | {"fresh": True} if record["id"] in fresh else record for record in records]


def _borrowed(
    new: list[PlanStep], kept: list[StepRecord], earlier: list[StepRecord]
) -> list[StepRecord]:
    """Earlier tasks' results that `new` refers to. They depend on nothing, so they never run."""
    ids = {step.id for step in new} | {record["id"] for record in kept}
    done = {r["id"]: r for r in earlier if r["status"] == "done" and r["id"] not in ids}
    known = ids | done.keys()
    wanted = {
        id_ for step in new for id_ in (*steps_named(step, known), *step.depends_on, *step.after)
    }
    return [
        {key: value for key, value in record.items() if key not in ("for_each", "when", "after")}
        | pending(PlanStep(id_, _without_references(record["description"]), record["tool"]))
        | {"status": "done", "reused": True, "earlier": True}
        for id_, record in done.items()
        if id_ in wanted
    ]


def _without_references(text: str) -> str:
    return text.replace("${", "$ {")


def _respelled(steps: list[PlanStep], old: list[StepRecord], strict: bool) -> list[PlanStep]:
    # A person's text is taken for a reference only where the step could have that result.
    ids = {record["id"] for record in old} | {step.id for step in steps if strict}
    spelled = []
    for step in steps:
        spelled.append(_step_respelled(step, ids, strict))
        ids.add(step.id)
    return spelled


def _step_respelled(step: PlanStep, ids: set[str], strict: bool) -> PlanStep:
    """`ids` gains the steps that this one says it needs."""
    ids.update(needs := [*step.depends_on, *step.after])
    needs += [ITEM] if step.for_each else []
    named = ids | {ITEM} if step.for_each else ids
    text, args = respelled([step.description, step.args], step.id, named, needs, strict)
    for_each = respelled(step.for_each, step.id, ids, ids, strict)
    return replace(step, description=text, args=args, for_each=for_each)


def _fitted(steps: list[PlanStep], tools: Tools) -> list[PlanStep]:
    fitted = []
    for step in steps:
        try:
            if step.tool:
                tool = tools.find(step.tool)
                args = tool.parameters.fit(step.args, unknown_yet=has_reference)
                step = replace(step, tool=tool.name, args=args)
        except FormatError as fault:
            raise FormatError(f"step {step.id} cannot call {step.tool}: {fault}") from None
        fitted.append(step)
    return fitted
