"""Reviewing what a plan achieved, and choosing the repair."""

from dataclasses import dataclass
from typing import Any

from mullover.nodes.plan.computing import Computer
from mullover.nodes.plan.report import results
from mullover.parsing.answers.scores import score_of
from mullover.parsing.errors import FormatError
from mullover.parsing.lenient_json import find_object
from mullover.parsing.text import as_text
from mullover.runtime.pattern import ModelLike
from mullover.runtime.run import BudgetExceeded, Excerpts, Question, Run
from mullover.state import schemas
from mullover.state.contract import Update
from mullover.state.plan.causes import empty_sources
from mullover.state.plan.items import StepRecord, and_items
from mullover.state.plan.records import (
    PlanState,
    Review,
    removed,
    repaired,
    reusable,
    settled,
    with_status,
)
from mullover.state.plan.steps import read_id
from mullover.state.short_program import WRONG_CALL

REFLECTOR_PROMPT = "Review a plan that has run. Are its results enough to answer the task rightly?"
FORM = """Reply with one JSON object:
{"score": 0 to 1, "fault": "...", "failed_steps": ["ids"], "feedback": "what went wrong"}
The fault is one of:
none: the results answer the task.
execution: the named steps are right, but failed by chance. They will run again.
plan: the named steps are wrong, or gave a wrong result. They will be replaced.
decomposition: the plan as a whole does not solve the task.
impossible: something that the task needs cannot be had, by any plan. Say what in the feedback. \
The work stops, and the user gets a partial answer.
question: the work cannot go on until the user says something, such as a choice or a missing \
detail. Put what to ask them in the feedback."""
LOOPS = (
    "Name one item of a loop as ID[3]. A loop's own id names its failed items, or all of them if "
    "none failed. The answer is written from all of a loop's results, also those not listed here."
)
# A small model redoes each sum in its head, gets it wrong, and fails the step.
TRUST = (
    "A tool's result is right for its arguments: check the calls, and work nothing out yourself. "
    "Counts, sums and comparisons are done afterwards, so the results need only hold the data."
)
PASS_MARK = "The pass mark is {score:g}: with a lower score, the work is not accepted."
COMPUTED = "Every step has finished, and the program has computed an answer from the results."
IMPOSSIBLE = "part of the task cannot be done"
_FAULTS = ["none", "execution", "plan", "decomposition", "impossible", "question"]


@dataclass(frozen=True)
class Reflector:
    model: ModelLike
    has_judge: bool
    computer: Computer | None

    async def reflector(self, state: PlanState, run: Run) -> Update:
        run.budget.held_back = 1  # For the answer.
        ran = await self.computer.compute(state, run) if self.computer else None
        if ran and ran["error"]:
            review = Review(score=0, fault="decomposition", failed_steps=[], feedback=ran["error"])
            return repair(state, run, noted(run, review))
        if ran and ran["missing"]:  # Calls that its text did not show.
            return {"more": True, "next": "reflector"}
        computed = ran["answer"] if ran else ""
        return await self._reviewed(state, run, computed) | {"computed": computed}

    async def _reviewed(self, state: PlanState, run: Run, computed: str) -> Update:
        records = state["plan"]["steps"]
        failed = with_status(records, "failed")
        judged = self.has_judge and not failed
        try:
            review = await self._review(state, run, computed)
        except (BudgetExceeded, FormatError) as fault:
            why = (
                str(fault)
                if isinstance(fault, BudgetExceeded)
                else f"the review was unreadable: {fault}"
            )
            run.note("review", f"No review: {why}", score=None)
            return {"review": None, "shortfall": "" if judged else why, "next": "answer"}
        if review["fault"] == "question":
            return {"review": noted(run, review), "shortfall": "", "next": "answer"}
        if judged and review["fault"] != "impossible":
            return {"review": review, "next": "answer"}
        review = noted(run, settled(review, records, run.settings.pass_score))
        if review["fault"] != "none":
            return repair(state, run, review)
        return {"shortfall": _given_up(state, run), "next": "answer"}

    async def _review(self, state: PlanState, run: Run, computed: str) -> Review:
        if computed and (await run.profile(self.model)).guarded:
            return Review(score=1, fault="none", failed_steps=[], feedback=COMPUTED)
        run.budget.check()
        records, profile = state["plan"]["steps"], await run.profile(self.model)
        mark = PASS_MARK.format(score=run.settings.pass_score)
        if profile.guarded and (found := _plain_failure(records)):
            return found
        loops = LOOPS if any("items" in record for record in records) else ""
        excerpts = Excerpts()
        question = Question(
            "reflector",
            lambda: results(run, state, excerpts, calls=True),
            REFLECTOR_PROMPT,
            [TRUST if profile.guarded else "", FORM, loops, mark],
            _read_review,
            self.model,
            _schema(records if profile.constrained else []),
            excerpts=excerpts,
        )
        return await run.model.ask(question)


def _plain_failure(records: list[StepRecord]) -> Review | None:
    """A small model needs no call to see that a step has failed, and then does best with a whole
    new plan, in which finished calls are reused."""
    failed = [record for record in and_items(records) if record["status"] == "failed"]
    if not failed or any(record.keys() & {"rejected", "held"} for record in failed):
        return None
    first = next((record for record in failed if "items" not in record), failed[0])
    why = f"{first['id']} failed. {WRONG_CALL}"
    if sources := empty_sources([first["id"]], records):
        why = f"{sources[0]} returned nothing. {WRONG_CALL}"
    return Review(score=0, fault="decomposition", failed_steps=[], feedback=why)


def repair(state: PlanState, run: Run, review: Review) -> Update:
    if review["fault"] == "impossible":
        errors = (run.shown(r["error"]) for r in state["plan"]["steps"] if r["status"] == "failed")
        what = run.shown(review["feedback"]) or "; ".join(errors) or "the review did not say which"
        return {"shortfall": f"{IMPOSSIBLE}: {what}", "next": "answer"}
    if len(state["plan"]["repairs"]) >= (limit := run.settings.max_replans):
        failed = with_status(state["plan"]["steps"], "failed")
        detail = f"step {', '.join(failed)} failed" if failed else review["feedback"]
        why = f"max_replans ({limit}) was reached" + (f": {run.shown(detail)}" if detail else "")
        return {"shortfall": why, "next": "answer"}
    current, known = repaired(state["plan"], review, reusable(state))
    following = "executor" if review["fault"] == "execution" else "planner"
    return {"plan": current, "reusable": known, "review": None, "next": following}


def _given_up(state: PlanState, run: Run) -> str:
    """Praise is no pass if a step failed, and nothing at all was done."""
    records = [r for r in (*state["plan"]["steps"], *removed(state)) if not r.get("earlier")]
    failed = [record for record in records if record["status"] == "failed"]
    if not failed or with_status(records, "done"):
        return ""
    last = failed[-1]
    return f"step {last['id']} failed, and no step took its place: {run.shown(last['error'])}"


def noted(run: Run, review: Review) -> Review:
    run.note("review", review["feedback"] or f"Fault: {review['fault']}", **review)
    return review


def _read_review(text: str) -> Review:
    review = find_object(text, "score", "fault")
    named = review.get("failed_steps") or []
    fault = as_text(review.get("fault") or ("" if named else "none")).strip().lower()
    if fault not in _FAULTS:
        raise FormatError(f'"fault" must be one of {", ".join(_FAULTS)}')
    if fault == "question" and not review.get("feedback"):
        raise FormatError('"feedback" must say what to ask the user')
    return Review(
        score=score_of(review.get("score", None if fault == "none" else 0), 1),
        fault=fault,
        failed_steps=[read_id(id_) for id_ in (named if isinstance(named, list) else [named])],
        feedback=as_text(review.get("feedback") or ""),
    )


def _schema(records: list[StepRecord]) -> dict[str, Any]:
    """With `records`, for a small model: it may name only real steps, and must be brief."""
    fields: dict[str, Any] = {
        "score": {"type": "number"},
        "fault": {"enum": _FAULTS},
        "failed_steps": {"type": "array", "items": {"type": "string"}},
        "feedback": {"type": "string"},
    }
    if ids := [record["id"] for record in records]:
        if not with_status(records, "failed"):  # It would run the same call again and again.
            fields["fault"] = {"enum": [fault for fault in _FAULTS if fault != "execution"]}
        fields["score"] = {"enum": [0, 0.5, 1]}
        fields["failed_steps"] |= {"items": {"enum": ids}, "maxItems": len(ids)}
        fields["feedback"]["maxLength"] = 100
    return schemas.closed(**fields)
