"""Where a search tree's nodes go.

Depth runs from left to right. The best path is the top row however large the tree is, and every
other branch hangs below it.
"""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import accumulate
from operator import add
from typing import Any

from mullover.state.tree import Tree, TreeNode
from mullover.views.labels import fitted, width

_ROW, _HEIGHT, _GAP, _WIDEST_GAP = 31, 24, 26, 160
_LABEL, _PADDING, _SCORE = 200, 18, 34
_REASON, _SMALL = 14, 0.82  # A reason's line: its height, and its font's share of the usual size.


@dataclass(frozen=True)
class Box:
    node: TreeNode
    label: str
    reason: str
    after: str  # Its parent's label.
    x: int
    y: int
    width: int
    height: int
    edge: str  # An SVG path from its parent.
    on_path: bool


@dataclass(frozen=True)
class TreeDrawing:
    boxes: list[Box]
    path: list[TreeNode]
    fates: Counter[str]
    width: int
    height: int

    @property
    def outline(self) -> list[tuple[Box, list[list[Box]]]]:
        """Each node of the best path, with the other branches that leave it, each as a list."""
        found: list[tuple[Box, list[list[Box]]]] = []
        branches: dict[int | None, list[list[Box]]] = {}
        branch: list[Box] = []
        for box in self.boxes:  # Depth first, so a branch's boxes are in a row.
            if box.on_path:
                found.append((box, branches.setdefault(box.node["id"], [])))
            elif box.node["parent"] in branches:
                branches[box.node["parent"]].append(branch := [box])
            else:
                branch.append(box)
        return found


def draw_tree(data: Mapping[str, Any]) -> TreeDrawing:
    tree = Tree(data)
    path = tree.path(data.get("best") or 0)
    on_path = {0, *(node["id"] for node in path)}
    cells = _cells(tree.nodes, on_path)
    labels = {node["id"]: fitted(node["thought"] or "Start", _LABEL) for node in tree.nodes}
    widths = [0] * (max(column for column, _ in cells.values()) + 1)
    reasons = {node["id"]: _reason(node) for node in tree.nodes}
    heights = [_ROW] * (max(row for _, row in cells.values()) + 1)
    for id_, (column, row) in cells.items():
        score = 0 if tree.nodes[id_]["score"] is None else _SCORE
        widest = max(width(labels[id_]) + score, width(reasons[id_]) * _SMALL)
        widths[column] = max(widths[column], round(widest) + _PADDING)
        if reasons[id_]:
            heights[row] = _ROW + _REASON
    tops = [*accumulate(heights, initial=0)]
    drops = [0] * len(widths)
    for id_, (column, row) in cells.items():
        if (parent := tree.nodes[id_]["parent"]) is not None:
            drops[column - 1] = max(drops[column - 1], row - cells[parent][1])
    # Edges that fall far need a wider gap to be told apart.
    gaps = (min(_GAP + 3 * drop, _WIDEST_GAP) for drop in drops)
    lefts = [*accumulate(map(add, widths, gaps), initial=0)]
    boxes: dict[int | None, Box] = {}
    for id_, (column, row) in cells.items():
        node, x, y = tree.nodes[id_], lefts[column], tops[row]
        above = boxes.get(node["parent"])
        edge = _edge(above.x + above.width, above.y, x, y) if above else ""
        after = above.label if above else ""
        size = widths[column], _HEIGHT + _REASON * bool(reasons[id_])
        boxes[id_] = Box(node, labels[id_], reasons[id_], after, x, y, *size, edge, id_ in on_path)
    fates = Counter(node["fate"] for node in tree.nodes)
    height = max(box.y + box.height for box in boxes.values())
    return TreeDrawing(list(boxes.values()), path, fates, lefts[-1] - _GAP, height)


def _reason(node: TreeNode) -> str:
    """Why the search went no further. The first release stored no `reason`, and no settings."""
    score = node["promise"] if node.get("promise") is not None else node["score"]
    shown = "no score" if score is None else f"{score:.2f}"
    match node["fate"]:
        case "too_deep":
            return f"too deep: depth {node['depth']} reaches max_depth"
        case "pruned":
            known = f"{shown} < min_score"
        case "rejected":
            known = shown if score is None else f"{shown} < pass_score"
        case "dropped" if node.get("moves") == []:
            known = "no thought followed it"
        case "dropped":
            known = f"{shown}, outside the beam" if node.get("due") else "it follows a cut branch"
        case _:
            return ""
    return f"{node['fate']}: {node.get('reason', known)}"


def _cells(nodes: list[TreeNode], on_path: set[int]) -> dict[int, tuple[int, int]]:
    """Each node's column and row. A node takes the highest free row, from its parent's down."""
    children: dict[int | None, list[int]] = defaultdict(list)
    for node in sorted(nodes, key=lambda n: (n["id"] not in on_path, -(n["score"] or 0))):
        children[node["parent"]].append(node["id"])
    cells: dict[int, tuple[int, int]] = {}
    free: dict[int, int] = defaultdict(int)
    waiting = [(0, 0, 0)]
    while waiting:
        id_, column, row = waiting.pop()
        row = max(row, free[column])
        cells[id_], free[column] = (column, row), row + 1
        waiting += [(child, column + 1, row) for child in reversed(children[id_])]
    return cells


def _edge(start: int, parent_y: int, x: int, y: int) -> str:
    top, end, middle = parent_y + _HEIGHT // 2, y + _HEIGHT // 2, (start + x) // 2
    return f"M{start} {top}C{middle} {top} {middle} {end} {x} {end}"
