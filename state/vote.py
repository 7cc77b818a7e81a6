"""The working state of a vote over graphs."""

from typing import Any

from mullover.state.combined import CombinedState
from mullover.state.tally import VoteState


class GraphVoteState(VoteState, CombinedState):
    leader: dict[str, Any]  # What the result of the sample that gave `answer` adds to it.
