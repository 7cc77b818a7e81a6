"""What a caller is shown of the state: whole results for references, and a pause's progress."""

from collections import ChainMap
from collections.abc import Mapping
from typing import Any

from mullover.runtime.context.results import restored
from mullover.runtime.durability.paused import with_progress
from mullover.runtime.running.node_run import Enclosing
from mullover.runtime.running.session import Session


class Chunks:
    def __init__(
        self, session: Session, enclosing: Enclosing | None, keys: list[str], kwargs: dict[str, Any]
    ) -> None:
        """`keys` may hold references. `kwargs` are the stream's, to which it adds what it needs."""
        self._session, self._enclosing = session, enclosing
        self._keys = [] if enclosing and enclosing.direct else keys
        wanted = kwargs.get("output_keys")
        self._sole = isinstance(wanted, str) and wanted in self._keys  # A chunk is its value.
        self._borrows = bool(self._keys) and isinstance(wanted, list) and "results" not in wanted
        if self._borrows:
            kwargs["output_keys"] = [*kwargs["output_keys"], "results"]

    def shown(self, chunk: Any) -> Any:
        """`chunk` may be of any stream mode and version."""
        if not (self._keys or self._session.paused):
            return chunk
        if isinstance(chunk, tuple) and not (isinstance(chunk[0], tuple) and chunk[0]):
            return (*chunk[:-1], self.shown(chunk[-1]))
        if type(chunk) is not dict:
            return chunk
        if self._sole and self._session.superstep:
            return restored(chunk, self._session.superstep.results.all)
        if chunk.get("type") in ("values", "updates") and "data" in chunk:
            return chunk if chunk.get("ns") else {**chunk, "data": self.shown(chunk["data"])}
        if not chunk.keys() & {"messages", "status", "results"}:  # Updates, by node.
            return {k: self._whole(v) if type(v) is dict else v for k, v in chunk.items()}
        # A nested graph's progress is its caller's to show.
        paused = [] if self._enclosing or "steps" not in chunk else self._session.paused
        return self._whole(with_progress(chunk, paused) if paused else chunk)

    def _whole(self, values: dict[str, Any]) -> dict[str, Any]:
        results: Any = values.get("results") or {}
        if self._enclosing:
            results = self._enclosing.run.results.all
        elif self._session.superstep:
            results = ChainMap(results, self._session.superstep.results.all)
        values = with_results(values, self._keys, results)
        return {k: v for k, v in values.items() if k != "results"} if self._borrows else values


def with_results(
    values: dict[str, Any], keys: list[str], results: Mapping[str, Any]
) -> dict[str, Any]:
    found = [key for key in keys if key in values] if results else []
    return values | {key: restored(values[key], results) for key in found} if found else values
