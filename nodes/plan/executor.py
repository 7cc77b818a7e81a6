"""Running a plan. A step starts the moment that its own dependencies have finished."""

from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from functools import partial
from typing import Any

from mullover.nodes.plan.progress import Progress, Unit, names
from mullover.nodes.plan.report import shown_args
from mullover.nodes.plan.step_task import NEEDS, StepTask, step_task
from mullover.parsing.conditions import read_as_truth
from mullover.parsing.errors import FormatError
from mullover.parsing.references import resolve
from mullover.runtime.pattern import Subgraph
from mullover.runtime.run import (
    BudgetExceeded,
    Run,
    ToolCall,
    Tools,
)
from mullover.state.contract import Update
from mullover.state.plan.causes import WRONG_INPUT
from mullover.state.plan.items import StepRecord
from mullover.state.plan.records import PlanState, reusable
from mullover.state.plan.reuse import Reusable
from mullover.state.seen_calls import calls_as_seen


@dataclass(frozen=True)
class Executor:
    agent: Subgraph

    async def executor(self, state: PlanState, run: Run) -> Update:
        run.budget.held_back = 1  # For the answer.
        records, tools, shortfall = state["plan"]["steps"], await run.tools.load(), ""
        alone = {
            r["id"]
            for r in records
            if r["status"] not in ("done", "skipped") and run.tools.runs_alone(tools.get(r["tool"]))
        }
        progress, known = Progress(run, records, alone), Reusable(reusable(state), records)
        tested = {id_ for r in records if "when" in r for id_ in read_as_truth(r["when"])}

        def start(id_: str) -> Callable[[], Coroutine[Any, Any, tuple[Unit, StepRecord]]]:
            unit = progress.take(id_)
            what = f"{unit.record['id']}: {unit.record['description'] or unit.record['tool']}"
            run.note("start", what, unit.work, **names(unit.record))
            # Outside the journal, so that a resume hands out the same results.
            reused = _reused(known, tools, unit)
            work = partial(self._run_unit, run, tools, unit, reused, id_ in tested)

            async def saved() -> tuple[Unit, StepRecord]:
                return unit, await run.save(unit.work, work)

            return saved

        def ended(_: str, ran: tuple[Unit, StepRecord]) -> None:
            progress.ended(ran[0], _noted(run, tools, *ran))

        try:
            await run.schedule(progress.ready, start, ended, alone)
        except BudgetExceeded as spent:
            shortfall = str(spent)
        current = state["plan"] | {"steps": progress.records()}
        return {
            "plan": current,
            "shortfall": shortfall,
            "next": "answer" if shortfall else "reflector",
        }

    async def _run_unit(
        self, run: Run, tools: Tools, unit: Unit, reused: StepRecord | None, tested: bool
    ) -> StepRecord:
        run.budget.check_time()
        started, (step, needs, results) = run.budget.seconds(), unit
        try:
            if step["tool"]:
                args = tools[step["tool"]].parameters.fit(resolve(step["args"], results))
            else:
                task = step_task(run, step, needs, results, tested)
        except FormatError as fault:
            outcome = {"status": "failed", "error": f"{WRONG_INPUT}: {fault}"}
        else:
            if step["tool"]:
                outcome = reused or await _call(run, tools, step, args)
            else:
                outcome = await self._delegate(run, step, task)
        seconds = run.budget.seconds() - started
        outcome = await _stored(run, outcome)
        return outcome | {"started": round(started, 4), "seconds": round(seconds, 4)}

    async def _delegate(self, run: Run, step: StepRecord, task: StepTask) -> StepRecord:
        result = await run.run_graph(
            self.agent,
            task.text,
            task.notes,
            label=step["id"],
            quoted=(NEEDS, task.listed),
            save=False,
        )
        did: StepRecord = {"steps": result["steps"]}
        if calls := calls_as_seen(result["steps"]):
            did["calls"] = calls
        if result["status"] != "done":
            error = f"It ended {result['status']}: {result['reason']}"
            return {"status": "failed", "error": error, **did}
        value = result["answer"] if result["output"] is None else result["output"]
        return {"status": "done", "result": value, **did}


async def _stored(run: Run, outcome: StepRecord) -> StepRecord:
    """`outcome` with references in place of its long values."""
    keys = outcome.keys() & {"result", "error", "calls"}
    stored = {key: await run.results.store(outcome[key]) for key in keys}
    if "input" in outcome:
        stored["input"] = {
            key: await run.results.store(value) for key, value in outcome["input"].items()
        }
    return outcome | stored


def _reused(known: Reusable, tools: Tools, unit: Unit) -> StepRecord | None:
    step, needs, results = unit
    if not known or not step["tool"] or step.get("fresh"):
        return None
    tool = tools[step["tool"]]
    try:
        args = tool.parameters.fit(resolve(step["args"], results))
    except FormatError:
        return None  # Running the step reports it.
    if not (found := known.take(key := tool.key(args), needs)):
        return None
    return {"status": "done", "result": found["result"], "input": args, "call": key, "reused": True}


async def _call(run: Run, tools: Tools, step: StepRecord, args: dict[str, Any]) -> StepRecord:
    tool = tools[step["tool"]]
    outcome = await run.tools.call(ToolCall(tool, args, run.tools.call_id(step["id"])))
    ran: StepRecord = {"input": outcome["args"], "call": tool.key(outcome["args"])}
    ran |= {key: value for key, value in outcome.items() if key in ("steps", "images", "note")}
    ran |= {"reused": True} if outcome.get("reused") else {}
    ran |= {"rejected": True} if outcome["status"] == "refused" else {}
    ran |= {"held": True} if outcome["status"] == "held" else {}
    if outcome["status"] == "ok":
        return {"status": "done", "result": outcome["value"], **ran}
    return {"status": "failed", "error": outcome["value"], **ran}


def _noted(run: Run, tools: Tools, unit: Unit, outcome: StepRecord) -> StepRecord:
    """Record how a step ended, and return what the plan keeps of it."""
    step, work, whose = unit.record, unit.work, names(unit.record)
    if "input" in outcome and not outcome.get("reused"):
        args = shown_args(run, step | outcome)
        run.tools.announce(ToolCall(tools[step["tool"]], args, step["id"], work), **whose)
    run.steps += outcome.get("steps", ())
    text = run.shown(outcome.get("result", outcome.get("error")))
    data = {key: outcome[key] for key in ("status", "started", "seconds")}
    data |= {key: True for key in ("reused", "held") if outcome.get(key)}
    run.note("observation", text, work, **whose, tool=step["tool"], **data)
    return {key: value for key, value in outcome.items() if key != "steps"}
