"""Accuracy against cost. Across, places are percentages, so that the chart fits any screen."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from mullover.evals.advice import costs as mean_costs
from mullover.views.chart_labels import Label, place_labels

_MEASURES = {"cost": "US dollars", "tokens": "Tokens", "model_calls": "Model calls"}
_TOP, _BOTTOM = 26, 314
# Labels are placed for each of these widths of the plot, and the style sheet shows one set.
_WIDTHS = {"narrow": 270, "medium": 520, "wide": 860}


@dataclass(frozen=True)
class Point:
    label: str
    x: float
    y: float
    low: float
    high: float


@dataclass(frozen=True)
class Chart:
    points: list[Point]
    labels: dict[str, list[Label]]
    across: list[tuple[float, str]]
    up: list[tuple[float, str]]
    title: str
    note: str


def draw_chart(patterns: Mapping[str, Mapping[str, Any]]) -> Chart | None:
    """None if no pattern has an accuracy."""
    measure, costs, note = mean_costs(patterns)
    if not costs:
        return None
    sign = "$" if measure == "cost" else ""
    ticks, share, scale = _axis(min(costs.values()), max(costs.values()))
    points = []
    for label, cost in costs.items():
        heights = map(_up, (patterns[label]["accuracy"], *patterns[label]["interval"]))
        points.append(Point(label, round(100 * share(cost), 2), *heights))
    return Chart(
        points,
        labels={
            name: place_labels([(p.label, p.x * room / 100, p.y) for p in points], room, _BOTTOM)
            for name, room in _WIDTHS.items()
        },
        across=[
            (round(100 * share(tick), 2), sign + f"{tick:,.10f}".rstrip("0").rstrip("."))
            for tick in ticks
        ],
        up=[(_up(quarter / 4), f"{quarter / 4:.0%}") for quarter in range(5)],
        title=f"{_MEASURES[measure]} for one task{scale}",
        note=note,
    )


def _axis(least: float, most: float) -> tuple[list[float], Callable[[float], float], str]:
    """The ticks, where a cost lies from 0 to 1, and the scale's name."""
    if least > 0 and most / least > 10:
        low, high = math.log10(least / 1.5), math.log10(most * 1.5)
        ticks = _round_numbers(10**low, 10**high)
        return ticks, lambda cost: (math.log10(cost) - low) / (high - low), " (log scale)"
    most = most * 1.15 or 1
    step = _round_numbers(most / 7, most)[0]
    return [step * n for n in range(int(most / step) + 1)], lambda cost: cost / most, ""


def _round_numbers(low: float, high: float) -> list[float]:
    powers = range(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1)
    return [n for power in powers for m in (1, 2, 5) if low <= (n := m * 10.0**power) <= high]


def _up(share: float) -> float:
    return round(_BOTTOM - share * (_BOTTOM - _TOP), 1)
