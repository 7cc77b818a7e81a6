"""Everything that a node needs besides its state: settings, budget, steps and history."""

import os
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any

from langchain_core.messages import BaseMessage, HumanMessage, SystemMessage
from langchain_core.runnables import RunnableConfig
from pydantic import BaseModel

from mullover.parsing.text import clip
from mullover.runtime.budget import Budget
from mullover.runtime.journal import ENCLOSING, SESSION, Journal, runtime_of
from mullover.runtime.model import Model
from mullover.runtime.session import Session
from mullover.state.contract import Step, Update, add_usage, conversation, no_usage
from mullover.state.settings import BUDGETS, DEFAULTS, Role, Settings, capped, ceilings_of, chosen


@dataclass(frozen=True)
class Options:
    """What a builder was given that all patterns use."""

    model: Model
    output_type: type[BaseModel] | None = None
    settings: Settings | None = None
    once: frozenset[str] = frozenset()
    approve: frozenset[str] = frozenset()


@dataclass
class Enclosing:
    """What a nested graph learns of the run around it."""

    run: "Run"
    label: str
    task: str | None = None  # Without the lessons or other notes that were added to it.
    shows_steps: bool = True
    entered: bool = False  # Whether a graph of ours has run inside, counting for itself.


class Run:
    """One graph's run, as one node sees it."""

    def __init__(
        self, options: Options, state: Mapping[str, Any], config: RunnableConfig, journal: Journal
    ) -> None:
        self.options, self.state, self.config, self.journal = options, state, config, journal
        self.runtime = runtime_of(config)
        self.session: Session = config["configurable"].get(SESSION) or Session()
        self.enclosing: Enclosing | None = config["configurable"].get(ENCLOSING)
        outer = self.enclosing.run if self.enclosing else None
        self.path: list[str] = []
        self.stream: Callable[[Step], None] = self.runtime.stream_writer
        self.once, self.approve = options.once, options.approve
        if self.enclosing and outer:
            self.enclosing.entered = True
            self.path = [*outer.path, self.enclosing.label]
            self.stream = outer.stream if self.enclosing.shows_steps else lambda step: None
            self.once, self.approve = self.once | outer.once, self.approve | outer.approve
        limits = self._resolve_settings(outer)
        usage = reduce(add_usage, journal.appended("spent"), state.get("usage") or no_usage())
        # A server's client can edit the state, and could lift the operator's budgets that way.
        if any(isinstance(spent, int | float) and spent < 0 for spent in usage.values()):
            raise ValueError("The usage in this thread's state is below zero.")
        origin = self.session.origin(usage["seconds"])
        self.budget: Budget = Budget(limits, usage, origin, journal, outer and outer.budget)
        self.steps: list[Step] = []
        # The root's alone: outcomes of `once` calls that its state lacks, and those under way.
        self.new_once: dict[str, Any] = dict(journal.appended("once"))
        self.once_under_way: dict[str, Future[None]] = {}

    def _resolve_settings(self, outer: "Run | None") -> dict[str, Any]:
        """Set `self.settings`, and return the budgets that this graph itself enforces."""
        ceilings = ceilings_of(self.options.settings)
        own = chosen(self.options.settings)
        own = {name: own[name] for name in own if name in BUDGETS or name not in ceilings}
        inherits_context = outer is not None and self.runtime.context is outer.runtime.context
        given = {} if inherits_context else chosen(self.runtime.context)
        self._given: dict[str, Any] = self.state.get("settings", {}) | given
        self._of_run: dict[str, Any] = (outer._of_run if outer else {}) | self._given
        self._of_graphs: dict[str, Any] = (outer._of_graphs if outer else {}) | own
        self._ceilings: dict[str, Any] = ceilings | (outer._ceilings if outer else {})
        self.settings = capped({**DEFAULTS, **self._of_graphs, **self._of_run}, self._ceilings)
        if spec := self.settings["model"]:
            listed = os.environ.get("MULLOVER_MODELS", "").replace(",", " ").split()
            if spec not in listed:
                raise ValueError(f"The model setting must be one of MULLOVER_MODELS: {listed}.")
        limits = capped(own | self._given, ceilings) if outer else self.settings
        return {name: limits.get(name) for name in BUDGETS}

    @property
    def root(self) -> "Run":
        """The outermost run. Not stored: a reference cycle leaves each state to the collector."""
        return self.enclosing.run.root if self.enclosing else self

    @property
    def task(self) -> str:
        return str(self.state["goal"])

    @property
    def bare_task(self) -> str:
        """The task as the user wrote it, for code that parses it."""
        return (self.enclosing and self.enclosing.task) or self.task

    @cached_property
    def history(self) -> list[BaseMessage]:
        return conversation(self.state["messages"][: self.state["asked_at"]])

    def note(self, kind: str, text: str, /, *, live: bool = True, **data: Any) -> None:
        """Record a step, and stream it unless it was streamed before a resume."""
        step = Step(kind=kind, text=text, path=self.path, data=data)
        self.steps.append(step)
        if live:
            self.stream(step)

    def prompt(self, role: Role, own: str, *parts: str) -> str:
        """A role's system text. `parts`, such as the reply's format, survive an override."""
        earlier = [message.text for message in self.history if message.type == "system"]
        texts = [self.settings["prompts"].get(role, own), *parts, *earlier]
        return "\n\n".join(filter(None, [*texts, self.settings["instructions"]]))

    def dialogue(
        self, system: str, request: str | BaseMessage, room: int | None
    ) -> list[BaseMessage]:
        """The system text, the earlier turns (shortened to `room`), and the request."""
        earlier = [message for message in self.history if message.type != "system"]
        if room is not None:
            earlier = [type(m)(content=clip(m.text, room)) for m in earlier] if room else []
        last = HumanMessage(request) if isinstance(request, str) else request
        return [SystemMessage(system), *earlier, last]

    def inner_config(self, config: RunnableConfig, enclosing: Enclosing) -> RunnableConfig:
        """`config`, such that a graph invoked with it shares this run's budget."""
        return {**config, "configurable": {**config["configurable"], ENCLOSING: enclosing}}

    def changes(self) -> Update:
        update: Update = {"usage": self.budget.usage()}
        if self.steps:
            update["steps"] = self.steps
        if self.new_once:
            update["once"] = self.new_once
        if self._given != self.state.get("settings"):
            update["settings"] = self._given
        return update
