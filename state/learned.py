"""Worked examples that were learned from right runs, and the file that holds them."""

import json
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NotRequired

from pydantic import ConfigDict, TypeAdapter, ValidationError, with_config
from typing_extensions import TypedDict

from mullover.parsing.text import plain

FORMAT = 1
MAX_BYTES = 20_000_000
_STRICT = ConfigDict(extra="forbid", strict=True)


@with_config(_STRICT)
class Exchange(TypedDict):
    request: str
    reply: str


@with_config(_STRICT)
class Move(TypedDict, total=False):
    thought: str
    tool: str
    args: dict[str, Any]
    observation: Any


@with_config(_STRICT)
class Work(TypedDict, total=False):
    """What one role did, without its dead ends: `turns`, or ReAct's `steps`, or a `plan`."""

    turns: list[Exchange]
    task: str  # If it is not the example's, as for an agent that did one step of a plan.
    steps: list[Move]
    answer: str
    plan: dict[str, Any]
    code: str  # The program that a small model wrote as its plan.
    tools: dict[str, str]  # Those that it called, each with a digest of its types.


@with_config(_STRICT)
class LearnedExample(TypedDict):
    task: str
    answer: NotRequired[str]
    roles: dict[str, Work]


_EXAMPLES = TypeAdapter(list[LearnedExample])


def checked(examples: Any, source: str) -> list[LearnedExample]:
    try:
        return _EXAMPLES.validate_python(plain(examples))
    except ValidationError as error:
        fault = error.errors()[0]
        number, *place = fault["loc"] or (None,)
        where = f"example {number + 1}" if isinstance(number, int) else "`examples`"
        where += f", at {'.'.join(map(str, place))}" if place else ""
        raise ValueError(f"{source} is not valid: in {where}: {fault['msg']}.") from None


def read_learned(content: bytes, source: str) -> list[LearnedExample]:
    if len(content) > MAX_BYTES:
        raise ValueError(f"{source} is larger than {MAX_BYTES // 10**6} MB.")
    try:
        data = json.loads(content)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{source} cannot be read as JSON: {error}") from None
    if not (isinstance(data, dict) and type(data.get("format")) is int and "examples" in data):
        raise ValueError(f'{source} is not from `learn`: it needs a "format" and "examples".')
    if data["format"] > FORMAT:
        raise ValueError(
            f"{source} has format {data['format']}, from a newer mullover: upgrade to read it."
        )
    return checked(data["examples"], source)


def tools_called(work: Work) -> set[str]:
    """Also those that someone has written into the file without their types."""
    planned = work.get("plan", {}).get("steps")
    steps = [*work.get("steps", ()), *(planned if isinstance(planned, list) else ())]
    names = (step.get("tool") for step in steps if isinstance(step, dict))
    return {*work.get("tools", ()), *(name for name in names if name and isinstance(name, str))}


def same_task(task: str) -> str:
    """Equal for two spellings of one task."""
    return " ".join(task.casefold().split())


def kinds_first(examples: Iterable[LearnedExample]) -> list[LearnedExample]:
    """One example of each kind, then a second of each, and so on. A kind is a set of tools."""
    seen = Counter[frozenset[str]]()

    def place(example: LearnedExample) -> int:
        kind = frozenset(
            name for work in example["roles"].values() for name in work.get("tools", ())
        )
        seen[kind] += 1
        return seen[kind]

    return sorted(examples, key=place)


def chosen(
    sizes: Sequence[int], room: float, nearness: Callable[[int], float]
) -> tuple[list[int], list[int]]:
    """The examples that every task is shown, which a cache then holds, and those for this task.
    If not all fit, half of the room goes to the first ones, and the rest to the nearest."""
    if sum(sizes) <= room:
        return list(range(len(sizes))), []
    taken: list[int] = []
    left = room
    for index, size in enumerate(sizes):
        if left - size < room / 2:
            break
        taken.append(index)
        left -= size
    near = []
    for index in sorted(range(len(taken), len(sizes)), key=nearness, reverse=True):
        if sizes[index] <= left:
            near.append(index)
            left -= sizes[index]
    return taken, near[::-1]
