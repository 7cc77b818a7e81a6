"""Edges that go to the end once a node has ended the run."""

import inspect
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, Literal, get_args, get_origin, get_type_hints

from langchain_core.runnables import Runnable, RunnableConfig
from langgraph.graph import END, StateGraph
from langgraph.types import Command

from mullover.runtime.concurrency.modes import call, run_blocking

PathMap = Mapping[Any, str] | Sequence[str] | None


class Router(Runnable[Mapping[str, Any], Any]):
    """Unlike a plain function, it costs no thread under `ainvoke`."""

    def __init__(self, unnamed: str, path: Callable[[Any], Any]) -> None:
        name = getattr(path, "__name__", "")
        self._path, self.name = path, name if name.isidentifier() else unnamed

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
    path_map = returned_names(path) if path_map is None else path_map
    if path_map is None:
        return None
    listed = path_map if isinstance(path_map, Mapping) else {name: name for name in path_map}
    return {**listed, END: END}


def returned_names(function: Callable[..., Any]) -> tuple[str, ...] | None:
    """The names in a return type of `Literal[...]` or `Command[Literal[...]]`."""
    try:
        hint = get_type_hints(function).get("return")
    except (NameError, TypeError):  # Hints that cannot be read leave only the drawing poorer.
        return None
    hint = get_args(hint)[0] if get_origin(hint) is Command else hint
    return get_args(hint) if get_origin(hint) is Literal else None


def add_edge(graph: StateGraph[Any, Any, Any, Any], source: str | list[str], target: str) -> None:
    """An edge that closes a loop is conditional, or a run that has ended would go round it."""
    edges = [*graph.edges, *((s, end) for starts, end in graph.waiting_edges for s in starts)]
    reached = {target}
    while more := {end for start, end in edges if start in reached} - reached:
        reached |= more
    if isinstance(source, str) and source in reached:
        router = Router(f"back_to_{target}", lambda state: target)
        graph.add_conditional_edges(source, router, [target, END])
    else:
        graph.add_edge(source, target)
