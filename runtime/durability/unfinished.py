"""A new message on a thread whose last run did not end. The new run is another try: it is told
what was done, and what was waiting for a person is withdrawn."""

from collections.abc import Mapping
from typing import Any

from langchain_core.messages import BaseMessage, ToolMessage
from langgraph.types import Overwrite

from mullover.parsing.text import as_text
from mullover.runtime.durability.journal import entries_of
from mullover.runtime.durability.progress import Pauses
from mullover.runtime.durability.timeline import JournalEntry, Timeline, appended
from mullover.runtime.durability.writes import PREFIX, SavedLedger, by_key
from mullover.runtime.graph import internals
from mullover.runtime.running.node_run import NodeRun
from mullover.runtime.tool_calls.writing import call_text, outcome_text
from mullover.state.contract import Update
from mullover.state.seen_calls import calls_as_seen
from mullover.state.turns import CALLS, WITHDRAWN, recorded_calls

NOT_RUN = "Not run: it was waiting for the user's decision, and the user's new message withdrew it."
_OF_ONE_RUN = ("note", "no writes", "afresh", "snapshot", "restoring", "seen", "changed")


async def take_over(run: NodeRun, state: Mapping[str, Any], question: BaseMessage) -> Update:
    """The update that starts a run after the unfinished one with this `state`."""
    entries, waiting = await _last_work(run)
    once = dict(state.get("once", {})) | by_key(appended(entries, "write"))
    for key, outcome, *_ in sorted(appended(entries, "once"), key=lambda saved: saved[2:]):
        once[key] = outcome
    for id_, value in appended(entries, "result"):
        run.results.keep(value, id_)
    once = {k: v for k, v in once.items() if not v or v.get("kind") not in _OF_ONE_RUN}
    run.session.ledger = ledger = SavedLedger(once)
    ledger.unwritten = once
    told = max((mark["at"] for mark in ledger.marks["try"] if "message" in mark), default=-1)
    shown = {m.tool_call_id for m in state["messages"] if isinstance(m, ToolMessage)}
    made = [write for write in ledger.after(told) if write.status != "stopped"]
    calls = [[w.start["text"], outcome_text(run, w)] for w in made if w.start["id"] not in shown]
    if not ledger.size:  # The run has only read, or is from a release that kept no ledger.
        pauses = Pauses(entries)
        paused = [step for entry in pauses.entries[-1:] for step in pauses.steps(entry)]
        steps = [step for step in (*state["steps"], *paused) if step["data"].get("id") not in shown]
        in_code = any(step["kind"] == "code" for step in steps)
        calls = calls_as_seen(steps) if in_code else recorded_calls(steps, ended=True)
    ledger.new("try", [""], id="", message=True)
    for id_, pause in waiting.items():
        is_call = _is_call(pause) and "why" not in pause
        what = call_text(pause["tool"], pause["args"]) if is_call else "A request to the user"
        calls += [[what, NOT_RUN]] if is_call else []
        run.note("warning", f"{what} was withdrawn: a new message came first.", withdrawn=id_)
    if made:
        done = "".join(f"\n{w.start['text']} -> {outcome_text(run, w, 200)}" for w in made)
        run.note("warning", f"The last run did not end, after these calls:{run.shown(done)}")
    metadata = question.response_metadata | {CALLS: calls, WITHDRAWN: list(waiting)}
    # As a dict, which LangGraph does not stream.
    message = question.model_dump() | {"response_metadata": metadata}
    return {"messages": [message], "once": Overwrite(dict(once))}


async def _last_work(run: NodeRun) -> tuple[list[JournalEntry], dict[str, Any]]:
    """The journal of the node that was under way, and its interrupts that still wait, by id."""
    entries: list[JournalEntry] = []
    waiting: dict[str, Any] = {}
    async for saved in run.journal.ancestors():
        own = entries_of(saved)
        entries[:0] = own = Timeline(own).current(own)
        paused = max((entry.epoch for entry in own if entry.name.startswith("paused/")), default=0)
        started = [
            e.value.get("text") for e in own if e.epoch > paused and e.name.startswith(PREFIX)
        ]
        for pause in internals.interrupts(saved):
            value = pause.value if _is_call(pause.value) else {}
            if call_text(as_text(value.get("tool")), value.get("args") or {}) not in started:
                waiting[pause.id] = pause.value
        if saved.metadata["source"] == "loop" and not internals.is_next(saved, "begin"):
            break
    return entries, waiting


def _is_call(pause: Any) -> bool:
    return isinstance(pause, dict) and pause.get("kind") == "tool" and "action_requests" in pause
