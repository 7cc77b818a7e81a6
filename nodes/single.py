"""Nodes that make one plain call: the baseline, and a grade by a rubric."""

from functools import partial

from mullover.parsing.lenient_json import FormatError
from mullover.runtime.asking import ask
from mullover.runtime.ending import finish
from mullover.runtime.grading import grade
from mullover.runtime.model_calls import Request
from mullover.runtime.run import Run
from mullover.state.contract import State, Update

DIRECT_PROMPT = "Give only the answer, with no explanation."


async def fresh(state: State, run: Run) -> Update:
    return {}


async def answer_directly(state: State, run: Run) -> Update:
    render = partial(run.dialogue, run.prompt("answer", DIRECT_PROMPT), run.task)
    try:
        answer = await ask(run, Request(run.options.model, "answer", render), str, tries=1)
    except FormatError as fault:
        return await finish(run, "failed", "", f"the reply was unusable: {fault}")
    return await finish(run, "done", answer)


async def grade_by(rubric: str, state: State, run: Run) -> Update:
    try:
        verdict = await grade(run, run.options.model, run.task, f"Grade by this rubric:\n{rubric}")
    except FormatError as fault:
        return await finish(run, "failed", "", str(fault))
    return await finish(run, "done", verdict.feedback) | {"output": {"score": verdict.score}}
