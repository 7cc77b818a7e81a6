"""Deliberate's working state."""

from mullover.state.combined import CombinedState


class DeliberateState(CombinedState):
    strategies: list[str]  # After the choice, the chosen one alone.
