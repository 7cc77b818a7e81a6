"""The stage in which each step was planned, read from the plans that a run noted."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from mullover.state.plan.records import PlanRecord
from mullover.views.steps import Steps, drawn_as


@dataclass
class Stages:
    of: dict[str, int] = field(default_factory=dict)
    more: bool = False  # The planner has yet to plan on.
    last: int = 1
    _due: bool = False  # A stage has run. A plan that a person replaces has not.

    def take(self, step: Mapping[str, Any]) -> None:
        if drawn_as(step) == "plan":
            self.last += self._due
            self.of = {s["id"]: self.of.get(s["id"], self.last) for s in step["data"]["steps"]}
            self.more, self._due = bool(step["data"].get("more")), False
        elif step["kind"] == "observation":
            self._due = self.more

    def label(self, id_: str) -> str:
        """Nothing, if the plan was made in one go."""
        return f"stage {self.of[id_]}" if id_ in self.of and (self.more or self.last > 1) else ""


def stages(plan: PlanRecord, steps: Steps) -> Stages:
    """Those of the graph that made `plan`."""
    found: dict[tuple[str, ...], Stages] = defaultdict(Stages)
    for step in steps:
        found[tuple(step.get("path") or ())].take(step)
    ids = {step["id"] for step in plan["steps"]}
    return next((each for each in found.values() if ids <= each.of.keys()), Stages())
