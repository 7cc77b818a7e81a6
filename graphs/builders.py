"""The pattern that a name stands for: a built-in one, or `file.py:name` or `module:name`."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from mullover.graphs.catalog import BUILDERS
from mullover.runtime.graph.compiled import CompiledPattern, takes_tools
from mullover.runtime.graph.options import Subgraph
from mullover.runtime.model_calls.model import ModelLike
from mullover.runtime.tool_calls.toolbox import ToolLike
from mullover.state.settings import Settings
from mullover.tools.catalog import load_object


def settings_class(graph: Subgraph) -> type[Settings] | None:
    schema = getattr(graph, "context_schema", None)
    return schema if isinstance(schema, type) and issubclass(schema, Settings) else None


class Builder:
    """Builds a pattern's graph. Naming a user's pattern imports its module."""

    judges: frozenset[str] = frozenset()  # Those that its parts name.

    def __init__(self, name: str, built_in: Callable[..., CompiledPattern] | None = None) -> None:
        built_in = built_in or BUILDERS.get(name)
        self.name, self.built_in = name, built_in is not None
        if not self.built_in and ":" not in name:
            known = ", ".join([*BUILDERS, "vote(...)", "cascade(...)"])
            raise ValueError(f"There is no pattern {name!r}; there are {known}, or file.py:name.")
        self._target = built_in or load_object(name)
        self.compiled = not callable(self._target)
        if self.compiled:
            self._checked(self._target)
        self._parameters = {} if self.compiled else inspect.signature(self._target).parameters

    @classmethod
    def of(cls, name: str, function: Callable[..., CompiledPattern]) -> "Builder":
        """For a user's function that is at hand."""
        builder = cls(name, function)
        builder.built_in = False
        return builder

    def takes(self, keyword: str) -> bool:
        open_ended = any(p.kind is p.VAR_KEYWORD for p in self._parameters.values())
        return open_ended or keyword in self._parameters

    def needs(self, keyword: str) -> bool:
        parameter = self._parameters.get(keyword)
        return parameter is not None and parameter.default is parameter.empty

    @property
    def takes_judge(self) -> bool:
        """Itself, and not only in a part."""
        return self.takes("judge")

    def check_judge(self, name: str) -> None:
        if name not in ("expected", "grader"):
            raise ValueError(f"judge is `expected` or `grader`, not {name!r}.")
        if not self.takes_judge:
            raise ValueError(f"{self.name} takes no judge.")

    def context(self, settings: Mapping[str, Any]) -> dict[str, Any]:
        """The settings to run with. Any that would override a part's own are built in instead."""
        return dict(settings)

    @property
    def needs_model(self) -> bool:
        """If not, the pattern may have a model of its own, so the default one is not loaded."""
        return self.built_in or self.needs("model")

    def build(self, model: ModelLike = None, **options: Any) -> CompiledPattern:
        """An empty option leaves the builder's default alone; one that it lacks is left out."""
        graphs: Sequence[Subgraph] = options.pop("graphs", ())
        empty: dict[str, Any] = {"tools": [], "settings": None, "checkpointer": None, "store": None}
        offered = {**empty, "model": model, **options}
        given = {
            name: value
            for name, value in offered.items()
            if self.needs(name) or (self.takes(name) and value not in (None, [], ()))
        }
        try:
            graph = self._checked(self._target if self.compiled else self._target(*graphs, **given))
        except Exception as error:  # The user's builder may raise anything.
            if self.built_in or isinstance(error, ValueError):
                raise
            cause = f"{type(error).__name__}: {error}"
            raise ValueError(f"Cannot build {self.name}: {cause}") from error
        if model is None or "model" in given:
            return graph
        return graph.with_model(model)

    def equipped(
        self, more: Sequence[ToolLike], model: ModelLike, **options: Any
    ) -> CompiledPattern:
        """`build`, with `more` tools if the builder or its graph takes any."""
        if self.takes("tools"):
            return self.build(model, **options | {"tools": [*options.get("tools", ()), *more]})
        graph = self.build(model, **options)
        return graph.with_tools(more) if takes_tools(graph) and not self.built_in else graph

    def _checked(self, graph: object) -> CompiledPattern:
        if not isinstance(graph, CompiledPattern):
            raise ValueError(
                f"{self.name} gives a {type(graph).__name__}. A pattern is the graph that "
                "mullover.Pattern(...).compile() returns, or a function that returns one."
            )
        return graph
