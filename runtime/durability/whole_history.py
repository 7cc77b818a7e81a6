"""A thread whose older checkpoints are gone is refused.

`messages` and other growing keys are stored as what each node added, and LangGraph rebuilds them
from whatever is left, without a word.
"""

from collections.abc import Sequence
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver, CheckpointTuple

from mullover.runtime.concurrency.modes import either
from mullover.runtime.graph import internals
from mullover.runtime.graph.internals import Histories


async def whole_histories(
    saver: BaseCheckpointSaver[Any],
    at: RunnableConfig,
    saved: CheckpointTuple | None,
    keys: Sequence[str],
) -> Histories:
    found = await internals.histories(saver, at, keys)
    if saved and (key := await _incomplete(saver, saved, found)):
        raise ValueError(
            f"Part of the history of thread {at['configurable']['thread_id']!r} is gone, so "
            f"`{key}` cannot be rebuilt. The checkpointer ({saver.__class__.__name__}) keeps only "
            "the latest checkpoint, or older checkpoints or writes were pruned or have expired. "
            "Start a new thread, on a checkpointer that keeps or deletes each thread whole."
        )
    return found


async def _incomplete(
    saver: BaseCheckpointSaver[Any], saved: CheckpointTuple, found: Histories
) -> str | None:
    counts = internals.counts_since_snapshot(saved)
    counted = [key for key in found if key in counts]
    for key in counted:
        if len(found[key]["writes"]) < counts[key][0]:
            return key
    # With no snapshot a history starts at step -1, so a shorter count suggests that one is lost.
    step = saved.metadata.get("step", -1)
    unseeded = [key for key in counted if "seed" not in found[key] and counts[key][1] <= step]
    return unseeded[0] if unseeded and not await _has_its_start(saver, saved) else None


async def _has_its_start(saver: BaseCheckpointSaver[Any], saved: CheckpointTuple | None) -> bool:
    while saved and saved.parent_config:
        saved = await either(saver, "get_tuple", saved.parent_config)
    return saved is not None and saved.metadata.get("step", -1) <= 0
