"""Search strategies: policies that pick, from the open nodes, those to expand next."""

import math
from collections.abc import Callable

from mullover.state.tree import Tree, TreeNode, falls_short

# From the tree, its open nodes (best first) and beam_width, to the nodes to expand.
Policy = Callable[[Tree, list[TreeNode], int], list[TreeNode]]


def best_first(tree: Tree, ranked: list[TreeNode], width: int) -> list[TreeNode]:
    return ranked[:width]


def beam(tree: Tree, ranked: list[TreeNode], width: int) -> list[TreeNode]:
    """The nodes outside the beam are dropped for good."""
    for rank, node in enumerate(ranked[width:], width + 1):
        reason = f"rank {rank} of {len(ranked)}, beam_width {width}"
        tree.update(node["id"], fate="dropped", reason=reason)
    return ranked[:width]


def depth_first(tree: Tree, ranked: list[TreeNode], width: int) -> list[TreeNode]:
    """One node at a time: the best of the deepest, which after a dead end is a sibling."""
    return [max(ranked, key=lambda node: node["depth"])]


def mcts(tree: Tree, ranked: list[TreeNode], width: int) -> list[TreeNode]:
    """UCT, with the evaluator's scores in place of rollouts."""
    size = len(tree.nodes)
    total, scored, visits, left = ([0.0] * size for _ in range(4))
    children: list[list[int]] = [[] for _ in range(size)]
    for node in sorted(tree.nodes, key=lambda node: -node["depth"]):
        id_ = node["id"]
        if (value := node["promise"]) is not None:
            total[id_], scored[id_] = total[id_] + value, scored[id_] + 1
        visits[id_] += node["fate"] == "expanded"
        left[id_] += node["fate"] == "open"
        if (parent := node["parent"]) is not None:
            children[parent].append(id_)
            for counts in (total, scored, visits, left):
                counts[parent] += counts[id_]

    def bound(child: int, parent: int) -> float:
        exploring = math.sqrt(math.log(visits[parent] + 1) / (visits[child] + 1))
        return total[child] / max(scored[child], 1) + 0.7 * exploring

    chosen: dict[int, TreeNode] = {}
    while len(chosen) < width and left[0]:
        path = [0]
        while tree.nodes[at := path[-1]]["fate"] != "open" or at in chosen:
            path.append(max((bound(c, at), -c, c) for c in children[at] if left[c])[2])
        chosen[at] = tree.nodes[at]
        for id_ in path:  # Counted at once, so that the next descent may take another way.
            visits[id_], left[id_] = visits[id_] + 1, left[id_] - 1
    return list(chosen.values())


POLICIES: dict[str, Policy] = {f.__name__: f for f in (best_first, beam, depth_first, mcts)}


def advance(tree: Tree, strategy: str, width: int, min_score: float, lookahead: int) -> list[int]:
    """Judge what can be judged, and return the nodes to propose from. None: the search is over."""
    while True:
        due = [node["id"] for node in tree.having("new") if node["due"]]
        if lookahead and (unexplored := _unexplored(tree, due, lookahead)):
            return unexplored
        for id_ in due:
            scores = (node["score"] for node in tree.below(id_, lookahead))
            promise = max((score for score in scores if score is not None), default=None)
            tree.update(id_, promise=promise, fate="open")
            if promise is not None and promise < min_score:
                ahead = "" if promise == tree.nodes[id_]["score"] else "best ahead "
                reason = ahead + falls_short(promise, "min_score", min_score)
                tree.update(id_, fate="pruned", reason=reason)
        if not (ranked := sorted(tree.having("open"), key=_rank)):
            return []
        chosen = POLICIES[strategy](tree, ranked, width)
        for node in chosen:
            tree.expand(node["id"])
        if unproposed := [node["id"] for node in chosen if node["moves"] is None]:
            return unproposed


def _unexplored(tree: Tree, due: list[int], lookahead: int) -> list[int]:
    nodes = (node for id_ in due for node in tree.below(id_, lookahead - 1))
    return sorted({n["id"] for n in nodes if n["moves"] is None and n["fate"] == "new"})


def _rank(node: TreeNode) -> tuple[float, int, int]:
    """Best first, and unscored last. Of equals the deeper, which is nearer to an end."""
    return (1 if node["promise"] is None else -node["promise"]), -node["depth"], node["id"]
