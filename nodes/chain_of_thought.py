"""Chain of thought's nodes: think, vote."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from mullover.parsing.errors import FormatError
from mullover.parsing.labels import list_items, split_answer
from mullover.parsing.lenient_json import find_object, read_value, unfenced
from mullover.parsing.text import as_text
from mullover.runtime.run import BudgetExceeded, Question, Run
from mullover.state import schemas
from mullover.state.contract import Status, Update
from mullover.state.examples import Example, steps_of
from mullover.state.tally import VoteState, count_votes, draw_votes

THINK_PROMPT = "Solve the task by reasoning in short numbered steps, in the language of the task."
TEXT_FORM = 'After the steps, write "Final Answer:" on a new line, followed by the answer alone.'
JSON_FORM = 'Reply in JSON: {"steps": ["...", "..."], "answer": "the answer alone"}'
_SCHEMA = schemas.closed(
    steps={"type": "array", "items": schemas.text(), "minItems": 1, "maxItems": 8},
    answer=schemas.text(),
)
_CONCLUSION = re.compile(
    r"(?:the (?:final )?answer is|答案是|答案为|^####)[ :：]*+(.++)", re.I | re.M
)


async def begin(state: VoteState, run: Run) -> Update:
    return {"answers": [], "shortfall": ""}


@dataclass(frozen=True)
class ChainOfThought:
    template: str | None
    examples: Sequence[Example]

    async def think(self, state: VoteState, run: Run) -> Update:
        run.budget.check()
        constrained = (await run.profile()).constrained
        template = self.template or ""
        task = template.replace("{task}", run.task) if "{task}" in template else run.task
        shown = "\n\n".join(map(_example_text, self.examples))
        form = (
            "" if "{task}" in template else template,
            JSON_FORM if constrained else TEXT_FORM,
            shown and f"Examples:\n\n{shown}",
        )
        question = Question(
            "think",
            task,
            THINK_PROMPT,
            form,
            _read_chain,
            schema=_SCHEMA if constrained else None,
            varied=run.settings.samples > 1,
            gives_answer=True,
        )
        faults: list[str] = []
        update = await draw_votes(run.settings, partial(_draw, run, question, faults))
        if (
            faults
            and not update["answers"]
            and not (update["shortfall"] and run.budget.why_spent())
        ):
            update["shortfall"] = f"the model's replies were unreadable: {faults[-1]}"
        return update

    async def vote(self, state: VoteState, run: Run) -> Update:
        answer, confidence = count_votes(state, run.settings, run.note)
        shortfall = state["shortfall"]
        status: Status = "exhausted" if shortfall else "done"
        return await run.finish(answer, status=status, reason=shortfall, confidence=confidence)


async def _draw(
    run: Run, question: Question[tuple[list[str], str]], faults: list[str], numbers: range
) -> tuple[list[str], str]:
    reasoning: dict[int, list[str]] = {number: [] for number in numbers}
    questions = {str(n): replace(question, on_reasoning=reasoning[n].append) for n in numbers}
    chains = await run.model.ask_each(questions, tries=3)
    answers, spent = [], ""
    for number, chain in enumerate(chains.values(), numbers.start + 1):
        if isinstance(chain, BudgetExceeded):
            spent = str(chain)
        elif isinstance(chain, FormatError):
            faults.append(str(chain))
            run.note("correction", f"Sample {number} could not be used: {chain}", sample=number)
        else:
            for thought in [*reasoning[number - 1], *chain[0]]:
                run.note("thought", thought, sample=number)
            answers.append(chain[1])
    return answers, spent


def _read_chain(text: str) -> tuple[list[str], str]:
    if unfenced(text).startswith("{"):
        chain = find_object(text)
        steps = chain.get("steps") or chain.get("reasoning") or []
        if chain.keys() - {"answer", "steps", "reasoning"}:
            return [], unfenced(text)  # The object is itself the answer.
        thoughts = map(as_text, steps if isinstance(steps, list) else [steps])
        answer = "" if chain.get("answer") is None else as_text(chain["answer"])
        split: tuple[str, str] | None = "\n".join(f"- {t}" for t in thoughts), answer
    elif not (split := split_answer(text)):
        if conclusions := list(_CONCLUSION.finditer(text, text.rfind("\n") + 1)):
            split = text, conclusions[-1][1].strip(" *.。")
        elif unfenced(text).startswith("[") and unfenced(text).endswith("]") and "\n" in text:
            split = "", as_text(read_value(unfenced(text)))  # The list is itself the answer.
        elif "\n" not in text and list_items(text) == [text]:
            split = "", text
    if not split or not split[1].strip():
        raise FormatError('it does not end with "Final Answer:" and the answer')
    return list_items(split[0]), split[1].strip()


def _example_text(example: Example) -> str:
    if isinstance(example, str):
        return example
    thoughts = [step["thought"] for step in steps_of(example) if step.get("thought")]
    steps = [f"{number}. {thought}" for number, thought in enumerate(thoughts, 1)]
    return "\n".join([f"Task: {example['task']}", *steps, f"Final Answer: {example['answer']}"])
