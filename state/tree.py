"""A search tree as plain data, and the bookkeeping that every strategy shares."""

import operator
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated, Any, NotRequired, cast

from typing_extensions import TypedDict

from mullover.parsing.text import plain
from mullover.state.channels import LastWrite, delta
from mullover.state.contract import Result, State
from mullover.state.mermaid import mermaid_label


class TreeNode(TypedDict):
    id: int
    parent: int | None
    depth: int
    thought: str
    state: str | None  # None without a Problem.
    score: float | None  # None if it was not needed, or could not be read.
    # new (not yet judged), open, expanded, pruned (by min_score), dropped (by the strategy),
    # too_deep, solved, or rejected (an answer that the evaluator did not pass).
    fate: str
    is_answer: bool
    due: bool  # A move from an expanded node leads here; lookahead alone does not count.
    promise: float | None  # The best score within `lookahead` levels, once judged.
    moves: list[list[Any]] | None  # [thought, id] for each legal move, once proposed from.
    reason: NotRequired[str]  # Why it was pruned, dropped or rejected.


class Move(TypedDict):
    """A legal thought, and the node that it would make."""

    thought: str
    is_answer: bool
    state: str | None
    fate: str


class Expansion(TypedDict, total=False):
    """What `expand` found for one node. It has one of these keys."""

    moves: list[Move]
    fault: str  # Why the model's reply could not be read.
    shortfall: str


def _merge_tree(tree: dict[str, Any], writes: Sequence[dict[str, Any]]) -> dict[str, Any]:
    nodes, best = list(tree.get("nodes", ())), tree.get("best")
    for write in writes:
        for node in write["nodes"]:
            nodes[node["id"] : node["id"] + 1] = [node]
        best = write.get("best", best)
    return {"nodes": nodes, "best": best}


class TreeResult(Result):
    tree: Annotated[dict[str, Any], delta(_merge_tree)]


class TreeState(State, TreeResult):
    chosen: list[int]  # The nodes that this round expands, until it has.
    expansions: Annotated[dict[str, Expansion], operator.or_]  # By the id of a chosen node.
    fresh: list[int]  # The nodes that this round added or reopened.
    batch: list[list[int]]  # For each task that starts next, the ids of its nodes.
    waiting: list[list[int]]  # The same for the tasks that start after those.
    shortfall: Annotated[str, LastWrite]  # The limit that ends the search, if one does.


def path_to(nodes: Sequence[TreeNode], id_: int) -> list[TreeNode]:
    """From the first thought to this node."""
    path, node = [], nodes[id_]
    while node["parent"] is not None:
        path.append(node)
        node = nodes[node["parent"]]
    return path[::-1]


def falls_short(score: float, setting: str, least: float) -> str:
    """A node's `reason`. Its score is rounded, unless that would hide the difference."""
    return f"{f'{score:.2f}' if round(score, 2) < least else score} < {setting} {least:g}"


def checked_text(value: object, function: str) -> str:
    if not isinstance(value, str):
        raise TypeError(f"A Problem's {function} function must give text, not {value!r}.")
    return str(plain(value))


class Tree:
    """A working copy of the nodes. It keeps track of which have changed."""

    def __init__(self, data: Mapping[str, Any]) -> None:
        self.nodes: list[TreeNode] = list(data.get("nodes", ()))
        self._changed: set[int] = set()

    def changes(self) -> dict[str, Any]:
        return {"nodes": [self.nodes[id_] for id_ in sorted(self._changed)]}

    def update(self, id_: int, **fields: Any) -> None:
        self.nodes[id_] = cast(TreeNode, self.nodes[id_] | fields)
        self._changed.add(id_)

    def add(
        self,
        parent: int | None,
        thought: str,
        state: str | None,
        fate: str,
        is_answer: bool = False,
    ) -> int:
        self._changed.add(id_ := len(self.nodes))
        self.nodes.append(
            TreeNode(
                id=id_,
                parent=parent,
                depth=0 if parent is None else self.nodes[parent]["depth"] + 1,
                thought=thought,
                state=state,
                score=None,
                fate=fate,
                is_answer=is_answer,
                due=False,
                promise=None,
                moves=None,
            )
        )
        return id_

    def having(self, fate: str) -> list[TreeNode]:
        return [node for node in self.nodes if node["fate"] == fate]

    def path(self, id_: int) -> list[TreeNode]:
        return path_to(self.nodes, id_)

    def link(self, id_: int, moves: list[list[Any]], max_depth: int) -> list[int]:
        """Record a node's moves, and shorten the paths that they shorten.

        Returns the nodes that are no longer too deep.
        """
        self.update(id_, moves=moves)
        if self.nodes[id_]["fate"] == "expanded":
            self.expand(id_)
        reopened, waiting = [], deque([id_])
        while waiting:
            node = self.nodes[waiting.popleft()]
            for thought, target in node["moves"] or ():
                if self.nodes[target]["depth"] > (depth := node["depth"] + 1):
                    self.update(target, parent=node["id"], depth=depth, thought=thought)
                    waiting.append(target)
                    if self.nodes[target]["fate"] == "too_deep" and depth < max_depth:
                        self.update(target, fate="new")
                        reopened.append(target)
        return reopened

    def expand(self, id_: int) -> None:
        self.update(id_, fate="expanded")
        for _, target in self.nodes[id_]["moves"] or ():
            if not self.nodes[target]["due"]:
                self.update(target, due=True)

    def below(self, id_: int, levels: int) -> Iterator[TreeNode]:
        """This node, and those within `levels` moves of it."""
        seen, level = {id_}, [id_]
        for _ in range(levels + 1):
            yield from (self.nodes[i] for i in level)
            targets = (t for i in level for _, t in self.nodes[i]["moves"] or () if t not in seen)
            seen.update(level := list(dict.fromkeys(targets)))
            if not level:
                return

    def best(self) -> TreeNode:
        """The first solution, else the best answer that was tried, else the best thought."""
        if solved := self.having("solved"):
            return solved[0]
        return max(
            self.nodes,
            key=lambda n: (n["is_answer"], -1 if n["score"] is None else n["score"], n["depth"]),
        )


def tree_to_mermaid(tree: Mapping[str, Any]) -> str:
    """The `tree` of a result as a Mermaid flowchart, with its best path drawn thick."""
    best = {node["id"] for node in Tree(tree).path(tree.get("best") or 0)}
    lines = ["flowchart TD"]
    for node in tree["nodes"]:
        score = "" if node["score"] is None else f"{node['score']:.2f} "
        label = mermaid_label(
            f"{score}{node['fate']}: {node['thought'] or node['state'] or 'start'}"
        )
        lines.append(f"    n{node['id']}[{label}]")
        if node["parent"] is not None:
            arrow = "==>" if node["id"] in best else "-->"
            lines.append(f"    n{node['parent']} {arrow} n{node['id']}")
    return "\n".join(lines)
