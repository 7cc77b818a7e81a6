"""Lessons and worked examples in a LangGraph store."""

import re
import time
from collections.abc import Callable
from typing import Any, Literal

from langgraph.store.base import BaseStore, SearchItem

from mullover.parsing.text import clip, digest, storable
from mullover.runtime.concurrency.modes import either, run_blocking
from mullover.runtime.context.similarity import overlap, words

FORMAT = 1

# A key of `configurable`, for a namespace that gives way to any graph's own setting.
SOLE_USER = "__mullover_namespace"
CAPACITY = 200  # Of each kind, in each namespace; the least recently learned go first.
_RECALLED = 3
_SIMILAR_WORDS, _SIMILAR_MEANING, _SAME_LESSON = 0.35, 0.5, 0.9


def owner_label(owner: str) -> str:
    """An owner as the middle label of `("mullover", label, kind)`."""
    # Stores forbid dots in a label, and some match labels with SQL's LIKE.
    return re.sub("[^a-z0-9-]", lambda match: f"~{ord(match[0]):x}~", owner)


class MemoryCollection:
    """One kind of memory of one owner. An item has the `tasks` that it came from."""

    TASK_LENGTH = 2000

    def __init__(
        self,
        store: BaseStore,
        kind: Literal["lessons", "examples"],
        owner: str,
        redact: Callable[[Any], Any] = lambda value: value,
    ) -> None:
        self._redact = redact  # An index embeds the task, and a reader may have no middleware.
        self._store, self._namespace = store, ("mullover", owner_label(owner), kind)

    async def items(self, query: str | None = None) -> list[SearchItem]:
        found = await either(
            self._store, "search", self._namespace, query=query, limit=CAPACITY * 2
        )
        if any(item.value.get("format", FORMAT) > FORMAT for item in found):
            raise ValueError("This store was written by a newer mullover: upgrade to read it.")
        return sorted(found, key=lambda item: -item.value["learned"])

    async def similar(self, task: str) -> list[dict[str, Any]]:
        asked, ranked = words(task := storable(clip(self._redact(task), self.TASK_LENGTH))), []
        for item in await self.items(task):
            if item.score is None:
                score = max(overlap(asked, words(other)) for other in item.value["tasks"])
            else:
                score = item.score
            least = _SIMILAR_WORDS if item.score is None else _SIMILAR_MEANING
            if score >= least or task in item.value["tasks"]:
                ranked.append((score, item.value))
        return [value for _, value in sorted(ranked, key=lambda pair: -pair[0])[:_RECALLED]]

    async def add(self, task: str, fields: dict[str, Any]) -> None:
        """A lesson merges with one that says the same; an example replaces its task's."""
        items, task = await self.items(), storable(clip(self._redact(task), self.TASK_LENGTH))
        fields = self._redact(fields)
        key, tasks = digest(fields.get("lesson", task)), [task]
        said = words(fields.get("lesson", ""), numbers=True)
        for item in items:
            theirs = words(item.value.get("lesson", ""), numbers=True)
            if item.key == key or overlap(said, theirs) >= _SAME_LESSON:
                key, tasks = item.key, list(dict.fromkeys([task, *item.value["tasks"]]))[:10]
                break
        value = {"format": FORMAT, "learned": time.time(), "tasks": tasks, **storable(fields)}
        await either(self._store, "put", self._namespace, key, value, index=["tasks[*]"])
        for item in [item for item in items if item.key != key][CAPACITY - 1 :]:
            await self.remove(item.key)

    async def remove(self, key: str) -> None:
        await either(self._store, "delete", self._namespace, key)


class Memory:
    """The lessons and worked examples that Reflexion has stored. Its methods are synchronous.

    Args:
        store: The LangGraph store that `reflexion` was given.
        namespace: The `namespace` setting of the runs whose memory to read, or `thread:ID` for
            those on the thread ID that had none.
    """

    def __init__(self, store: BaseStore, namespace: str = "default") -> None:
        self._lessons = MemoryCollection(store, "lessons", namespace)
        self._examples = MemoryCollection(store, "examples", namespace)

    def lessons(self) -> list[dict[str, Any]]:
        """Every lesson, newest first, as `{id, lesson, tasks, learned}`."""
        return [
            {"id": item.key} | {key: item.value[key] for key in ("lesson", "tasks", "learned")}
            for item in run_blocking(self._lessons.items())
        ]

    def examples(self, task: str | None = None) -> list[dict[str, Any]]:
        """The runs that passed a judge, for use as `examples=`: those similar to `task`, or all."""
        if task is None:
            values = [item.value for item in run_blocking(self._examples.items())]
        else:
            values = run_blocking(self._examples.similar(task))
        return [{"task": v["tasks"][0], "steps": v["steps"], "answer": v["answer"]} for v in values]

    def forget(self, lesson_id: str | None = None) -> int:
        """Remove the lesson `lesson_id`, or else every lesson and example. Returns the count."""
        count = 0
        for memory in (
            (self._lessons,) if lesson_id is not None else (self._lessons, self._examples)
        ):
            for item in run_blocking(memory.items()):
                if lesson_id in (None, item.key):
                    run_blocking(memory.remove(item.key))
                    count += 1
        return count
