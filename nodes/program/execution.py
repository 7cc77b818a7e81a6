"""Running a block in the sandbox, after rebuilding the variables of those before it."""

import asyncio
import re
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from mullover.nodes.program.advice import explain
from mullover.nodes.program.build import NotBuilt, build
from mullover.nodes.program.functions import OWN, Functions
from mullover.nodes.program.hosts import DIVERGED, Live, Replay
from mullover.nodes.program.interpreter import Stopped
from mullover.nodes.program.sandbox import Bounds, Clock, End, HostCall, Sandbox, Session
from mullover.parsing.text import as_text, digest, plain
from mullover.runtime.run import Run
from mullover.state.program import Block, Ending, ProgramState

_LONGEST = 50_000  # Characters of a block.
_OTHER_REQUESTS = 10_000  # Of one block, beside its tool calls: the sandbox's clock stops for each.
_ADDRESS = re.compile(r" at 0x[0-9a-f]+")


@dataclass
class Outcome:
    ending: Ending
    printed: str = ""
    error: str = ""
    answer: str = ""

    @property
    def mark(self) -> str:
        """What a replay must give again."""
        return digest(_ADDRESS.sub("", self.printed), _ADDRESS.sub("", self.answer))


@dataclass
class Execution:
    outcome: Outcome
    calls: list[str]  # Each tool call, and what came of it.
    block: Block | None = None  # If its variables last.
    forgot: bool = False  # Whether the earlier blocks could not be replayed.
    strayed: bool = False  # Whether it took another path than before a resume.
    unconfirmed: list[str] = field(default_factory=list)  # For the state.
    empty: list[bool] = field(default_factory=list)  # Which results had nothing in them.


async def execute(state: ProgramState, run: Run, code: str) -> Execution:
    functions, unconfirmed = Functions(await run.list_tools()), state.get("unconfirmed", [])
    if len(code) > _LONGEST:
        error = f"The block was not run: it has over {_LONGEST} characters. Write a shorter block."
        return Execution(Outcome("error", error=error), [], unconfirmed=unconfirmed)
    sandbox, host = await run.resource(Sandbox), Live(run, unconfirmed)
    session, forgot = await _restore(sandbox, state, run, functions)
    count, sandbox.blocks = sandbox.blocks or 0, None
    try:
        try:
            outcome = await drive(session, code, functions, host, run)
        except Stopped as stop:
            if str(stop) != DIVERGED:
                with suppress(Stopped):  # It adds the calls of a try that went further.
                    await host.end()
            raise
        await host.end()
    except Stopped as stop:
        outcome = Outcome("stopped", session.printed, f"The block was stopped: {stop}.")
    if forgot:  # A block with no mark was stored by a release that kept no ledger.
        old = (block for block in state["blocks"] if "mark" not in block)
        await host.new_try(each["key"] for block in old for each in block["responses"])
    if outcome.ending == "stopped":
        return Execution(outcome, host.made, None, forgot, host.strayed, host.unconfirmed)
    sandbox.blocks = count + 1
    block = Block(code=code, responses=host.responses, ending=outcome.ending)
    block["mark"], block["seconds"] = outcome.mark, round(session.seconds, 3)
    if outcome.error:
        responses = (each for one in [*state.get("blocks", ()), block] for each in one["responses"])
        outcome.error = explain(outcome.error, (each.get("value") for each in responses))
    return Execution(
        outcome, host.made, block, forgot, unconfirmed=host.unconfirmed, empty=host.empty
    )


async def _restore(
    sandbox: Sandbox, state: ProgramState, run: Run, functions: Functions
) -> tuple[Session, bool]:
    """A session with the variables of the earlier blocks; or else with none, and True."""
    blocks, session = state.get("blocks", []), sandbox.session
    try:
        if not session or sandbox.blocks != len(blocks):
            session = await start(sandbox, state["seed"], run, functions)
            for block in blocks:
                await _replay(session, block, functions, run)
        await session.unwind()
    except Stopped:
        sandbox.blocks = 0
        return await start(sandbox, state["seed"], run, functions), True
    sandbox.blocks = len(blocks)
    return session, False


async def start(sandbox: Sandbox, seed: str, run: Run, functions: Functions) -> Session:
    settings = run.settings
    bounds = Bounds(settings.max_code_seconds, settings.max_code_memory, settings.max_code_output)
    session = partial(sandbox.start, [*functions, *OWN], seed, bounds)
    with suppress(NotBuilt):
        return await session()
    with run.budget.off_the_clock():
        await asyncio.to_thread(build)
    return await session()


async def _replay(session: Session, block: Block, functions: Functions, run: Run) -> None:
    await session.unwind()
    outcome = await drive(
        session, block["code"], functions, host := Replay(block["responses"]), run
    )
    await host.end()
    if outcome.ending != block["ending"] or block.get("mark", outcome.mark) != outcome.mark:
        raise Stopped(DIVERGED)


async def drive(
    session: Session, code: str, functions: Functions, host: Live | Replay, run: Run
) -> Outcome:
    """A pause or a spent budget is raised here, and so never reaches the code."""
    at, most = await session.feed(code), run.settings.max_code_calls + _OTHER_REQUESTS
    for _ in range(most):
        if isinstance(at, End):
            return Outcome("error" if at.error else "ok", session.printed, at.error)
        if isinstance(at, Clock):
            at = await session.give((await host.clock(at.sleep))["value"])
            continue
        try:
            if at.name == "final_answer":
                return Outcome("answer", session.printed, answer=_answer(at))
            if parallel := at.name == "parallel":
                calls = functions.parallel(at.args, at.kwargs)
            elif at.name in functions:
                calls = [functions.call(at.name, at.args, at.kwargs)]
            else:
                raise Stopped("it asked the host for a function that is unknown")
        except (TypeError, ValueError) as mistake:
            kind = TypeError if isinstance(mistake, TypeError) else ValueError
            at = await session.throw(kind, str(mistake))
            continue
        response = await host.tools(calls, parallel)
        if "error" in response:
            at = await session.throw(RuntimeError, response["error"])
        else:
            at = await session.give(response["value"])
    raise Stopped(f"it asked {most} times for the clock or a tool")


def _answer(request: HostCall) -> str:
    values: list[Any] = [*request.args, *request.kwargs.values()]
    if len(values) != 1:
        raise TypeError(f"final_answer() takes one value, but {len(values)} were given")
    if not (text := as_text(plain(values[0]))).strip():
        raise ValueError("final_answer() was given empty text")
    return text
