"""Work that one node has finished, saved at once so that a resume does not repeat it.

LangGraph saves a node's work when the node returns, but a node here may run a whole plan. Its
`@task` saves sooner, but matches results by call order, which parallel work does not keep, and
saves in the background, so a finished step can be lost. The journal files each result under a
name, as a pending write of the node's checkpoint, before anything can depend on it.

Every use of LangGraph's unpublished config keys is in this file.
"""

import itertools
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, TypeVar, cast

from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import var_child_runnable_config
from langgraph.errors import GraphInterrupt
from langgraph.runtime import Runtime

from mullover.runtime.concurrency import Work, either

T = TypeVar("T")

_CHANNEL = "mullover:journal"
# LangGraph keeps keys with its own prefix out of streams and saved metadata.
SESSION = "__pregel_mullover_session"
ENCLOSING = "__pregel_mullover_enclosing"
SOLE_ANSWER = "__pregel_mullover_answer"


def runtime_of(config: RunnableConfig) -> Runtime[Any]:
    return cast(Runtime[Any], config["configurable"]["__pregel_runtime"])


def streams_subgraphs(config: RunnableConfig) -> bool:
    return "__pregel_stream" in config["configurable"]


def has_checkpointer(own: object, configurable: dict[str, Any]) -> bool:
    return own is not False and bool(configurable.get("__pregel_checkpointer", own))


def asked_durability(configurable: dict[str, Any]) -> Any:
    return configurable.get("__pregel_durability")


@contextmanager
def configured(config: RunnableConfig) -> Iterator[None]:
    """Make `config` the one that models, tools and graphs inherit."""
    token = var_child_runnable_config.set(config)
    try:
        yield
    finally:
        var_child_runnable_config.reset(token)


class Journal:
    def __init__(self, config: RunnableConfig) -> None:
        self._config = config
        self._keys = config["configurable"]
        self.saver = self._keys.get("__pregel_checkpointer")
        self.entries: dict[str, Any] = {}

    def id_for(self, name: str) -> uuid.UUID:
        """An id for a part of this node's work, which is the same after a resume."""
        return uuid.uuid5(uuid.NAMESPACE_OID, f"{self._keys['__pregel_task_id']}/{name}")

    def call_id(self, name: str) -> str:
        """`id_for` as the id of a tool call."""
        return f"call_{self.id_for(name).hex[:24]}"

    async def load(self) -> None:
        if self.saver and self._keys.get("__pregel_resuming"):
            saved = await either(self.saver, "get_tuple", self._checkpoint())
            writes = saved.pending_writes if saved else ()
            self.entries = {entry[0]: entry[1] for _, key, entry in writes if key == _CHANNEL}

    async def put(self, name: str, value: Any) -> None:
        """Save `value`. A name is written once."""
        if self.saver:
            write = [(_CHANNEL, [name, value])]
            await either(
                self.saver, "put_writes", self._checkpoint(), write, str(self.id_for(name))
            )

    async def append(self, kind: str, value: Any) -> None:
        if self.saver:
            await self.put(f"{kind}/{uuid.uuid4().hex}", value)

    def appended(self, kind: str) -> list[Any]:
        return [value for name, value in self.entries.items() if name.startswith(f"{kind}/")]

    async def durable(self, name: str, work: Work[T]) -> T:
        """The saved result of `work`, else run it in a scope of its own and save that."""
        if name in self.entries:
            return cast(T, self.entries[name])
        with configured(self._scope(name)):
            answers = self._answers(name)
            try:
                value = await work()
            except GraphInterrupt as pause:
                record = {"answers": answers, "ids": [request.id for request in pause.args[0]]}
                await self.put(f"pause {len(self._pauses(name))}/{name}", record)
                raise
        await self.put(name, value)
        return value

    def _checkpoint(self) -> RunnableConfig:
        info = runtime_of(self._config).execution_info
        assert info is not None
        return {
            "configurable": {
                "thread_id": str(self._keys["thread_id"]),
                "checkpoint_ns": self._keys["checkpoint_ns"].rpartition("|")[0],
                "checkpoint_id": info.checkpoint_id,
            }
        }

    def _pauses(self, name: str) -> list[dict[str, Any]]:
        records = (self.entries.get(f"pause {n}/{name}") for n in itertools.count())
        return [record for record in itertools.takewhile(bool, records) if record]

    def _answers(self, name: str) -> list[Any]:
        """What people have answered to this scope's pauses, in order."""
        if not (pauses := self._pauses(name)):
            return []
        by_id = self._keys.get("__pregel_resume_map") or {}
        new = [by_id[id_] for id_ in pauses[-1]["ids"] if id_ in by_id]
        return [*pauses[-1]["answers"], *(new or self._keys.get(SOLE_ANSWER, ()))]

    def _scope(self, name: str) -> RunnableConfig:
        """A config in which pauses and nested graphs go by `name`, not by order of arrival."""
        send = self._keys["__pregel_send"]
        keys = {
            **self._keys,
            # A number, as LangGraph itself tells apart the subgraphs of one node.
            "checkpoint_ns": f"{self._keys['checkpoint_ns']}|{self.id_for(name).int >> 64}",
            "__pregel_send": lambda writes: send([w for w in writes if w[0] != "__resume__"]),
            "__pregel_scratchpad": replace(
                self._keys["__pregel_scratchpad"],
                resume=self._answers(name),
                get_null_resume=lambda consume=False: None,
                interrupt_counter=itertools.count().__next__,
                subgraph_counter=itertools.count().__next__,
            ),
        }
        return {**self._config, "configurable": keys}


async def or_pause(work: Work[T]) -> T | GraphInterrupt:
    """Return a pause in place of raising it, so that parallel work goes on."""
    try:
        return await work()
    except GraphInterrupt as pause:
        return pause


def raise_pauses(results: Iterable[object]) -> None:
    """Raise the pauses among `results` as one, which lists each request once."""
    if requests := [r for p in results if isinstance(p, GraphInterrupt) for r in p.args[0]]:
        raise GraphInterrupt(tuple(requests))
