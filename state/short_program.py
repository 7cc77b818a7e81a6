"""How a small model is asked for a program, by `program` and by the planner.

Asked for a plan, such a model chains all the tools. Asked for a program, it aims at the answer.
"""

from typing import Any

from typing_extensions import TypedDict

SHORT = (
    "Solve the task with a short Python program. The functions are already defined: get all data "
    "by calling them, and never make data up. Leave out optional arguments that the task does not "
    "give."
)
SHORT_FORM = "Reply with one block of code and nothing else. End it with final_answer(value)."
NOTES = "Notes from an earlier try:"
WRONG_CALL = "So that argument is wrong. Get the right one from another function first."
NO_ANSWER = "The code ended with no answer. Look for it in the values above."
NOTHING = "The answer is None, so the code did not find the value. Look for it in another way."
EMPTY_RESULT = (
    "A call returned nothing, so its argument is probably wrong: a name is not an id, and an id of "
    "one kind is not an id of another. Get the right one from another function first."
)
EMPTY_ANSWER = "The answer is empty. Check each argument and field against the values above."
_EMPTY_ANSWERS = ("0", "0.0", "[]", "{}")


class DryRun(TypedDict):
    """What came of a program that was given the results of a plan. At most one is not empty."""

    answer: str
    error: str
    missing: list[dict[str, Any]]  # The calls that it went on to, each with `tool` and `args`.


def found_nothing(result: Any, may_write: bool) -> bool:
    """A call that writes may well have nothing to say."""
    return result in (([],) if may_write else ([], {}, "", None))


def doubt_about(answer: str, empty: list[bool]) -> str:
    """Why an answer may come from a look-up that failed. `empty` has an item for each call."""
    if any(empty):
        return EMPTY_RESULT
    if answer in ("null", "None"):
        return NOTHING
    return EMPTY_ANSWER if empty and answer in _EMPTY_ANSWERS else ""


def times_doubted(doubt: str) -> int:
    """How often an answer is turned down for this reason, before it is believed."""
    return 2 if doubt == EMPTY_RESULT else 1
