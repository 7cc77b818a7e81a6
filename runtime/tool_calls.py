"""The one way to run a tool: approved, at most once if so marked, in time, and never raising."""

import hashlib
import json
import reprlib
from concurrent.futures import Future
from functools import partial
from typing import Any, Literal

from langchain_core.tools import ToolException
from langgraph.config import get_config
from langgraph.errors import GraphBubbleUp
from typing_extensions import TypedDict

from mullover.models.errors import ModelError
from mullover.parsing.lenient_json import FormatError
from mullover.parsing.text import as_text, plain
from mullover.runtime.approval import PauseError, decide
from mullover.runtime.budget import BudgetExceeded
from mullover.runtime.concurrency import DeadlineExceeded, result_of, within
from mullover.runtime.journal import configured
from mullover.runtime.run import Enclosing, Run
from mullover.runtime.tool import Tool


class Outcome(TypedDict):
    status: Literal["ok", "error", "unknown", "refused"]
    value: Any  # The result, or text that says what went wrong.
    args: dict[str, Any]  # As it ran: a person may have edited them.


def digest(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:32]


def call_key(tool: Tool, args: dict[str, Any]) -> str:
    """The same for calls that are the same to the tool: 10 is 10.0, and a default is given."""
    text = json.dumps(tool.parameters.with_defaults(args))
    return digest(tool.name, json.loads(text, parse_float=_whole_if_possible))


def _whole_if_possible(text: str) -> float:
    return int(number) if (number := float(text)).is_integer() else number


def note_action(run: Run, tool: Tool, args: dict[str, Any], **data: Any) -> None:
    if tool.thought_argument in args:
        details = {key: value for key, value in args.items() if key != tool.thought_argument}
        run.note("thought", as_text(args[tool.thought_argument]), details=details, **data)
    shown = ", ".join(f"{key}={json.dumps(v, ensure_ascii=False)}" for key, v in args.items())
    run.note("action", f"{tool.name}({shown})", tool=tool.name, args=args, **data)


async def run_tool(run: Run, tool: Tool, args: dict[str, Any], call_id: str) -> Outcome:
    """Run a call whose `args` have been checked. Call it inside `run.journal.durable`."""
    if tool.name in run.approve and not _earlier(run, tool, args):
        decision = decide(run, {"kind": "tool", "tool": tool.name, "args": args})
        if decision.decision == "reject":
            why = f" They said: {decision.feedback}" if decision.feedback else ""
            text = f"The user rejected this call, so it was not run.{why}"
            return Outcome(status="refused", value=text, args=args)
        if decision.decision == "edit":
            try:
                args = tool.parameters.fit(decision.args or {})
            except FormatError as fault:
                raise PauseError(f"The edited arguments do not fit {tool.name}: {fault}") from None
    if tool.name not in run.once:
        return await _invoke(run, tool, args, call_id)
    root, key, mine = run.root, call_key(tool, args), Future[None]()
    while (other := root.once_under_way.setdefault(key, mine)) is not mine:
        await result_of(other)
    try:
        if earlier := _earlier(run, tool, args):
            return earlier
        outcome = await _invoke(run, tool, args, call_id)
        if outcome["status"] != "error":  # A call that timed out may have succeeded.
            root.new_once[key] = outcome
            await root.journal.append("once", [key, outcome])
        return outcome
    finally:
        del root.once_under_way[key]
        mine.set_result(None)


def _earlier(run: Run, tool: Tool, args: dict[str, Any]) -> Outcome | None:
    key = call_key(tool, args)
    found: Outcome | None = run.root.new_once.get(key) or run.root.state.get("once", {}).get(key)
    return found


async def _invoke(run: Run, tool: Tool, args: dict[str, Any], call_id: str) -> Outcome:
    try:
        run.budget.check_time()
    except BudgetExceeded as spent:
        return Outcome(status="error", value=f"Error: not run, because {spent}.", args=args)
    limit, left = run.settings["tool_timeout"], run.budget.seconds_left()
    setting, seconds = ("max_seconds", left) if left and left < limit else ("tool_timeout", limit)
    config = run.inner_config(get_config(), Enclosing(run, tool.name, shows_steps=False))
    outcome = Outcome(status="ok", value=None, args=args)
    try:
        with configured(config):
            work = partial(tool.invoke, args, call_id, run.state, config)
            outcome["value"] = _storable(await within(seconds, work))
    except DeadlineExceeded:
        outcome["status"] = "unknown"
        outcome["value"] = (
            f"Error: {tool.name} timed out after {seconds:.3g} s ({setting}). Its outcome is "
            "unknown: it may or may not have taken effect."
        )
    except (GraphBubbleUp, ModelError, PauseError):
        raise  # From a graph inside the tool, and for the caller, who can then resume.
    except Exception as error:
        kind = "" if isinstance(error, ToolException) else f"{type(error).__name__}: "
        outcome["status"], outcome["value"] = "error", plain(f"Error: {kind}{error}")
    await run.budget.record({"tool_calls": {tool.name: 1}})
    return outcome


def _storable(value: Any) -> Any:
    """A call that has succeeded must not be reported as failed because of its result's shape."""
    try:
        return plain(value)
    except ValueError as error:
        return plain(f"The call succeeded, but {error}. It begins: {reprlib.repr(value)}")
