"""A cascade's node: run one rung, then end with its result or move up to the next."""

from collections.abc import Awaitable, Callable, Collection, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from mullover.runtime.pattern import ModelLike, Subgraph
from mullover.runtime.run import BudgetExceeded, Judge, Run, Unfit
from mullover.state.cascade import CascadeState
from mullover.state.combined import ending_of, kept_answer, passed_on
from mullover.state.contract import Update


@dataclass(frozen=True)
class Cascade:
    ladder: Mapping[str, Subgraph]  # From cheap to strong.
    judge: Judge | None = None
    # The rungs worth starting, if not all.
    usable: Callable[[Run], Awaitable[Collection[str]]] | None = None
    # By rung, the model that fits its answer to `output_type`, if not the cascade's own.
    models: Mapping[str, ModelLike] = field(default_factory=dict)

    async def begin(self, state: CascadeState, run: Run) -> Update:
        return {"pattern": next(iter(self.ladder)), "plan": None, "tree": None}

    async def follow(self, state: CascadeState, run: Run) -> Update:
        rung = state["pattern"]
        result = await self._result(state, run, rung)
        update: Update = {}
        if result["answer"] or result["status"] == "done" or not state["answer"]:
            kept = kept_answer(run.budget.usage(), result["answer"], rung, result["steps"])
            update = passed_on(result) | {"kept_answer": kept}
        names = list(self.ladder)
        usable = await self.usable(run) if self.usable and result["status"] != "done" else names
        stronger = [name for name in names[names.index(rung) + 1 :] if name in usable]
        if result["status"] == "done" or not stronger or (spent := run.budget.why_spent()):
            if result["status"] != "done" and stronger and spent not in result["reason"]:
                reasons = result["reason"], f"{spent} before {stronger[0]} could start"
                result["reason"] = "; ".join(filter(None, reasons))
            if update:
                return update | await run.finish(**ending_of(result), model=self.models.get(rung))
            return await run.finish(
                state["answer"], status=result["status"], reason=result["reason"]
            )
        why = f"{rung} ended {result['status']} ({result['reason']}), and budget is left"
        if used := run.budget.usage()["tool_calls"]:
            undone = " outside an environment" if run.tools.can_undo else ""
            why += f". The calls of {', '.join(used)} are not undone{undone}; "
            why += f"{stronger[0]} is told of them"
        left = {"left": rung, "status": result["status"], "reason": result["reason"]}
        run.note("choice", f"Moving up to {stronger[0]}: {why}", pattern=stronger[0], **left)
        return update | {"pattern": stronger[0]}

    async def _result(self, state: CascadeState, run: Run, rung: str) -> dict[str, Any]:
        how: dict[str, Any] = {"earlier": state["steps"], "gives_answer": True, "save": False}
        later = list(self.ladder)[list(self.ladder).index(rung) + 1 :]
        if self.usable and run.tools.can_undo:
            later = [name for name in await self.usable(run) if name in later]
        how["afresh"] = bool(later or state.get("kept_answer"))
        work = partial(run.run_graph, self.ladder[rung], run.task, label=rung, **how)
        # Saved, as the judge may fail or pause. Stored runs of `auto` have no such scope.
        result: dict[str, Any] = await (run.save("rung", work) if self.judge else work())
        run.steps += result["steps"]
        if self.judge and result["status"] == "done":
            return result | await _judged(run, self.judge, rung, result, self.models.get(rung))
        return dict(result)


async def _judged(
    run: Run, judge: Judge, rung: str, result: Update, model: ModelLike
) -> dict[str, Any]:
    """What the judge changes in a result. It is shown the answer as it would be returned."""
    answer, output = result["answer"], result["output"]
    try:
        if not result.get("fitted"):
            answer, fitted = await run.fit(answer, model)
            output = output if fitted is None else fitted
        _, (score, feedback) = await run.judge(judge, answer, fit=False)
    except (Unfit, BudgetExceeded) as fault:
        return {"status": "exhausted", "reason": f"the answer was not judged: {fault}"}
    passed, feedback = score >= run.settings.pass_score, run.shown(feedback)
    said = feedback or ("Passed." if passed else "Failed.")
    run.note("review", said, "judge", score=score, pattern=rung, answer=answer)
    if passed:
        return {"answer": answer, "output": output, "checked": True}
    reason = (
        f"the judge scored the answer {score:g}, below pass_score ({run.settings.pass_score:g})"
    )
    return {"answer": answer, "status": "exhausted", "reason": reason}
