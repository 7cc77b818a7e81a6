"""The working state of `program`: code and what it was told, from which variables are rebuilt."""

from typing import Annotated, Any, Literal, NotRequired

from typing_extensions import TypedDict

from mullover.state.channels import delta, extend
from mullover.state.contract import State

# How a block ended: at its last line, by an exception, by `final_answer`, or from outside.
Ending = Literal["ok", "error", "answer", "stopped"]


class Response(TypedDict):
    """What the host gave to one request of the code: a tool call, `parallel`, or the clock."""

    key: str  # A digest of the request.
    value: NotRequired[Any]
    error: NotRequired[str]


class Block(TypedDict):
    """A block whose variables last. One that was stopped is not among them."""

    code: str
    responses: list[Response]
    ending: Ending
    mark: NotRequired[str]  # A digest of its output and answer.
    seconds: NotRequired[float]  # That it computed.


class Pending(TypedDict):
    reply: str  # Up to the end of its block.
    code: str
    more: bool  # Whether further blocks were left out.


class Setback(TypedDict):
    """What a small model is told in place of its failed turns."""

    calls: list[str]
    why: str


class ProgramState(State):
    seed: str  # Of the sandbox's random numbers.
    turns: int
    written: int  # How many of the turns had a block.
    pending: Pending | None
    blocks: Annotated[list[Block], delta(extend)]
    seen: Annotated[list[str], delta(extend)]  # A digest of each turn with its result.
    inherited: int  # How many of the blocks are those of earlier tasks.
    unconfirmed: list[str]  # Calls that the ledger lacks, which only the model may repeat.
    setback: Setback | None
    best_score: float  # The judge's, for `answer`.
