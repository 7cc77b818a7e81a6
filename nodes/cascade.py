"""A cascade's node: run one rung, then end with its result or move up to the next."""

from collections.abc import Awaitable, Callable, Collection, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from mullover.parsing.text import clip
from mullover.runtime.graph.options import Subgraph
from mullover.runtime.members import usable_output
from mullover.runtime.model_calls.model import Model
from mullover.runtime.nesting.effects import earlier_calls, keep
from mullover.runtime.nesting.graphs import run_graph
from mullover.runtime.nesting.judging import Judge, call_judge
from mullover.runtime.run import Run
from mullover.runtime.running.budget import BudgetExceeded
from mullover.runtime.running.ending import Unfit, finish, finish_as, fit, output_hint
from mullover.state.cascade import CascadeState
from mullover.state.combined import passed_on
from mullover.state.contract import Update


@dataclass(frozen=True)
class Cascade:
    ladder: Mapping[str, Subgraph]  # From cheap to strong.
    judge: Judge | None = None
    # The rungs worth starting, if not all.
    usable: Callable[[Run], Awaitable[Collection[str]]] | None = None
    # By rung, the model that fits its answer to `output_type`, if not the cascade's own.
    models: Mapping[str, Model] = field(default_factory=dict)

    async def begin(self, state: CascadeState, run: Run) -> Update:
        return {"pattern": next(iter(self.ladder)), "plan": None, "tree": None}

    async def follow(self, state: CascadeState, run: Run) -> Update:
        rung = state["pattern"]
        result = await self._result(state, run, rung)
        update: Update = {}
        if result["answer"] or result["status"] == "done" or not state["answer"]:
            kept = keep(run, result["answer"], rung, result["steps"])
            update = passed_on(result) | {"kept_answer": kept}
        names = list(self.ladder)
        usable = await self.usable(run) if self.usable and result["status"] != "done" else names
        stronger = [name for name in names[names.index(rung) + 1 :] if name in usable]
        if result["status"] == "done" or not stronger or (spent := run.budget.why_spent()):
            if result["status"] != "done" and stronger and spent not in result["reason"]:
                reasons = result["reason"], f"{spent} before {stronger[0]} could start"
                result["reason"] = "; ".join(filter(None, reasons))
            if update:
                return update | await finish_as(run, result)
            return await finish(run, result["status"], state["answer"], result["reason"])
        why = f"{rung} ended {result['status']} ({result['reason']}), and budget is left"
        if used := run.budget.usage()["tool_calls"]:
            why += f". The calls of {', '.join(used)} are not undone; {stronger[0]} is told of them"
        run.note("choice", f"Moving up to {stronger[0]}: {why}", pattern=stronger[0])
        return update | {"pattern": stronger[0]}

    async def _result(self, state: CascadeState, run: Run, rung: str) -> dict[str, Any]:
        graph, run.output_model = self.ladder[rung], self.models.get(rung)
        notes = "\n\n".join(filter(None, [earlier_calls(run, state["steps"]), output_hint(run)]))
        work = partial(run_graph, run, graph, rung, run.task, notes, gives_answer=True)
        # Saved, as the judge may fail or pause. Stored runs of `auto` have no such scope.
        result = await (run.journal.durable("rung", work) if self.judge else work())
        run.steps += result["steps"]
        result = result | {"output": usable_output(run, graph, result)}
        if self.judge and result["status"] == "done":
            result |= await _judged(run, self.judge, rung, result["answer"], result["output"])
        return result


async def _judged(run: Run, judge: Judge, rung: str, answer: str, output: Any) -> dict[str, Any]:
    """What the judge changes in a result. It is shown the answer as it would be returned."""
    try:
        if output is None:
            answer, output = await fit(run, answer)
        score, feedback = await call_judge(run, judge, answer)
    except (Unfit, BudgetExceeded) as fault:
        return {"status": "exhausted", "reason": f"the answer was not judged: {fault}"}
    passed, feedback = score >= run.settings.pass_score, run.shown(feedback)
    said = feedback or ("Passed." if passed else "Failed.")
    run.note_once("judge", "review", said, score=score, pattern=rung, answer=clip(answer, 2000))
    if passed:
        return {"answer": answer, "output": output, "checked": True}
    reason = (
        f"the judge scored the answer {score:g}, below pass_score ({run.settings.pass_score:g})"
    )
    return {"answer": answer, "status": "exhausted", "reason": reason}
