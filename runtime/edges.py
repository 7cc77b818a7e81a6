"""Conditional edges that go to the end once a node has ended the run."""

import inspect
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, Literal, get_args, get_origin

from langchain_core.runnables import Runnable, RunnableConfig
from langgraph.graph import END

from mullover.runtime.concurrency import call, run_blocking

PathMap = Mapping[Any, str] | Sequence[str] | None


class Router(Runnable[Mapping[str, Any], Any]):
    """Unlike a plain function, it costs no thread under `ainvoke`."""

    def __init__(self, source: str, path: Callable[[Any], Any]) -> None:
        name = getattr(path, "__name__", "")
        self._path, self.name = path, name if name.isidentifier() else f"after_{source}"

    def invoke(
        self, input: Mapping[str, Any], config: RunnableConfig | None = None, **kwargs: Any
    ) -> Any:
        return run_blocking(call(self._path, input)) if input["status"] == "running" else END

    async def ainvoke(
        self, input: Mapping[str, Any], config: RunnableConfig | None = None, **kwargs: Any
    ) -> Any:
        target = self._path(input) if input["status"] == "running" else END
        return await target if inspect.isawaitable(target) else target


def targets(path: Callable[[Any], Any], path_map: PathMap) -> dict[Hashable, str] | None:
    """Where the edge may lead, by `path_map` or else by a `Literal` that `path` returns."""
    hint = getattr(path, "__annotations__", {}).get("return")
    if path_map is None and get_origin(hint) is Literal:
        path_map = get_args(hint)
    if path_map is None:
        return None
    listed = path_map if isinstance(path_map, Mapping) else {name: name for name in path_map}
    return {**listed, END: END}
