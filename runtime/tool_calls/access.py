"""`run.tools`."""

import json
from collections.abc import Sequence
from typing import Any

from langchain_core.messages import BaseMessage

from mullover.parsing.text import as_text
from mullover.runtime.context.reading import with_reader
from mullover.runtime.middleware.hooks import may_change_results
from mullover.runtime.running.node_run import NodeRun
from mullover.runtime.tool_calls.calling import make_call
from mullover.runtime.tool_calls.tool import Outcome, Tool, ToolCall
from mullover.runtime.tool_calls.toolbox import Tools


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

    def announce(self, call: ToolCall, **data: Any) -> None:
        """Add the call's `action` step."""
        run, tool, args, work = self._run, call.tool, call.args, call.work or True
        data = {"id": call.id} | data
        if tool.thought_argument in args:
            details = {key: value for key, value in args.items() if key != tool.thought_argument}
            run.note("thought", as_text(args[tool.thought_argument]), work, details=details, **data)
        shown = ", ".join(f"{key}={json.dumps(v, ensure_ascii=False)}" for key, v in args.items())
        run.note("action", f"{tool.name}({shown})", work, tool=tool.name, args=args, **data)

    async def call(self, call: ToolCall, messages: Sequence[BaseMessage] = ()) -> Outcome:
        """Make the call under every rule for tools, and give its `status`, `value` and `args`.
        A tool that reads the state finds `messages` in it, if they are given."""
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
        """`announce`, `call` and `report` in a row."""
        self.announce(call)
        outcome = await self.call(call)
        self.report(call.tool.name, outcome, call.work or True, id=call.id)
        return outcome
