"""The baseline's node: one plain call."""

from functools import partial

from mullover.parsing.errors import FormatError
from mullover.runtime.model_calls.asking import ask
from mullover.runtime.model_calls.request import Request
from mullover.runtime.run import Run
from mullover.runtime.running.ending import finish
from mullover.state.contract import State, Update

DIRECT_PROMPT = "Give only the answer, with no explanation."


async def answer_directly(state: State, run: Run) -> Update:
    render = partial(run.dialogue, run.prompt("answer", DIRECT_PROMPT), run.task)
    try:
        answer = await ask(run, Request(run.options.model, "answer", render), str, tries=1)
    except FormatError as fault:
        return await finish(run, "failed", "", f"the reply was unusable: {fault}")
    return await finish(run, "done", answer)
