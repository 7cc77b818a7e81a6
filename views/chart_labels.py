"""Where a chart's labels go: each in the free place that is nearest to its own point."""

import math
from dataclasses import dataclass

from mullover.views.labels import fitted, width

_LINE, _BESIDE, _DOT, _BOLD = 17, 11, 7, 1.12

Area = tuple[float, float, float, float]  # Left, top, right and bottom.


@dataclass(frozen=True)
class Label:
    text: str
    dx: float  # From the point to the label's nearer end. A label to the left ends there.
    dy: float
    tied: bool  # Whether it needs a line to show which point is its own.
    cut: bool  # Then it starts with its number in the chart's key.


def place_labels(points: list[tuple[str, float, float]], room: float, floor: float) -> list[Label]:
    dots = [(x - _DOT, y - _DOT, x + _DOT, y + _DOT) for _, x, y in points]
    taken, labels = list(dots), []
    for number, (name, x, y) in enumerate(points, 1):
        most = min(max(x, room - x) - _BESIDE, 400) / _BOLD
        cut = width(name) > most
        text = fitted(f"{number}. {name}" if cut else name, most)
        length, options = width(text) * _BOLD, []
        for dy in range(-int(y // _LINE - 1) * _LINE, int(floor - y) + 1, _LINE):
            for dx in (_BESIDE, -_BESIDE, 2 * _BESIDE, -2 * _BESIDE):
                left = x + dx - (length if dx < 0 else 0)
                area = (left, y + dy - _LINE / 2, left + length, y + dy + _LINE / 2)
                outside = left < 0 or left + length > room + _BESIDE
                covers = any(_gap(area, other) < 0 for other in taken)
                # A neighbour's point at the label's other end would seem to own it.
                unclear = sum(_gap(area, dot) < _BESIDE for dot in dots) > 1
                cost = math.hypot(dx, dy) + 30 * unclear
                options.append((outside, covers, cost, -dx, dy, unclear, area))
        *_, back, dy, unclear, area = min(options)
        taken.append(area)
        labels.append(Label(text, -back, dy, unclear or (abs(back), dy) != (_BESIDE, 0), cut))
    return labels


def _gap(one: Area, other: Area) -> float:
    """Negative if they overlap."""
    return max(one[0] - other[2], other[0] - one[2], one[1] - other[3], other[1] - one[3]) + 0.01
