"""How a run starts on its thread: it waits for its turn, and its input may then be out of date."""

from collections.abc import Mapping
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import CheckpointTuple
from langgraph.types import Command

from mullover.runtime.concurrency.modes import call, either
from mullover.runtime.durability.turns import Turn, mark
from mullover.runtime.graph import internals
from mullover.runtime.running.session import Session
from mullover.state.turns import WITHDRAWN


class Resume:
    """The turn of one `stream` of the outermost graph. Any other `stream` passes through."""

    def __init__(self, checkpointer: Any, session: Session, keys: Mapping[str, Any]) -> None:
        self._session, self._keys = session, keys
        self._saver = internals.checkpointer(keys, checkpointer) if session.outermost else None
        self._answered_outside = False
        self.turn: Turn | None = None
        if self._saver and "thread_id" in keys:
            namespace = keys.get("checkpoint_ns") or ""
            self.turn = Turn(self._saver, str(keys["thread_id"]), namespace, session)

    async def start(self, graph: Any, input: Any, config: RunnableConfig) -> Any:
        """Wait for the run's turn, and return `input` as it then applies."""
        keys, session, turn = self._keys, self._session, self.turn
        if not turn:
            return input
        if keys.get("checkpoint_ns"):  # Ours is a node of another graph.
            if internals.is_resuming(keys):
                session.sole_answer = internals.enclosing_sole_answer(keys)
                self._answered_outside = bool(session.sole_answer)
            if await turn.take() and not turn.relieved:
                session.sole_answer = []
            return input
        if input is not None and not isinstance(input, Command):  # A new message.
            await turn.take()
            return input
        # An answer by id cannot reach another pause, which spares a load of the whole journal.
        exact = input and internals.is_by_id(input.resume) and not keys.get("checkpoint_id")
        before = None if exact else await turn.latest()
        await turn.take()
        saved = await turn.latest()
        input = self._resumed(input, saved if exact or turn.relieved else before, saved)
        if saved and isinstance(input, Command) and input.resume is not None:
            await self._check_not_withdrawn(graph, input.resume, saved)
            if session.goes_back:
                place = {**saved.config["configurable"], "checkpoint_id": keys["checkpoint_id"]}
                writes = internals.snapshot_writes(place, ("once", "results", "compaction"))
                await either(self._saver, "put_writes", *writes)
        internals.load_ahead(config["configurable"], saved)
        return input

    async def _check_not_withdrawn(self, graph: Any, answer: Any, saved: CheckpointTuple) -> None:
        waiting = internals.interrupt_ids(saved)
        ids = set(answer) if internals.is_by_id(answer) else waiting
        if self._session.goes_back and not internals.is_by_id(answer):
            place = {**saved.config["configurable"], "checkpoint_id": self._keys["checkpoint_id"]}
            asked = await either(self._saver, "get_tuple", {"configurable": place})
            ids = internals.interrupt_ids(asked) if asked else set()
        if ids and ids <= waiting:
            return
        values = (await either(graph, "get_state", saved.config)).values
        messages = values.get("messages", [])[0 if ids else values.get("asked_at", 0) :]
        withdrawn = {id_ for m in messages for id_ in m.response_metadata.get(WITHDRAWN, ())}
        if withdrawn & ids if ids else withdrawn:
            raise ValueError(
                "This answer is stale: a later message on the thread withdrew its request, so "
                "nothing was run. Send a new message to ask for it again."
            )

    def _resumed(
        self, input: Any, before: CheckpointTuple | None, saved: CheckpointTuple | None
    ) -> Any:
        """`before` is how the thread stood when `input` arrived, and `saved` how it stands now."""
        answer = input.resume if isinstance(input, Command) else None
        asked = self._keys.get("checkpoint_id")
        if not saved and answer is not None:
            raise ValueError(
                f"Thread {self._keys['thread_id']!r} has no checkpoint to resume: the id is wrong, "
                "or the thread was deleted or has expired."
            )
        latest = before and before.checkpoint["id"]
        self._session.goes_back = answer is not None and asked not in (None, latest)
        if mark(before) == mark(saved) or self._session.goes_back:
            return input
        if asked:
            raise ValueError(
                "Another call has just resumed this checkpoint: read the thread's state again."
            )
        if answer is None or internals.is_by_id(answer):
            return input
        if not (before and internals.interrupt_ids(before) and _origin(before) == _origin(saved)):
            raise ValueError(
                "This answer is stale: another call has just gone on with the thread. Read the "
                "thread's state again."
            )
        self._session.sole_answer = []  # Its interrupt is answered, and the next is another.
        return None

    async def end(self) -> None:
        self._session.holds.release()
        try:
            if self._answered_outside and self._session.paused:
                await either(self._saver, "put_writes", *internals.sole_answer_erasure(self._keys))
        finally:
            try:
                if self.turn:
                    await self.turn.end()
            finally:
                await self._close()

    async def _close(self) -> None:
        try:
            if self._session.resources.used:
                await call(self._session.resources.close)
        finally:
            if self._session.outermost and self._session.connections.used:
                await call(self._session.connections.end)


def _origin(saved: CheckpointTuple | None) -> Any:
    return saved and saved.checkpoint["channel_values"].get("origin")
