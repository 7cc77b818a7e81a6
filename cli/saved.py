"""Saved runs. Importing this imports LangGraph."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from langchain_core.messages import convert_to_openai_messages
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.graph import START
from langgraph.store.base import BaseStore
from pydantic import ValidationError

from mullover.cli.interrupts import as_request
from mullover.cli.saved_run import SavedRun
from mullover.parsing.text import storable
from mullover.runtime.context.memory import SOLE_USER
from mullover.runtime.durability import databases
from mullover.runtime.graph.compiled import CompiledPattern
from mullover.state.contract import no_usage
from mullover.state.settings import SHARED
from mullover.tools.home import home

_RUNS = ("mullover-runs",)


def thread(run_id: str) -> RunnableConfig:
    return {"configurable": {"thread_id": run_id, SOLE_USER: SHARED}}


class SavedRuns:
    def __init__(self, database: databases.Database) -> None:
        self._database = database
        self.checkpointer: BaseCheckpointSaver[Any] = database.checkpointer
        self.store: BaseStore = database.store

    def put(self, run: SavedRun) -> None:
        self.store.put(_RUNS, run.id, storable(run.model_dump()), index=False)

    def has(self, run_id: str) -> bool:
        return self.store.get(_RUNS, run_id, refresh_ttl=False) is not None

    def get(self, run_id: str) -> SavedRun:
        if not (item := self.store.get(_RUNS, run_id, refresh_ttl=False)):
            raise ValueError(f"There is no saved run {run_id!r}; `mullover runs` lists them.")
        return _read(run_id, item.value)

    def all(self) -> list[SavedRun]:
        """Newest first."""
        items = self.store.search(_RUNS, limit=2**31, refresh_ttl=False)
        return sorted((_read(i.key, i.value) for i in items), key=lambda run: -run.started)

    def attach(self, graph: CompiledPattern) -> CompiledPattern:
        """A copy of `graph` that saves here. A store of its own stays: it may hold its data."""
        store = self.store if graph.store is None else graph.store
        return graph.copy({"checkpointer": self.checkpointer, "store": store})

    def last_checkpoint(self, run_id: str) -> str | None:
        last = self.checkpointer.get(thread(run_id))
        return last["id"] if last else None

    def result(
        self, run_id: str, graph: CompiledPattern | None = None, *, as_json: bool = True
    ) -> dict[str, Any]:
        """The result, or the state so far, as plain JSON, with `run_id`, `task`, `pattern` and
        `model`. A paused run has its requests under `__interrupt__`. Without `as_json`, the
        messages keep their ids and metadata."""
        run = self.get(run_id)
        graph = graph or self.attach(run.graph_to_read())
        try:
            state = graph.get_state(thread(run_id))
        except (ValueError, NotImplementedError) as error:  # As the deserializer fails.
            raise databases.StorageError(f"Run {run_id} is damaged: {error}") from error
        result: dict[str, Any] = {
            "answer": "",
            "status": "running",
            "reason": "",
            "checked": False,
            "confidence": None,
            "steps": [],
            "usage": no_usage(),
            "messages": [],
            "output": None,
        }
        # Until `begin` has run, the thread holds nothing, or the result of the task before.
        is_new = state.config["configurable"].get("checkpoint_id") != run.after
        if is_new and not {START, "begin"} & set(state.next):
            result |= {k: v for k, v in state.values.items() if k in graph.output_channels}
        elif run.ended:
            raise databases.StorageError(f"The checkpoints of run {run_id} are missing.")
        if as_json:
            result["messages"] = convert_to_openai_messages(result["messages"])
        if requests := {pause.id: as_request(pause.id, pause.value) for pause in state.interrupts}:
            result["__interrupt__"] = list(requests.values())
        return result | {"run_id": run_id} | run.model_dump(include={"task", "pattern", "model"})

    @contextmanager
    def claim(self, run_id: str) -> Iterator[SavedRun]:
        """Keep every other command off this run."""
        self.get(run_id)  # Only a real id may name a lock.
        with self._database.lock(run_id, seconds=1) as held:  # Outwaits an `is_claimed`.
            if not held:
                raise ValueError(f"Run {run_id} is in use: another command is running it.")
            yield self.get(run_id)

    def is_claimed(self, run_id: str) -> bool:
        with self._database.try_lock(run_id) as held:
            return not held

    def delete(self, run_id: str) -> None:
        with self.claim(run_id):
            # The entry first: without its checkpoints, it could be resumed from the start.
            self.store.delete(_RUNS, run_id)
            self.checkpointer.delete_thread(run_id)

    def freeze(self) -> None:
        """Save no more, ever: what an exit does to work under way is not that work's result."""
        self._database.checkpointer.lock.acquire(timeout=1)


@contextmanager
def open_saved(database: str | None = None) -> Iterator[SavedRuns]:
    """PostgreSQL at `database` or MULLOVER_DATABASE, else SQLite under MULLOVER_HOME. Inside,
    a database's error becomes a ValueError that says what to do."""
    url = database or os.environ.get("MULLOVER_DATABASE")
    with databases.postgres(url) if url else databases.sqlite(home()) as opened:
        yield SavedRuns(opened)


def _read(run_id: str, value: dict[str, Any]) -> SavedRun:
    try:
        return SavedRun.model_validate(value)
    except ValidationError as error:
        raise databases.StorageError(f"The entry of run {run_id} is damaged.") from error
