"""Making a plan: the model's, the user's ready one, or one that a person has edited."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from langchain_core.messages import BaseMessage

from mullover.nodes.plan.report import report
from mullover.nodes.plan.small import PLANS, SMALL_FORM, after_examples, small_schema
from mullover.parsing.lenient_json import FormatError, find_object, read_value, unfenced
from mullover.parsing.references import has_reference, referenced_steps
from mullover.runtime.approval import decide
from mullover.runtime.asking import ask
from mullover.runtime.budget import BudgetExceeded
from mullover.runtime.model import Model
from mullover.runtime.model_calls import loaded
from mullover.runtime.request import Request
from mullover.runtime.run import Run
from mullover.runtime.toolbox import Tools
from mullover.state.contract import Update
from mullover.state.plan import Plan, PlanStep, read_steps
from mullover.state.planning import (
    PlanRecord,
    PlanState,
    StepRecord,
    carried_over,
    finished_calls,
    plan_of,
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
    "If this task revises the last one, revise its plan. An identical call keeps its result; "
    'add "fresh": true to a step whose result may be out of date.'
)
REJECTED = "the user rejected the plan"
_ANY_PLAN = {"type": "object", "properties": {"steps": {"type": "array"}}, "required": ["steps"]}


@dataclass(frozen=True)
class Planner:
    model: Model
    reviewed: bool

    async def begin(self, state: PlanState, run: Run) -> Update:
        ready, current = state.get("plan"), PlanRecord(steps=[], repairs=[])
        update: Update = {
            "known": {},
            "review": None,
            "best_score": -1.0,
            "objection": "",
            "shortfall": "",
            "next": "planner",
        }
        if ready is not None:
            current["steps"] = carried_over(_from_user(ready, await run.tools()), ())
            update["next"] = "ready"
        return update | {"plan": current}

    async def planner(self, state: PlanState, run: Run) -> Update:
        current = state["plan"]
        if state["next"] == "ready":
            return self._planned(run, current)
        first = not (current["repairs"] or state["objection"])
        run.budget.held_back = 0 if first else 1
        # The same task again asks for new results; another task may revise the last.
        earlier = state.get("earlier") if state.get("earlier_task") != run.task else None
        earlier = earlier if not current["repairs"] else None
        try:
            records, stale = await self._ask(state, run, earlier)
        except BudgetExceeded as spent:
            return {"shortfall": str(spent), "next": "answer"}
        except FormatError as fault:
            return {"shortfall": f"the planner gave no valid plan: {fault}", "next": "answer"}
        known = state["known"] | finished_calls(current["steps"] if state["objection"] else ())
        if earlier:
            known |= finished_calls(r for r in earlier["steps"] if r["tool"] not in stale)
        return self._planned(run, current | {"steps": records}) | {"known": known, "objection": ""}

    async def review(self, state: PlanState, run: Run) -> Update:
        current, tools = state["plan"], await run.tools()

        async def decided() -> Update:
            decision = decide(run, {"kind": "plan", "plan": plan_of(current["steps"]).to_dict()})
            if decision.decision == "edit":
                steps = carried_over(_from_user(decision.plan, tools), current["steps"])
                return {"plan": current | {"steps": steps}, "next": "executor"}
            if decision.decision == "approve":
                return {"next": "executor"}
            if decision.feedback:
                return {"objection": decision.feedback, "next": "planner"}
            return {"shortfall": REJECTED, "next": "answer"}

        update = await run.journal.durable("review", decided)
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

    async def _ask(
        self, state: PlanState, run: Run, earlier: PlanRecord | None
    ) -> tuple[list[StepRecord], set[str | None]]:
        """The new records, and the tools whose earlier results the planner calls out of date."""
        run.budget.check()
        tools, (_, traits) = await run.tools(), await loaded(run, self.model)
        small = traits.small and bool(tools)
        kept = [] if state["objection"] else state["plan"]["steps"]

        def render(room: int | None) -> list[BaseMessage]:
            request = "\n\n".join([f"Task: {run.task}", *_situation(state, run, earlier, room)])
            if not small:
                system = run.prompt("planner", PLANNER_PROMPT, f"Tools:\n{tools.listing}", FORM)
                return run.dialogue(system, request, room)
            system = run.prompt("planner", PLANNER_PROMPT, SMALL_FORM)
            request = f"Tools:\n{tools.listing}\n\n{request}"
            return after_examples(PLANS, run.dialogue(system, request, room))

        def read(text: str) -> tuple[list[StepRecord], set[str | None]]:
            listed = unfenced(text).startswith("[")
            reply = {"steps": read_value(unfenced(text))} if listed else find_object(text, "steps")
            new = _fitted(read_steps(reply), tools)
            stale = {
                step.tool for step, raw in zip(new, reply["steps"], strict=True) if raw.get("fresh")
            }
            old = kept or _borrowed(new, earlier)
            old_plan = plan_of(old)
            # A planner may list a step that stays once more, unchanged.
            new = [step for step in new if not _same(step, old_plan.steps.get(step.id))]
            return carried_over(Plan([*old_plan.steps.values(), *new]), old), stale

        schema = small_schema if small else _ANY_PLAN
        return await ask(run, Request(self.model, "planner", render, tools, schema=schema), read)


def _situation(
    state: PlanState, run: Run, earlier: PlanRecord | None, room: int | None
) -> list[str]:
    current, parts = state["plan"], []
    if earlier and earlier["steps"]:
        parts += [f"The last task's plan:\n{report(run, earlier['steps'], room)}", FOLLOW_UP]
    for repair in current["repairs"]:
        tried = report(run, repair["replaced"], room)
        parts.append(f"Tried and removed:\n{tried}\nReview: {repair['feedback']}")
    if state["objection"]:
        parts.append(f"The user turned this plan down:\n{report(run, current['steps'], room)}")
        parts.append(f"They said: {state['objection']}\nWrite the whole plan again.")
    elif current["steps"]:
        parts += [f"Steps that stay:\n{report(run, current['steps'], room)}", REPLACE]
    elif current["repairs"]:
        parts.append("Write a new plan.")
    return parts


def _same(step: PlanStep, old: PlanStep | None) -> bool:
    work = (step.tool, step.args, step.tool or step.description)
    return old is not None and work == (old.tool, old.args, old.tool or old.description)


def _borrowed(new: list[PlanStep], earlier: PlanRecord | None) -> list[StepRecord]:
    """The last task's finished steps that `new` refers to, with what those depend on."""
    done = {r["id"]: r for r in (earlier["steps"] if earlier else ()) if r["status"] == "done"}
    ids = {step.id for step in new}
    texts = [[step.description, step.args] for step in new]
    wanted = [*referenced_steps(texts, ids | done.keys()), *(i for s in new for i in s.depends_on)]
    found: set[str] = set()
    while wanted:
        if (id_ := wanted.pop()) in done and id_ not in ids and id_ not in found:
            found.add(id_)
            wanted += done[id_]["depends_on"]
    return [record | {"reused": True} for id_, record in done.items() if id_ in found]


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


def _from_user(plan: Mapping[str, Any] | None, tools: Tools) -> Plan:
    try:
        return Plan(_fitted(read_steps(plan), tools))
    except FormatError as fault:
        raise ValueError(f"The plan is invalid: {fault}.") from None


def _note(run: Run, current: PlanRecord) -> None:
    steps = plan_of(current["steps"]).to_dict()["steps"]
    lines = [f"{step['id']}: {step['description'] or step['tool']}" for step in steps]
    outline = [
        step | {"status": r["status"]} for step, r in zip(steps, current["steps"], strict=True)
    ]
    run.note("plan", "\n".join(lines) or "No steps are needed.", steps=outline)
