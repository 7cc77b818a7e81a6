"""What a request asks for and what it gets, in a form that no protocol shapes."""

from dataclasses import dataclass, field
from typing import Any, Literal

from pydantic import BaseModel

from mullover.server.errors import ApiError
from mullover.state.contract import no_usage

Json = dict[str, Any]


@dataclass(frozen=True)
class Job:
    """`messages` are in the form of Chat Completions. The answer to an approval request is a
    tool's message with `approve`."""

    label: str
    owner: str
    messages: list[Json]
    tools: list[Json] | None = None  # Functions. None leaves a paused run's as they are.
    schema: Json | None = None  # Of the answer.
    budget: Json = field(default_factory=dict)
    parallel: bool = True  # Whether the client takes several calls at once.
    approves: bool = False  # Whether the protocol can ask for an approval.
    metadata: Json = field(default_factory=dict)  # For traces.


class Call(BaseModel):
    """What a paused run wants from the client: a tool's result, or a decision."""

    kind: Literal["function", "approval"]
    id: str
    name: str
    arguments: str
    why: str = ""


class Reply(BaseModel):
    """Only the reply that ends a run has usage, so that a client's sum is the whole run's."""

    status: str = "running"
    text: str = ""  # The answer, or a question for the user.
    reason: str = ""
    calls: list[Call] = []
    usage: Json = dict(no_usage())

    def checked(self) -> "Reply":
        """Raises for a run that did not end well: few clients look at a finish reason."""
        if self.status in ("running", "done"):
            return self
        error = ApiError(422, f"run_{self.status}", f"The run ended {self.status}: {self.reason}")
        error.more = {"best_answer": self.text, "usage": self.usage}
        raise error
