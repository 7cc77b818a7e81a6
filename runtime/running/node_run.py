"""One graph's run as one of its nodes sees it: what the runtime's mechanisms work on."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractAsyncContextManager, AbstractContextManager
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self, cast

from langchain_core.messages import BaseMessage, HumanMessage, SystemMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import var_child_runnable_config
from langgraph.config import get_config
from langgraph.runtime import get_runtime

from mullover.parsing.text import as_text, digest
from mullover.runtime.concurrency.modes import setting
from mullover.runtime.context.conversation import Conversation
from mullover.runtime.context.excerpts import Quotation
from mullover.runtime.context.results import Results, reference
from mullover.runtime.durability.journal import Journal
from mullover.runtime.durability.writes import SavedLedger
from mullover.runtime.graph import internals
from mullover.runtime.graph.names import check_roles, check_tools
from mullover.runtime.graph.options import Middleware, Options
from mullover.runtime.model_calls.hidden import marked
from mullover.runtime.running.budget import Account
from mullover.runtime.running.calls import Calls
from mullover.runtime.running.session import Session
from mullover.runtime.running.settings import RunSettings, has_own_fields
from mullover.runtime.tool_calls.tool import Tool
from mullover.runtime.tool_calls.toolbox import Tools
from mullover.state.attachments import Block, attachments_of, content_of
from mullover.state.contract import Step, Update
from mullover.state.message_index import system_messages
from mullover.state.settings import ResolvedSettings, Settings
from mullover.state.turns import as_prose

_NOTICES = 10  # How many a model is shown at once.


@dataclass
class Enclosing:
    """What a nested graph learns of the run around it."""

    run: "NodeRun"
    label: str
    task: str | None = None  # Without the lessons or other notes that were added to it.
    shows_steps: bool = True
    direct: bool = False  # Whether only the runtime reads its result, which may hold references.
    shares_history: bool = False  # Whether it shows the run's earlier turns before its own.
    quotation: Quotation | None = None  # The results that its task ends with.
    gives_answer: bool = False  # Whether the run around it may return its answer.
    is_sample: bool = False  # Whether its answer is one vote.
    is_retry: bool = False  # Whether an earlier try at its task has failed.
    voted: dict[str, float] = field(default_factory=dict)  # Answers' confidence, from inside.
    passed: set[str] = field(default_factory=set)  # The answers that were checked inside.
    entered: bool = False  # Whether a graph of ours has run inside, counting for itself.
    steps: list[Step] = field(default_factory=list)  # Those of a graph that is a tool.

    def __call__(self) -> AbstractContextManager[None]:
        """A block in which any graph that is invoked shares the run's budget."""
        config = internals.with_keys(get_config(), {internals.ENCLOSING: self})
        return setting(var_child_runnable_config, config)


class NodeRun:
    def __init__(self, options: Options, state: Mapping[str, Any], config: RunnableConfig) -> None:
        self.options, self.state, self.config = options, state, config
        self.runtime = get_runtime(Settings)
        self.session: Session = config["configurable"][internals.SESSION]
        self.enclosing: Enclosing | None = config["configurable"].get(internals.ENCLOSING)
        self.outer = outer = self.enclosing.run if self.enclosing else None
        self.path: list[str] = []
        self.stream: Callable[[Step], None] = self.runtime.stream_writer
        self.middleware: list[Middleware] = options.middleware
        if self.enclosing and outer:
            self.path = [*outer.path, self.enclosing.label]
            self.stream = outer.stream if self.enclosing.shows_steps else lambda step: None
            own = [each for each in options.middleware if each not in outer.middleware]
            self.middleware = [*outer.middleware, *own]
        self._resolved = self.session.settings = self.session.settings or self._resolve_settings()
        self.settings: ResolvedSettings = self._resolved.values
        if has_own_fields(self._resolved.schema) and isinstance(
            self.runtime.context, Settings | None
        ):
            self.runtime = self.runtime.override(context=cast(Settings, self.settings))
            self.config = internals.with_runtime(config, self.runtime)
        assert self.runtime.execution_info is not None
        self.journal: Journal = Journal(
            self.config, self.runtime.execution_info, self.session.sole_answer
        )
        self.steps: list[Step] = []
        self.paused_within: list[dict[str, Any]] = []  # What paused nested graphs have done.
        self.notices: list[str] = []  # For the model, until a turn has taken them.
        self.calls = Calls(options.run_only)
        self.reply_altered = False  # Whether middleware kept a reply's own tokens from the caller.

    async def entered(self) -> Self:
        timeline = self.outer.journal.timeline if self.outer else None
        self.superstep = await self.session.enter(self.config, self.state, self.journal, timeline)
        around = self.outer.budget if self.outer else None
        output = {"max_output_tokens": self.config["configurable"].get(internals.MAX_OUTPUT)}
        self.budget: Account = Account(
            self._resolved.budgets | output, self.superstep.meter, self.journal, around
        )
        return self

    def _resolve_settings(self) -> RunSettings:
        options, outer, context = self.options, self.outer, self.runtime.context
        given = None if outer and context is outer.runtime.context else context
        saved, around = self.state.get("settings", {}), outer._resolved if outer else None
        is_sample = bool(self.enclosing and self.enclosing.is_sample)
        resolved = RunSettings(
            options.schema,
            options.settings,
            given,
            saved,
            around,
            options.defaults,
            is_sample=is_sample,
        )
        if not outer:
            check_roles(options, resolved.values.prompts)
        return resolved

    @property
    def in_vote(self) -> bool:
        """Whether this run is a vote's sample or part of one, and so should differ from others."""
        return self._resolved.in_vote

    @property
    def varies(self) -> bool:
        """Whether this run's replies should differ from those of another run on its task."""
        retried = any(level.enclosing and level.enclosing.is_retry for level in self.levels())
        return self.in_vote or retried or self.config["configurable"].get(internals.PRACTICE, 0) > 1

    def for_learning(self, event: str, **data: Any) -> None:
        """In a run of `learn`, add a step from which it makes an example."""
        if internals.PRACTICE in self.config["configurable"]:
            self.note("practice", event, False, **data)

    def levels(self) -> Iterator["NodeRun"]:
        """This run and those around it. Not stored: a cycle leaves each state to the collector."""
        yield self
        yield from self.outer.levels() if self.outer else ()

    @property
    def root(self) -> "NodeRun":
        return self.outer.root if self.outer else self

    @property
    def task(self) -> str:
        """The task's text."""
        return str(self.state["goal"])

    @property
    def bare_task(self) -> str:
        """The task as the user wrote it, for code that parses it."""
        return (self.enclosing and self.enclosing.task) or self.task

    @property
    def results(self) -> Results:
        return self.root.superstep.results

    @property
    def ledger(self) -> SavedLedger:
        return self.root.session.ledger

    @cached_property
    def scopes(self) -> list[str]:
        """A name for each graph around this node, outermost first, the same after a resume."""
        namespace = internals.graph_namespace(self.config["configurable"]["checkpoint_ns"])
        return [*self.outer.scopes, digest(namespace)] if self.outer else [""]

    async def mark(self, kind: str, name: str, **fields: Any) -> None:
        """Add an event to the ledger, unless this superstep has one of this name, as it may from
        before a resume."""
        id_ = digest(self.scopes, self.superstep.number, name)
        with self.ledger.lock:
            if any(mark["id"] == id_ for mark in self.ledger.marks[kind]):
                return
            event = self.ledger.new(kind, self.scopes, id=id_, **fields)
        await self.root.journal.append("write", event)

    def tell(self, text: str) -> None:
        """Add a warning, which the model is shown too."""
        self.note("warning", text)
        self.notices.append(text)

    def take_notices(self) -> str:
        taken, self.notices = self.notices, []
        return _latest(taken) if taken else ""

    def all_notices(self) -> str:
        """What no turn of the conversation holds, so that every prompt must end with it."""
        marks = self.ledger.marks.get("note") and self.ledger.within("note", self.scopes)
        pending = (text for level in self.levels() for text in level.notices)
        return _latest([*(mark["text"] for mark in marks or ()), *pending])

    async def stored(self, value: Any) -> Any:
        """`value` for a journal or the state: itself, or if long a reference, once it is saved."""
        if len(as_text(value)) <= self.settings.max_observation:
            return value
        await self.results.save(self.root.journal, id_ := self.results.keep(value))
        return reference(id_)

    def shown(self, stored: Any) -> str:
        """A result as a model sees it: whole, or cut and ending with its id."""
        return self.results.shown(stored, self.settings.max_observation)

    @property
    def conversation(self) -> Conversation:
        limit = self.settings.max_observation
        return Conversation(
            self.state, self.superstep.compaction, self.results, limit, self.session.readings
        )

    @property
    def sharing(self) -> list["NodeRun"]:
        """The runs whose conversations this one's prompts show, outermost first."""
        # A graph that the first release nested has a copy of its own.
        shares = self.enclosing and self.enclosing.shares_history and not self.state["asked_at"]
        return [*(self.outer.sharing if self.outer and shares else ()), self]

    def earlier_turns(self) -> list[BaseMessage]:
        """The conversation before the task, in a form that any request can hold."""
        runs = (run for run in self.sharing if run.state["asked_at"])
        return as_prose(turn for run in runs for turn in run.conversation.around_task()[0])

    @cached_property
    def system_messages(self) -> list[BaseMessage]:
        states = (run.state for run in self.sharing)
        return [
            m for state in states for m in system_messages(state["messages"], state["asked_at"])
        ]

    @property
    def attachments(self) -> list[Block]:
        """The images, files and audio that came with the task."""
        at = self.state["asked_at"]
        return [block for m in self.state["messages"][at : at + 1] for block in attachments_of(m)]

    def question(self, text: str) -> HumanMessage:
        """A message of `text` and the task's attachments."""
        return HumanMessage(content_of(text, self.attachments))

    def message_id(self, id_: str) -> str:
        """The id for one of this graph's `messages`. A nested graph's are not for the user."""
        return marked(id_, hidden=self.outer is not None)

    async def tools(self) -> Tools:
        """This graph's tools, with those of its servers."""
        connections = self.session.connections
        tools = await self.options.toolbox.open(connections, self.budget)
        for level in (level for level in self.levels() if level.options.controlled):
            options = level.options
            served = [each.toolbox for each in options.family if each and each.toolbox.sources]
            if served or options.opaque:
                found = [
                    name for box in served for name in await box.open(connections, self.budget)
                ]
                level.met([*tools, *found])
        for text in connections.take_losses():
            self.tell(text)
        return tools

    def met(self, tools: list[str]) -> None:
        """Check the names in `once` and `approve` against tools that have turned up."""
        self.session.tools_met.update(tools)
        check_tools(self.options, self.session.tools_met.copy(), connected=True)

    def runs_alone(self, tool: Tool | None) -> bool:
        """Whether a call of `tool` must. So must a graph, or other work (None), that might call
        a sequential tool."""
        if tool and (tool.sequential or not tool.is_graph):
            return tool.sequential
        boxes = (options.toolbox for options in self.options.family if options)
        return any(each.sequential for box in boxes for each in box.fixed.values())

    def slot(self) -> AbstractAsyncContextManager[None]:
        """A block for one call: `max_concurrency` run at once, across parallel nodes too."""
        return self.superstep.slots.take("call", self.settings.max_concurrency)

    def note(self, kind: str, text: str, stream: bool | str = True, /, **data: Any) -> None:
        """Add a step, and stream it: see `Run.note`."""
        self.steps.append(step := Step(kind=kind, text=text, path=self.path, data=data))
        if stream is True or (stream and stream not in self.journal):
            self.stream(step)

    @property
    def output_hint(self) -> str:
        """For the prompt of a role that writes the answer; it can save a call."""
        if not (output_type := self.options.output_type):
            return ""
        form = "object" if output_type.is_object else "value"
        schema = as_text(output_type.schema)
        return f"The final answer must be a JSON {form} that fits this schema: {schema}"

    def prompt(self, role: str, own: str, *parts: str) -> str:
        """A role's system text. `parts`, such as the reply's format, survive an override."""
        earlier = [message.text for message in self.system_messages]
        texts = [self.settings.prompts.get(role, own), *parts, *earlier]
        return "\n\n".join(filter(None, [*texts, self.settings.instructions]))

    def dialogue(self, system: str, request: str | list[BaseMessage]) -> list[BaseMessage]:
        """The system text, and then these messages, or else the earlier turns and this text with
        the task's attachments."""
        if isinstance(request, str):
            request = [*self.earlier_turns(), self.question(request)]
        return [*([SystemMessage(system, id="system")] if system else []), *request]

    def changes(self) -> Update:
        update: Update = {"usage": self.budget.usage()}
        if self.steps:
            update["steps"] = self.steps
        if self.superstep.compaction:
            update["compaction"] = dict(self.superstep.compaction)
        if results := self.superstep.results.take_unwritten():
            update["results"] = results
        if self.superstep.once:
            update["once"] = dict(self.superstep.once)
        if self._resolved.to_save != self.state.get("settings"):
            update["settings"] = self._resolved.to_save
        return update


def _latest(notices: list[str]) -> str:
    notices = list(dict.fromkeys(notices))
    left_out = len(notices) - _NOTICES
    more = [f"({left_out} earlier notes like these are left out.)"] if left_out > 0 else []
    return "\n".join([*more, *notices[-_NOTICES:]])
