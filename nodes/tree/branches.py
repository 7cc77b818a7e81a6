"""The nodes that run once for each branch, side by side: `expand` and `evaluate`."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from statistics import fmean
from typing import Any

from mullover.nodes.tree.fan_out import TRIES, scoring_groups, to_score
from mullover.nodes.tree.questions import Proposal, Questions
from mullover.parsing.errors import FormatError
from mullover.runtime.pattern import ModelLike
from mullover.runtime.run import BudgetExceeded, Question, Run
from mullover.state.contract import Update, checked_score
from mullover.state.problem import Problem
from mullover.state.tree import Expansion, Move, TreeNode, checked_text, falls_short


@dataclass(frozen=True)
class Branches:
    problem: Problem | None
    evaluator: ModelLike

    async def expand(self, branch: Mapping[str, Any], run: Run) -> Update:
        nodes = _nodes(branch, lambda: branch["chosen"])
        proposed = await self._propose(run, branch, nodes)
        return {
            "expansions": {
                str(node["id"]): await self._expansion(run, node, proposed[node["id"]])
                for node in nodes
            }
        }

    async def evaluate(self, branch: Mapping[str, Any], run: Run) -> Update:
        nodes = _nodes(branch, lambda: to_score(branch["tree"]["nodes"], branch))
        scores = await self._score(run, branch, nodes) if nodes else {}
        scored: list[TreeNode] = []
        update: Update = {"tree": {"nodes": scored}}
        for node in nodes:
            if isinstance(score := scores[node["id"]], BudgetExceeded):
                update["shortfall"] = branch["shortfall"] or str(score)
                continue
            passed = score is not None and score >= run.settings.pass_score
            fate = ("solved" if passed else "rejected") if node["is_answer"] else node["fate"]
            scored.append({**node, "score": score, "fate": fate})
            if fate == "rejected" and score is not None:
                scored[-1]["reason"] = falls_short(score, "pass_score", run.settings.pass_score)
        return update

    async def _expansion(
        self, run: Run, parent: TreeNode, proposals: list[Proposal] | FormatError | BudgetExceeded
    ) -> Expansion:
        """The legal moves among `proposals`."""
        if isinstance(proposals, FormatError):
            return {"fault": str(proposals)}
        if isinstance(proposals, BudgetExceeded):
            return {"shortfall": str(proposals)}
        if not (problem := self.problem):
            moves = [Move(thought=t, is_answer=a, state=None, fate="new") for t, a in proposals]
            return {"moves": moves}
        unsolved = "too_deep" if parent["depth"] + 1 >= run.settings.max_depth else "new"

        def legal() -> list[Move]:
            moves = []
            for thought, _ in proposals:
                if (result := problem.apply(parent["state"] or "", thought)) is not None:
                    after = checked_text(result, "apply")
                    fate = "solved" if problem.solved(after) else unsolved
                    moves.append(Move(thought=thought, is_answer=False, state=after, fate=fate))
            return moves

        try:
            # One at a time: only `propose` and `score` have to be safe in threads.
            return {"moves": await run.call("apply", legal, limit=1)}
        except BudgetExceeded as spent:
            return {"shortfall": str(spent)}

    async def _propose(
        self, run: Run, branch: Mapping[str, Any], nodes: list[TreeNode]
    ) -> dict[int, list[Proposal] | FormatError | BudgetExceeded]:
        if self.problem and (propose := self.problem.propose):
            return await _each_own(run, "propose", propose, nodes, _as_proposals)
        if isinstance(ask := await self._questions(run, branch, None), BudgetExceeded):
            return dict.fromkeys((node["id"] for node in nodes), ask)
        questions = {str(node["id"]): ask.following(node) for node in nodes}
        replies = await run.model.ask_each(questions, TRIES)
        return {int(id_): reply for id_, reply in replies.items()}

    async def _score(
        self, run: Run, branch: Mapping[str, Any], nodes: list[TreeNode]
    ) -> dict[int, float | BudgetExceeded | None]:
        if self.problem and (score := self.problem.score):
            check = partial(checked_score, source="A Problem's score function")
            return await _each_own(run, "score", score, nodes, check)
        if isinstance(ask := await self._questions(run, branch, self.evaluator), BudgetExceeded):
            return dict.fromkeys((node["id"] for node in nodes), ask)
        groups = scoring_groups(nodes, run.settings.scoring == "vote")
        samples = range(run.settings.score_samples)
        questions: dict[str, Question[float]] = {
            f"{name} {sample}": ask.vote(group) if len(group) > 1 else ask.score(group[0])
            for name, group in groups.items()
            for sample in samples
        }
        replies = await run.model.ask_each(questions, TRIES)
        scores: dict[int, float | BudgetExceeded | None] = {}
        for name, group in groups.items():
            given = [replies[f"{name} {sample}"] for sample in samples]
            read = [reply for reply in given if not isinstance(reply, Exception)]
            spent = next((reply for reply in given if isinstance(reply, BudgetExceeded)), None)
            for place, node in enumerate(group):
                values = [vote == place for vote in read] if len(group) > 1 else read
                scores[node["id"]] = spent or (round(fmean(values), 6) if values else None)
        return scores

    async def _questions(
        self, run: Run, branch: Mapping[str, Any], model: ModelLike
    ) -> Questions | BudgetExceeded:
        try:
            profile = await run.profile(model)
        except BudgetExceeded as spent:
            return spent
        return Questions(run, branch["tree"]["nodes"], self.problem, model, profile.constrained)


def _nodes(branch: Mapping[str, Any], whole_round: Callable[[], list[int]]) -> list[TreeNode]:
    """A task's nodes. The first release stored one task for the whole round, with no `Send`.
    Such a task resumes with all the round's nodes, and so finds their calls in its journal."""
    ids = branch["ids"] if "ids" in branch else whole_round()
    return [branch["tree"]["nodes"][id_] for id_ in ids]


async def _each_own(
    run: Run,
    name: str,
    function: Callable[..., Any],
    nodes: list[TreeNode],
    read: Callable[[Any], Any],
) -> dict[int, Any]:
    """A Problem's function on each node's state, in parallel, and not again after a resume."""

    async def one(node: TreeNode) -> Any:
        try:
            work = partial(function, node["state"])
            return await run.call(name, work, read=read, save=f"{name} {node['id']}")
        except BudgetExceeded as spent:
            return spent

    results = await run.gather(map(one, nodes))
    return {node["id"]: result for node, result in zip(nodes, results, strict=True)}


def _as_proposals(thoughts: Any) -> list[list[Any]]:
    if isinstance(thoughts, str):
        raise TypeError("A Problem's propose function must give a list of thoughts, not one text.")
    return [[checked_text(thought, "propose"), False] for thought in thoughts]
