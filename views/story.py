"""A run's flat list of steps, arranged for reading."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

Steps = Sequence[Mapping[str, Any]]


@dataclass
class Group:
    """The steps of one nested graph, with the groups inside it."""

    name: str
    items: list["Group | Mapping[str, Any]"] = field(default_factory=list)


@dataclass
class Attempt:
    name: str
    review: Mapping[str, Any] | None = None
    lesson: str = ""


def nested(steps: Steps) -> Group:
    opened = [Group("")]
    for step in steps:
        if step["kind"] == "attempt":  # The group that follows is named after it.
            continue
        path = list(step.get("path") or ())
        while [group.name for group in opened[1:]] != path[: len(opened) - 1]:
            opened.pop()
        for name in path[len(opened) - 1 :]:
            opened[-1].items.append(group := Group(name))
            opened.append(group)
        opened[-1].items.append({"data": {}, **step})
    return opened[0]


def attempts(steps: Steps) -> list[Attempt]:
    found: list[Attempt] = []
    latest: dict[tuple[str, ...], Attempt] = {}
    for step in steps:
        path = tuple(step.get("path") or ())
        if step["kind"] == "attempt":
            latest[path] = Attempt(" / ".join([*path, step["text"]]))
            found.append(latest[path])
        elif path in latest and "attempt" in step.get("data", {}):
            if step["kind"] == "review":
                latest[path].review = step
            else:
                latest[path].lesson = step["text"]
    return found
