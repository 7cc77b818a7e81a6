"""Long threads as this process last loaded them, so that a turn reads only what is new.

`messages` and `results` are stored as what each node added. LangGraph rebuilds them at every turn
from all of those writes, which makes a thread's time quadratic. The checkpointer stays the source
of truth: what is remembered is used only for a stored checkpoint that descends from it.
"""

from collections.abc import Mapping, Sequence
from copy import copy, deepcopy
from functools import partial
from operator import is_
from typing import Any

from langchain_core.messages import BaseMessage
from langchain_core.runnables import RunnableConfig
from langgraph.channels import DeltaChannel
from langgraph.checkpoint.base import BaseCheckpointSaver, CheckpointTuple

from mullover.runtime.concurrency.modes import either
from mullover.runtime.durability.whole_history import whole_histories
from mullover.runtime.graph import internals
from mullover.runtime.graph.internals import Histories
from mullover.state.channels import merge, merge_messages
from mullover.state.message_index import MessageIndex

_LONG = 100  # Messages. A checkpointer loads a shorter thread as fast by itself.
_THREADS = 16


class _Items:
    """Those of one value. Nodes and callers get the same items, and might edit them in place, so
    each item has a copy to compare with."""

    def __init__(self) -> None:
        self._items: list[Any] = []
        self._contents: list[Any] = []
        self._copies: list[Any] = []

    def move_to(self, items: list[Any]) -> None:
        copied: dict[int, Any] = {}
        if len(items) < len(self._items) or not all(map(is_, self._items, items)):
            copied = dict(zip(map(id, self._items), self._copies, strict=True))
            self._contents, self._copies = [], []
        for item in items[len(self._contents) :]:
            # A message's own `==` is slow.
            content = (vars(item), item.model_extra) if isinstance(item, BaseMessage) else item
            self._contents.append(content)
            self._copies.append(copied[id(item)] if id(item) in copied else deepcopy(content))
        self._items = items

    def is_intact(self) -> bool:
        try:
            return self._contents == self._copies
        except Exception:  # An array, say, has no plain `==`. The thread is then loaded anew.
            return False


class _Loaded:
    """A thread's values at one checkpoint."""

    def __init__(self) -> None:
        self.checkpoint = ""
        self.values: dict[str, Any] = {}
        self._items: dict[str, _Items] = {}

    def move_to(self, checkpoint: str, values: dict[str, Any]) -> None:
        self._items = {key: self._items.get(key) or _Items() for key in values}
        for key, value in values.items():
            self._items[key].move_to(list(value.values() if isinstance(value, dict) else value))
        self.checkpoint, self.values = checkpoint, values
        self._index = MessageIndex(values["messages"])

    def is_intact(self) -> bool:
        return all(items.is_intact() for items in self._items.values())


class RecentThreads:
    """One graph's."""

    def __init__(self, channels: Mapping[str, Any]) -> None:
        # A user's reducer might change its value in place.
        self._channels = {
            key: channel
            for key, channel in channels.items()
            if isinstance(channel, DeltaChannel) and channel.reducer in (merge, merge_messages)
        }
        self._loaded: dict[str, _Loaded] = {}  # By thread, the latest last.

    def reader(self, keys: internals.Keys) -> internals.ReadHistories:
        """What makes a run with these `keys` load its thread from here."""
        if keys.get("checkpoint_ns") or "messages" not in self._channels:
            return whole_histories
        return partial(self._read, str(keys.get("thread_id")))

    async def _read(
        self,
        thread: str,
        saver: BaseCheckpointSaver[Any],
        at: RunnableConfig,
        saved: CheckpointTuple | None,
        keys: Sequence[str],
    ) -> Histories:
        place = at["configurable"]
        # Nested graphs inherit the checkpointer, and have channels of their own.
        if str(place["thread_id"]) != thread or place["checkpoint_ns"] or "messages" not in keys:
            return await whole_histories(saver, at, saved, keys)
        last = self._loaded.pop(thread, None)  # So that no other run has it meanwhile.
        last = last if last and last.is_intact() else None
        found = await _since(last, saver, saved, keys) if last else {}
        if missing := [key for key in keys if key not in found]:
            found |= await whole_histories(saver, at, saved, missing)
        values = internals.replayed(self._channels, found)
        if len(values.get("messages", ())) >= _LONG:
            loaded = last or _Loaded()
            loaded.move_to(place["checkpoint_id"], values)
            self._loaded[thread] = loaded
            for oldest in list(self._loaded)[:-_THREADS]:
                self._loaded.pop(oldest, None)
        return found | {key: {"seed": copy(value), "writes": []} for key, value in values.items()}


async def _since(
    last: _Loaded,
    saver: BaseCheckpointSaver[Any],
    saved: CheckpointTuple | None,
    keys: Sequence[str],
) -> Histories:
    """The histories that start at `last` or after it, if that is a near ancestor of `saved`."""
    found: Histories = {}
    writes: dict[str, list[Any]] = {key: [] for key in keys}
    # Further than this, the checkpointer's own search is faster than a query for each checkpoint.
    for _ in range(len(last.values["messages"]) // 2):
        if not saved:
            break
        arrived = saved.checkpoint["id"] == last.checkpoint
        seeds = (last.values if arrived else {}) | saved.checkpoint["channel_values"]
        for key in writes.keys() & seeds.keys():
            found[key] = {"seed": seeds[key], "writes": writes.pop(key)[::-1]}
        if arrived or not (writes and saved.parent_config):
            break
        saved = await either(saver, "get_tuple", saved.parent_config)
        for write in reversed((saved and saved.pending_writes) or ()):
            if write[1] in writes:
                writes[write[1]].append(write)
    return found
