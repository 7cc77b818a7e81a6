"""`run.tools`."""

from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager
from typing import Any

from langchain_core.messages import BaseMessage
from langgraph.errors import GraphInterrupt

from mullover.parsing.text import as_text
from mullover.runtime.context.reading import with_reader
from mullover.runtime.environments.tries import START, Tries
from mullover.runtime.graph.options import Subgraph
from mullover.runtime.middleware.hooks import may_change_results
from mullover.runtime.running.node_run import NodeRun
from mullover.runtime.tool_calls.calling import make_call
from mullover.runtime.tool_calls.once import is_once
from mullover.runtime.tool_calls.samples import forbid_writes
from mullover.runtime.tool_calls.tool import Outcome, Tool, ToolCall
from mullover.runtime.tool_calls.toolbox import Tools
from mullover.runtime.tool_calls.writing import call_text
from mullover.tools.pauses import is_approval


class ToolAccess:
    """The parts of `call_tool`, for a pattern that spreads a call over several nodes."""

    def __init__(self, run: NodeRun) -> None:
        self._run = run

    async def load(self, *, reader: bool = False) -> Tools:
        """The tools by name. With `reader`, `read_result` is one if it has something to read."""
        with self._run.calls.one():
            tools = await self._run.tools()
        return with_reader(self._run, tools) if reader else tools

    @property
    def keep_types(self) -> bool:
        """Whether results are surely of the declared types, which middleware might change."""
        return not any(map(may_change_results, self._run.middleware))

    def call_id(self, name: str) -> str:
        """An id that `name` gets again after a resume."""
        return self._run.journal.call_id(name)

    def runs_alone(self, tool: Tool | None) -> bool:
        """Whether a call must, or with None, other work that might call a sequential tool."""
        return self._run.runs_alone(tool)

    def may_need_approval(self, tool: Tool) -> bool:
        return any(level.options.approve.get(tool.name) for level in self._run.levels())

    def may_start_early(self, tool: Tool) -> bool:
        """Whether a call does no harm if it proves unwanted, and nobody is to look first."""
        run = self._run
        special = tool.is_graph or tool.of_client or tool.sequential or is_once(run, tool)
        watched = self.may_need_approval(tool) or run.session.has_breakpoints
        return tool.read_only and not (special or watched)

    def slot(self) -> AbstractAsyncContextManager[None]:
        """A block of which `max_concurrency` run at once, whichever schedule started them."""
        return self._run.superstep.slots.take("work", self._run.settings.max_concurrency)

    def saved(self, prefix: str) -> list[Any]:
        """What this node saved before a resume, under the names that start with `prefix`."""
        journal = self._run.journal
        names = {entry.name for entry in journal.entries.values() if entry.name.startswith(prefix)}
        return [journal[name] for name in names if name in journal]

    def recall(self, name: str, tool: Tool) -> Any:
        """For work in `run.save` that only calls `tool`: its result from before a resume, or None.
        If the call still waits for approval, this pauses again, sooner than the work would."""
        run, journal = self._run, self._run.journal
        if not journal.entries or run.calls.has_used(name):
            return None
        if name in journal:
            return journal[run.calls.unique(name)]
        pause = None if is_once(run, tool) else journal.unanswered(name)  # Its twin may have run.
        if pause and is_approval(pause, tool.name):
            run.calls.unique(name)
            raise GraphInterrupt((pause,))
        return None

    async def new_try(self, name: str = "") -> None:
        """Begin another try at the task, which repeats no write of the tries before it."""
        await self._run.mark("try", name or self._run.calls.unique("try"))

    @property
    def can_undo(self) -> bool:
        """Whether this graph, or one within it, has an environment that may be written to."""
        return bool(self._run.options.environments)

    async def restore(self, label: str = START) -> None:
        """Put each environment in the state that the try with this `label` left, or else in the
        one in which the task began."""
        with self._run.calls.one():
            for step in await Tries(self._run).go_back(label, keep=True):
                self._run.note(step["kind"], step["text"], **step["data"])

    async def forbid_writes(self, graphs: Sequence[Subgraph]) -> None:
        """Raise ValueError if `graphs`, which are to run as samples, could each write."""
        with self._run.calls.one():
            await forbid_writes(self._run, graphs)

    def announce(self, call: ToolCall, **data: Any) -> None:
        """Add the call's `action` step."""
        run, tool, args, work = self._run, call.tool, call.args, call.work or True
        data = {"id": call.id} | data
        if tool.thought_argument in args:
            details = {key: value for key, value in args.items() if key != tool.thought_argument}
            run.note("thought", as_text(args[tool.thought_argument]), work, details=details, **data)
        run.note("action", call_text(tool.name, args), work, tool=tool.name, args=args, **data)

    async def call(self, call: ToolCall, messages: Sequence[BaseMessage] = ()) -> Outcome:
        """Make the call under every rule for tools. The outcome has its `status`, `value`, `args`
        and any `note` for the model. A tool that reads the state finds these `messages` in it."""
        if messages:
            self._run.state = {**self._run.state, "messages": messages}
        with self._run.calls.one():
            return await make_call(self._run, call)

    def report(
        self, name: str, outcome: Outcome, stream: bool | str = True, /, **data: Any
    ) -> None:
        """Add the steps that a call of the tool `name` has left, and its `observation`."""
        run, reused = self._run, {"reused": True} if outcome.get("reused") else {}
        run.steps += outcome.get("steps", ())
        data = {"tool": name, "status": outcome["status"]} | reused | data
        run.note("observation", run.shown(outcome["value"]), stream, **data)

    async def use(self, call: ToolCall) -> Outcome:
        """`announce`, `call` and `report` in a row. A `note` goes with the next turn or prompt."""
        self.announce(call)
        outcome = await self.call(call)
        self._run.notices += [outcome["note"]] if "note" in outcome else []
        self.report(call.tool.name, outcome, call.work or True, id=call.id)
        return outcome
