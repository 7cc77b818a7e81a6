"""A run's calls for a later prompt. Code keeps its tools' results from the model, and so do we."""

from collections import Counter
from collections.abc import Container, Iterable, Iterator
from typing import Any

from mullover.parsing.text import as_text, clip
from mullover.state.turns import recorded_calls

SUCCEEDED = "(it succeeded)"
_RECEIPT = 100  # Characters of a result that is short enough to keep.
_BRIEF = 300  # Characters of a call from code, or of its error.
_LISTED = 50  # A block's calls. Further ones that succeeded are counted.


def calls_as_seen(
    steps: Iterable[Any], read_only: Container[str] = (), *, own_blocks: bool = True
) -> list[list[str]]:
    """`recorded_calls`, but of a block only its output and the calls that may have written.

    `own_blocks` is false if the conversation has the outermost graph's blocks already.
    """
    calls: list[list[str]] = []
    rest = iter(steps)
    while True:
        before, code = _until(rest, "code")
        calls += recorded_calls(before)
        if not code:
            return calls
        inside, output = _until(rest, "observation", code["path"])
        calls += _writes([step for step in inside if step["data"].get("tool") not in read_only])
        if own_blocks or code["path"]:
            printed = output["text"] if output else "(it did not end)"
            calls.append([f"python({as_text({'code': code['text']})})", printed])


def _until(steps: Iterator[Any], kind: str, path: list[str] | None = None) -> tuple[list[Any], Any]:
    """The steps before a block's next step of this `kind`, and that step."""
    before: list[Any] = []
    for step in steps:
        if step["kind"] == kind and "block" in step["data"] and path in (None, step["path"]):
            return before, step
        before.append(step)
    return before, None


def _writes(steps: list[Any]) -> list[list[str]]:
    listed: list[list[str]] = []
    more = Counter[str]()
    for call, result in recorded_calls(map(_flagged, steps)):
        if result.startswith(SUCCEEDED) and len(listed) >= _LISTED:
            more[call.partition("(")[0]] += 1
        else:
            listed.append([clip(call, _BRIEF), clip(result, _BRIEF)])
    return listed + [[f"{name}(...)", f"({n} more calls succeeded)"] for name, n in more.items()]


def _flagged(step: Any) -> Any:
    if step["kind"] != "observation" or step["data"].get("status") != "ok":
        return step
    receipt = f" {step['text']}" if len(step["text"]) <= _RECEIPT else ""
    return {**step, "text": SUCCEEDED + receipt}
