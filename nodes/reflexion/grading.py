"""A model's grade for an answer."""

from mullover.parsing.answers.scores import read_score
from mullover.parsing.errors import FormatError
from mullover.parsing.lenient_json import find_object
from mullover.parsing.text import as_text
from mullover.runtime.pattern import ModelLike
from mullover.runtime.run import (
    Question,
    Run,
)
from mullover.state import schemas
from mullover.state.contract import State, Update, Verdict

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


async def grade(run: Run, model: ModelLike, text: str, rubric: str = "") -> Verdict:
    """Raises FormatError if no grade can be read."""
    question = Question("grader", text, GRADER_PROMPT, [rubric, FORM], read_grade, model, _SCHEMA)
    return await run.model.ask(question, tries=2)


async def grade_by(rubric: str, state: State, run: Run) -> Update:
    """The node of `rubric_judge`."""
    try:
        verdict = await grade(run, None, run.task, f"Grade by this rubric:\n{rubric}")
    except FormatError as fault:
        return await run.finish("", status="failed", reason=str(fault))
    return await run.finish(verdict.feedback, output={"score": verdict.score})
