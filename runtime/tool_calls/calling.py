"""The one way to run a tool: in order, approved, saved, in time, and never raising."""

import asyncio
import json
import reprlib
from contextlib import suppress
from functools import partial
from typing import Any

from jsonschema import Draft202012Validator
from langchain_core.tools import ToolException
from langgraph.config import get_config
from langgraph.errors import GraphBubbleUp

from mullover.models.errors import ModelError
from mullover.parsing.errors import FormatError
from mullover.parsing.text import clip, plain
from mullover.runtime.concurrency.modes import run_blocking
from mullover.runtime.concurrency.scheduler import DeadlineExceeded, result_within, within
from mullover.runtime.concurrency.threads import in_thread
from mullover.runtime.environments.states import EnvironmentFailed
from mullover.runtime.environments.tries import after_write, using
from mullover.runtime.middleware.around_tools import perform_through_middleware
from mullover.runtime.middleware.outside_calls import OutsideCalls
from mullover.runtime.running.budget import BudgetExceeded, UnknownPrice
from mullover.runtime.running.node_run import Enclosing, NodeRun
from mullover.runtime.tool_calls.approval import (
    answerable,
    needs_approval,
)
from mullover.runtime.tool_calls.once import OnceCall, is_once
from mullover.runtime.tool_calls.samples import check_sample
from mullover.runtime.tool_calls.tool import Outcome, Tool, ToolCall
from mullover.runtime.tool_calls.values import ResultReader
from mullover.runtime.tool_calls.writing import UNKNOWN, Writing, call_text
from mullover.state.contract import Step
from mullover.tools.functions import OutcomeUnknown
from mullover.tools.pauses import Decision, PauseError, pause

EDITED = "The user edited the call {asked}, and {edited} ran in its place."
LOST = (
    "The run stopped while this call was under way, so its outcome is unknown. Approve to run it "
    "again, respond to give its result, or reject to go on without it."
)
# They come from a pause or a graph inside the call, and are for the caller, who can then resume.
_PASSED_ON = EnvironmentFailed, GraphBubbleUp, ModelError, PauseError, UnknownPrice


async def make_call(run: NodeRun, call: ToolCall) -> Outcome:
    """The call's outcome, with a reference in place of a long value."""
    work = partial(_in_environment if call.tool.environment else _with_ledger, run, call)
    async with run.superstep.order.take(run.runs_alone(call.tool), run.calls):
        outcome = await (run.journal.durable(call.work, work) if call.work else work())
    run.session.images.update(outcome.get("images", {}))
    return outcome


async def _in_environment(run: NodeRun, call: ToolCall) -> Outcome:
    assert call.tool.environment is not None
    async with using(run, call.tool.environment):
        return await _with_ledger(run, call)


async def _with_ledger(run: NodeRun, call: ToolCall) -> Outcome:
    """The ledger is outside middleware, so it holds only what a model may be shown."""
    tool, once = call.tool, is_once(run, call.tool)
    if not (tool.may_write or once):
        return await _Call(run, call, None).through_middleware()
    check_sample(run, tool)
    writing = Writing(run, call)
    if outcome := await writing.known(once and OnceCall(run, tool, call.args).is_made):
        return _noted(run, outcome, id=call.id, tool=tool.name)
    work = _Call(run, call, writing).through_middleware
    if writing.lost:  # In a scope of its own, so that no earlier approval answers its pause.
        work = partial(run.journal.durable, f"lost {writing.lost}/{call.id}", work)
    outcome = await work()
    if tool.environment and outcome["status"] != "refused":
        await after_write(run, tool.environment)
    await writing.end(outcome)
    return outcome


def _noted(run: NodeRun, outcome: Outcome, **data: Any) -> Outcome:
    """`outcome`, with a step for its note."""
    if "note" in outcome:
        run.stream(step := Step(kind="warning", text=outcome["note"], path=run.path, data=data))
        outcome["steps"] = [*outcome.get("steps", ()), step]
    return outcome


class _Call:
    """Middleware may try a call several times, or change it."""

    def __init__(self, run: NodeRun, call: ToolCall, writing: Writing | None) -> None:
        self._run, self._call, self._writing = run, call, writing
        self._lost = bool(writing and writing.lost)
        self._decided: dict[str, Decision | None] = {}  # A retry is not asked about again.
        self._edit: dict[str, str] = {}
        self._unknown: dict[str, Outcome] = {}  # A retry of these might write twice.

    async def through_middleware(self) -> Outcome:
        run, (tool, args, id_, _) = self._run, self._call
        if run.middleware:
            outcome = await perform_through_middleware(run, tool, args, id_, self._perform)
        else:
            outcome = await self._perform(tool, args)
        outcome.pop("exception", None)
        outcome["value"] = await run.stored(outcome["value"])
        if self._edit:
            outcome["note"] = EDITED.format(**self._edit)
        return _noted(run, outcome, id=id_, tool=tool.name, **self._edit)

    async def _perform(self, tool: Tool, args: dict[str, Any]) -> Outcome:
        if self._unknown and (earlier := self._unknown.get(tool.key(args))):
            return earlier.copy()
        try:
            outcome = await self._approved(tool, args)
        except _PASSED_ON:
            if self._writing:
                await self._writing.stop()
            raise
        if outcome["status"] == "unknown" and not tool.idempotent:
            self._unknown[tool.key(args)] = outcome.copy()
        return outcome

    async def _approved(self, tool: Tool, asked: dict[str, Any]) -> Outcome:
        run, writing, once = self._run, self._writing, is_once(self._run, tool)
        args = writing.args if writing and self._lost else asked
        self._lost &= not (once and OnceCall(run, tool, args).has_succeeded)
        decision = None
        # After a resume, the journal may hold the verdict of a rule that has since been removed.
        if self._lost or run.journal.entries or any(r.options.approve for r in run.levels()):
            if (key := tool.key(args)) not in self._decided:
                self._decided[key] = await self._decide(tool, args, once)
            decision = self._decided[key]
        if decision and decision.decision == "edit":
            args = _edited(tool, decision)
        if args != asked:
            self._edit = {
                "asked": call_text(tool.name, asked),
                "edited": call_text(tool.name, args),
            }

        async def invoke() -> Outcome:
            if decision and decision.decision in ("reject", "respond"):
                return _decided(tool, decision, args, self._lost)
            return await _invoke(run, tool, args, self._call.id, writing)

        if not once or (decision and decision.decision in ("reject", "respond") and not self._lost):
            return await invoke()
        return await OnceCall(run, tool, args).perform(invoke, again=self._lost)

    async def _decide(self, tool: Tool, args: dict[str, Any], once: bool) -> Decision | None:
        run, request = self._run, {"kind": "tool", "tool": tool.name, "args": args}
        if self._lost:
            writing = self._writing
            if tool.idempotent or (writing and (writing.running or await writing.undo())):
                return None
            request["why"] = LOST
        elif not await needs_approval(run, tool, args, self._call.id) or (
            once and OnceCall(run, tool, args).is_made
        ):
            return None
        with answerable(run):
            decision = pause(request, tool.parameters.schema)
        if self._lost:  # The lost call was never counted.
            await run.budget.record_with_result({"tool_calls": {tool.name: 1}})
        return decision


def _decided(tool: Tool, decision: Decision, args: dict[str, Any], lost: bool) -> Outcome:
    if decision.decision == "respond":
        return Outcome(status="ok", value=plain(_as_result(tool, decision.message)), args=args)
    text = "The user rejected this call, so it was not run."
    text = f"{UNKNOWN} The user chose not to run it again." if lost else text
    why = f" They said: {decision.feedback}" if decision.feedback else ""
    return Outcome(status="refused", value=plain(text + why), args=args)


def _as_result(tool: Tool, message: Any) -> Any:
    """A form or a terminal gives only text, but code and plans rely on the declared type."""
    if isinstance(message, str) and not Draft202012Validator(tool.returns or {}).is_valid(message):
        with suppress(ValueError, RecursionError):
            return json.loads(message)
    return message


def _edited(tool: Tool, decision: Decision) -> dict[str, Any]:
    try:
        return tool.parameters.fit(decision.args or {})
    except FormatError as fault:
        raise PauseError(f"The edited arguments do not fit {tool.name}: {fault}") from None


async def _invoke(
    run: NodeRun,
    tool: Tool,
    args: dict[str, Any],
    call_id: str,
    writing: Writing | None,
) -> Outcome:
    running = None
    if writing:  # A cancelled run may have left this very call running.
        running, writing.running = writing.running, None
    if not running:
        try:
            run.budget.check_time()
        except BudgetExceeded as spent:
            return Outcome(status="error", value=f"Error: not run, because {spent}.", args=args)
    limit, left = run.settings.tool_timeout, run.budget.seconds_left()
    setting, seconds = ("max_seconds", left) if left and left < limit else ("tool_timeout", limit)
    counts = {"tool_calls": {tool.name: 1}}
    enclosing = Enclosing(run, tool.name, shows_steps=False)
    outside = OutsideCalls(run, tool.name, tools=False)
    outcome = Outcome(status="ok", value=None, args=args)
    if writing and not running:
        await writing.start(args)
    try:
        async with outside:
            with enclosing(), answerable(run):
                work = partial(tool.invoke, args, call_id, run.state, get_config())
                if tool.is_graph:  # It stops itself at max_seconds, and times its own tools.
                    value = await work()
                elif tool.is_async():
                    value = await within(seconds, work)
                else:
                    running = running or in_thread(lambda: run_blocking(work()))
                    value = await result_within(seconds, running)
        outcome = _read(run, tool, value, enclosing.steps, args)
    except DeadlineExceeded:
        outcome = _unknown(f"{tool.name} timed out after {seconds:.3g} s ({setting})", args)
    except OutcomeUnknown as why:
        outcome = _unknown(plain(str(why).rstrip(".")), args)
    except _PASSED_ON:
        raise
    except Exception as error:
        kind = "" if isinstance(error, ToolException) else f"{type(error).__name__}: "
        outcome["status"], outcome["value"] = "error", plain(f"Error: {kind}{error}")
        outcome["exception"] = error
    except (asyncio.CancelledError, KeyboardInterrupt):
        # A thread cannot be stopped, so the call takes effect all the same.
        if running and writing:
            outside.watching = False  # Or its next model call would stop the write halfway.
            writing.leave(running)
        elif running:
            await run.budget.record(counts)
        raise
    if enclosing.steps:
        outcome["steps"] = enclosing.steps
    await run.budget.record_with_result(counts)
    return outcome


def _unknown(why: str, args: dict[str, Any]) -> Outcome:
    text = f"Error: {why}. Its outcome is unknown: it may or may not have taken effect."
    return Outcome(status="unknown", value=text, args=args)


def _read(run: NodeRun, tool: Tool, value: Any, steps: list[Step], args: dict[str, Any]) -> Outcome:
    """A call that has succeeded must not be reported as failed because of its result's shape."""
    reader = ResultReader()
    try:
        value = reader.read(value)
    except (ValueError, TypeError) as error:
        value = plain(f"The call succeeded, but {error}. It begins: {reprlib.repr(value)}")
    if reader.left_out:
        text = clip(f"Left out of the result of {tool.name}: {'; '.join(reader.left_out)}.", 1000)
        run.stream(step := Step(kind="warning", text=text, path=run.path, data={"tool": tool.name}))
        steps.append(step)
    outcome = Outcome(status="ok", value=value, args=args)
    return outcome | {"images": reader.images} if reader.images else outcome
