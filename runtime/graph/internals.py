"""Every use of what LangGraph does not publish. `test_internals.py` fails when one changes."""

import itertools
import uuid
from collections.abc import Callable, Coroutine, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeVar, cast

from langchain_core.runnables import Runnable, RunnableConfig
from langgraph.channels import DeltaChannel, LastValue
from langgraph.checkpoint.base import BaseCheckpointSaver, Checkpoint, CheckpointTuple
from langgraph.checkpoint.serde.types import _TranscriptRef
from langgraph.graph.state import CompiledStateGraph
from langgraph.pregel import Pregel
from langgraph.pregel._utils import is_xxh3_128_hexdigest
from langgraph.runtime import Runtime
from langgraph.types import Interrupt

from mullover.runtime.concurrency.modes import either, mode, run_blocking, setting

T = TypeVar("T")
Keys = Mapping[str, Any]  # A config's `configurable`.
# By delta channel, its stored value if any ("seed"), and the "writes" since, oldest first.
Histories = dict[str, dict[str, Any]]
ReadHistories = Callable[
    [BaseCheckpointSaver[Any], RunnableConfig, CheckpointTuple | None, Sequence[str]],
    Coroutine[Any, Any, Histories],
]
Stored = Callable[[Checkpoint], Checkpoint]

# LangGraph keeps keys with its own prefix out of streams and saved metadata.
SESSION = "__pregel_mullover_session"
ENCLOSING = "__pregel_mullover_enclosing"
OTHER_MODEL = "__pregel_mullover_model"
_OTHER_OPTIONS = "__pregel_mullover_options"
LEARNED = "__pregel_mullover_learned"
MEASURED = "__pregel_mullover_measured"  # A task is then never its own example.
PRACTICE = "__pregel_mullover_practice"  # The round of `learn`, from 1.
MAX_OUTPUT = "__pregel_mullover_max_output"  # A served request's limit on output tokens.
CLEAR = "mullover:clear"


class Clearable(LastValue[Any]):
    """A key that can be unset again, so that a second task starts as the first did."""

    def update(self, values: Sequence[Any]) -> bool:
        changed = super().update(values)
        if changed and isinstance(self.value, str) and self.value == CLEAR:
            self.value = LastValue(self.typ).value
        return changed


def node_bodies(graph: Pregel[Any, Any, Any, Any]) -> list[Runnable[Any, Any]]:
    return [node.bound for node in graph.nodes.values()]


def options_key(built: object) -> str:
    """The config key of what replaces these options. Nested graphs each have their own."""
    return f"{_OTHER_OPTIONS}_{id(built)}"


def with_keys(config: RunnableConfig, keys: Keys) -> RunnableConfig:
    return {**config, "configurable": {**config.get("configurable", {}), **keys}}


def with_runtime(config: RunnableConfig, runtime: Runtime[Any]) -> RunnableConfig:
    """A config under which `get_runtime` gives `runtime`."""
    return with_keys(config, {"__pregel_runtime": runtime})


def checkpointer(keys: Keys, own: Any = None) -> BaseCheckpointSaver[Any] | None:
    """The one in force, for a graph that was compiled with `own`."""
    found = own is not False and keys.get("__pregel_checkpointer", own)
    return found if isinstance(found, BaseCheckpointSaver) else None


async def histories(
    saver: BaseCheckpointSaver[Any], at: RunnableConfig, keys: Sequence[str]
) -> Histories:
    return dict(await either(saver, "get_delta_channel_history", config=at, channels=keys))


def replayed(channels: Mapping[str, DeltaChannel[Any]], found: Histories) -> dict[str, Any]:
    """The values of those `channels` that have a history, unless only LangGraph can read it."""
    values = {}
    for key in channels.keys() & found.keys():
        if not isinstance(seed := found[key].get("seed"), _TranscriptRef):
            channel = channels[key].from_checkpoint(seed)
            channel.replay_writes(found[key]["writes"])
            values[key] = channel.get()
    return values


def counts_since_snapshot(saved: CheckpointTuple) -> Mapping[str, tuple[int, int]]:
    """By delta channel, the supersteps that wrote to it, and all supersteps."""
    return saved.metadata.get("counters_since_delta_snapshot") or {}


def through_proxy(saver: BaseCheckpointSaver[Any], read: ReadHistories, store: Stored) -> Keys:
    """Keys under which a run uses `saver`, but has `read` in place of `histories`, and saves what
    `store` makes of each checkpoint."""
    return {"__pregel_checkpointer": _Proxy(saver, read, store)}


def is_proxy(saver: BaseCheckpointSaver[Any]) -> bool:
    return type(saver) is _Proxy


def load_ahead(keys: Keys, latest: CheckpointTuple | None) -> None:
    """Have a run with these keys start from `latest`, which was loaded in the run's own turn."""
    if isinstance(saver := checkpointer(keys), _Proxy) and latest:
        saver._ahead = [latest]


async def as_first_loaded(
    saver: BaseCheckpointSaver[Any], at: RunnableConfig
) -> CheckpointTuple | None:
    """The checkpoint `at`. If the run started from it, it may lack the run's own writes: loading
    it again would take as long as its journal is."""
    for first in saver._first if isinstance(saver, _Proxy) else ():
        if first and _place(first.config) == _place(at):
            return first
    return cast(CheckpointTuple | None, await either(saver, "get_tuple", at))


def _place(config: RunnableConfig) -> list[str]:
    keys = config["configurable"]
    return [str(keys.get(key)) for key in ("thread_id", "checkpoint_ns", "checkpoint_id")]


class _Proxy(BaseCheckpointSaver[Any]):
    def __init__(self, saver: BaseCheckpointSaver[Any], read: ReadHistories, store: Stored) -> None:
        self._wrapped, self._read_histories, self._stored = saver, read, store
        self._first: list[CheckpointTuple | None] = []
        self._ahead: list[CheckpointTuple] = []

    def __getattribute__(self, name: str) -> Any:
        """Not `__getattr__`, which the base class's methods would come before."""
        own = super().__getattribute__
        return own(name) if name in _OWN else getattr(own("_wrapped"), name)

    def with_allowlist(self, extra_allowlist: Any) -> BaseCheckpointSaver[Any]:
        saver = self._wrapped.with_allowlist(extra_allowlist)
        return _Proxy(saver, self._read_histories, self._stored)  # It reads more, so loads anew.

    def get_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        return self._noted(self._loaded(config) or self._wrapped.get_tuple(config))

    async def aget_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        return self._noted(self._loaded(config) or await self._wrapped.aget_tuple(config))

    def _loaded(self, config: RunnableConfig) -> CheckpointTuple | None:
        latest, keys = self._ahead.pop() if self._ahead else None, config["configurable"]
        return None if keys.get("checkpoint_id") or keys.get("checkpoint_ns") else latest

    def _noted(self, saved: CheckpointTuple | None) -> CheckpointTuple | None:
        self._first = self._first or [saved]
        return saved

    async def _histories(self, at: RunnableConfig, channels: Sequence[str]) -> Histories:
        saved = await as_first_loaded(self, at)
        return await self._read_histories(self._wrapped, at, saved, channels)

    def put(self, config: RunnableConfig, checkpoint: Checkpoint, *args: Any, **kwargs: Any) -> Any:
        return self._wrapped.put(config, self._stored(checkpoint), *args, **kwargs)

    async def aput(
        self, config: RunnableConfig, checkpoint: Checkpoint, *args: Any, **kwargs: Any
    ) -> Any:
        return await self._wrapped.aput(config, self._stored(checkpoint), *args, **kwargs)

    def get_delta_channel_history(self, *, config: RunnableConfig, channels: Sequence[str]) -> Any:
        return run_blocking(self._histories(config, channels))

    async def aget_delta_channel_history(
        self, *, config: RunnableConfig, channels: Sequence[str]
    ) -> Any:
        with setting(mode, "async"):
            return await self._histories(config, channels)


_OWN = {"_wrapped", "_read_histories", "_stored", "_first", "_ahead", *vars(_Proxy)}


def durability(keys: Keys) -> Any:
    """What the caller of an enclosing graph asked for."""
    return keys.get("__pregel_durability")


def streams_subgraphs(keys: Keys) -> bool:
    return "__pregel_stream" in keys


def is_resuming(keys: Keys) -> bool:
    return bool(keys.get("__pregel_resuming"))


def answers_by_id(keys: Keys) -> Mapping[str, Any] | None:
    """`Command(resume=...)`, if LangGraph read it as a map from interrupt ids."""
    return keys.get("__pregel_resume_map")


def is_by_id(answer: Any) -> bool:
    """Whether LangGraph will read `Command(resume=answer)` as a map from interrupt ids."""
    return isinstance(answer, dict) and all(is_xxh3_128_hexdigest(key) for key in answer)


def scope_answers(keys: Keys) -> list[Any]:
    """What this scope's pauses have been answered with."""
    return list(keys["__pregel_scratchpad"].resume)


def interrupts(saved: CheckpointTuple) -> list[Interrupt]:
    writes = (value for _, key, value in saved.pending_writes or () if key == "__interrupt__")
    return [interrupt for value in writes for interrupt in value]


def interrupt_ids(saved: CheckpointTuple) -> set[str]:
    return {interrupt.id for interrupt in interrupts(saved)}


def is_next(saved: CheckpointTuple, node: str) -> bool:
    return f"branch:to:{node}" in saved.checkpoint["channel_values"]


def take_sole_answer(keys: Keys) -> Any:
    """`Command(resume=...)` without an id, which no later `interrupt()` then gets."""
    return keys["__pregel_scratchpad"].get_null_resume(True)


def enclosing_sole_answer(keys: Keys) -> list[Any]:
    """`Command(resume=...)` without an id, as given to a graph that has ours as a node."""
    scratchpad = keys.get("__pregel_scratchpad") if is_resuming(keys) else None
    answer = scratchpad and scratchpad.get_null_resume(False)
    return [] if answer is None else [answer]


def sole_answer_erasure(keys: Keys) -> tuple[RunnableConfig, list[tuple[str, None]], str]:
    """Arguments of `put_writes`. LangGraph saves that answer with the enclosing checkpoint, and
    would give it to the next interrupt too."""
    place = {"thread_id": str(keys["thread_id"]), "checkpoint_ns": ""}
    place["checkpoint_id"] = keys["checkpoint_map"][""]
    return {"configurable": place}, [("__resume__", None)], str(uuid.UUID(int=0))


def snapshot_writes(place: Keys, keys: Sequence[str]) -> tuple[Any, list[tuple[str, Any]], str]:
    """Arguments of `put_writes`. A task that runs again on its checkpoint cannot save its writes
    there, and LangGraph makes up for that only in the delta channels that have a write already."""
    return {"configurable": place}, [(key, {}) for key in keys], str(uuid.UUID(int=1))


def whole_state(config: RunnableConfig, input: Any, names: Sequence[str]) -> Mapping[str, Any]:
    """The graph's state, also for a node whose `input` came from a `Send`."""
    if "__pregel_push" not in config["metadata"]["langgraph_triggers"]:
        return cast(Mapping[str, Any], input)
    return cast(Mapping[str, Any], config["configurable"]["__pregel_read"](list(names), False))


def graph_namespace(task_namespace: str) -> str:
    """The `checkpoint_ns` under which a task's graph is saved."""
    return task_namespace.rpartition("|")[0]


def scoped(config: RunnableConfig, number: int, answers: list[Any], by_id: Keys) -> RunnableConfig:
    """A config in which interrupts and nested graphs go by `number`, not by order of arrival.

    `answers` are for its own interrupts, and `by_id` for those of its nested graphs.
    """
    keys = config["configurable"]
    send = keys["__pregel_send"]
    own = {
        # A number, as LangGraph itself tells apart the subgraphs of one node.
        "checkpoint_ns": f"{keys['checkpoint_ns']}|{number}",
        "__pregel_send": lambda writes: send([w for w in writes if w[0] != "__resume__"]),
        "__pregel_scratchpad": replace(
            keys["__pregel_scratchpad"],
            resume=answers,
            get_null_resume=lambda consume=False: None,
            interrupt_counter=itertools.count().__next__,
            subgraph_counter=itertools.count().__next__,
        ),
    }
    return with_keys(config, own | {"__pregel_resume_map": by_id} if by_id else own)


def recast(graph: CompiledStateGraph[Any, Any, Any, Any], cls: type[T], nested: Keys) -> T:
    """`graph` as a `cls`, which `compile` offers no choice of, with the graphs that each node
    runs, for Studio to draw inside it."""
    graph.__class__ = cls  # type: ignore[assignment]
    for name, graphs in nested.items():
        graph.nodes[name].subgraphs = [each for each in graphs if isinstance(each, Pregel)]
    return cast(T, graph)
