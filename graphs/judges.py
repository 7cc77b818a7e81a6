"""Ready judges."""

from collections.abc import Callable, Iterable
from functools import partial

from langchain_core.runnables.config import ensure_config
from langgraph.graph import END, START

from mullover.nodes.reflexion.grading import grade_by, to_grade
from mullover.parsing.answers.matching import assess
from mullover.runtime.graph import internals
from mullover.runtime.model_calls.model import ModelLike
from mullover.runtime.nesting.graphs import input_for
from mullover.runtime.pattern import Pattern
from mullover.state.contract import Verdict


class NoGrade(Verdict):
    """No pass inside a run, and no wrong answer in a comparison."""


AMBIGUOUS = "Ambiguous: it does not plainly give one answer that can be checked."
_SAME_ANSWER = (
    "Do not solve the task. Score 1 if the final answer means the same as an expected answer, and "
    "0 if it differs in value, unit or subject, or offers several answers.\nExpected: {}"
)


def match_judge(
    expected: str | float, *, grading_model: ModelLike = None
) -> Callable[[str, str], Verdict]:
    """Make a judge that compares the answer with a known one, and never reveals it.

    Args:
        expected: The correct answer. A number is compared by value, and text after normalising.
        grading_model: A chat model or a spec, which grades only the ambiguous answers. Without
            it, they fail.
    """
    if assess("", expected) is None:
        raise ValueError(f"No answer can be graded against {expected!r}.")
    ask = None if grading_model is None else equivalence_judge(grading_model, [str(expected)])

    def judge(task: str, answer: str) -> Verdict:
        match = assess(answer, expected, task)
        if match == "ambiguous":
            # The model's own words are not passed on, as they may name the expected answer.
            if ask is None or isinstance(verdict := ask(task, answer), NoGrade):
                return Verdict(0, AMBIGUOUS + (" The model gave no grade." if ask else ""))
            match = "right" if verdict.score == 1 else "wrong"
        return Verdict(1) if match == "right" else Verdict(0, "The answer is wrong.")

    return judge


def equivalence_judge(model: ModelLike, accepted: Iterable[str]) -> Callable[[str, str], Verdict]:
    return rubric_judge(model, _SAME_ANSWER.format("\nAlso expected: ".join(accepted)))


def rubric_judge(model: ModelLike, rubric: str) -> Callable[[str, str], Verdict]:
    """Make a judge that has a model grade the answer. Its calls count against the run's budget.

    Args:
        model: A chat model, a spec, or None for the default model.
        rubric: The criteria to grade by.
    """
    pattern = Pattern("rubric", model, roles=["grader"], run_only=True).add_node(
        "grade", partial(grade_by, rubric)
    )
    graph = pattern.add_edge(START, "grade").add_edge("grade", END).compile()

    def judge(task: str, answer: str) -> Verdict:
        text = to_grade(task, answer)
        caller = ensure_config()["configurable"].get(internals.ENCLOSING)
        result = graph.invoke(input_for(caller.run, text) if caller else {"task": text})
        if result["status"] != "done":
            return NoGrade(0, f"The answer could not be graded: {result['reason']}")
        return Verdict(result["output"]["score"], result["answer"])

    return judge
