"""What the search asks of a model: thoughts, an answer, a score or a vote."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

from mullover.parsing.answers.scores import read_score
from mullover.parsing.errors import FormatError
from mullover.parsing.labels import find_labels, list_items, split_answer
from mullover.parsing.lenient_json import find_object, read_value, unfenced
from mullover.parsing.text import as_text
from mullover.runtime.pattern import ModelLike
from mullover.runtime.run import Question, Run
from mullover.state import schemas
from mullover.state.problem import Problem
from mullover.state.tree import TreeNode, path_to

PROPOSER_PROMPT = "Propose different next steps towards solving the task, in its language."
THOUGHTS_FORM = (
    'Give {count} alternatives for the next step alone, as JSON: {{"thoughts": ["..."]}}'
)
MAY_ANSWER = 'If the steps so far are enough, reply {"answer": "the full answer"} instead.'
ANSWER_PROMPT = (
    "Answer the task, following the steps. Give only the answer, in the task's language."
)
EVALUATOR_PROMPT = "You are a strict evaluator."
SCORE_FORM = 'Reply in JSON, with a whole number from 0 (hopeless) to 10 (sure): {"score": 0}'
VOTE_FORM = 'Reply in JSON, with the number of the best candidate: {"best": 1}'
NAMED_VOTE_FORM = 'Reply in JSON, with the candidate that suits the task best: {"best": "..."}'
_VOTE = re.compile(
    r"(?:best|choice|candidate|option|vote|最好|最佳|选)\D{0,20}(\d{1,4})\b", re.I | re.A
)
# A small model never chooses to answer: it restates its last thought until it is told to.
_SMALL_DEPTH = 2

# A thought, and whether it is an answer.
Proposal = tuple[str, bool]
T = TypeVar("T")


@dataclass(frozen=True)
class Questions:
    run: Run
    nodes: list[TreeNode]
    problem: Problem | None
    model: ModelLike
    constrained: bool

    def following(self, node: TreeNode) -> Question[list[Proposal]]:
        """Thoughts, or the answer once the path is as long as it may be."""
        deepest = min(self.run.settings.max_depth, _SMALL_DEPTH if self.constrained else math.inf)
        if node["depth"] >= deepest and not self.problem:
            return self._answer(node)
        return self._thoughts(node)

    def _thoughts(self, node: TreeNode) -> Question[list[Proposal]]:
        count = self.run.settings.branches
        form = THOUGHTS_FORM.format(count=count)
        may_answer = not self.problem and (node["depth"] > 0 or not self.constrained)
        thought = schemas.text(200 if self.constrained else None)
        listed = {"type": "array", "items": thought, "minItems": 1, "maxItems": count}
        if legal := self._legal(node):
            listed |= {"items": {"enum": legal}, "minItems": min(count, len(legal))}
        schema = schemas.closed(thoughts=listed)
        if may_answer:
            schema = {"type": "object", "anyOf": [schema, schemas.closed(answer=schemas.text())]}
        forms = form, MAY_ANSWER if may_answer else ""
        read, text = partial(_read_thoughts, count, bool(self.problem)), self._situation(node)
        return self._question("proposer", text, PROPOSER_PROMPT, *forms, read=read, schema=schema)

    def _legal(self, node: TreeNode) -> list[str]:
        moves = self.problem.moves if self.problem and self.constrained else None
        return list(moves(node["state"] or "")) if moves else []

    def _answer(self, node: TreeNode) -> Question[list[Proposal]]:
        def read(text: str) -> list[Proposal]:
            return [((split_answer(text) or ("", text))[1], True)]

        return self._question("answer", self._situation(node), ANSWER_PROMPT, read=read)

    def score(self, node: TreeNode) -> Question[float]:
        if node["is_answer"]:
            text = f"Task: {self.run.task}\n\nAnswer: {node['thought']}\n\n"
            text += "How fully and rightly does this answer do the task?"
        else:
            text = f"{self._situation(node)}\n\nHow likely is this to lead to a right solution?"
        schema = schemas.closed(score={"type": "integer", "minimum": 0, "maximum": 10})
        read = partial(read_score, scale=10)
        return self._question(
            "evaluator", text, EVALUATOR_PROMPT, SCORE_FORM, read=read, schema=schema
        )

    def vote(self, siblings: list[TreeNode]) -> Question[float]:
        parent = self.nodes[siblings[0]["parent"] or 0]
        thoughts = [node["thought"] for node in siblings]
        listed = "\n".join(f"{n}. {thought}" for n, thought in enumerate(thoughts, 1))
        read = partial(_read_number, len(thoughts))
        form, best = VOTE_FORM, {"type": "integer", "minimum": 1, "maximum": len(siblings)}
        if self.constrained:  # A small model picks a number no better than by chance.
            listed = "\n".join(f"- {thought}" for thought in thoughts)
            form, best = NAMED_VOTE_FORM, {"enum": thoughts}
            read = partial(_read_name, thoughts)
        text = f"{self._situation(parent)}\n\nCandidates for the next step:\n{listed}"
        schema = schemas.closed(best=best)
        return self._question("evaluator", text, EVALUATOR_PROMPT, form, read=read, schema=schema)

    def _situation(self, node: TreeNode) -> str:
        path = path_to(self.nodes, node["id"])
        steps = "\n".join(f"{n}. {each['thought']}" for n, each in enumerate(path, 1))
        parts = [f"Task: {self.run.task}", steps and f"Steps so far:\n{steps}"]
        return "\n\n".join(filter(None, [*parts, node["state"] and f"State now: {node['state']}"]))

    def _question(
        self,
        role: str,
        text: str,
        system: str,
        *form: str,
        read: Callable[[str], T],
        schema: dict[str, Any] | None = None,
    ) -> Question[T]:
        form = (self.problem.rules if self.problem else "", *form)
        varied = role == "evaluator" and self.run.settings.score_samples > 1
        how: dict[str, Any] = {"varied": varied, "gives_answer": role == "answer"}
        return Question(role, text, system, form, read, self.model, schema, **how)


def _read_thoughts(count: int, exact: bool, text: str) -> list[Proposal]:
    """With `exact` rules all are kept, since illegal ones cost nothing."""
    items: Any
    if re.match(r'\[\s*["\'{\]]', unfenced(text)):
        items = read_value(unfenced(text))
    elif re.search(r'\{\s*["\'](?:thoughts|answer)', text) or unfenced(text).startswith("{"):
        reply = find_object(text)
        if reply.get("answer") not in (None, "") and not exact:
            return [(as_text(reply["answer"]), True)]
        items = next((value for value in reply.values() if isinstance(value, list)), None)
        if items is None:
            raise FormatError('it has no list of "thoughts"')
    elif not exact and (labels := find_labels(text)) and labels[0].kind == "answer":
        items = [text[labels[0].start :]] if not labels[0].start else list_items(text)
    else:
        items = list_items(text)
    proposals = []
    for item in items:
        thought = as_text(item.get("thought", item) if isinstance(item, dict) else item).strip()
        split = None if exact else split_answer(thought)
        proposals.append((split[1], True) if split else (thought, False))
    distinct = [proposal for proposal in dict.fromkeys(proposals) if proposal[0]]
    return distinct if exact else distinct[:count]


def _read_name(thoughts: list[str], text: str) -> float:
    """The candidates were shown without numbers, so a number names none."""
    if (best := as_text(find_object(text, "best").get("best")).strip()) not in thoughts:
        raise FormatError('its "best" is none of the candidates, word for word')
    return thoughts.index(best)


def _read_number(count: int, text: str) -> float:
    votes = _VOTE.findall(text) or re.findall(r"\A\W*+(\d{1,4})\W*+\Z", text)
    if not votes or not 1 <= int(votes[-1]) <= count:
        raise FormatError(f"it names no candidate from 1 to {count}")
    return int(votes[-1]) - 1
