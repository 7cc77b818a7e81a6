"""Running a block in the sandbox, after rebuilding the variables of those before it."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from mullover.nodes.program.dialect import explain, prepare
from mullover.nodes.program.functions import OWN, Functions
from mullover.nodes.program.hosts import DIVERGED, Live, Replay
from mullover.nodes.program.sandbox import CLOCK, SLEEP, Bounds, End, HostCall, Sandbox, Stopped
from mullover.nodes.program.values import as_data, check_size
from mullover.parsing.errors import FormatError
from mullover.parsing.text import as_text, clip
from mullover.runtime.run import Run
from mullover.state.program import Block, Ending, ProgramState

_OTHER_REQUESTS = 10_000  # Of one block, beside its tool calls: the sandbox's clock stops for each.


@dataclass
class Outcome:
    ending: Ending
    printed: str = ""
    error: str = ""
    answer: str = ""


@dataclass
class Execution:
    outcome: Outcome
    calls: list[str]  # Each tool call, and what came of it.
    block: Block | None = None  # If its variables last.
    forgot: bool = False  # Whether the earlier blocks could not be replayed.


async def execute(state: ProgramState, run: Run, code: str) -> Execution:
    functions = Functions(await run.list_tools())
    try:
        prepared = prepare(code, [*functions, *OWN])
    except FormatError as fault:
        return Execution(Outcome("error", error=f"The block was not run: {fault}"), [])
    sandbox, host = await run.resource(Sandbox), Live(run)
    forgot = not await _restore(sandbox, state, run, functions)
    count, sandbox.blocks = sandbox.blocks or 0, None
    try:
        try:
            outcome = await _drive(sandbox, prepared, functions, host, run)
        except Stopped as stop:
            if str(stop) != DIVERGED:
                with suppress(Stopped):  # It adds the calls of a try that went further.
                    await host.end()
            raise
        await host.end()
    except Stopped as stop:
        outcome = Outcome("stopped", sandbox.printed, f"The block was stopped: {stop}.")
        return Execution(outcome, host.made, forgot=forgot)
    sandbox.blocks = count + 1
    block = Block(code=code, responses=host.responses, ending=outcome.ending)
    return Execution(outcome, host.made, block, forgot)


async def _restore(sandbox: Sandbox, state: ProgramState, run: Run, functions: Functions) -> bool:
    """Give the sandbox the variables of the earlier blocks, or else none and return False."""
    blocks, settings = state.get("blocks", []), run.settings
    bounds = Bounds(settings.max_code_seconds, settings.max_code_memory, settings.max_code_output)
    try:
        if sandbox.blocks != len(blocks):
            await sandbox.start([*functions, *OWN], state["seed"], bounds)
            for block in blocks:
                await sandbox.unwind()
                code, host = prepare(block["code"], [*functions, *OWN]), Replay(block["responses"])
                if (await _drive(sandbox, code, functions, host, run)).ending != block["ending"]:
                    raise Stopped(DIVERGED)
                await host.end()
        await sandbox.unwind()
    except (Stopped, FormatError):
        await sandbox.start([*functions, *OWN], state["seed"], bounds)
        sandbox.blocks = 0
        return False
    sandbox.blocks = len(blocks)
    return True


async def _drive(
    sandbox: Sandbox, code: str, functions: Functions, host: Live | Replay, run: Run
) -> Outcome:
    """A pause or a spent budget is raised here, and so never reaches the code."""
    at, most = await sandbox.feed(code), run.settings.max_code_calls + _OTHER_REQUESTS
    for _ in range(most):
        if isinstance(at, End):
            if at.error:
                return Outcome("error", sandbox.printed, explain(at.error))
            return Outcome("ok", sandbox.printed + _echo(at.value, run.settings.max_code_output))
        if at.to_system:
            at = await _system(sandbox, at, host)
            continue
        try:
            if at.name == "final_answer":
                return Outcome("answer", sandbox.printed, answer=_answer(at))
            if parallel := at.name == "parallel":
                calls = functions.parallel(at.args, at.kwargs)
            elif at.name in functions:
                calls = [functions.call(at.name, at.args, at.kwargs)]
            else:
                at = await sandbox.refuse()
                continue
        except (TypeError, ValueError) as mistake:
            at = await sandbox.throw(mistake)
            continue
        response = await host.tools(calls, parallel)
        if "error" in response:
            at = await sandbox.throw(RuntimeError(response["error"]))
        else:
            at = await sandbox.give(response["value"])
    raise Stopped(f"it asked {most} times for the clock, a tool, or something that is missing")


async def _system(sandbox: Sandbox, request: HostCall, host: Live | Replay) -> HostCall | End:
    if request.name in SLEEP:
        await host.clock(float(request.args[0]))
        return await sandbox.give(None)
    if request.name not in CLOCK:
        return await sandbox.refuse()
    seconds = (await host.clock(0))["value"]
    now = datetime.fromtimestamp(seconds, UTC)
    if request.name == "datetime.now":
        zone = next(iter(request.args), None)
        return await sandbox.give(now.astimezone(zone) if zone else now.replace(tzinfo=None))
    return await sandbox.give(now.date() if request.name == "date.today" else seconds)


def _echo(value: Any, limit: int) -> str:
    """The value of the last line, as a notebook shows it."""
    try:
        check_size(value)
        return "" if value is None else clip(repr(value), limit)
    except ValueError as error:
        return f"(The last line's value is not shown: {error}.)"


def _answer(request: HostCall) -> str:
    values: list[Any] = [*request.args, *request.kwargs.values()]
    if len(values) != 1:
        raise TypeError(f"final_answer() takes one value, but {len(values)} were given")
    if not (text := as_text(as_data(values[0]))).strip():
        raise ValueError("final_answer() was given empty text")
    return text
