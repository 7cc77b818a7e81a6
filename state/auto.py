"""Auto's working state."""

from mullover.state.combined import CombinedState


class AutoState(CombinedState):
    pattern: str
