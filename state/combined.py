"""The state of patterns that run other graphs, and pass on their plan or tree."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from mullover.state.contract import Result, State, Step, Update, Usage


class CombinedResult(Result):
    plan: Any
    tree: Any


class CombinedState(State, CombinedResult):
    """The keys that every pattern keeps, with `plan` and `tree`."""


def passed_on(result: dict[str, Any]) -> Update:
    kept = {key: result[key] for key in ("answer", "plan", "tree")}
    return kept | {"confidence": result.get("confidence")}  # The first release saved none.


def ending_of(result: dict[str, Any]) -> dict[str, Any]:
    """The arguments of `run.finish` with which a run ends as its nested graph did."""
    keys = ("answer", "status", "reason", "checked", "output", "confidence")
    return {key: result.get(key) for key in keys} | {"kept": {}}


def kept_answer(usage: Usage, answer: str, source: str, steps: Sequence[Step] = ()) -> Update:
    """The state's `kept_answer`, for an answer that stands unless later work betters it.

    `steps` are those of the nested graph that gave it, where it may have been outdated already.
    """
    calls = Counter(usage["tool_calls"])
    calls -= Counter(steps[-1]["data"].get("later_tool_calls", {}) if steps else {})
    return {"answer": answer, "source": source, "tool_calls": dict(calls)}
