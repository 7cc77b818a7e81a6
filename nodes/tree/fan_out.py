"""Which branches become tasks, and which of them start together."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from langgraph.types import Send

from mullover.runtime.run import Run
from mullover.state.contract import Update
from mullover.state.tree import TreeNode, TreeState

TRIES = 2  # For each reply that has to be read.


def send_branches(state: TreeState) -> list[Send] | str:
    node = "expand" if state["chosen"] else "evaluate"
    return [Send(node, {"ids": ids}) for ids in state.get("batch", ())] or "prune"


def next_batch(run: Run, branches: list[list[int]], calls_each: int) -> Update:
    """Start the first branches, as many as the budget covers even if each needs all its tries.

    So no two tasks race for the last calls. The others wait to see what is left.
    """
    size, left = len(branches), run.budget.calls_left()
    if run.settings.max_concurrency == 1:  # Tasks that start together keep no order.
        size = 1
    elif 0 < left < (most := calls_each * TRIES) * size:
        size = max(1, int(left // most))
    return {"batch": branches[:size], "waiting": branches[size:]}


def to_score(nodes: Sequence[TreeNode], state: Mapping[str, Any]) -> list[int]:
    """Once the search cannot go on, only an answer's score can still change how it ends."""
    if any(node["fate"] == "solved" for node in nodes):
        return []
    new = (nodes[id_] for id_ in state["fresh"] if nodes[id_]["fate"] == "new")
    return [node["id"] for node in new if node["is_answer"] or not state["shortfall"]]


def scoring_groups(nodes: Iterable[TreeNode], by_vote: bool) -> dict[str, list[TreeNode]]:
    """Each node alone, or siblings together for a vote, by their name in the journal."""
    groups = defaultdict(list)
    for node in nodes:
        voted = by_vote and not node["is_answer"]
        groups[f"vote {node['parent']}" if voted else f"score {node['id']}"].append(node)
    return groups
