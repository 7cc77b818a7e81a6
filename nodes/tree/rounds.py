"""The nodes that see a whole round, in node order: `begin`, `grow` and `prune`."""

from dataclasses import dataclass
from typing import Any

from langgraph.types import Overwrite

from mullover.nodes.tree.fan_out import next_batch, scoring_groups, to_score
from mullover.runtime.run import BudgetExceeded, Run, Unfit
from mullover.state.contract import Status, Update
from mullover.state.problem import Problem
from mullover.state.search import advance
from mullover.state.tree import Move, Tree, TreeState, checked_text


@dataclass(frozen=True)
class Rounds:
    problem: Problem | None

    async def begin(self, state: TreeState, run: Run) -> Update:
        start = (
            checked_text(self.problem.start(run.history.bare_task), "start")
            if self.problem
            else None
        )
        solved = self.problem and start is not None and self.problem.solved(start)
        tree = Tree({})
        tree.add(None, "", start, "solved" if solved else "expanded")
        chosen = [] if solved else [0]
        return self._to_expand(run, [[id_] for id_ in chosen]) | {
            "tree": Overwrite({"nodes": tree.nodes, "best": None}),
            "expansions": Overwrite({}),
            "chosen": chosen,
            "fresh": [],
            "shortfall": "",
        }

    async def grow(self, state: TreeState, run: Run) -> Update:
        """Add the round's moves to the tree, where equal states become one node."""
        if waiting := state.get("waiting"):
            return self._to_expand(run, waiting)
        tree, shortfall, added = Tree(state["tree"]), "", []
        known = {node["state"]: node["id"] for node in tree.nodes}
        for id_ in state["chosen"]:
            expansion = state["expansions"][str(id_)]
            if "fault" in expansion:
                run.note("correction", f"No thoughts could be read: {expansion['fault']}", id=id_)
                tree.update(id_, moves=[], fate="dropped", reason="its reply was unreadable")
            elif "shortfall" in expansion:
                shortfall = shortfall or expansion["shortfall"]
            else:
                ids, full = _add_moves(run, tree, known, id_, expansion["moves"])
                added += ids
                if full:
                    shortfall = shortfall or f"max_nodes ({run.settings.max_nodes}) was reached"
        update: Update = {"fresh": list(dict.fromkeys(added)), "shortfall": shortfall}
        by_vote = run.settings.scoring == "vote" and not (self.problem and self.problem.score)
        groups = scoring_groups((tree.nodes[i] for i in to_score(tree.nodes, update)), by_vote)
        update |= self._to_evaluate(run, [[n["id"] for n in group] for group in groups.values()])
        return update | {"tree": tree.changes(), "chosen": [], "expansions": Overwrite({})}

    async def prune(self, state: TreeState, run: Run) -> Update:
        """Cut weak branches and choose the next to expand, or end the search."""
        if waiting := state.get("waiting"):
            return self._to_evaluate(run, waiting)
        tree, shortfall, settings = Tree(state["tree"]), state["shortfall"], run.settings
        for id_ in state["fresh"]:
            added: dict[str, Any] = dict(tree.nodes[id_])
            shown = {key: added[key] for key in ("id", "parent", "state", "score", "fate")}
            run.note("thought", added["thought"], **shown)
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
                batch = self._to_expand(run, [[id_] for id_ in chosen])
                return batch | {"tree": tree.changes(), "chosen": chosen, "fresh": []}
            for node in tree.having("new"):
                tree.update(node["id"], fate="dropped", reason="it follows a cut branch")
        best, (status, reason) = tree.best(), _ending(tree, shortfall, settings.max_depth)
        path = [best] if best["is_answer"] else tree.path(best["id"])
        answer = "\n".join(node["thought"] for node in path)
        output = None
        if status == "done" and not self.problem:
            try:
                answer, output = await run.fit(answer)
            except (BudgetExceeded, Unfit) as fault:
                status, reason = "exhausted", str(fault)
            if answer != best["thought"]:  # The evaluator has not seen the correction.
                run.note("correction", f"Corrected to fit output_type: {answer}", id=best["id"])
                tree.update(best["id"], thought=answer, score=None, fate="new")
                again = self._to_evaluate(run, [[best["id"]]])
                return again | {"tree": tree.changes(), "chosen": [], "fresh": []}
        update = {"tree": tree.changes() | {"best": best["id"]}, "chosen": []}
        checked = self.problem is not None
        return update | await run.finish(
            answer, status=status, reason=reason, checked=checked, output=output
        )

    def _to_expand(self, run: Run, branches: list[list[int]]) -> Update:
        return next_batch(run, branches, 0 if self.problem and self.problem.propose else 1)

    def _to_evaluate(self, run: Run, branches: list[list[int]]) -> Update:
        own = self.problem and self.problem.score
        return next_batch(run, branches, 0 if own else run.settings.score_samples)


def _add_moves(
    run: Run, tree: Tree, known: dict[str | None, int], id_: int, moves: list[Move]
) -> tuple[list[int], bool]:
    """Returns the nodes to score, and whether any move found no room."""
    added, links, full = [], [], False
    # A solution takes the last place in the tree before any other move does.
    for move in sorted(moves, key=lambda move: move["fate"] != "solved"):
        if (state := move["state"]) is None or (target := known.get(state)) is None:
            if len(tree.nodes) >= run.settings.max_nodes:
                full = True
                continue
            known[state] = target = tree.add(id_, **move)
            added.append(target)
        links.append([move["thought"], target])
    return added + tree.link(id_, links, run.settings.max_depth), full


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
