"""Nodes that make one plain call: the baseline, and a grade by a rubric."""

from functools import partial

from mullover.nodes.asking import ask
from mullover.nodes.calling import Request
from mullover.nodes.ending import finish
from mullover.nodes.grading import grade
from mullover.nodes.run import Run
from mullover.state.contract import State, Update
from mullover.state.literals import Unreadable

DIRECT_PROMPT = "Give only the answer, with no explanation."


async def fresh(state: State, run: Run) -> Update:
    return {}


async def answer_directly(state: State, run: Run) -> Update:
    render = partial(run.dialogue, run.prompt("answer", DIRECT_PROMPT), run.task)
    try:
        answer = await ask(run, Request(run.options.model, "answer", render), str, tries=1)
    except Unreadable as fault:
        return await finish(run, "failed", "", f"the reply was unusable: {fault}")
    return await finish(run, "done", answer)


async def grade_by(rubric: str, state: State, run: Run) -> Update:
    try:
        verdict = await grade(run, run.options.model, run.task, f"Grade by this rubric:\n{rubric}")
    except Unreadable as fault:
        return await finish(run, "failed", "", str(fault))
    return await finish(run, "done", verdict.feedback) | {"output": {"score": verdict.score}}
