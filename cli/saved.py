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

from mullover.cli import databases
from mullover.cli.record import Record
from mullover.evals.home import home
from mullover.graphs.catalog import build
from mullover.state.contract import no_usage

_RUNS = ("mullover-runs",)


def thread(run_id: str) -> RunnableConfig:
    return {"configurable": {"thread_id": run_id}}


class Saved:
    def __init__(self, database: databases.Database) -> None:
        self._database = database
        self.checkpointer: BaseCheckpointSaver[Any] = database.checkpointer
        self.store: BaseStore = database.store

    def put(self, record: Record) -> None:
        self.store.put(_RUNS, record.id, record.model_dump(), index=False)

    def record(self, run_id: str) -> Record:
        if not (item := self.store.get(_RUNS, run_id, refresh_ttl=False)):
            raise ValueError(f"There is no saved run {run_id!r}; `mullover runs` lists them.")
        return _read(run_id, item.value)

    def records(self) -> list[Record]:
        """Newest first."""
        items = self.store.search(_RUNS, limit=2**31, refresh_ttl=False)
        return sorted((_read(i.key, i.value) for i in items), key=lambda record: -record.started)

    def last_checkpoint(self, run_id: str) -> str | None:
        last = self.checkpointer.get(thread(run_id))
        return last["id"] if last else None

    def result(self, run_id: str) -> dict[str, Any]:
        """The result, or the state so far, as plain JSON, with `run_id`, `task`, `pattern` and
        `model`. A paused run has its requests under `__interrupt__`."""
        record = self.record(run_id)
        # The state's shape does not depend on the model or the tools, so neither is loaded.
        shape = {"tools": [], "review_plan": record.recipe.review_plan}
        graph = build(record.pattern, checkpointer=self.checkpointer, **shape)
        try:
            state = graph.get_state(thread(run_id))
        except (ValueError, NotImplementedError) as error:  # As the deserializer fails.
            raise databases.StorageError(f"Run {run_id} is damaged: {error}") from error
        result: dict[str, Any] = {"answer": "", "status": "running", "reason": "", "steps": []}
        result |= {"usage": no_usage(), "messages": [], "output": None}
        # Until `begin` has run, the thread holds nothing, or the result of the task before.
        is_new = state.config["configurable"].get("checkpoint_id") != record.after
        if is_new and not {START, "begin"} & set(state.next):
            result |= {k: v for k, v in state.values.items() if k in graph.output_channels}
        elif record.ended:
            raise databases.StorageError(f"The checkpoints of run {run_id} are missing.")
        result["messages"] = convert_to_openai_messages(result["messages"])
        if requests := {pause.id: pause.value for pause in state.interrupts}:
            result["__interrupt__"] = list(requests.values())
        return result | {"run_id": run_id} | record.model_dump(include={"task", "pattern", "model"})

    @contextmanager
    def claim(self, run_id: str) -> Iterator[Record]:
        """Keep every other command off this run."""
        self.record(run_id)  # Only a real id may name a lock.
        with self._database.lock(run_id, seconds=1) as held:  # Outwaits an `is_claimed`.
            if not held:
                raise ValueError(f"Run {run_id} is in use: another command is running it.")
            yield self.record(run_id)

    def is_claimed(self, run_id: str) -> bool:
        with self._database.try_lock(run_id) as held:
            return not held

    def delete(self, run_id: str) -> None:
        with self.claim(run_id):
            # The record first: without its checkpoints, it could be resumed from the start.
            self.store.delete(_RUNS, run_id)
            self.checkpointer.delete_thread(run_id)

    def freeze(self) -> None:
        """Save no more, ever: what an exit does to work under way is not that work's result."""
        self._database.checkpointer.lock.acquire(timeout=1)


@contextmanager
def open_saved(database: str | None = None) -> Iterator[Saved]:
    """PostgreSQL at `database` or MULLOVER_DATABASE, else SQLite under MULLOVER_HOME. Inside,
    a database's error becomes a ValueError that says what to do."""
    url = database or os.environ.get("MULLOVER_DATABASE")
    with databases.postgres(url) if url else databases.sqlite(home()) as opened:
        yield Saved(opened)


def _read(run_id: str, value: dict[str, Any]) -> Record:
    try:
        return Record.model_validate(value)
    except ValidationError as error:
        raise databases.StorageError(f"The record of run {run_id} is damaged.") from error
