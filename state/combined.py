"""The state of patterns that run other graphs, and pass on their plan or tree."""

from typing import Any

from mullover.state.contract import Result, State, Update


class CombinedResult(Result):
    plan: Any
    tree: Any


class CombinedState(State, CombinedResult):
    """The keys that every pattern keeps, with `plan` and `tree`."""


def passed_on(result: dict[str, Any]) -> Update:
    kept = {key: result[key] for key in ("answer", "plan", "tree")}
    return kept | {"confidence": result.get("confidence")}  # The first release saved none.
