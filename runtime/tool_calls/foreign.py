"""The ledger for an agent that runs its tools itself. LangChain's callbacks show its calls, and
can stop one only by raising."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any
from uuid import UUID

from langchain_core.tools import ToolException
from langgraph.errors import GraphBubbleUp
from langgraph.prebuilt.tool_node import ToolInvocationError

from mullover.parsing.text import clip, digest, plain
from mullover.runtime.middleware.redaction import Redaction
from mullover.runtime.running.node_run import NodeRun
from mullover.runtime.tool_calls.tool import Tool
from mullover.runtime.tool_calls.writing import (
    HELD,
    REUSED,
    UNKNOWN,
    call_text,
    later_calls,
    outcome_text,
)
from mullover.state.ledger import Event
from mullover.tools.functions import OutcomeUnknown


class NotRun(ToolInvocationError):
    """The one kind of error that a `ToolNode` shows to its model by default."""

    def __init__(self, message: str) -> None:
        ToolException.__init__(self, message)
        self.message = message


class ForeignWrites:
    def __init__(self, run: NodeRun, tools: Iterable[Tool]) -> None:
        self._run, self._tools = run, {tool.name: tool for tool in tools if tool.may_write}
        self._sites: dict[UUID, str] = {}

    def start(
        self,
        id_: UUID,
        name: str,
        callback: Mapping[str, Any],
        save: Callable[[Event], None],
    ) -> None:
        """Raise `NotRun` with what the model must know, or else record that the call begins."""
        if not (tool := self._tools.get(name)):
            return
        run, ledger, args = self._run, self._run.ledger, plain(callback.get("inputs") or {})
        where, call_id = callback.get("metadata") or {}, callback.get("tool_call_id") or str(id_)
        task = str(where.get("langgraph_checkpoint_ns"))
        site = digest(task, call_id)
        batch = digest(task.rpartition("|")[0], where.get("langgraph_step"))
        key, text = tool.key(args), clip(call_text(name, args), 300)
        with ledger.lock:
            event, released = ledger.answered.get(site), None
            if before := ledger.by_site.get(site):  # Its node has started again.
                if before.status in ("ok", "unknown") and not tool.idempotent:
                    raise NotRun(f"{text} was not run again: {outcome_text(run, before)}")
            elif not event:
                kind, earlier, released = ledger.rule(key, run.scopes, batch)
                if earlier:
                    of = earlier.start["site"]
                    event = ledger.new(kind, run.scopes, site=site, batch=batch, of=of)
            if not event:
                fields = {"keys": [key], "text": text, "id": call_id, "released": released}
                event = ledger.new("start", run.scopes, site=site, batch=batch, **fields)
        save(event)
        if event["kind"] == "start":
            self._sites[id_] = site
            return
        outcome = outcome_text(run, earlier := ledger.by_site[event["of"]])
        if event["kind"] == "held":
            raise NotRun(HELD.format(outcome=outcome))
        raise NotRun(f"{REUSED.format(call=text)}{later_calls(ledger, earlier)}\n{outcome}")

    def end(self, id_: UUID, result: Any, save: Callable[[Event], None]) -> None:
        """`result` is what the tool returned or raised."""
        if not (site := self._sites.pop(id_, None)):
            return
        run = self._run
        if isinstance(result, GraphBubbleUp):
            save(run.ledger.new("stop", run.scopes, site=site))
            return
        if isinstance(result, BaseException) and (
            isinstance(result, OutcomeUnknown) or not isinstance(result, Exception)
        ):
            status, value = "unknown", UNKNOWN
        else:
            failed = isinstance(result, Exception) or getattr(result, "status", "") == "error"
            status, value = "error" if failed else "ok", str(getattr(result, "content", result))
        value = clip(Redaction(run).value(plain(value)), run.settings.max_observation)
        save(run.ledger.new("end", run.scopes, site=site, status=status, value=value))
