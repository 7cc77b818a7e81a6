"""Chain of thought's nodes: think, vote."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from mullover.parsing.answers import vote_key
from mullover.parsing.labels import list_items, split_answer
from mullover.parsing.lenient_json import FormatError, find_object, read_value, unfenced
from mullover.parsing.text import as_text
from mullover.runtime.asking import Question, ask_each
from mullover.runtime.budget import BudgetExceeded
from mullover.runtime.ending import finish, output_hint
from mullover.runtime.model_calls import loaded
from mullover.runtime.request import Request
from mullover.runtime.run import Run
from mullover.state import schemas
from mullover.state.chain_of_thought import ChainState
from mullover.state.contract import Update
from mullover.state.examples import Example, steps_of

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


async def begin(state: ChainState, run: Run) -> Update:
    return {"answers": [], "shortfall": ""}


@dataclass(frozen=True)
class ChainOfThought:
    template: str | None
    examples: Sequence[Example]

    async def think(self, state: ChainState, run: Run) -> Update:
        run.budget.check()
        _, traits = await loaded(run, run.options.model)
        template, samples = self.template or "", run.settings.samples
        task = template.replace("{task}", run.task) if "{task}" in template else run.task
        shown = "\n\n".join(map(_example_text, self.examples))
        system = run.prompt(
            "think",
            THINK_PROMPT,
            "" if "{task}" in template else template,
            JSON_FORM if traits.small else TEXT_FORM,
            shown and f"Examples:\n\n{shown}",
            output_hint(run),
        )
        request = Request(
            run.options.model,
            "think",
            lambda: run.dialogue(system, task),
            schema=_SCHEMA if traits.small else None,
            varied=samples > 1,
        )
        reasoning: list[list[str]] = [[] for _ in range(samples)]
        questions = {
            str(number): Question(request, _read_chain, reasoning[number].append)
            for number in range(samples)
        }
        answers, shortfall, fault = [], "", ""
        for number, chain in enumerate((await ask_each(run, questions, tries=3)).values(), 1):
            if isinstance(chain, BudgetExceeded):
                shortfall = str(chain)
            elif isinstance(chain, FormatError):
                fault = f"the model's replies were unreadable: {chain}"
                run.note("correction", f"Sample {number} could not be used: {chain}", sample=number)
            else:
                for thought in [*reasoning[number - 1], *chain[0]]:
                    run.note("thought", thought, sample=number)
                answers.append(chain[1])
        return {"answers": answers, "shortfall": shortfall or ("" if answers else fault)}

    async def vote(self, state: ChainState, run: Run) -> Update:
        answers, shortfall = state["answers"], state["shortfall"]
        keys = [vote_key(answer) for answer in answers]
        tally = Counter(keys).most_common()  # A tie goes to the earliest sample.
        answer = answers[keys.index(tally[0][0])] if answers else ""
        if answers and (samples := run.settings.samples) > 1:
            text = f"{tally[0][1]} of {samples} samples agree on: {answer}"
            run.note("vote", text, agreement=tally[0][1] / samples, answers=answers)
        return await finish(run, "exhausted" if shortfall else "done", answer, shortfall)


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
