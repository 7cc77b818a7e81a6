"""A cascade's working state."""

from mullover.state.combined import CombinedState


class CascadeState(CombinedState):
    pattern: str  # The rung that is running, or runs next.
