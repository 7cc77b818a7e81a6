"""The one way to run a tool: in order, approved, saved, in time, and never raising."""

import asyncio
import reprlib
from concurrent.futures import Future
from functools import partial
from typing import Any

from langchain_core.tools import ToolException
from langgraph.config import get_config
from langgraph.errors import GraphBubbleUp

from mullover.models.errors import ModelError
from mullover.parsing.errors import FormatError
from mullover.parsing.text import clip, plain
from mullover.runtime.concurrency.modes import run_blocking
from mullover.runtime.concurrency.scheduler import DeadlineExceeded, result_within, within
from mullover.runtime.concurrency.threads import in_thread
from mullover.runtime.middleware.around_tools import perform_through_middleware
from mullover.runtime.middleware.outside_calls import unwatched
from mullover.runtime.running.budget import BudgetExceeded, UnknownPrice
from mullover.runtime.running.node_run import Enclosing, NodeRun
from mullover.runtime.tool_calls.approval import (
    answerable,
    needs_approval,
)
from mullover.runtime.tool_calls.once import OnceCall
from mullover.runtime.tool_calls.tool import Outcome, Tool, ToolCall
from mullover.runtime.tool_calls.values import ResultReader
from mullover.state.contract import Step
from mullover.tools.functions import OutcomeUnknown
from mullover.tools.pauses import Decision, PauseError, pause


async def make_call(run: NodeRun, call: ToolCall) -> Outcome:
    """The call's outcome, with a reference in place of a long value."""

    async def stored() -> Outcome:
        outcome = await _through_rules(run, call.tool, call.args, call.id)
        outcome["value"] = await run.stored(outcome["value"])
        return outcome

    async with run.superstep.order.take(run.runs_alone(call.tool), run.calls):
        outcome = await (run.journal.durable(call.work, stored) if call.work else stored())
    run.session.images.update(outcome.get("images", {}))
    return outcome


async def _through_rules(run: NodeRun, tool: Tool, args: dict[str, Any], call_id: str) -> Outcome:
    decided: dict[str, Decision] = {}  # A retry by middleware is not asked about again.
    asks: dict[str, bool] = {}

    async def perform(tool: Tool, args: dict[str, Any]) -> Outcome:
        # After a resume, the journal may hold the verdict of a rule that has since been removed.
        if not (run.journal.entries or any(level.options.controlled for level in run.levels())):
            return await _invoke(run, tool, args, call_id, None, None)
        if (key := tool.key(args)) not in asks:
            asks[key] = await needs_approval(run, tool, args, f"{call_id} {key}")
        is_once = any(tool.name in level.options.once for level in run.levels())
        if asks[key] and not (is_once and OnceCall(run, key).is_made):
            if key not in decided:
                request = {"kind": "tool", "tool": tool.name, "args": args}
                with answerable(run):
                    decided[key] = pause(request, tool.parameters.schema)
            if (decision := decided[key]).decision == "reject":
                why = f" They said: {decision.feedback}" if decision.feedback else ""
                text = f"The user rejected this call, so it was not run.{why}"
                return Outcome(status="refused", value=text, args=args)
            if decision.decision == "respond":
                return Outcome(status="ok", value=plain(decision.message), args=args)
            args = _edited(tool, decision) if decision.decision == "edit" else args
        once = OnceCall(run, tool.key(args)) if is_once else None
        invoke = partial(_invoke, run, tool, args, call_id, once)
        return await (once.perform(invoke) if once else invoke(None))

    if run.middleware:
        outcome = await perform_through_middleware(run, tool, args, call_id, perform)
    else:
        outcome = await perform(tool, args)
    outcome.pop("exception", None)
    return outcome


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
    once: OnceCall | None,
    running: Future[Any] | None,
) -> Outcome:
    """`running` is this call, if a cancelled run has started and counted it."""
    if not running:
        try:
            run.budget.check_time()
        except BudgetExceeded as spent:
            return Outcome(status="error", value=f"Error: not run, because {spent}.", args=args)
    limit, left = run.settings.tool_timeout, run.budget.seconds_left()
    setting, seconds = ("max_seconds", left) if left and left < limit else ("tool_timeout", limit)
    counts = {} if running else {"tool_calls": {tool.name: 1}}
    enclosing = Enclosing(run, tool.name, shows_steps=False)
    outcome = Outcome(status="ok", value=None, args=args)
    try:
        with enclosing(), unwatched(), answerable(run):
            work = partial(tool.invoke, args, call_id, run.state, get_config())
            if tool.is_graph:  # It stops itself at max_seconds, and its tools have the time limit.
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
    except (GraphBubbleUp, ModelError, PauseError, UnknownPrice):
        raise  # From a graph inside the tool, and for the caller, who can then resume.
    except Exception as error:
        kind = "" if isinstance(error, ToolException) else f"{type(error).__name__}: "
        outcome["status"], outcome["value"] = "error", plain(f"Error: {kind}{error}")
        outcome["exception"] = error
    except (asyncio.CancelledError, KeyboardInterrupt):
        if running:  # A thread cannot be stopped, so the call takes effect all the same.
            if once:
                stopped = _unknown(f"the run was stopped while {tool.name} ran", args)
                await once.leave_running(running, stopped)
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
