"""Making a plan: the model's, the user's ready one, or one that a person has edited."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from langchain_core.messages import BaseMessage

from mullover.nodes.plan.report import earlier_report, report
from mullover.nodes.plan.small import PLANS, SMALL_FORM, after_examples, small_schema
from mullover.parsing.lenient_json import FormatError, find_object, read_value, unfenced
from mullover.parsing.near_references import respelled
from mullover.parsing.references import has_reference, referenced_steps
from mullover.runtime.approval import decide
from mullover.runtime.asking import ask
from mullover.runtime.budget import BudgetExceeded
from mullover.runtime.context.excerpts import Excerpts
from mullover.runtime.model import Model
from mullover.runtime.model_calls import loaded
from mullover.runtime.request import Request
from mullover.runtime.run import Run
from mullover.runtime.toolbox import Tools
from mullover.state.contract import Update
from mullover.state.plan import Plan, PlanStep, read_plan
from mullover.state.plan_reuse import remembered
from mullover.state.planning import (
    PlanRecord,
    PlanState,
    Repair,
    StepRecord,
    carried_over,
    earlier_steps,
    pending,
    plan_of,
    removed,
    reusable,
)

PLANNER_PROMPT = (
    "Break the task into the few steps that it needs. Independent steps run in parallel. Plan no "
    "step for writing the final answer: that follows by itself."
)
FORM = """Reply with one JSON object:
{"steps": [
 {"id": "s1", "description": "...", "tool": "NAME", "args": {"...": "..."}, "depends_on": []},
 {"id": "s2", "description": "Work that needs judgement, given ${s1}", "depends_on": ["s1"]}]}
A step with a tool is one call of it. A step without one is given to an agent.
${s1} is the result of step s1, and ${s1.field} is one field of it.
If the task needs no steps, reply {"steps": []}."""
REPLACE = (
    "List only the new steps that take the place of those removed. They may reuse the removed "
    "ids, and may refer to the steps that stay."
)
FOLLOW_UP = (
    "Every step that you list will run, even if it repeats one of these. To use one of these "
    "results without running its step again, refer to it by its id, as in ${ID}, and give your "
    "own steps other ids."
)
REUSE = (
    "A call that finished in the last plan keeps its result and is not made again, unless a step "
    'that it depends on runs. Add "fresh": true to a step that must run again.'
)
REJECTED = "the user rejected the plan"
EDITED = "The user edited the plan."
_ANY_PLAN = {"type": "object", "properties": {"steps": {"type": "array"}}, "required": ["steps"]}

Ignored = dict[str, list[str]]  # Unknown keys, by step.


@dataclass(frozen=True)
class Planner:
    model: Model
    reviewed: bool

    async def begin(self, state: PlanState, run: Run) -> Update:
        ready, current = state.get("plan"), PlanRecord(steps=[], repairs=[])
        update: Update = {
            "reusable": [],
            "overruled": [],
            "review": None,
            "best_score": -1.0,
            "objection": "",
            "shortfall": "",
            "next": "planner",
        }
        if ready is not None:
            current["steps"], update["ignored"] = _from_user(ready, await run.tools(), [])
            update["next"] = "ready"
        return update | {"plan": current}

    async def planner(self, state: PlanState, run: Run) -> Update:
        current = state["plan"]
        if state["next"] == "ready":
            _note_ignored(run, state.get("ignored", {}))
            return self._planned(run, current)
        first = not (current["repairs"] or state["objection"])
        run.budget.held_back = 0 if first else 1
        try:
            records, ignored = await self._ask(state, run)
        except BudgetExceeded as spent:
            return {"shortfall": str(spent), "next": "answer"}
        except FormatError as fault:
            return {"shortfall": f"the planner gave no valid plan: {fault}", "next": "answer"}
        _note_ignored(run, ignored)
        update: Update = {"objection": ""}
        if state["objection"]:
            why = f"The user turned the plan down: {state['objection']}"
            update |= _overruled(state, current["steps"], why)
        elif redone := _dropped(current["steps"], records):
            why = "The planner had them run again."
            update["overruled"] = _with_removal(state, redone, why)
        return self._planned(run, current | {"steps": records}) | update

    async def review(self, state: PlanState, run: Run) -> Update:
        current, tools = state["plan"], await run.tools()

        async def decided() -> Update:
            decision = decide(run, {"kind": "plan", "plan": plan_of(current["steps"]).to_dict()})
            if decision.decision == "edit":
                steps, ignored = _from_user(decision.plan, tools, current["steps"])
                edited = {"plan": current | {"steps": steps}, "next": "executor"}
                gone = _dropped(current["steps"], steps)
                return edited | _overruled(state, gone, EDITED) | {"ignored": ignored}
            if decision.decision == "approve":
                return {"next": "executor"}
            if decision.feedback:
                return {"objection": decision.feedback, "next": "planner"}
            return {"shortfall": REJECTED, "next": "answer"}

        update = dict(await run.journal.durable("review", decided))
        _note_ignored(run, update.pop("ignored", {}))
        if "plan" in update:
            _note(run, update["plan"])
        elif "objection" in update:
            run.note("review", f"The user asked for another plan: {update['objection']}")
        return update

    def _planned(self, run: Run, current: PlanRecord) -> Update:
        _note(run, current)
        if not current["steps"] and not current["repairs"]:
            return {"plan": current, "next": "answer"}
        return {"plan": current, "next": "review" if self.reviewed else "executor"}

    async def _ask(self, state: PlanState, run: Run) -> tuple[list[StepRecord], Ignored]:
        run.budget.check()
        tools, (_, traits) = await run.tools(), await loaded(run, self.model)
        small = traits.small and bool(tools)
        kept = [] if state["objection"] else state["plan"]["steps"]
        # An id that this task has used no longer names an earlier task's result.
        used = {r["id"] for r in (*state["plan"]["steps"], *removed(state)) if not r.get("earlier")}
        earlier = [r for r in earlier_steps(state, run.task) if r["id"] not in used]

        excerpts = Excerpts()

        def render() -> list[BaseMessage]:
            request = "\n\n".join([f"Task: {run.task}", *_situation(state, run, earlier, excerpts)])
            if not small:
                system = run.prompt("planner", PLANNER_PROMPT, f"Tools:\n{tools.listing}", FORM)
                return run.dialogue(system, request)
            system = run.prompt("planner", PLANNER_PROMPT, SMALL_FORM)
            request = f"Tools:\n{tools.listing}\n\n{request}"
            return after_examples(PLANS, run.dialogue(system, request))

        def read(text: str) -> tuple[list[StepRecord], Ignored]:
            listed = unfenced(text).startswith("[")
            reply = {"steps": read_value(unfenced(text))} if listed else find_object(text, "steps")
            new, ignored = read_plan(reply, strict=True)
            new = _respelled(new, [*kept, *earlier], strict=True)
            new, fresh = _fitted(new, tools), _fresh(new, reply)
            old = [*kept, *_borrowed(new, kept, earlier)]
            return _records(_joined(old, new), old, fresh), ignored

        schema = small_schema if small else _ANY_PLAN
        return await ask(
            run,
            Request(self.model, "planner", render, tools, schema=schema, excerpts=excerpts),
            read,
        )


def _situation(
    state: PlanState, run: Run, earlier: list[StepRecord], excerpts: Excerpts
) -> list[str]:
    current, parts = state["plan"], []
    if earlier:
        parts += [
            f"Steps of earlier tasks:\n{earlier_report(run, earlier, excerpts)}",
            FOLLOW_UP,
        ]
    for number, repair in enumerate(current["repairs"]):
        tried = report(run, repair["replaced"], excerpts, f"tried {number}")
        parts.append(f"Tried and removed:\n{tried}\nReview: {repair['feedback']}")
    for number, removal in enumerate(state.get("overruled", ())):
        gone = report(run, removal["replaced"], excerpts, f"removed {number}")
        parts.append(f"Removed:\n{gone}\n{removal['feedback']}")
    steps = report(run, current["steps"], excerpts, "steps")
    if state["objection"]:
        parts.append(f"The user turned this plan down:\n{steps}")
        parts.append(f"They said: {state['objection']}\nWrite the whole plan again.")
    elif current["steps"]:
        parts += [f"Steps that stay:\n{steps}", REPLACE]
    elif current["repairs"]:
        parts.append("Write a new plan.")
    if reusable(state) or (state["objection"] and current["repairs"]):
        parts.append(REUSE)
    return parts


def _joined(old: list[StepRecord], new: list[PlanStep]) -> Plan:
    """A planner may list a step that stays once more, and may give it more dependencies."""
    steps, added = plan_of(old).steps, []
    own = {record["id"] for record in old if not record.get("earlier")}
    for step in new:
        if step.id in own and _work(step) == _work(stays := steps[step.id]):
            steps[step.id] = replace(stays, depends_on=[*stays.depends_on, *step.depends_on])
        else:
            added.append(step)
    return Plan([*steps.values(), *added])


def _work(step: PlanStep) -> tuple[object, ...]:
    return step.tool, step.args, step.tool or step.description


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
    texts = [[step.description, step.args] for step in new]
    wanted = {*referenced_steps(texts, ids | done.keys()), *(i for s in new for i in s.depends_on)}
    return [
        record
        | pending(PlanStep(id_, _without_references(record["description"]), record["tool"]))
        | {"status": "done", "reused": True, "earlier": True}
        for id_, record in done.items()
        if id_ in wanted
    ]


def _without_references(text: str) -> str:
    return text.replace("${", "$ {")


def _dropped(old: list[StepRecord], new: list[StepRecord]) -> list[StepRecord]:
    now = {record["id"]: record["status"] for record in new}
    return [record for record in old if now.get(record["id"]) != record["status"]]


def _with_removal(state: PlanState, gone: list[StepRecord], why: str) -> list[Repair]:
    removal = Repair(fault="plan", feedback=why, replaced=gone)
    return [*state.get("overruled", ()), *([removal] if gone else [])]


def _overruled(state: PlanState, gone: list[StepRecord], why: str) -> Update:
    """A person has removed steps. Their finished calls stand, and the review hears of them."""
    finished = remembered(reusable(state), state["plan"]["steps"])
    return {"reusable": finished, "overruled": _with_removal(state, gone, why)}


def _respelled(steps: list[PlanStep], old: list[StepRecord], strict: bool) -> list[PlanStep]:
    # A person's text is taken for a reference only where the step could have that result.
    ids = {record["id"] for record in old} | {step.id for step in steps if strict}
    spelled = []
    for step in steps:
        ids |= set(step.depends_on)
        text, args = respelled([step.description, step.args], step.id, ids, step.depends_on, strict)
        spelled.append(replace(step, description=text, args=args))
        ids.add(step.id)
    return spelled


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


def _from_user(
    plan: Mapping[str, Any] | None, tools: Tools, old: list[StepRecord]
) -> tuple[list[StepRecord], Ignored]:
    borrowed = plan_of(record for record in old if record.get("earlier")).steps
    try:
        steps, ignored = read_plan(plan)
        steps = _respelled(steps, [], strict=False)
        # An earlier task's result has no arguments to check.
        steps = [s if s == borrowed.get(s.id) else _fitted([s], tools)[0] for s in steps]
        return _records(Plan(steps), old, _fresh(steps, plan)), ignored
    except FormatError as fault:
        raise ValueError(f"The plan is invalid: {fault}.") from None


def _note_ignored(run: Run, ignored: Ignored) -> None:
    if ignored:
        keys = ", ".join(map(repr, dict.fromkeys(k for keys in ignored.values() for k in keys)))
        text = f"These keys of the plan's steps are unknown, and were ignored: {keys}."
        run.note("warning", text, ignored=ignored)


def _note(run: Run, current: PlanRecord) -> None:
    steps = plan_of(current["steps"]).to_dict()["steps"]
    lines = [f"{step['id']}: {step['description'] or step['tool']}" for step in steps]
    outline = [
        step | {key: r[key] for key in ("status", "reused") if key in r}
        for step, r in zip(steps, current["steps"], strict=True)
    ]
    run.note("plan", "\n".join(lines) or "No steps are needed.", steps=outline)
