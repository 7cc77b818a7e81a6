"""Running a program on calls that have been made already. It can make none itself."""

from collections.abc import Callable
from typing import Any

from mullover.nodes.program.advice import explain
from mullover.nodes.program.execution import Outcome, drive, start
from mullover.nodes.program.functions import Call, Functions
from mullover.nodes.program.guard import without_code
from mullover.nodes.program.hosts import Replay
from mullover.nodes.program.interpreter import Stopped
from mullover.nodes.program.sandbox import Sandbox
from mullover.parsing.errors import FormatError
from mullover.runtime.run import Run, ToolInfo
from mullover.state.program import Response
from mullover.state.short_program import DryRun

Lookup = Callable[[str, dict[str, Any]], Any]  # A call's result, or KeyError if it was not made.


class _Known(Replay):
    def __init__(self, look_up: Lookup, now: float) -> None:
        self._look_up, self._now = look_up, now
        self.values: list[Any] = []
        self.missing: list[Call] = []

    async def tools(self, calls: list[Call], parallel: bool) -> Response:
        start = len(self.values)
        for call in calls:
            try:
                self.values.append(self._look_up(*call))
            except KeyError:
                self.missing.append(call)
            except FormatError as fault:
                raise Stopped(f"{call} cannot be called: {fault}") from None
        if self.missing:
            raise Stopped
        return Response(key="", value=self.values[start:] if parallel else self.values[-1])

    async def clock(self, sleep: float) -> Response:
        self._now += sleep
        return Response(key="", value=self._now)


async def dry_run(
    run: Run, tools: list[ToolInfo], code: str, look_up: Lookup, seed: str, now: float
) -> DryRun:
    functions, host = Functions(tools), _Known(look_up, now)
    with Sandbox() as sandbox:
        session = await start(sandbox, seed, run, functions)
        try:
            outcome = await drive(session, code, functions, host, run)
        except Stopped as stop:
            outcome = Outcome("stopped", error="" if host.missing else f"It was stopped: {stop}.")
    return DryRun(
        answer=outcome.answer,
        error=outcome.error and without_code(explain(outcome.error, host.values)),
        missing=[{"tool": tool, "args": args} for tool, args in host.missing],
    )
