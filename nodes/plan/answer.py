"""Writing a plan's answer, and putting it to the judge."""

from typing import Any

from mullover.nodes.plan.planner import REJECTED
from mullover.nodes.plan.reflector import IMPOSSIBLE, noted, repair
from mullover.nodes.plan.report import earlier_report, result_of, results, shown_result
from mullover.parsing.errors import FormatError
from mullover.parsing.text import as_text
from mullover.runtime.run import (
    BudgetExceeded,
    Excerpts,
    Judge,
    Question,
    Run,
    Unfit,
)
from mullover.state.combined import kept_answer
from mullover.state.contract import Status, Update, Verdict
from mullover.state.plan.items import item_records
from mullover.state.plan.records import (
    PlanState,
    Review,
    earlier_steps,
    for_follow_up,
    removals,
    settled,
)

ANSWER_PROMPT = (
    "Answer the task from the results, in the language of the task. Give the answer itself, not "
    "an account of the steps."
)
NOTHING_NEW = "No step was run for this task. These steps were for earlier tasks:"
ASK = "The work waits for the user. Say briefly where it stands, and then ask them: {question}"
PARTIAL = "The work is unfinished ({why}). Answer as far as the results allow; say what is missing."


async def answer(judge: Judge | None, typed: bool, state: PlanState, run: Run) -> Update:
    shortfall, current = state["shortfall"], state["plan"]
    if shortfall == REJECTED:
        return await _end(state, run, "failed", state["answer"], shortfall)
    text = state["answer"] or _loose_ends(state, run)
    if shortfall and not (current["steps"] or current["repairs"]):
        return await _end(state, run, "exhausted", text, shortfall)
    if question := _question(state):  # There is nothing yet to judge, or to fit to a type.
        text = question
        shortfall = f"the user must first answer: {question}" if judge or typed else ""
    direct = "" if shortfall or question else state.get("computed") or await _direct(state, run)
    try:
        text = direct or await _write(state, run, is_answer=not judge)
        if judge and not shortfall:
            text, output = await run.fit(text)
            _, verdict = await run.judge(judge, text, fit=False)
            return await _judged(state, run, text, output, verdict)
    except (BudgetExceeded, FormatError) as fault:
        why = (
            str(fault)
            if isinstance(fault, BudgetExceeded | Unfit)
            else f"the answer was unusable: {fault}"
        )
        return await _end(state, run, "exhausted", text, shortfall or why)
    return await _end(
        state,
        run,
        "exhausted" if shortfall else "done",
        text,
        shortfall,
        streamed=not (judge or direct),
    )


def _question(state: PlanState) -> str:
    review = state["review"]
    return review["feedback"] if review and review["fault"] == "question" else ""


async def _judged(state: PlanState, run: Run, text: str, output: Any, verdict: Verdict) -> Update:
    """The judge gives the score; the reflector's review still says where the fault lies."""
    review = state["review"] or Review(score=0, fault="none", failed_steps=[], feedback="")
    feedback = " ".join(filter(None, [verdict.feedback, review["feedback"]]))
    review = review | {"score": verdict.score, "feedback": feedback}
    if verdict.score >= run.settings.pass_score:
        noted(run, review | {"fault": "none", "failed_steps": []})
        return await _end(state, run, "done", text, "", checked=True, output=output)
    review = noted(run, settled(review, state["plan"]["steps"], run.settings.pass_score))
    best, kept = state["answer"], state.get("kept_answer", {})
    if verdict.score > state["best_score"]:
        best, kept = text, kept_answer(run.budget.usage(), text, "an earlier attempt at the plan")
    update = repair(state, run, review)
    if "shortfall" in update:
        return await _end(state, run, "exhausted", best, update["shortfall"], kept=kept)
    return update | {
        "answer": best,
        "kept_answer": kept,
        "best_score": max(verdict.score, state["best_score"]),
    }


async def _direct(state: PlanState, run: Run) -> str:
    """The plan's last results, if all are from tools with `return_direct`."""
    records = state["plan"]["steps"]
    used = {need for record in records for need in record["depends_on"]}
    last = [record for record in records if record["id"] not in used]
    tools = await run.tools.load() if last and all(record["tool"] for record in last) else None
    direct = {name for name, tool in (tools or {}).items() if tool.return_direct}
    if all(record["tool"] in direct and record["status"] == "done" for record in last):
        return "\n\n".join(as_text(result_of(run, record)) for record in last)
    return ""


async def _write(state: PlanState, run: Run, is_answer: bool) -> str:
    shortfall = state["shortfall"]
    guessed = shortfall and not shortfall.startswith(IMPOSSIBLE)
    if guessed and (await run.profile()).guarded:
        shortfall = shortfall.partition(": ")[0]  # It would take the review's guess for a result.
    why = shortfall and PARTIAL.format(why=shortfall)
    why = ASK.format(question=question) if (question := _question(state)) else why
    excerpts = Excerpts()

    def told() -> str:
        if state["plan"]["steps"] or removals(state):
            found = results(run, state, excerpts)
        elif earlier := earlier_steps(state, run.task):
            found = f"{NOTHING_NEW}\n{earlier_report(run, earlier, excerpts)}"
        else:
            return run.task
        closing = (
            f"Now reply to the user's latest message: {run.task}"
            if run.history.earlier_turns()
            else f"Now answer the task: {run.task}"
        )
        parts = [found, why, "" if question else closing]
        return "\n\n".join(filter(None, parts))

    return await run.model.ask(
        Question(
            "answer", told, ANSWER_PROMPT, excerpts=excerpts, gives_answer=True, streams=is_answer
        )
    )


def _loose_ends(state: PlanState, run: Run) -> str:
    """The finished results that no finished step used: the answer when no call is left."""
    records, repairs = state["plan"]["steps"], state["plan"]["repairs"]
    if not records and repairs and repairs[-1]["fault"] == "decomposition":
        records = repairs[-1]["replaced"]
    done = [record for record in records if record["status"] == "done"]
    used = {need for record in done for need in record["depends_on"]}
    unfinished = (item_records(record) for record in records if record["status"] != "done")
    for item in (item for items in unfinished for item in items if item["status"] == "done"):
        done.append(item)
        used.update(item["depends_on"])
    return "\n".join(shown_result(run, record) for record in done if record["id"] not in used)


async def _end(
    state: PlanState, run: Run, status: Status, answer: str, why: str, **how: Any
) -> Update:
    ending = await run.finish(answer, status=status, reason=why, **how)
    return ending | {"earlier": for_follow_up(state), "earlier_task": run.task}
