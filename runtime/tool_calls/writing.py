"""A call that may write: what the ledger rules on it, and what the ledger learns from it."""

import asyncio
import json
from collections import OrderedDict
from collections.abc import Mapping
from concurrent.futures import Future
from functools import partial
from typing import Any

from langgraph.config import get_config

from mullover.parsing.text import clip
from mullover.runtime.concurrency.scheduler import batch
from mullover.runtime.environments.states import tool_names
from mullover.runtime.environments.tries import before_write, name_of, restore_step, tries_around
from mullover.runtime.running.node_run import NodeRun
from mullover.runtime.tool_calls.tool import Outcome, Tool, ToolCall
from mullover.runtime.tool_calls.values import ResultReader
from mullover.state.ledger import Ledger, Write

REUSED = "{call} was not run again: an earlier try made this call, and its outcome is reused."
LATER = " These calls ran after it, and may have changed things since: {calls}."
HELD = (
    "This call has not run yet. An earlier try made the same call, with this outcome: {outcome}\n"
    "Other calls have run since, so that may be out of date. If it must run again, make the same "
    "call again, and it will run."
)
UNKNOWN = (
    "Error: the run stopped while this call was under way. Its outcome is unknown: it may or may "
    "not have taken effect."
)
_LISTED, _KEPT = 10, 1000

# By site. A thread outlives a cancelled run, so a resume in this process can wait for it.
_left_running: OrderedDict[str, Future[Any]] = OrderedDict()


def call_text(name: str, args: Mapping[str, Any]) -> str:
    shown = (f"{key}={json.dumps(value, ensure_ascii=False)}" for key, value in args.items())
    return f"{name}({', '.join(shown)})"


def outcome_text(run: NodeRun, write: Write, limit: int | None = None) -> str:
    value = write.end["value"] if write.end else UNKNOWN
    return run.results.shown(value, limit or run.settings.max_observation)


def later_calls(ledger: Ledger, earlier: Write) -> str:
    later = ledger.after(earlier.at)
    more = [f"and {len(later) - _LISTED} more"] if len(later) > _LISTED else []
    listed = [write.start["text"] for write in later[:_LISTED]] + more
    return LATER.format(calls="; ".join(listed)) if later else ""


class Writing:
    def __init__(self, run: NodeRun, call: ToolCall) -> None:
        self._run, self._call, self._ledger = run, call, run.ledger
        self._site = run.journal.id_for(call.id).hex
        self._batch, self._key = batch.get(), call.tool.key(call.args)
        self._before = self._ledger.by_site.get(self._site)
        self._released: int | None = None
        self._open = False
        # How often this very call was under way when its run stopped. A client's is never lost:
        # all that it does here is to read the result that the client has brought.
        self.lost = self._before.lost if self._before and not call.tool.of_client else 0
        self.running = _left_running.pop(self._site, None) if self.lost else None

    @property
    def args(self) -> dict[str, Any]:
        """As the call was last started, which a person may have edited."""
        return dict((self._before and self._before.start.get("args")) or self._call.args)

    async def known(self, is_once: bool) -> Outcome | None:
        """The outcome, if the call is not to run. `is_once` says that `once` has it already."""
        run, ledger, call = self._run, self._ledger, self._call
        if self._before:  # It has ended, though the node did not get to save that.
            end = self._before.end if self._before.status != "error" else None
            return (
                Outcome(status=end["status"], value=end["value"], args=self.args) if end else None
            )
        if is_once:
            return None
        with ledger.lock:
            if not (event := ledger.answered.get(self._site)):
                ruling = ledger.rule(self._key, run.scopes, self._batch)
                if not ruling.earlier:
                    self._released = ruling.released
                    return None
                of = ruling.earlier.start["site"]
                event = ledger.new(
                    ruling.kind, run.scopes, site=self._site, batch=self._batch, of=of
                )
        await run.root.journal.append("write", event)
        earlier = ledger.by_site[event["of"]]
        if event["kind"] == "held":
            text = HELD.format(outcome=outcome_text(run, earlier, 2000))
            return Outcome(status="held", value=text, args=call.args)
        note = REUSED.format(call=earlier.start["text"]) + later_calls(ledger, earlier)
        value = earlier.end["value"] if earlier.end else UNKNOWN
        status: Any = earlier.status
        return Outcome(status=status, value=value, args=call.args, reused=True, note=note)

    async def start(self, args: dict[str, Any]) -> None:
        """Saved before the tool runs, so that a resume knows that it may have."""
        if self._open:  # Middleware is trying it again.
            return
        tool, asked, *_ = self._call
        fields: dict[str, Any] = {"args": args} if args != asked else {}
        if tool.environment:
            await before_write(self._run, tool.environment)
            fields = {
                "args": args,
                "tool": tool.name,
                "environment": name_of(self._run, tool.environment),
            }
        self._open = True
        try:
            await self._record_start(args, fields)
        except (asyncio.CancelledError, KeyboardInterrupt):
            await self.stop()  # The tool has surely not run.
            raise

    async def _record_start(self, args: dict[str, Any], fields: dict[str, Any]) -> None:
        tool, asked, id_, _ = self._call
        await self._record(
            "start",
            keys=list(dict.fromkeys([self._key, self._key if args is asked else tool.key(args)])),
            text=clip(call_text(tool.name, args), 300),
            id=id_,
            batch=self._batch,
            released=self._released,
            **fields,
        )

    async def undo(self) -> bool:
        """Whether the call's environment could be put back to where it was before the call."""
        run, environment = self._run, self._call.tool.environment
        refused = f"not undone {self.lost}/{self._site}"  # Or a person's decision could be skipped.
        if not (environment and (around := tries_around(run))) or refused in run.journal:
            return False
        tools = {tool.name: tool for tool in map(Tool, environment.tools)}
        standing = around[-1].standing(name_of(run, environment))

        async def replay() -> bool:
            others = (write for write in standing if write is not self._before)
            return all([await _ends_as_before(run, tools, write) for write in others])

        if undone := await around[-1].redo(environment, replay):
            step = restore_step(run, "its last finished call", tool_names(environment), 1)
            run.note(step["kind"], step["text"], **step["data"])
        else:
            await run.journal.put(refused, True)
        return undone

    async def stop(self) -> None:
        """The tool has paused, and goes on from there after the resume."""
        if self._open:
            self._open = False
            await self._record("stop")

    async def end(self, outcome: Outcome) -> None:
        if self._open or self.lost:
            status = "unknown" if outcome["status"] == "refused" else outcome["status"]
            await self._record("end", status=status, value=outcome["value"])

    def leave(self, running: Future[Any]) -> None:
        if self._run.journal.saver:
            _left_running[self._site] = running
            if len(_left_running) > _KEPT:
                _left_running.popitem(last=False)

    async def _record(self, kind: str, **fields: Any) -> None:
        event = self._ledger.new(kind, self._run.scopes, site=self._site, **fields)
        if kind == "end" and not self._run.outer:  # With the outcome, which it saves next.
            self._run.journal.defer("write", event)
        else:
            await self._run.root.journal.append("write", event)


async def _ends_as_before(run: NodeRun, tools: Mapping[str, Tool], write: Write) -> bool:
    start, end = write.start, write.end
    invoke = partial(
        tools[start["tool"]].invoke, start["args"], start["id"], run.state, get_config()
    )
    try:
        value = ResultReader().read(await run.budget.in_time(invoke))
    except Exception:
        return write.status == "error"
    return bool(end and write.status == "ok" and value == run.results.value(end["value"]))
