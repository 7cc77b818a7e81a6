"""What is being compared: `[LABEL=]PATTERN[,key=value...]`, or the user's own graph."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from langchain_core.runnables import Runnable

from mullover.evals.combinations import Combination, builder_of
from mullover.evals.graders import NOT_THE_LAST, Grader, for_pattern
from mullover.evals.setting_values import read_values
from mullover.evals.setups import Equipment
from mullover.evals.specs import read_labelled
from mullover.evals.task_files.tasks import Task
from mullover.graphs.builders import Builder, settings_class
from mullover.graphs.judges import match_judge
from mullover.models.providers import load_model
from mullover.runtime.graph.compiled import (
    CompiledPattern,
    examples_of,
    takes_tools,
    with_any_tools,
)
from mullover.runtime.graph.internals import LEARNED, PRACTICE
from mullover.runtime.graph.names import check_roles
from mullover.runtime.graph.options import Subgraph
from mullover.runtime.model_calls.model import ModelLike
from mullover.runtime.running.settings import has_own_fields
from mullover.state.contract import Verdict
from mullover.state.learned import LearnedExample
from mullover.state.settings import Settings, chosen

Patterns = Iterable[str] | Mapping[str, str | Subgraph | Callable[..., CompiledPattern]]


@dataclass(frozen=True)
class Candidate:
    label: str
    pattern: Builder | Subgraph
    settings: dict[str, Any] = field(default_factory=dict)
    model: ModelLike = None
    options: dict[str, Any] = field(default_factory=dict)  # The builder's other keywords.
    judged_by: str = ""  # "expected" or "grader", if the pattern may ask whether it is right.
    schema: type[Settings] = Settings
    takes_tools: bool = False  # Whether those of `setup` reach it.
    learned: list[LearnedExample] | None = None
    practice: int = 0  # The round of `learn`, from 1.

    @property
    def built_in(self) -> Builder | None:
        """Its builder, if none of its parts is the user's own."""
        return self.pattern if isinstance(self.pattern, Builder) and self.pattern.built_in else None

    @property
    def judges(self) -> set[str]:
        """The judges that it or its parts may ask."""
        of_parts = self.pattern.judges if isinstance(self.pattern, Builder) else ()
        return {self.judged_by, *of_parts} - {""}

    @property
    def context(self) -> dict[str, Any]:
        named = self.pattern
        return named.context(self.settings) if isinstance(named, Builder) else self.settings

    def graph(self, task: Task, grader: Grader | None, equipment: Equipment) -> Subgraph:
        graph = self._graph(task, grader, equipment)
        keys: dict[str, Any] = {PRACTICE: self.practice} if self.practice else {}
        keys |= {} if self.learned is None else {LEARNED: self.learned}
        return graph.with_config(configurable=keys) if keys else graph

    def _graph(self, task: Task, grader: Grader | None, equipment: Equipment) -> Subgraph:
        if not isinstance(self.pattern, Builder):
            return with_any_tools(self.pattern, list(equipment.tools))
        judges = {
            "grader": for_pattern(grader, task, equipment),
            "expected": partial(_expected_judge, task),
        }
        options = self.options | {"judge": judges.get(self.judged_by)}
        if isinstance(self.pattern, Combination):
            options |= {"judges": judges, "shared": self.settings}
        return self.pattern.equipped(equipment.tools, self.model, **options)


def _expected_judge(known: Task, task: str, answer: str) -> Verdict:
    if known.is_earlier_turn(task):
        return NOT_THE_LAST
    return Verdict(1) if known.assess(answer) == "right" else Verdict(0, "The answer is wrong.")


def read_candidates(
    patterns: Patterns,
    model: ModelLike,
    options: dict[str, Any],
    settings: Settings | Mapping[str, Any],
    sample: Callable[[], Equipment] | None = None,
) -> list[Candidate]:
    """Each of `options` and of `settings` goes to the patterns that take it. `sample` makes tools
    like those of a run, for a builder that cannot do without them."""
    shared = chosen(settings) if isinstance(settings, Settings) else dict(settings)
    if isinstance(settings, Settings) and has_own_fields(type(settings)):
        options = options | {"settings": settings}  # For its own fields to reach the tools.
    model = shared.pop("model", None) or model
    given: Iterable[tuple[str, object]]
    if isinstance(patterns, Mapping):
        given = patterns.items()
    else:
        given = [("", spec) for spec in ([patterns] if isinstance(patterns, str) else patterns)]
    candidates: dict[str, Candidate] = {}
    for label, spec in given:
        if isinstance(spec, str):
            try:
                own_label, part = read_labelled(spec)
                name, builder = label or own_label or spec.strip(), builder_of(part)
                candidate = _built(name, builder, part.values, model, options, shared, sample)
            except ValueError as error:
                raise ValueError(f"In the pattern {spec!r:.300}: {error}") from None
        elif isinstance(spec, Runnable) and label:
            candidate = _with_settings(Candidate(label, spec), spec, shared, {})
        elif callable(spec) and label:
            candidate = _built(label, Builder.of(label, spec), {}, model, options, shared, sample)
        else:
            raise TypeError('Give patterns as ["direct", "cot"], or as {"label": spec or graph}.')
        if candidates.setdefault(candidate.label, candidate) is not candidate:
            raise ValueError(f"Two patterns are labelled {candidate.label!r}: use LABEL=PATTERN.")
    if not candidates:
        raise ValueError("Name at least one pattern to compare.")
    _check_used(list(candidates.values()), options, shared)
    return list(candidates.values())


def _built(
    label: str,
    builder: Builder,
    values: dict[str, str],
    model: ModelLike,
    options: dict[str, Any],
    shared: dict[str, Any],
    sample: Callable[[], Equipment] | None,
) -> Candidate:
    values = dict(values)
    options = {name: value for name, value in options.items() if builder.takes(name)}
    if not builder.built_in:
        options.pop("settings", None)  # It may have a Settings class of its own.
    model, judged_by = values.pop("model", model), values.pop("judge", "")
    if judged_by:
        builder.check_judge(judged_by)
    if isinstance(builder, Combination):
        builder.load_models()
        builder.model_is_default = model is None
    if not builder.built_in and isinstance(model, str | None) and (model or builder.needs_model):
        model = load_model(model)  # Before its builder is called, which may use it at once.
    learned = examples_of(values.pop("learned")) if "learned" in values else None
    candidate = Candidate(label, builder, {}, model, options, judged_by, learned=learned)
    build = partial(candidate.graph, Task("", "0"), match_judge(0))  # Only to learn its settings.
    try:
        graph = build(Equipment())
    except ValueError:  # Its `once` may name a tool that only `setup` makes.
        if sample is None or builder.built_in:
            raise
        graph = build(sample())
    return _with_settings(candidate, graph, shared, values)


def _with_settings(
    candidate: Candidate, graph: Subgraph, shared: dict[str, Any], own: dict[str, str]
) -> Candidate:
    schema = settings_class(graph) or Settings
    known = {name: value for name, value in shared.items() if name in schema.model_fields}
    values = read_values(schema, known | own)
    if isinstance(graph, CompiledPattern):  # Now, or every one of its runs would be an error.
        check_roles(graph.builder.options, values.get("prompts") or ())
    return replace(candidate, schema=schema, settings=values, takes_tools=takes_tools(graph))


def _check_used(
    candidates: list[Candidate], options: dict[str, Any], shared: dict[str, Any]
) -> None:
    for name in shared:
        if not any(name in candidate.settings for candidate in candidates):
            raise ValueError(f"None of the patterns has a setting {name!r}.")
    named = [c.pattern for c in candidates if isinstance(c.pattern, Builder)]
    if own := next((builder.name for builder in named if not builder.built_in), None):
        for name in ("tools", "problem"):
            if options[name] and not any(builder.takes(name) for builder in named):
                raise ValueError(
                    f"None of the patterns takes {name}. To give {own} {name}, name a function "
                    "with that keyword, which returns the graph."
                )
