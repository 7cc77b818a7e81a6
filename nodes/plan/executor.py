"""Running a plan. A step starts the moment that its own dependencies have finished."""

from collections import deque
from dataclasses import dataclass
from functools import partial
from typing import Any

from langgraph.errors import GraphInterrupt

from mullover.nodes.plan.report import report
from mullover.parsing.lenient_json import FormatError
from mullover.parsing.references import resolve
from mullover.parsing.text import as_text, clip
from mullover.runtime.budget import BudgetExceeded
from mullover.runtime.concurrency import Pool
from mullover.runtime.journal import raise_pauses
from mullover.runtime.nesting import Graph, run_graph
from mullover.runtime.run import Run
from mullover.runtime.tool_calls import call_key, note_action, run_tool
from mullover.runtime.toolbox import Toolbox, Tools
from mullover.state.contract import Update
from mullover.state.plan import Plan, sorter_for
from mullover.state.planning import PlanState, StepRecord, plan_of

STEP_TASK = "Do only this step of the task below: {step}"


@dataclass(frozen=True)
class Executor:
    toolbox: Toolbox
    agent: Graph

    async def executor(self, state: PlanState, run: Run) -> Update:
        run.budget.held_back = 1  # For the answer.
        records = {record["id"]: record for record in state["plan"]["steps"]}
        plan, shortfall = plan_of(records.values()), ""
        try:
            await self._run_all(run, await self.toolbox.open(run), plan, records)
        except BudgetExceeded as spent:
            shortfall = str(spent)
        failed = {id_ for id_, record in records.items() if record["status"] == "failed"}
        for id_ in plan.subtree(*failed) - failed:
            records[id_] = records[id_] | {"status": "blocked"}
        current = state["plan"] | {"steps": list(records.values())}
        return {
            "plan": current,
            "shortfall": shortfall,
            "next": "answer" if shortfall else "reflector",
        }

    async def _run_all(
        self, run: Run, tools: Tools, plan: Plan, records: dict[str, StepRecord]
    ) -> None:
        sorter = sorter_for(plan)
        ready = deque(sorter.get_ready())
        pauses: list[GraphInterrupt] = []
        errors: list[Exception] = []
        with Pool[str, StepRecord]() as pool:
            while pool or (ready and not errors):
                if ready and not errors and len(pool) < run.settings["max_concurrency"]:
                    record = records[id_ := ready.popleft()]
                    if record["status"] in ("pending", "blocked"):
                        needs = [records[need] for need in record["depends_on"]]
                        text = record["description"] or record["tool"]
                        run.note("start", f"{id_}: {text}", id=id_, live=not _saved(run, id_))
                        step = partial(self._run_step, run, tools, record, needs)
                        pool.start(id_, partial(run.journal.durable, f"step/{id_}", step))
                        continue
                else:
                    id_, ended = await pool.next()
                    try:
                        records[id_] = records[id_] | _noted(run, tools, records[id_], ended())
                    except GraphInterrupt as pause:
                        pauses.append(pause)
                    except Exception as error:  # Steps under way finish, and are saved.
                        errors.append(error)
                if records[id_]["status"] == "done":
                    sorter.done(id_)
                    ready += sorter.get_ready()
        if errors:
            raise errors[0]
        raise_pauses(pauses)

    async def _run_step(
        self, run: Run, tools: Tools, step: StepRecord, needs: list[StepRecord]
    ) -> StepRecord:
        run.budget.check_time()
        started, results = run.budget.seconds(), {need["id"]: need["result"] for need in needs}
        try:
            args = resolve(step["args"], results)
            if step["tool"]:
                args = tools[step["tool"]].parameters.fit(args)
            else:
                task = as_text(resolve(step["description"], results))
        except FormatError as fault:
            outcome = {"status": "failed", "error": f"Its input is wrong: {fault}"}
        else:
            if step["tool"]:
                outcome = await _call(run, tools, step, args)
            else:
                outcome = await self._delegate(run, step, task, args, needs)
        seconds = run.budget.seconds() - started
        return outcome | {"started": round(started, 4), "seconds": round(seconds, 4)}

    async def _delegate(
        self, run: Run, step: StepRecord, task: str, args: dict[str, Any], needs: list[StepRecord]
    ) -> StepRecord:
        limit = run.settings["max_observation"]
        notes = [f"With: {clip(as_text(args), limit)}"] if args else []
        notes += [f"The whole task: {run.task}"]
        notes += [f"Results that this step needs:\n{report(run, needs, None)}"] if needs else []
        request = STEP_TASK.format(step=clip(task, limit))
        result = await run_graph(run, self.agent, step["id"], request, "\n\n".join(notes))
        if result["status"] != "done":
            error = f"It ended {result['status']}: {result['reason']}"
            return {"status": "failed", "error": error, "steps": result["steps"]}
        value = result["answer"] if result["output"] is None else result["output"]
        return {"status": "done", "result": value, "steps": result["steps"]}


async def _call(run: Run, tools: Tools, step: StepRecord, args: dict[str, Any]) -> StepRecord:
    tool = tools[step["tool"]]
    if (key := call_key(tool, args)) in run.state["known"]:
        result = run.state["known"][key]
        return {"status": "done", "result": result, "input": args, "call": key, "reused": True}
    outcome = await run_tool(run, tool, args, run.journal.call_id(step["id"]))
    ran = {"input": outcome["args"], "call": call_key(tool, outcome["args"])}
    if outcome["status"] == "ok":
        return {"status": "done", "result": outcome["value"], **ran}
    return {"status": "failed", "error": outcome["value"], **ran}


def _saved(run: Run, id_: str) -> bool:
    return f"step/{id_}" in run.journal.entries


def _noted(run: Run, tools: Tools, step: StepRecord, outcome: StepRecord) -> StepRecord:
    """Record how a step ended, and return what the plan keeps of it."""
    id_, live = step["id"], not _saved(run, step["id"])
    run.steps += outcome.get("steps", ())
    if "input" in outcome and not outcome.get("reused"):
        note_action(run, tools[step["tool"]], outcome["input"], id=id_, live=live)
    text = clip(
        as_text(outcome.get("result", outcome.get("error"))), run.settings["max_observation"]
    )
    timing = {key: outcome[key] for key in ("status", "started", "seconds")}
    run.note("observation", text, id=id_, tool=step["tool"], live=live, **timing)
    return {key: value for key, value in outcome.items() if key != "steps"}
