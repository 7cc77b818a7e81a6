"""Where a plan's steps go: each one column to the right of the last step that it needs."""

from collections import Counter
from dataclasses import dataclass

from mullover.state.plan.items import StepRecord
from mullover.state.plan.records import PlanRecord, plan_of
from mullover.views.loops import joins, state_of

_WIDTH, _HEIGHT, _GAP, _GUTTER = 216, 70, 52, 28


@dataclass(frozen=True)
class Card:
    step: StepRecord
    x: int
    y: int


@dataclass(frozen=True)
class PlanDrawing:
    cards: list[Card]
    edges: list[tuple[str, bool]]  # Each path, and whether it is a join.
    width: int
    height: int
    began: float
    span: float  # From the first step's start to the last one's end, replaced ones included.


def draw_plan(plan: PlanRecord) -> PlanDrawing:
    steps = {step["id"]: step for step in plan["steps"]}
    cards: dict[str, Card] = {}
    filled: Counter[int] = Counter()
    for id_ in plan_of(plan["steps"]).order():
        x = max((cards[need].x + _WIDTH + _GAP for need in steps[id_]["depends_on"]), default=0)
        cards[id_] = Card(steps[id_], x, filled[x] * (_HEIGHT + _GUTTER))
        filled[x] += 1
    joined = joins(plan["steps"])
    edges = [
        (_edge(cards[need], card), need in joined[card.step["id"]])
        for card in cards.values()
        for need in card.step["depends_on"]
    ]
    replaced = [step for repair in plan["repairs"] for step in repair["replaced"]]
    records = [*steps.values(), *replaced]
    records += [item for step in records for item in step.get("items", ())]
    timed = [record for record in records if record.get("started") is not None]
    began = min((step["started"] for step in timed), default=0)
    ended = max((step["started"] + step["seconds"] for step in timed), default=0)
    width = max(filled, default=0) + _WIDTH
    height = max(filled.values(), default=0) * (_HEIGHT + _GUTTER)
    return PlanDrawing(list(cards.values()), edges, width, height, began, ended - began or 1)


def spans(record: StepRecord) -> list[tuple[float, float]]:
    """When a step or an item was at work, as starts and lengths. A loop that a repair interrupted
    has gaps, and what was reused or skipped has no time."""
    parts = record.get("items") or [record]
    ran = (p for p in parts if p.get("started") is not None and state_of(p) in ("done", "failed"))
    merged: list[tuple[float, float]] = []
    for start, end in sorted((part["started"], part["started"] + part["seconds"]) for part in ran):
        if merged and start <= merged[-1][1]:
            merged[-1] = merged[-1][0], max(end, merged[-1][1])
        else:
            merged.append((start, end))
    return [(start, end - start) for start, end in merged]


def _edge(source: Card, target: Card) -> str:
    x, y, end = source.x + _WIDTH, source.y + _HEIGHT // 2, target.y + _HEIGHT // 2
    path = f"M{x} {y}"
    if target.x - x > _GAP:  # Between the rows, or it would seem to touch the steps that it passes.
        y = source.y + _HEIGHT + _GUTTER // 2
        path += f"{_bend(x, y - _HEIGHT // 2 - _GUTTER // 2, y)}H{target.x - _GAP}"
    return path + _bend(target.x - _GAP, y, end)


def _bend(x: int, y: int, end: int) -> str:
    return f"C{x + _GAP // 2} {y} {x + _GAP // 2 - 6} {end} {x + _GAP - 8} {end}h8"
