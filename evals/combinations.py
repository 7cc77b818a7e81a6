"""The graph of a spec with `vote` or `cascade` in it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from langchain_core.language_models import BaseChatModel

from mullover.evals.setting_values import read_values
from mullover.evals.specs import Part
from mullover.graphs.builders import Builder, settings_class
from mullover.graphs.cascade import cascade
from mullover.graphs.vote import vote
from mullover.models.providers import load_model
from mullover.runtime.graph.compiled import CompiledPattern, examples_of
from mullover.runtime.graph.internals import LEARNED
from mullover.runtime.graph.names import check_roles
from mullover.runtime.model_calls.model import ModelLike
from mullover.runtime.nesting.judging import Judge
from mullover.runtime.tool_calls.toolbox import ToolLike
from mullover.state.settings import Settings

_COMBINERS: dict[str, Callable[..., CompiledPattern]] = {"vote": vote, "cascade": cascade}
_OF_THE_WHOLE = ("once", "approve")  # They reach nested graphs from the outermost one.


def builder_of(part: Part) -> Builder:
    """The values of `part` itself are the run's, and are left to the caller."""
    return Combination(part) if part.parts else Builder(part.name)


class Combination(Builder):
    def __init__(self, root: Part) -> None:
        self._root = replace(root, values={})
        self.name, self.compiled, inner = str(self._root), False, list(root.inner())
        self._builders = {
            part.name: Builder(part.name, _COMBINERS.get(part.name)) for part in (root, *inner)
        }
        self.built_in = all(builder.built_in for builder in self._builders.values())
        self.models: dict[str, BaseChatModel | str] = {
            spec: spec for part in inner if (spec := part.values.get("model"))
        }
        files = (part.values["learned"] for part in inner if "learned" in part.values)
        self.learned = {file: examples_of(file) for file in files}
        self.judges = frozenset(part.values["judge"] for part in inner if "judge" in part.values)
        self.model_is_default = False  # If so, a user's graph that has a model keeps it.
        self._keys = {key for part in inner for key in part.values}

    def takes(self, keyword: str) -> bool:
        return keyword == "model" or any(b.takes(keyword) for b in self._builders.values())

    @property
    def takes_judge(self) -> bool:
        return self._builders[self._root.name].takes("judge")

    @property
    def needs_model(self) -> bool:
        def needs(part: Part) -> bool:
            if "model" in part.values:
                return False
            return (
                any(map(needs, part.parts)) if part.parts else self._builders[part.name].needs_model
            )

        return needs(self._root)

    def load_models(self) -> None:
        self.models = {spec: load_model(spec) for spec in self.models}

    def context(self, settings: Mapping[str, Any]) -> dict[str, Any]:
        return {name: value for name, value in settings.items() if name not in self._keys}

    def equipped(
        self, more: Sequence[ToolLike], model: ModelLike, **options: Any
    ) -> CompiledPattern:
        return self.build(model, more=more, **options)

    def build(self, model: ModelLike = None, **options: Any) -> CompiledPattern:
        """`shared` are the run's settings. With `judges`, by name, a part gets only the judge
        that it names, and `judge` is for the outermost one."""
        shared = {k: v for k, v in options.pop("shared", {}).items() if k in self._keys}
        judges: Mapping[str, Judge | None] | None = options.pop("judges", None)
        added = options.pop("more", ())
        outermost = {name: options.pop(name) for name in _OF_THE_WHOLE if name in options}
        own = options.pop("settings", None)  # A subclass, whose fields tools may read.
        if own or shared:
            outermost["settings"] = (own or Settings()).model_copy(update=shared)
        if judges is not None:
            outermost["judge"] = options.pop("judge", None)

        def graph(part: Part, named: ModelLike, **given: Any) -> CompiledPattern:
            builder, values = self._builders[part.name], dict(part.values)
            if (file := values.pop("learned", None)) is not None:
                without = graph(replace(part, values=values), named, **given)
                return without.with_config(configurable={LEARNED: self.learned[file]})
            named = self.models[values.pop("model")] if "model" in values else named
            if name := values.pop("judge", ""):
                if judges is None:
                    raise ValueError("judge= is for compare: give a run its judge with --judge.")
                builder.check_judge(name)
                given["judge"] = judges[name]
            graphs = [graph(inner, named) for inner in part.parts]

            def built(**more: Any) -> CompiledPattern:
                keywords = options | given | more
                if graphs:
                    return builder.build(graphs=graphs, **keywords)
                if named is None and self.model_is_default and not builder.needs_model:
                    as_written = builder.equipped(added, None, **keywords)
                    if not as_written.uses_default_model:
                        return as_written
                return builder.equipped(added, model if named is None else named, **keywords)

            if not values:
                return built()
            if not builder.takes("settings"):
                raise ValueError(
                    f"To give {part.name} settings as a part, name a function that takes "
                    "`settings` and returns the graph."
                )
            schema = settings_class(plain := built()) or Settings
            checked = read_values(schema, values)
            check_roles(plain.builder.options, checked.get("prompts") or ())
            return built(settings=schema(**checked))

        return graph(self._root, None, **outermost)
