"""Making a plan: the model's, the user's ready one, or one that a person has edited."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from mullover.nodes.plan.computing import Computer, program_of, with_calls
from mullover.nodes.plan.drafts import (
    Draft,
    Ignored,
    WrongReference,
    from_model,
    from_user,
    wrong_references,
)
from mullover.nodes.plan.executor import Executor
from mullover.nodes.plan.head_start import HeadStart, OnText
from mullover.nodes.plan.lines import read_lines
from mullover.nodes.plan.planner_prompt import (
    PLANNER_PROMPT,
    example_turns,
    planner_form,
    planner_text,
    preface,
)
from mullover.nodes.plan.stages import findings, goes_on, stage, standing
from mullover.parsing.errors import FormatError
from mullover.parsing.lenient_json import unfenced
from mullover.parsing.text import as_text
from mullover.runtime.pattern import ModelLike
from mullover.runtime.run import (
    BudgetExceeded,
    Excerpts,
    Question,
    Run,
    Tools,
)
from mullover.state.contract import Update
from mullover.state.plan.causes import repeated_failure
from mullover.state.plan.items import StepRecord
from mullover.state.plan.records import (
    PlanRecord,
    PlanState,
    Repair,
    earlier_steps,
    plan_of,
    removed,
    reusable,
    with_status,
)
from mullover.state.plan.reuse import remembered
from mullover.state.short_program import SHORT
from mullover.tools.pauses import pause

REJECTED = "the user rejected the plan"
EDITED = "The user edited the plan."
_TRIES = 3
_COMPUTED_STAGES = 200  # They cost no model call, so `max_stages` is not their limit.
_ANY_PLAN = {"type": "object", "properties": {"steps": {"type": "array"}}, "required": ["steps"]}


@dataclass(frozen=True)
class Planner:
    model: ModelLike
    reviewed: bool
    executor: Executor
    computer: Computer | None  # None without the sandbox.

    async def begin(self, state: PlanState, run: Run) -> Update:
        ready, current = state.get("plan"), PlanRecord(steps=[], repairs=[])
        update: Update = {
            "reusable": [],
            "overruled": [],
            "review": None,
            "best_score": -1.0,
            "objection": "",
            "shortfall": "",
            "more": False,
            "stage": 1,
            "findings": [],
            "program": None,
            "computed": "",
            "next": "planner",
        }
        if ready is not None:
            draft = from_user(ready, await run.tools.load(), [])
            current["steps"] = draft.records
            update |= {"ignored": draft.ignored, "more": draft.more}
            update["next"] = "planner" if draft.more and not draft.records else "ready"
        return update | {"plan": current}

    async def planner(self, state: PlanState, run: Run) -> Update:
        current, number = state["plan"], stage(state)
        if state["next"] == "ready":
            await _warn(run, current, state.get("ignored", {}))
            return self._planned(run, current, state.get("more", False))
        if goes_on(state) and (update := await self._computed_stage(state, run)):
            return update
        if goes_on(state) and number > (limit := run.settings.max_stages):
            why = f"max_stages ({limit}) was reached, and the planner had more to plan"
            return {"shortfall": why, "next": "answer"}
        if (found := findings(state)) and found[-3:] == [found[-1]] * 3:
            why = "a loop: the planner's stages kept making the same calls, with the same results"
            return {"shortfall": why, "next": "answer"}
        first = not (current["repairs"] or state["objection"] or goes_on(state))
        run.budget.held_back = 0 if first else 1
        planning = partial(self._new_plan, state, run)
        if self.reviewed:
            return await planning(None)
        try:
            tools = await run.tools.load()
        except BudgetExceeded as spent:
            return {"shortfall": str(spent), "next": "answer"}
        return await HeadStart(state, run, tools, _earlier(state, run), self.executor).beside(
            planning
        )

    async def _computed_stage(self, state: PlanState, run: Run) -> Update | None:
        """The calls that the plan's program goes on to. None if the model is to plan the rest, as
        it does after a person's edit."""
        if not (self.computer and state.get("program")):
            return None
        current, number = state["plan"], stage(state)
        ran = await self.computer.compute(state, run)
        if not ran and not with_status(current["steps"], "failed"):
            return None
        if not (ran and ran["missing"]):
            return {"more": False, "next": "executor"}  # Which leads to the review.
        if number > _COMPUTED_STAGES:
            why = f"the planner's program had more calls to make after {_COMPUTED_STAGES} stages"
            return {"shortfall": why, "next": "answer"}
        current = current | {"steps": with_calls(current["steps"], ran)}
        return self._planned(run, current, True) | {"stage": number}

    async def _new_plan(self, state: PlanState, run: Run, on_text: OnText | None) -> Update:
        current, number, found = state["plan"], stage(state), findings(state)
        try:
            draft = await self._ask(state, run, on_text)
        except BudgetExceeded as spent:
            return {"shortfall": str(spent), "next": "answer"}
        except FormatError as fault:
            return {"shortfall": f"the planner gave no valid plan: {fault}", "next": "answer"}
        _note_ignored(run, draft.ignored)
        if draft.code:
            run.note("code", draft.code, block=len(current["repairs"]) + 1)
        elif draft.left_out:
            lines = "\n".join(draft.left_out)
            run.note(
                "thought", f"The plan has only the calls. The rest is for the answer:\n{lines}"
            )
        update: Update = {"objection": "", "more": draft.more, "stage": number, "findings": found}
        update |= {"program": program_of(draft.code, run), "computed": ""}
        if draft.is_program and (current["repairs"] or current["steps"]):
            # A new program is another try, and the ledger says which writes it may repeat.
            await run.tools.new_try()
            writers = {name for name, tool in (await run.tools.load()).items() if tool.may_write}
            update["reusable"] = [each for each in reusable(state) if each["tool"] not in writers]
        if state["objection"]:
            why = f"The user turned the plan down: {state['objection']}"
            stay = {record["id"] for record in standing(state)}
            update |= _overruled(state, [r for r in current["steps"] if r["id"] not in stay], why)
        elif redone := _dropped(current["steps"], draft.records):
            why = "The planner had them run again."
            update["overruled"] = _with_removal(state, redone, why)
        if draft.code and not draft.records:  # Its calls are found by running it.
            return update | {"plan": current | {"steps": []}, "next": "executor"}
        if not with_status(draft.records, "pending"):
            if goes_on(state):
                update["next"] = "executor"  # Nothing is new, so there is nothing to approve.
            elif current["repairs"]:
                _note_given_up(run, current["repairs"][-1])
        return self._planned(run, current | {"steps": draft.records}, draft.more) | update

    async def review(self, state: PlanState, run: Run) -> Update:
        current, tools = state["plan"], await run.tools.load()

        async def decided() -> Update:
            shown = plan_of(current["steps"]).to_dict() | _more(state.get("more", False))
            decision = pause({"kind": "plan", "plan": shown})
            if decision.decision == "edit":
                draft = from_user(decision.plan, tools, current["steps"])
                edited = {"plan": current | {"steps": draft.records}, "more": draft.more}
                edited["program"] = None
                edited |= _overruled(state, _dropped(current["steps"], draft.records), EDITED)
                return edited | {"ignored": draft.ignored, "next": "executor"}
            if decision.decision == "approve":
                return {"next": "executor"}
            if decision.feedback:
                return {"objection": decision.feedback, "next": "planner"}
            return {"shortfall": REJECTED, "next": "answer"}

        update = dict(await run.save("review", decided))
        if "plan" in update:
            await _warn(run, update["plan"], update.pop("ignored", {}))
            _note(run, update["plan"], update.get("more", False))
        elif "objection" in update:
            run.note("review", f"The user asked for another plan: {update['objection']}")
        return update

    def _planned(self, run: Run, current: PlanRecord, more: bool) -> Update:
        _note(run, current, more)
        if not current["steps"] and not current["repairs"]:
            return {"plan": current, "next": "answer"}
        return {"plan": current, "next": "review" if self.reviewed else "executor"}

    async def _ask(self, state: PlanState, run: Run, on_text: OnText | None) -> Draft:
        run.budget.check()
        tools, profile = await run.tools.load(), await run.profile(self.model)
        constrained = profile.constrained and bool(tools)
        earlier = _earlier(state, run)
        excerpts, schema = Excerpts(), None if constrained else _ANY_PLAN
        refused: list[str] = []
        read = partial(_read, state, run, tools, earlier, constrained, bool(self.computer), refused)
        question = Question(
            "planner",
            partial(planner_text, state, run, tools, earlier, excerpts, constrained, refused),
            SHORT if constrained else PLANNER_PROMPT,
            planner_form(tools, constrained),
            read,
            self.model,
            schema,
            tools,
            excerpts=excerpts,
            takes_examples=constrained,
            preface=preface(tools, constrained),
            example=partial(example_turns, constrained),
            on_text=None if constrained else on_text,
        )
        if not constrained:
            return await run.model.ask(question)
        while True:  # Afresh, since a small model that is shown its reply writes it again.
            varied = len(refused) + len(state["plan"]["repairs"]) > 1
            try:
                return await run.model.ask(replace(question, varied=varied), tries=1)
            except FormatError as fault:
                run.note("correction", f"The plan could not be used: {fault}.")
                refused.append(f"{fault}.")
                if len(refused) == _TRIES:
                    raise


def _earlier(state: PlanState, run: Run) -> list[StepRecord]:
    """An id that this task has used no longer names an earlier task's result."""
    used = {r["id"] for r in (*state["plan"]["steps"], *removed(state)) if not r.get("earlier")}
    return [r for r in earlier_steps(state, run.task) if r["id"] not in used]


def _read(
    state: PlanState,
    run: Run,
    tools: Tools,
    earlier: list[StepRecord],
    lines: bool,
    may_run: bool,
    refused: list[str],
    text: str,
) -> Draft:
    kept, left_out, code = standing(state), list[str](), ""
    if lines := lines and not unfenced(text).startswith(("{", "[{")):
        known = [record["id"] for record in (*kept, *earlier)]
        plan, left_out, code = read_lines(text, tools, known, may_run and not kept)
        if not plan["steps"] and plan.get("more"):
            return Draft([], {}, True, is_program=True, code=code)
        if not plan["steps"] and (state["plan"]["repairs"] or left_out):
            raise FormatError("it calls no tool")
        text = as_text(plan)
    try:
        draft = from_model(text, run, tools, kept, earlier)
    except WrongReference:
        if not (code and refused) or any(tools[step["tool"]].may_write for step in plan["steps"]):
            raise
        # Types have not convinced it. Run one call at a time, it fails with real values to show.
        return Draft([], {}, True, is_program=True, code=code)
    if id_ := repeated_failure(draft.records, state["plan"]["repairs"]):
        raise FormatError(f"it only repeats the steps in which {id_} failed. Try another way")
    return replace(draft, left_out=left_out, is_program=lines, code=code if draft.records else "")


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


def _more(more: bool) -> dict[str, Any]:
    return {"more": True} if more else {}


async def _warn(run: Run, current: PlanRecord, ignored: Ignored) -> None:
    """A person's plan runs as it is given: they may know more than a tool's annotation says."""
    _note_ignored(run, ignored)
    ids = set(with_status(current["steps"], "pending"))
    for fault in wrong_references(run, await run.tools.load(), current["steps"], ids):
        run.note("warning", f"The plan may fail: {fault}.")


def _note_given_up(run: Run, repair: Repair) -> None:
    for record in repair["replaced"]:
        if record["status"] == "failed":
            text = f"Step {record['id']} failed, and no step took its place: "
            run.note("warning", text + run.shown(record["error"]), id=record["id"])


def _note_ignored(run: Run, ignored: Ignored) -> None:
    if ignored:
        keys = ", ".join(map(repr, dict.fromkeys(k for keys in ignored.values() for k in keys)))
        text = f"These keys of the plan's steps are unknown, and were ignored: {keys}."
        run.note("warning", text, ignored=ignored)


def _note(run: Run, current: PlanRecord, more: bool) -> None:
    steps = plan_of(current["steps"]).to_dict()["steps"]
    lines = [f"{step['id']}: {step['description'] or step['tool']}" for step in steps]
    outline = [
        step | {key: r[key] for key in ("status", "reused") if key in r}
        for step, r in zip(steps, current["steps"], strict=True)
    ]
    run.note("plan", "\n".join(lines) or "No steps are needed.", steps=outline, **_more(more))
