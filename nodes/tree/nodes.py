"""Tree of Thoughts' nodes: expand, evaluate, prune."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from statistics import fmean
from typing import Any, NamedTuple

from langgraph.types import Overwrite

from mullover.nodes.tree.questions import Proposal, Questions
from mullover.parsing.lenient_json import FormatError
from mullover.parsing.text import plain
from mullover.runtime.asking import Question, ask_each
from mullover.runtime.budget import BudgetExceeded
from mullover.runtime.ending import finish
from mullover.runtime.judging import call_own, checked_score
from mullover.runtime.model import Model
from mullover.runtime.model_calls import loaded
from mullover.runtime.run import Run
from mullover.runtime.scheduler import gather
from mullover.state.contract import Status, Update
from mullover.state.problem import Problem
from mullover.state.search import advance
from mullover.state.tree import Tree, TreeNode, TreeState


class _Step(NamedTuple):
    thought: str
    is_answer: bool
    state: str | None
    fate: str


@dataclass(frozen=True)
class Search:
    problem: Problem | None
    evaluator: Model

    async def begin(self, state: TreeState, run: Run) -> Update:
        start = _text(self.problem.start(run.bare_task), "start") if self.problem else None
        solved = self.problem and start is not None and self.problem.solved(start)
        tree = Tree({})
        tree.add(None, "", start, "solved" if solved else "expanded")
        data = {"nodes": tree.nodes, "best": None}
        chosen = [] if solved else [0]
        return {"tree": Overwrite(data), "chosen": chosen, "fresh": [], "shortfall": ""}

    async def expand(self, state: TreeState, run: Run) -> Update:
        tree, shortfall, fresh = Tree(state["tree"]), "", []
        known = {node["state"]: node["id"] for node in tree.nodes}
        for id_, proposals in (await self._propose(run, tree, state["chosen"])).items():
            if isinstance(proposals, FormatError):
                run.note("correction", f"No thoughts could be read: {proposals}", id=id_)
                tree.update(id_, moves=[], fate="dropped")
                continue
            steps = await self._checked(run, tree.nodes[id_], proposals)
            if isinstance(steps, BudgetExceeded):
                shortfall = shortfall or str(steps)
                continue
            grown, full = _grow(run, tree, known, id_, steps)
            fresh += grown
            if full:
                shortfall = shortfall or f"max_nodes ({run.settings.max_nodes}) was reached"
        return {"tree": tree.changes(), "fresh": list(dict.fromkeys(fresh)), "shortfall": shortfall}

    async def evaluate(self, state: TreeState, run: Run) -> Update:
        tree, shortfall = Tree(state["tree"]), state["shortfall"]
        nodes = [tree.nodes[id_] for id_ in state["fresh"]]
        # Once the search cannot go on, only an answer's score can still change how it ends.
        wanted = [n for n in nodes if n["fate"] == "new" and (n["is_answer"] or not shortfall)]
        if wanted and not tree.having("solved"):
            for id_, score in (await self._score(run, tree, wanted)).items():
                if isinstance(score, BudgetExceeded):
                    shortfall = shortfall or str(score)
                    continue
                tree.update(id_, score=score)
                if tree.nodes[id_]["is_answer"]:
                    passed = score is not None and score >= run.settings.pass_score
                    tree.update(id_, fate="solved" if passed else "rejected")
        for id_ in state["fresh"]:
            node: dict[str, Any] = dict(tree.nodes[id_])
            shown = {key: node[key] for key in ("id", "parent", "state", "score", "fate")}
            run.note("thought", node["thought"], **shown)
        return {"tree": tree.changes(), "fresh": [], "shortfall": shortfall}

    async def prune(self, state: TreeState, run: Run) -> Update:
        tree, shortfall, settings = Tree(state["tree"]), state["shortfall"], run.settings
        try:
            run.budget.check_time()
        except BudgetExceeded as spent:
            shortfall = shortfall or str(spent)
        if not shortfall and not tree.having("solved"):
            chosen = advance(
                tree, settings.strategy, settings.beam_width, settings.min_score, settings.lookahead
            )
            fates = {str(n["id"]): n["fate"] for n in tree.changes()["nodes"] if n["fate"] != "new"}
            cut = sum(fate in ("pruned", "dropped") for fate in fates.values())
            run.note("prune", f"{cut} cut, {len(chosen)} to expand", fates=fates)
            if chosen:
                return {"tree": tree.changes(), "chosen": chosen}
            for node in tree.having(
                "new"
            ):  # Seen only by looking ahead from a branch that was cut.
                tree.update(node["id"], fate="dropped")
        best, (status, reason) = tree.best(), _ending(tree, shortfall, settings.max_depth)
        path = [best] if best["is_answer"] else tree.path(best["id"])
        answer = "\n".join(node["thought"] for node in path)
        update = {"tree": tree.changes() | {"best": best["id"]}, "chosen": []}
        return update | await finish(run, status, answer, reason)

    async def _checked(
        self, run: Run, parent: TreeNode, proposals: list[Proposal] | BudgetExceeded
    ) -> list[_Step] | BudgetExceeded:
        """The legal steps among `proposals`."""
        if isinstance(proposals, BudgetExceeded):
            return proposals
        if not (problem := self.problem):
            return [_Step(thought, is_answer, None, "new") for thought, is_answer in proposals]
        unsolved = "too_deep" if parent["depth"] + 1 >= run.settings.max_depth else "new"

        def legal() -> list[_Step]:
            steps = []
            for thought, _ in proposals:
                if (result := problem.apply(parent["state"] or "", thought)) is not None:
                    after = _text(result, "apply")
                    fate = "solved" if problem.solved(after) else unsolved
                    steps.append(_Step(thought, False, after, fate))
            return steps

        try:
            return list(await call_own(run, "apply", legal))
        except BudgetExceeded as spent:
            return spent

    async def _propose(
        self, run: Run, tree: Tree, ids: list[int]
    ) -> dict[int, list[Proposal] | FormatError | BudgetExceeded]:
        nodes = [tree.nodes[id_] for id_ in ids]
        if self.problem and (propose := self.problem.propose):
            return await _each_own(run, "propose", propose, nodes, _as_proposals)
        if isinstance(ask := await self._questions(run, tree, run.options.model), BudgetExceeded):
            return dict.fromkeys(ids, ask)
        questions = {str(node["id"]): ask.following(node) for node in nodes}
        return {int(id_): reply for id_, reply in (await ask_each(run, questions)).items()}

    async def _score(
        self, run: Run, tree: Tree, nodes: list[TreeNode]
    ) -> dict[int, float | BudgetExceeded | None]:
        if self.problem and (score := self.problem.score):
            check = partial(checked_score, source="A Problem's score function")
            return await _each_own(run, "score", score, nodes, check)
        if isinstance(ask := await self._questions(run, tree, self.evaluator), BudgetExceeded):
            return dict.fromkeys((node["id"] for node in nodes), ask)
        groups = defaultdict(list)
        for node in nodes:
            voted = run.settings.scoring == "vote" and not node["is_answer"]
            groups[f"vote {node['parent']}" if voted else f"score {node['id']}"].append(node)
        samples = range(run.settings.score_samples)
        questions: dict[str, Question[float]] = {
            f"{name} {sample}": ask.vote(group) if len(group) > 1 else ask.score(group[0])
            for name, group in groups.items()
            for sample in samples
        }
        replies = await ask_each(run, questions)
        scores: dict[int, float | BudgetExceeded | None] = {}
        for name, group in groups.items():
            given = [replies[f"{name} {sample}"] for sample in samples]
            read = [reply for reply in given if not isinstance(reply, Exception)]
            spent = next((reply for reply in given if isinstance(reply, BudgetExceeded)), None)
            for place, node in enumerate(group):
                values = [vote == place for vote in read] if len(group) > 1 else read
                scores[node["id"]] = spent or (round(fmean(values), 6) if values else None)
        return scores

    async def _questions(self, run: Run, tree: Tree, model: Model) -> Questions | BudgetExceeded:
        try:
            _, traits = await loaded(run, model)
        except BudgetExceeded as spent:
            return spent
        return Questions(run, tree, self.problem, model, traits.small)


def _grow(
    run: Run, tree: Tree, known: dict[str | None, int], id_: int, steps: list[_Step]
) -> tuple[list[int], bool]:
    """Add a node's steps. Returns the nodes to score, and whether any found no room."""
    grown, moves, full = [], [], False
    # A solution takes the last place in the tree before any other step does.
    for step in sorted(steps, key=lambda step: step.fate != "solved"):
        if step.state is None or (target := known.get(step.state)) is None:
            if len(tree.nodes) >= run.settings.max_nodes:
                full = True
                continue
            known[step.state] = target = tree.add(id_, step.thought, step.state, step.fate)
            tree.update(target, is_answer=step.is_answer)
            grown.append(target)
        moves.append([step.thought, target])
    return grown + tree.link(id_, moves, run.settings.max_depth), full


async def _each_own(
    run: Run,
    name: str,
    function: Callable[[str], Any],
    nodes: list[TreeNode],
    read: Callable[[Any], Any],
) -> dict[int, Any]:
    """A Problem's function on each node's state, in parallel, and not again after a resume."""

    async def one(node: TreeNode) -> Any:
        async def work() -> Any:
            return read(await call_own(run, name, function, node["state"]))

        try:
            return await run.journal.durable(f"{name} {node['id']}", work)
        except BudgetExceeded as spent:
            return spent

    results = await gather([partial(one, node) for node in nodes], run.settings.max_concurrency)
    return {node["id"]: result for node, result in zip(nodes, results, strict=True)}


def _as_proposals(thoughts: Any) -> list[list[Any]]:
    if isinstance(thoughts, str):
        raise TypeError("A Problem's propose function must give a list of thoughts, not one text.")
    return [[_text(thought, "propose"), False] for thought in thoughts]


def _text(value: object, function: str) -> str:
    if not isinstance(value, str):
        raise TypeError(f"A Problem's {function} function must give text, not {value!r}.")
    return str(plain(value))


def _ending(tree: Tree, shortfall: str, max_depth: int) -> tuple[Status, str]:
    if tree.having("solved"):
        return "done", ""
    if shortfall:
        return "exhausted", shortfall
    cut = len(tree.having("pruned")) + len(tree.having("dropped"))
    dropped = f"{cut} branches were pruned or dropped on the way, so a solution may still exist"
    if tree.having("too_deep"):
        return "exhausted", f"max_depth ({max_depth}) was reached" + (f"; {dropped}" if cut else "")
    tried = "no answer passed the evaluator" if tree.having("rejected") else "there was no solution"
    return (
        "failed",
        f"nothing is left to try: {dropped if cut else f'every branch was searched, and {tried}'}",
    )
