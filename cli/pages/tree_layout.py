"""Where a search tree's nodes go.

Depth runs from left to right. A node is level with its best child, so the best path is the top
row however large the tree is, and every other branch hangs below it.
"""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

from mullover.cli.pages.labels import fitted, width
from mullover.state.tree import Node, Tree

_ROW, _HEIGHT, _GAP, _LABEL, _PADDING, _SCORE = 31, 24, 22, 200, 18, 34


@dataclass(frozen=True)
class Box:
    node: Node
    label: str
    x: int
    y: int
    width: int
    edge: str  # An SVG path from its parent.
    on_path: bool


@dataclass(frozen=True)
class TreeDrawing:
    boxes: list[Box]
    path: list[Node]
    fates: Counter[str]
    width: int
    height: int


def draw_tree(data: Mapping[str, Any]) -> TreeDrawing:
    tree = Tree(data)
    path = tree.path(data.get("best") or 0)
    on_path = {0, *(node["id"] for node in path)}
    cells = _cells(tree.nodes, on_path)
    labels = {node["id"]: fitted(node["thought"] or "Start", _LABEL) for node in tree.nodes}
    widths = [0] * (max(column for column, _ in cells.values()) + 1)
    for id_, (column, _) in cells.items():
        score = 0 if tree.nodes[id_]["score"] is None else _SCORE
        widths[column] = max(widths[column], round(width(labels[id_])) + score + _PADDING)
    lefts = [*accumulate((size + _GAP for size in widths), initial=0)]
    boxes = []
    for id_, (column, row) in cells.items():
        node, x, y = tree.nodes[id_], lefts[column], row * _ROW
        edge = "" if node["parent"] is None else _edge(x, cells[node["parent"]][1] * _ROW, y)
        boxes.append(Box(node, labels[id_], x, y, widths[column], edge, id_ in on_path))
    fates = Counter(node["fate"] for node in tree.nodes)
    return TreeDrawing(boxes, path, fates, lefts[-1] - _GAP, max(b.y for b in boxes) + _HEIGHT)


def _cells(nodes: list[Node], on_path: set[int]) -> dict[int, tuple[int, int]]:
    """Each node's column and row. A line of best children takes the highest row that is free."""
    children: dict[int | None, list[int]] = defaultdict(list)
    for node in sorted(nodes, key=lambda n: (n["id"] not in on_path, -(n["score"] or 0))):
        children[node["parent"]].append(node["id"])
    cells: dict[int, tuple[int, int]] = {}
    free: dict[int, int] = defaultdict(int)
    waiting = [(0, 0)]
    while waiting:
        first, start = waiting.pop()
        line = [first]
        while children[line[-1]]:
            line.append(children[line[-1]][0])
        row = max(free[column] for column in range(start, start + len(line)))
        for column, id_ in enumerate(line, start):
            cells[id_], free[column] = (column, row), row + 1
            waiting += [(child, column + 1) for child in reversed(children[id_][1:])]
    return cells


def _edge(x: int, parent_y: int, y: int) -> str:
    start, middle = f"M{x - _GAP} {parent_y + _HEIGHT // 2}", y + _HEIGHT // 2
    if y == parent_y:
        return f"{start}H{x}"
    return f"{start}h{_GAP // 2 - 6}q6 0 6 6V{middle - 6}q0 6 6 6H{x}"
