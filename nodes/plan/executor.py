"""Running a plan. A step starts the moment that its own dependencies have finished."""

from collections.abc import Callable, Container, Coroutine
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

Work = Callable[[], Coroutine[Any, Any, StepRecord]]


@dataclass(frozen=True)
class Executor:
    agent: Subgraph

    async def executor(self, state: PlanState, run: Run) -> Update:
        return await self.run_steps(state, run, (), lambda unit, work: work)

    async def run_steps(
        self,
        state: PlanState,
        run: Run,
        left_out: Container[str],
        around: Callable[[Unit, Work], Work],
    ) -> Update:
        """`around` may put other work in the place of a unit's own."""
        run.budget.held_back = 1  # For the answer.
        records, tools, shortfall = state["plan"]["steps"], await run.tools.load(), ""
        alone = {
            r["id"]
            for r in records
            if r["status"] not in ("done", "skipped") and run.tools.runs_alone(tools.get(r["tool"]))
        }
        progress = Progress(run, records, alone, left_out)
        known = Reusable(reusable(state), records)
        tested = {id_ for r in records if "when" in r for id_ in read_as_truth(r["when"])}

        def start(id_: str) -> Callable[[], Coroutine[Any, Any, tuple[Unit, StepRecord]]] | None:
            unit = progress.take(id_)
            what = f"{unit.record['id']}: {unit.record['description'] or unit.record['tool']}"
            run.note("start", what, unit.work, **names(unit.record))
            # Outside the journal, so that a resume hands out the same results.
            reused = reused_for(known, tools, unit)
            work: Work = partial(run_unit, run, tools, unit, reused)
            if not unit.record["tool"]:
                work = partial(self._run_agent, run, unit, id_ in tested)
            work = work if reused else around(unit, work)
            tool = tools.get(unit.record["tool"])
            if tool and (outcome := run.tools.recall(unit.work, tool)):
                ended(id_, (unit, outcome))
                return None

            async def saved() -> tuple[Unit, StepRecord]:
                return unit, await run.save(unit.work, work)

            return saved

        def ended(_: str, ran: tuple[Unit, StepRecord]) -> None:
            unit, outcome = ran
            note_outcome(run, tools, unit.record, unit.work, outcome)
            progress.ended(unit, {key: value for key, value in outcome.items() if key != "steps"})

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

    async def _run_agent(self, run: Run, unit: Unit, tested: bool) -> StepRecord:
        return await _timed(
            run, lambda: partial(self._delegate, run, unit.record, step_task(run, *unit, tested))
        )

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


async def run_unit(
    run: Run, tools: Tools, unit: Unit, reused: StepRecord | None = None
) -> StepRecord:
    """The outcome of a unit that has a tool."""

    async def outcome(args: dict[str, Any]) -> StepRecord:
        return reused or await _call(run, tools, unit.record, args)

    return await _timed(run, lambda: partial(outcome, arguments(tools, unit)))


def arguments(tools: Tools, unit: Unit) -> dict[str, Any]:
    """Raises FormatError if the results that the unit needs do not fit its tool."""
    return tools[unit.record["tool"]].parameters.fit(resolve(unit.record["args"], unit.results))


async def _timed(run: Run, prepare: Callable[[], Work]) -> StepRecord:
    run.budget.check_time()
    started = run.budget.seconds()
    try:
        work = prepare()
    except FormatError as fault:
        outcome = {"status": "failed", "error": f"{WRONG_INPUT}: {fault}"}
    else:
        outcome = await work()
    seconds = run.budget.seconds() - started
    outcome = await _stored(run, outcome)
    return outcome | {"started": round(started, 4), "seconds": round(seconds, 4)}


async def _stored(run: Run, outcome: StepRecord) -> StepRecord:
    """`outcome` with references in place of its long values."""
    keys = outcome.keys() & {"result", "error", "calls"}
    stored = {key: await run.results.store(outcome[key]) for key in keys}
    if "input" in outcome:
        stored["input"] = {
            key: await run.results.store(value) for key, value in outcome["input"].items()
        }
    return outcome | stored


def reused_for(known: Reusable, tools: Tools, unit: Unit) -> StepRecord | None:
    step, needs, _ = unit
    if not known or not step["tool"] or step.get("fresh"):
        return None
    tool = tools[step["tool"]]
    try:
        args = arguments(tools, unit)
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


def note_outcome(run: Run, tools: Tools, step: StepRecord, work: str, outcome: StepRecord) -> None:
    """Record how a step ended. It is not streamed again if `work` names saved work."""
    whose = names(step)
    if "input" in outcome and not outcome.get("reused"):
        args = shown_args(run, step | outcome)
        run.tools.announce(ToolCall(tools[step["tool"]], args, step["id"], work), **whose)
    run.steps += outcome.get("steps", ())
    text = run.shown(outcome.get("result", outcome.get("error")))
    data = {key: outcome[key] for key in ("status", "started", "seconds")}
    data |= {key: True for key in ("reused", "held") if outcome.get(key)}
    run.note("observation", text, work or True, **whose, tool=step["tool"], **data)
