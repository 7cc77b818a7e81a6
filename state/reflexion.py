"""Reflexion's working state."""

from typing import Any

from mullover.state.combined import CombinedState


class ReflexionState(CombinedState):
    attempts: int
    latest: dict[str, Any]  # The last attempt's result, and then its score and feedback.
    best_score: float
    recalled: list[str]
    lessons: list[str]
