"""Work that one node has finished, saved at once so that a resume does not repeat it.

LangGraph saves a node's work when the node returns, but a node here may run a whole plan. The
journal files each result under a name, as a pending write of the node's checkpoint, before
anything can depend on it. Those names are part of the stored format.
"""

import itertools
import uuid
from collections.abc import Mapping, Sequence
from typing import Any, cast

from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import var_child_runnable_config
from langgraph.errors import GraphInterrupt
from langgraph.runtime import ExecutionInfo

from mullover.runtime import internals
from mullover.runtime.concurrency import T, Work, either, setting

_CHANNEL = "mullover:journal"

# What the nodes of one checkpoint have saved: from an entry's id to its name and value.
Entries = Mapping[str, Sequence[Any]]


class Journal:
    def __init__(self, config: RunnableConfig, task: ExecutionInfo, sole_answer: list[Any]) -> None:
        self._config, self._task, self._sole_answer = config, task, sole_answer
        self.saver = internals.checkpointer(config["configurable"])
        self.entries: Entries = {}

    def id_for(self, name: str) -> uuid.UUID:
        """An id for a part of this node's work, which is the same after a resume."""
        return uuid.uuid5(uuid.NAMESPACE_OID, f"{self._task.task_id}/{name}")

    def call_id(self, name: str) -> str:
        """`id_for` as the id of a tool call."""
        return f"call_{self.id_for(name).hex[:24]}"

    async def load(self) -> Entries:
        if not (self.saver and internals.is_resuming(self._config["configurable"])):
            return {}
        saved = await either(self.saver, "get_tuple", self._checkpoint())
        writes = saved.pending_writes if saved else ()
        return {str(id_): entry for id_, key, entry in writes if key == _CHANNEL}

    def __contains__(self, name: str) -> bool:
        """Whether `name` was saved before this resume."""
        return bool(self.entries) and str(self.id_for(name)) in self.entries

    def __getitem__(self, name: str) -> Any:
        return self.entries[str(self.id_for(name))][1]

    async def put(self, name: str, value: Any) -> None:
        """Save `value`. A name is written once."""
        if self.saver:
            write, id_ = [(_CHANNEL, [name, value])], str(self.id_for(name))
            await either(self.saver, "put_writes", self._checkpoint(), write, id_)

    async def append(self, kind: str, value: Any) -> None:
        if self.saver:
            await self.put(f"{kind}/{uuid.uuid4().hex}", value)

    async def durable(self, name: str, work: Work[T]) -> T:
        """The saved result of `work`, else run it in a scope of its own and save that."""
        if name in self:
            return cast(T, self[name])
        answers = self._answers(name)
        scope = internals.scoped(self._config, self.id_for(name).int >> 64, list(answers))
        try:
            with setting(var_child_runnable_config, scope):
                value = await work()
        except GraphInterrupt as pause:
            record = {"answers": answers, "ids": [request.id for request in pause.args[0]]}
            await self.put(f"pause {len(self._pauses(name))}/{name}", record)
            raise
        await self.put(name, value)
        return value

    def _checkpoint(self) -> RunnableConfig:
        return {
            "configurable": {
                "thread_id": str(self._task.thread_id),
                "checkpoint_ns": internals.graph_namespace(self._task.checkpoint_ns),
                "checkpoint_id": self._task.checkpoint_id,
            }
        }

    def _pauses(self, name: str) -> list[dict[str, Any]]:
        names = (f"pause {number}/{name}" for number in itertools.count())
        return [self[each] for each in itertools.takewhile(self.__contains__, names)]

    def _answers(self, name: str) -> list[Any]:
        """What people have answered to this scope's pauses, in order."""
        if not (pauses := self._pauses(name)):
            return []
        keys, last = self._config["configurable"], pauses[-1]
        if (by_id := internals.answers_by_id(keys)) is not None:
            return [*last["answers"], *(by_id[id_] for id_ in last["ids"] if id_ in by_id)]
        if self._sole_answer:
            internals.take_sole_answer(keys)
        return [*last["answers"], *self._sole_answer]


def appended(entries: Entries, kind: str) -> list[Any]:
    """What any node of the checkpoint has appended."""
    return [value for name, value in entries.values() if name.startswith(f"{kind}/")]
