"""Chain of thought's working state."""

from mullover.state.contract import State


class ChainState(State):
    answers: list[str]
    shortfall: str  # Why the run cannot be done, if so.
