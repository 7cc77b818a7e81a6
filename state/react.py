"""ReAct's working state."""

from typing import Annotated, Any

from typing_extensions import TypedDict

from mullover.parsing.calls.moves import CheckedCall
from mullover.state.channels import delta, extend
from mullover.state.contract import State


class Progress(TypedDict):
    turns: int
    strikes: int  # Unusable replies in a row.
    mistakes: list[list[str]]  # Those replies with their faults, until a good one comes.
    loop: str  # The call that keeps coming back, once the loop is certain.


class Pending(TypedDict):
    """A turn joins `messages` only with its results, so no call is ever left without one."""

    message: dict[str, Any]
    calls: list[CheckedCall]
    outcomes: list[Any]


class ReActState(State):
    progress: Progress
    pending: Pending | None
    seen: Annotated[list[str], delta(extend)]  # A digest of each call with its result.
