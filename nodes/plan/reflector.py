"""Reviewing what a plan achieved, choosing the repair, and writing the answer."""

from dataclasses import dataclass
from typing import Any

from langchain_core.messages import BaseMessage

from mullover.nodes.asking import ask
from mullover.nodes.budget import Spent
from mullover.nodes.calling import Request, loaded
from mullover.nodes.ending import finish, output_hint
from mullover.nodes.model import Model
from mullover.nodes.nesting import Judge, call_judge
from mullover.nodes.plan.planner import REJECTED
from mullover.nodes.plan.report import report
from mullover.nodes.run import Run
from mullover.nodes.scores import score_of
from mullover.state import schemas
from mullover.state.contract import Status, Update
from mullover.state.literals import Unreadable, find_object
from mullover.state.plan import read_id
from mullover.state.planning import PlanState, Review, repaired, settled, with_status
from mullover.state.text import as_text, clip

REFLECTOR_PROMPT = "Review a plan that has run. Are its results enough to answer the task rightly?"
FORM = """Reply with one JSON object:
{"score": 0 to 1, "fault": "...", "failed_steps": ["ids"], "feedback": "what went wrong"}
The fault is one of:
none: the results answer the task.
execution: the named steps are right, but failed by chance. They will run again.
plan: the named steps are wrong, or gave a wrong result. They will be replaced.
decomposition: the plan as a whole does not solve the task."""
ANSWER_PROMPT = (
    "Answer the task from the results, in the language of the task. Give the answer itself, not "
    "an account of the steps."
)
PARTIAL = "The work is unfinished ({why}). Answer as far as the results allow; say what is missing."
_FAULTS = ["none", "execution", "plan", "decomposition"]


@dataclass(frozen=True)
class Reflector:
    model: Model
    judge: Judge | None

    async def reflector(self, state: PlanState, run: Run) -> Update:
        run.budget.held_back = 1  # For the answer.
        records = state["plan"]["steps"]
        failed = with_status(records, "failed")
        judged = self.judge is not None and not failed
        try:
            review = await self._review(state, run)
        except (Spent, Unreadable) as fault:
            why = str(fault) if isinstance(fault, Spent) else f"the review was unreadable: {fault}"
            run.note("review", f"No review: {why}", score=None)
            return {"review": None, "shortfall": "" if judged else why, "next": "answer"}
        if judged:
            return {"review": review, "next": "answer"}
        review = _noted(run, settled(review, records, run.settings["pass_score"]))
        return {"next": "answer"} if review["fault"] == "none" else _repair(state, run, review)

    async def answer(self, state: PlanState, run: Run) -> Update:
        shortfall, records = state["shortfall"], state["plan"]["steps"]
        if shortfall == REJECTED:
            return await _end(state, run, "failed", state["answer"], shortfall)
        answer, streamed = state["answer"] or _loose_ends(state, run), False
        try:
            if not shortfall or records or state["plan"]["repairs"]:
                streamed = not self.judge
                answer = await self._write(state, run)
            verdict = (
                None if shortfall or not self.judge else await call_judge(run, self.judge, answer)
            )
        except (Spent, Unreadable) as fault:
            why = str(fault) if isinstance(fault, Spent) else f"the answer was unusable: {fault}"
            return await _end(state, run, "exhausted", answer, shortfall or why)
        if verdict:
            review = state["review"] or Review(score=0, fault="none", failed_steps=[], feedback="")
            passed = verdict.score >= run.settings["pass_score"]
            feedback = " ".join(filter(None, [verdict.feedback, review["feedback"]]))
            review = review | {"score": verdict.score, "feedback": feedback}
            review = review | {"fault": "none"} if passed else review
            review = _noted(run, settled(review, records, run.settings["pass_score"]))
            if not passed:
                best = max(verdict.score, state["best_score"])
                answer = answer if verdict.score > state["best_score"] else state["answer"]
                repair = _repair(state, run, review)
                if not (shortfall := repair.get("shortfall", "")):
                    return repair | {"answer": answer, "best_score": best}
        status: Status = "exhausted" if shortfall else "done"
        return await _end(state, run, status, answer, shortfall, streamed)

    async def _review(self, state: PlanState, run: Run) -> Review:
        run.budget.check()
        _, traits = await loaded(run, self.model)
        records, system = state["plan"]["steps"], run.prompt("reflector", REFLECTOR_PROMPT, FORM)
        request = Request(
            self.model,
            "reflector",
            lambda room: run.dialogue(system, _results(state, run, room), room),
            schema=_schema([record["id"] for record in records] if traits.small else None),
        )
        return await ask(run, request, _read_review)

    async def _write(self, state: PlanState, run: Run) -> str:
        def render(room: int | None) -> list[BaseMessage]:
            why = state["shortfall"] and PARTIAL.format(why=state["shortfall"])
            system = run.prompt("answer", ANSWER_PROMPT, output_hint(run))
            request = [_results(state, run, room), why, f"Now answer the task: {run.task}"]
            text = "\n\n".join(filter(None, request))
            return run.dialogue(system, text if state["plan"]["steps"] or why else run.task, room)

        request = Request(run.options.model, "answer", render, is_answer=not self.judge)
        return await ask(run, request, str)


def _results(state: PlanState, run: Run, room: int | None) -> str:
    records = state["plan"]["steps"]
    if (
        state["shortfall"]
        and state["next"] == "answer"
        and not records
        and state["plan"]["repairs"]
    ):
        records = state["plan"]["repairs"][-1]["replaced"]
    return f"Task: {run.task}\n\nResults:\n{report(run, records, room)}"


def _loose_ends(state: PlanState, run: Run) -> str:
    """The finished results that no finished step used: the answer when no call is left."""
    done = [record for record in state["plan"]["steps"] if record["status"] == "done"]
    used = {need for record in done for need in record["depends_on"]}
    text = "\n".join(as_text(record["result"]) for record in done if record["id"] not in used)
    return clip(text, run.settings["max_observation"])


def _repair(state: PlanState, run: Run, review: Review) -> Update:
    if len(state["plan"]["repairs"]) >= (limit := run.settings["max_replans"]):
        failed = with_status(state["plan"]["steps"], "failed")
        detail = f"step {', '.join(failed)} failed" if failed else review["feedback"]
        why = f"max_replans ({limit}) was reached" + (f": {clip(detail, 300)}" if detail else "")
        return {"shortfall": why, "next": "answer"}
    board, known = repaired(state["plan"], review, state["known"])
    following = "executor" if review["fault"] == "execution" else "planner"
    return {"plan": board, "known": known, "review": None, "next": following}


async def _end(
    state: PlanState, run: Run, status: Status, answer: str, why: str, streamed: bool = False
) -> Update:
    ending = await finish(run, status, answer, why, streamed=streamed and bool(answer))
    return ending | {"earlier": state["plan"], "earlier_task": run.task}


def _noted(run: Run, review: Review) -> Review:
    run.note("review", review["feedback"] or f"Fault: {review['fault']}", **review)
    return review


def _read_review(text: str) -> Review:
    review = find_object(text, "score", "fault")
    named = review.get("failed_steps") or []
    fault = as_text(review.get("fault") or ("" if named else "none")).strip().lower()
    if fault not in _FAULTS:
        raise Unreadable(f'"fault" must be one of {", ".join(_FAULTS)}')
    return Review(
        score=score_of(review.get("score", None if fault == "none" else 0), 1),
        fault=fault,
        failed_steps=[read_id(id_) for id_ in (named if isinstance(named, list) else [named])],
        feedback=as_text(review.get("feedback") or ""),
    )


def _schema(ids: list[str] | None) -> dict[str, Any]:
    """With `ids`, for a small model: it may name only real steps, and must be brief."""
    fields: dict[str, Any] = {
        "score": {"type": "number"},
        "fault": {"enum": _FAULTS},
        "failed_steps": {"type": "array", "items": {"type": "string"}},
        "feedback": {"type": "string"},
    }
    if ids:
        fields["score"] = {"enum": [0, 0.5, 1]}
        fields["failed_steps"] |= {"items": {"enum": ids}, "maxItems": len(ids)}
        fields["feedback"]["maxLength"] = 100
    return schemas.closed(**fields)
