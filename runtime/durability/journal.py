"""Work that one node has finished, saved at once so that a resume does not repeat it.

LangGraph saves a node's work when the node returns, but a node here may run a whole plan. The
journal files each result under a name, as a pending write of the node's checkpoint, before
anything can depend on it. Those names are part of the stored format.
"""

import itertools
import uuid
from collections.abc import AsyncIterator, Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any, cast

from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import var_child_runnable_config
from langgraph.checkpoint.base import CheckpointTuple
from langgraph.errors import GraphInterrupt
from langgraph.runtime import ExecutionInfo
from langgraph.types import Interrupt

from mullover.runtime.concurrency.modes import T, Work, either, setting
from mullover.runtime.durability.timeline import JournalEntry, Timeline
from mullover.runtime.graph import internals

_CHANNEL = "mullover:journal"
_NO_TIMELINE = Timeline()


class Journal:
    def __init__(self, config: RunnableConfig, task: ExecutionInfo, sole_answer: list[Any]) -> None:
        self._config, self._task, self._sole_answer = config, task, sole_answer
        self.saver = internals.checkpointer(config["configurable"])
        self.entries: Mapping[str, JournalEntry] = {}  # By id, of every node of the checkpoint.
        self.timeline = _NO_TIMELINE
        self._waiting: dict[str, Interrupt] = {}  # As the last `invoke` left them.
        self._deferred: list[tuple[str, list[Any]]] = []

    def id_for(self, name: str) -> uuid.UUID:
        """An id for a part of this node's work, which is the same after a resume."""
        return _uuid5(f"{self._task.task_id}/{name}")

    def call_id(self, name: str) -> str:
        """`id_for` as the id of a tool call."""
        return f"call_{self.id_for(name).hex[:24]}"

    async def load(self, origin: str | None) -> list[JournalEntry]:
        """The checkpoint's entries, and what the run has spent and done `once` elsewhere.

        `origin` is the run's first checkpoint, which every fork of it shares.
        """
        if not (self.saver and internals.is_resuming(self._config["configurable"])):
            return []
        saved = await internals.as_first_loaded(self.saver, self._checkpoint())
        entries = entries_of(saved)
        if saved and _ends_with_pause(entries):
            self._waiting = {each.id: each for each in internals.interrupts(saved)}
        kinds: tuple[str, ...] = ("spent/", "once/", "paused/", "write/", "result/")
        while saved and saved.parent_config and saved.metadata["source"] in ("update", "fork"):
            # `update_state` goes on from its parent's work, and a fork does it again.
            kinds = kinds if saved.metadata["source"] == "update" else ("once/",)
            saved = await either(self.saver, "get_tuple", saved.parent_config)
            entries += [
                entry._replace(name=_inherited(entry.name))
                for entry in entries_of(saved)
                if entry.name.startswith(kinds)
            ]
        if origin:
            first = await either(self.saver, "get_tuple", self._checkpoint(origin))
            entries += [
                entry
                for entry in entries_of(first)
                if entry.name.startswith(("once/", "snapshot/"))
            ]
        return entries

    async def ancestors(self) -> AsyncIterator[CheckpointTuple]:
        """The checkpoints before this node's, the latest first."""
        saved = self.saver and await either(self.saver, "get_tuple", self._checkpoint())
        while saved and saved.parent_config:
            if saved := await either(self.saver, "get_tuple", saved.parent_config):
                yield saved

    def __contains__(self, name: str) -> bool:
        """Whether `name` was saved before this resume."""
        return bool(self.entries) and self._key(name) in self.entries

    def __getitem__(self, name: str) -> Any:
        return self.entries[self._key(name)].value

    async def put(self, name: str, value: Any, checkpoint: str | None = None) -> None:
        """Save `value`. A name is written once on each branch of the timeline."""
        if self.saver:
            writes = [self._write(name, value)]
            with suppress(IndexError):  # Other threads take from the list too.
                while checkpoint is None:
                    writes.append(self._deferred.pop())
            place, id_ = self._checkpoint(checkpoint), str(self._on_this_branch(name))
            await either(self.saver, "put_writes", place, writes, id_)

    def defer(self, kind: str, value: Any) -> None:
        """`append` with the next `put`, which spares a commit."""
        if self.saver:
            self._deferred.append(self._write(f"{kind}/{uuid.uuid4().hex}", value))

    async def append(self, kind: str, value: Any, checkpoint: str | None = None) -> None:
        if self.saver:
            await self.put(f"{kind}/{uuid.uuid4().hex}", value, checkpoint)

    async def durable(self, name: str, work: Work[T]) -> T:
        """The saved result of `work`, else run it in a scope of its own and save that."""
        if name in self:
            return cast(T, self[name])
        pauses = self._pauses(name)
        if pauses:
            number = int(pauses[-1].get("scope") or self.id_for(name).int >> 64)
        else:
            number = self._on_this_branch(name).int >> 64
        new = self._new_answers(pauses[-1]["ids"]) if pauses else {}
        answers = [*pauses[-1]["answers"], *new.values()] if pauses else []
        scope = internals.scoped(self._config, number, list(answers), new)
        try:
            with setting(var_child_runnable_config, scope):
                value = await work()
        except GraphInterrupt as pause:
            ids = [request.id for request in pause.args[0]]
            record = {"answers": answers, "ids": ids, "scope": str(number)}
            if record not in pauses[-1:]:  # Else it waits as before, while another is answered.
                await self.put(f"pause {len(pauses)}/{name}", record)
            raise
        await self.put(name, value)
        return value

    def unanswered(self, name: str) -> Interrupt | None:
        """The first and only pause of the `durable` work `name`, if this resume answers others."""
        answers = internals.answers_by_id(self._config["configurable"])
        if not (self._waiting and answers) or self.timeline.branch:
            return None
        match self._pauses(name):
            case [{"answers": [], "ids": [id_]}] if id_ not in answers:
                return self._waiting.get(id_)
        return None

    def _key(self, name: str) -> str:
        return str(self.id_for(name))

    def _write(self, name: str, value: Any) -> tuple[str, list[Any]]:
        return _CHANNEL, [name, value, self.timeline.epoch, self._key(name)]

    def _on_this_branch(self, name: str) -> uuid.UUID:
        return self.id_for(f"{name}@{branch}" if (branch := self.timeline.branch) else name)

    def _checkpoint(self, id_: str | None = None) -> RunnableConfig:
        return {
            "configurable": {
                "thread_id": str(self._task.thread_id),
                "checkpoint_ns": internals.graph_namespace(self._task.checkpoint_ns),
                "checkpoint_id": id_ or self._task.checkpoint_id,
            }
        }

    def _pauses(self, name: str) -> list[dict[str, Any]]:
        names = (f"pause {number}/{name}" for number in itertools.count())
        return [self[each] for each in itertools.takewhile(self.__contains__, names)]

    def _new_answers(self, ids: list[str]) -> dict[str, Any]:
        """What this resume answers of a scope's interrupts."""
        keys = self._config["configurable"]
        if (by_id := internals.answers_by_id(keys)) is not None:
            return {id_: by_id[id_] for id_ in ids if id_ in by_id}
        if self._sole_answer:
            internals.take_sole_answer(keys)
        return dict(zip(ids, self._sole_answer, strict=False))


@lru_cache(4096)  # Each resume asks for those of all earlier work again.
def _uuid5(name: str) -> uuid.UUID:
    return uuid.uuid5(uuid.NAMESPACE_OID, name)


def _ends_with_pause(entries: list[JournalEntry]) -> bool:
    """If not, the last `invoke` may have been killed after it had acted on an answer."""
    last = max((entry.epoch for entry in entries), default=0)
    return any(entry.epoch == last and entry.name.startswith("paused/") for entry in entries)


def _inherited(name: str) -> str:
    """The name of an entry of the node that `update_state` has made start again."""
    kind, _, rest = name.partition("/")
    return {"paused": "restarted", "write": "earlier write"}.get(kind, kind) + f"/{rest}"


def entries_of(saved: CheckpointTuple | None) -> list[JournalEntry]:
    writes = (saved and saved.pending_writes) or ()
    return [JournalEntry.read(str(id_), entry) for id_, key, entry in writes if key == _CHANNEL]
