"""A model's grade for an answer."""

from functools import partial

from mullover.parsing.answers.scores import read_score
from mullover.parsing.errors import FormatError
from mullover.parsing.lenient_json import find_object
from mullover.parsing.text import as_text
from mullover.runtime.model_calls.asking import ask
from mullover.runtime.model_calls.model import Model
from mullover.runtime.model_calls.request import Request
from mullover.runtime.running.node_run import NodeRun
from mullover.state import schemas
from mullover.state.contract import Verdict

GRADER_PROMPT = "Check strictly whether the answer does the task rightly and in full."
FORM = 'Give your grade as JSON: {"feedback": "what is wrong, if anything", "score": 0 to 1}'
_SCHEMA = schemas.closed(feedback=schemas.text(600), score={"type": "number"})


def to_grade(task: str, answer: str) -> str:
    return f"Task: {task}\n\nAnswer to grade: {answer}"


def read_grade(text: str) -> Verdict:
    score = read_score(text, 1)
    try:
        return Verdict(score, as_text(find_object(text, "score").get("feedback") or ""))
    except FormatError:
        return Verdict(score, text)


async def grade(run: NodeRun, model: Model, text: str, rubric: str = "") -> Verdict:
    """Raises FormatError if no grade can be read."""
    system = run.prompt("grader", GRADER_PROMPT, rubric, FORM)
    request = Request(model, "grader", partial(run.dialogue, system, text), schema=_SCHEMA)
    return await ask(run, request, read_grade, tries=2)
