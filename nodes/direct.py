"""The baseline's node: one plain call."""

from mullover.parsing.errors import FormatError
from mullover.runtime.run import Question, Run
from mullover.state.contract import State, Update

DIRECT_PROMPT = "Give only the answer, with no explanation."


async def answer_directly(state: State, run: Run) -> Update:
    try:
        answer = await run.model.ask(Question("answer", run.task, DIRECT_PROMPT), tries=1)
    except FormatError as fault:
        return await run.finish("", status="failed", reason=f"the reply was unusable: {fault}")
    return await run.finish(answer)
