"""What is saved of a run besides its checkpoints: enough to build its graph again."""

import os
import secrets
import time
from collections import Counter
from collections.abc import Mapping
from contextlib import chdir
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field

from mullover.cli.environment import load_env
from mullover.cli.options import flag, resolve
from mullover.cli.process import stdout_to_stderr
from mullover.cli.terminal import one_line, tell
from mullover.evals.combinations import Combination, builder_of
from mullover.evals.setting_values import read_values
from mullover.evals.specs import read_spec
from mullover.graphs.builders import Builder, settings_class
from mullover.graphs.catalog import BUILDERS
from mullover.models.providers import PROVIDERS, default_spec, is_small, load_model, split_spec
from mullover.parsing.text import plain
from mullover.runtime.graph.compiled import CompiledPattern
from mullover.runtime.graph.names import check_roles
from mullover.runtime.running.settings import saveable
from mullover.state.roles import ROLES
from mullover.state.settings import Settings

_ABOUT_TOOLS = ("tool", "mcp", "read_only", "idempotent", "workspace", "sqlite", "write")


class GraphOptions(BaseModel):
    """The options that shape a graph. They name things and hold no content, so no key either."""

    tool: list[str] = []
    mcp: str | None = None
    read_only: list[str] = []
    idempotent: list[str] = []
    workspace: str | None = None
    sqlite: str | None = None
    write: bool = False
    judge: str | None = None
    problem: str | None = None
    approve: list[str] = []
    once: list[str] = []
    review_plan: bool = False
    protocol: str | None = None
    refine: bool = False
    learned: str | None = None

    def check(self, builder: Builder) -> None:
        for name in self.model_dump(exclude_defaults=True, exclude={"learned"}):
            keyword = "tools" if name in _ABOUT_TOOLS else name
            if builder.takes(keyword):
                continue
            others = ", ".join(other for other in BUILDERS if Builder(other).takes(keyword))
            advice = f"name a function that takes `{keyword}` and returns the graph"
            advice = f"these do: {others}" if builder.built_in else advice
            raise ValueError(f"The pattern {builder.name} takes no {flag(name)}; {advice}.")

    def from_here(self) -> "GraphOptions":
        """With whole paths, so that a resume elsewhere never writes to another folder."""
        paths = self.model_dump(include={"workspace", "sqlite", "learned"}, exclude_none=True)
        return self.model_copy(
            update={name: str(Path(path).expanduser().absolute()) for name, path in paths.items()}
        )

    def extended(self, more: "GraphOptions") -> "GraphOptions":
        """Lists add up, so that a follow-up never drops a tool's `approve` by naming another."""
        own, changes = self.model_dump(), more.model_dump(exclude_defaults=True)
        for name, value in changes.items():
            own[name] = list(dict.fromkeys(own[name] + value)) if isinstance(value, list) else value
        options = GraphOptions(**own)
        if options.mcp and (more.read_only or more.idempotent):
            # Only the servers know their tools, and a wrong name that is saved would stay for good.
            with stdout_to_stderr(), options.keywords()["tools"][-1].connect():
                pass
        return options

    def keywords(self) -> dict[str, Any]:
        named = {*_ABOUT_TOOLS, "judge", "problem", "learned"}
        as_given = self.model_dump(exclude_defaults=True, exclude=named)
        return as_given | resolve(
            self.tool,
            self.mcp,
            self.judge,
            self.problem,
            self.read_only,
            self.idempotent,
            self.workspace,
            self.sqlite,
            self.write,
        )


def default_pattern(model: str | None, options: GraphOptions | None = None) -> str:
    """A small model does best with `auto`, which has no `protocol`."""
    small = is_small(model or default_spec())
    return "auto" if small and not (options and options.protocol) else "react"


def _url_variable(spec: str) -> str | None:
    provider = split_spec(spec)[0]
    prefix = PROVIDERS[provider].prefix if provider in PROVIDERS else provider.upper()
    name = provider != "local" and f"{prefix}_BASE_URL"
    return name if name and os.environ.get(name) else None


class SavedRun(BaseModel, validate_by_name=True, serialize_by_alias=True):
    id: str = Field(default_factory=lambda: secrets.token_hex(4))  # Its thread's id too.
    started: float = Field(default_factory=time.time)
    task: str
    pattern: str
    model: str | None = None  # None while the pattern uses a model of its own.
    url_variable: str | None = None  # The variable that said where the model is served.
    model_is_default: bool = False  # Nobody named it, so it replaces no part's own model.
    part_url_variables: list[str] = []  # The same, for the models that its parts name.
    folder: str  # Where the command was given: paths and modules are relative to it.
    options: GraphOptions = Field(  # Stored under its first name.
        default=GraphOptions(), validation_alias="recipe", serialization_alias="recipe"
    )
    settings: dict[str, Any] = {}
    status: str = "running"  # Or "paused", or how it ended.
    asked: list[str] = []  # The ids of the requests of its last pause.
    after: str | None = None  # For a follow-up, the thread's last checkpoint before it.
    spent: dict[str, Any] = {}  # The usage of the thread's earlier tasks.

    @property
    def ended(self) -> bool:
        return self.status not in ("running", "paused")

    @property
    def may_ask(self) -> bool:
        """Whether it is set up to ask a person. A user's own pattern may do so anywhere."""
        part, given = read_spec(self.pattern), self.options
        own = not all(each.parts or each.name in BUILDERS for each in (part, *part.inner()))
        return bool(own or given.approve or given.review_plan or "ask_user" in given.tool)

    def spent_with(self, usage: Mapping[str, Any]) -> dict[str, Any]:
        """The totals of the earlier tasks and of `usage`. One unknown cost makes theirs unknown."""
        both = [usage, self.spent] if self.spent else [usage]
        counts = ("model_calls", "input_tokens", "output_tokens", "cached_tokens", "seconds")
        costs = [each.get("cost") if each["model_calls"] else 0 for each in both]
        return {key: sum(each.get(key, 0) for each in both) for key in counts} | {
            "cost": None if None in costs else sum(filter(None, costs)),
            "tool_calls": dict(sum((Counter(each["tool_calls"]) for each in both), Counter())),
        }

    def enter_folder(self) -> None:
        """Go where the run was started, unless that is gone or on another machine."""
        if Path(self.folder).is_dir():
            os.chdir(self.folder)
            load_env()

    def use_model(self, spec: str, *, default: bool = False) -> None:
        self.model, self.url_variable = spec, _url_variable(spec)
        self.model_is_default = default

    def extend(self, options: GraphOptions, settings: dict[str, Any], model: str | None) -> None:
        """For a follow-up."""
        self.options = self.options.extended(options)
        self.settings |= settings
        if model:
            self.use_model(model)

    def take_spec(self, model: str | None) -> None:
        """For a new run. What its spec sets comes before `--model` and the other options."""
        part = read_spec(self.pattern)
        values = dict(part.values)
        if "judge" in values:
            raise ValueError("judge= is for compare: give a run its judge with --judge.")
        if model := values.pop("model", model):
            self.use_model(model)
        if "learned" in values:
            self.options = self.options.model_copy(
                update={"learned": values.pop("learned")}
            ).from_here()
        self.settings |= values
        models = (inner.values["model"] for inner in part.inner() if "model" in inner.values)
        self.part_url_variables = list(filter(None, map(_url_variable, models)))

    def context(self) -> dict[str, Any]:
        part = read_spec(self.pattern)
        return builder_of(part).context(self.settings) if part.parts else self.settings

    def graph(self, loaded: Mapping[str, Any] | None = None) -> CompiledPattern:
        """Loads the model now, so that its notice and progress bars precede the live display.
        Also checks the settings, which only the graph knows. `loaded` are the options' keywords,
        for graphs that are to share their tools."""
        for name in (self.url_variable, *self.part_url_variables):
            if name and not os.environ.get(name):
                raise ValueError(f"This run's model is served at {name}: set that again.")
        builder = builder_of(read_spec(self.pattern))
        self.options.check(builder)
        keywords = self.options.keywords() if loaded is None else dict(loaded)
        if self.model is None and builder.needs_model:
            self.use_model(default_spec(), default=True)
        if isinstance(builder, Combination):
            builder.load_models()
            builder.model_is_default = self.model_is_default
            keywords["shared"] = read_values(Settings, self.settings)
        problem = keywords.get("problem")
        unused = problem and problem.propose and problem.score
        # A compiled graph loads its model at the first call: it may never make one.
        lazy = not self.model or unused or not builder.takes("model")
        graph = builder.build(self.model if lazy else load_model(self.model), **keywords)
        if self.model is None and not isinstance(builder, Combination) and graph.uses_default_model:
            self.use_model(default_spec())  # So that a resume finds the same one.
            return self.graph(loaded)
        schema = settings_class(graph) or Settings
        values = read_values(schema, self.settings)
        if unsaved := sorted(values.keys() - saveable(schema, values).keys()):
            raise ValueError(f"{unsaved[0]} is a secret or not JSON, so --set cannot save it.")
        check_roles(graph.builder.options, roles := values.get("prompts") or ())
        if builder.built_in and (unknown := sorted(set(roles) - ROLES)):
            known = ", ".join(sorted(ROLES))
            raise ValueError(f"--prompts: there is no role {unknown[0]!r}; there are {known}.")
        self.settings = plain(values)
        return graph.with_learned(self.options.learned) if self.options.learned else graph

    def graph_to_read(self) -> CompiledPattern:
        """A graph that can read the run's checkpoints. It loads no model."""
        part = read_spec(self.pattern)
        if all(each.parts or each.name in BUILDERS for each in (part, *part.inner())):
            # Their state does not depend on their tools.
            return builder_of(part).build(review_plan=self.options.review_plan)
        with chdir("."), stdout_to_stderr():
            self.enter_folder()
            try:
                return builder_of(part).build(self.model, **self.options.keywords())
            except ValueError as error:
                if not self.ended:  # Its builder may need the model itself, not only its name.
                    return self.graph()
                tell(one_line(f"Reading only the result that all patterns share. {error}"))
                return Builder("direct").build()
