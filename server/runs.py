"""Running a pattern for a token's owner."""

import uuid
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from mullover.runtime.graph.compiled import CompiledPattern
from mullover.server.errors import ApiError, explained
from mullover.state.contract import Step

OnStep = Callable[[Step], Awaitable[None]]


class Runs:
    def __init__(self, graphs: Mapping[str, CompiledPattern], max_runs: int) -> None:
        self.graphs = dict(graphs)
        self._max_runs, self._running = max_runs, 0

    async def answer(
        self, label: str, owner: str, task: str, on_step: OnStep | None = None
    ) -> dict[str, Any]:
        """The result of a run that ends `done`. Any other end, or a pause, raises ApiError."""
        result: dict[str, Any] = {}
        with self._slot():
            try:
                chunks = self.graphs[label].astream(
                    {"task": task},
                    {"configurable": {"thread_id": uuid.uuid4().hex}},
                    context={"namespace": f"user:{owner}"},
                    stream_mode=["custom", "values"],
                )
                async for mode, chunk in chunks:
                    if mode == "values":
                        result = chunk
                    elif on_step:
                        await on_step(chunk)
            except Exception as error:
                raise explained(error) from error
        if (status := result["status"]) != "done":
            raise ApiError(422, f"run_{status}", f"The run ended {status}: {result['reason']}")
        return result

    @contextmanager
    def _slot(self) -> Iterator[None]:
        if self._running >= self._max_runs:
            message = f"{self._max_runs} runs are under way, which is the limit (max_runs)."
            raise ApiError(429, "too_many_runs", message)
        self._running += 1
        try:
            yield
        finally:
            self._running -= 1
