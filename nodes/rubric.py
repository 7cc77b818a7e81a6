"""The rubric judge's node."""

from mullover.parsing.errors import FormatError
from mullover.runtime.grading import grade
from mullover.runtime.run import Run
from mullover.state.contract import State, Update


async def grade_by(rubric: str, state: State, run: Run) -> Update:
    try:
        verdict = await grade(run, run.options.model, run.task, f"Grade by this rubric:\n{rubric}")
    except FormatError as fault:
        return await run.finish("", status="failed", reason=str(fault))
    return await run.finish(verdict.feedback) | {"output": {"score": verdict.score}}
