"""Accuracy against cost."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from mullover.views.labels import fitted, width

_LEFT, _RIGHT, _TOP, _BOTTOM, _LINE = 48, 950, 14, 314, 16


@dataclass(frozen=True)
class Point:
    label: str
    text: str
    x: float
    y: float
    low: float
    high: float
    text_x: float
    text_y: float


@dataclass(frozen=True)
class Chart:
    points: list[Point]
    across: list[tuple[float, str]]
    up: list[tuple[float, str]]
    title: str


def draw_chart(patterns: Mapping[str, Mapping[str, Any]]) -> Chart | None:
    """None if no pattern has an accuracy. Cost is in tokens, or in calls where none are known."""
    graded = {label: f for label, f in patterns.items() if f["accuracy"] is not None}
    if not graded:
        return None
    counted = all(f["input_tokens"] or not f["model_calls"] for f in graded.values())
    costs = {
        label: (f["input_tokens"] + f["output_tokens"] if counted else f["model_calls"])
        / f["total"]
        for label, f in graded.items()
    }
    ticks, share, scale = _axis(min(costs.values()), max(costs.values()))
    points: list[Point] = []
    for label, figures in graded.items():
        x, text = _across(share(costs[label])), fitted(label, 220)
        y, low, high = map(_up, (figures["accuracy"], *figures["interval"]))
        text_x = x + 11 if x + 11 + width(text) < _RIGHT else x - 11 - width(text)
        text_y, step = y, _LINE if y < (_TOP + _BOTTOM) / 2 else -_LINE
        while any(_overlaps(text, text_x, text_y, other) for other in points):
            text_y += step
        points.append(Point(label, text, x, y, low, high, text_x, text_y))
    return Chart(
        points,
        across=[(_across(share(tick)), f"{tick:,.10g}") for tick in ticks],
        up=[(_up(quarter / 4), f"{quarter / 4:.0%}") for quarter in range(5)],
        title=f"{'Tokens' if counted else 'Model calls'} for one task{scale}",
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


def _across(share: float) -> float:
    return round(_LEFT + share * (_RIGHT - _LEFT), 1)


def _up(share: float) -> float:
    return round(_BOTTOM - share * (_BOTTOM - _TOP), 1)


def _overlaps(text: str, x: float, y: float, other: Point) -> bool:
    beside = x > other.text_x + width(other.text) + 8 or other.text_x > x + width(text) + 8
    return not beside and abs(y - other.text_y) < _LINE - 0.5
