"""The help for a `guarded` model: doubt about its answer, and a fresh start after a failure.

A small model that is shown its failed code writes it again. One that is told only that a call
failed makes the same call inside `try`, and answers 0.
"""

import re

from mullover.nodes.program.execution import Execution
from mullover.parsing.text import clip
from mullover.state.program import ProgramState, Setback
from mullover.state.short_program import NOTES, WRONG_CALL, doubt_about

NO_CALL = "The answer did not come from the functions. Call them to get the data."
CAUGHT = "The answer came after a call that failed."

_CALLS_SHOWN = 6
_CODE = re.compile(r"^(Traceback \(most recent|  ).*\n", re.MULTILINE)  # It copies even one line.


def doubt(state: ProgramState, execution: Execution | None) -> str:
    """Why an answer may not rest on the tools. With no `execution`, it was given in words."""
    responses = execution.block["responses"] if execution and execution.block else []
    if any("error" in response for response in responses):
        return CAUGHT
    if execution and (said := doubt_about(execution.outcome.answer, execution.empty)):
        return said
    worked = (block for block in state.get("blocks", ()) if block["ending"] == "ok")
    return "" if responses or any(block["responses"] for block in worked) else NO_CALL


def setback(state: ProgramState, execution: Execution | None, why: str) -> Setback:
    """The latest calls of all tries, with their real values, and what went wrong in the last."""
    calls = [*earlier["calls"]] if (earlier := state.get("setback")) else []
    if execution:
        calls += execution.calls
        responses = execution.block["responses"] if execution.block else []
        if responses and "error" in responses[-1]:
            why = WRONG_CALL
        elif execution.outcome.error:
            why = without_code(execution.outcome.error)
    return Setback(calls=[*dict.fromkeys(reversed(calls))][:_CALLS_SHOWN][::-1], why=why)


def without_code(error: str) -> str:
    return clip(_CODE.sub("", error), 2000)


def notes(setback: Setback) -> str:
    return "\n".join([NOTES, *setback["calls"], setback["why"]])
