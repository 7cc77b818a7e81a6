"""The calls that were made while a plan was being written, until a step takes each."""

from collections import defaultdict
from concurrent.futures import Future
from dataclasses import dataclass, field
from operator import itemgetter

from langgraph.errors import GraphInterrupt

from mullover.nodes.plan.executor import arguments, note_outcome, run_unit
from mullover.nodes.plan.progress import Unit
from mullover.parsing.errors import FormatError
from mullover.parsing.text import digest
from mullover.runtime.run import BudgetExceeded, Run, Tools
from mullover.state.plan.items import StepRecord

_SAVED = "early/"
UNUSED = "These calls started while a plan was being written, and no step took their results: {}."


@dataclass(eq=False)
class EarlyCall:
    id: str  # Of the step or item that it was made for.
    tool: str
    key: str
    number: int
    # None if it was not made after all, as when its tool paused.
    outcome: Future[StepRecord | None] = field(default_factory=Future)
    taken: bool = False


class EarlyCalls:
    """Hands each call to at most one step that makes the same call after the same calls."""

    def __init__(self, run: Run, tools: Tools) -> None:
        self._run, self._tools = run, tools
        self._calls: dict[str, list[EarlyCall]] = defaultdict(list)
        self._free: dict[str, dict[str, list[EarlyCall]]] = {}
        self._number = 0
        for saved in sorted(run.tools.saved(_SAVED), key=itemgetter("number")):
            call = EarlyCall(saved["id"], saved["tool"], saved["key"], saved["number"])
            call.outcome.set_result(saved["outcome"])
            self._calls[call.key].append(call)
            self._number = call.number

    def __bool__(self) -> bool:
        return bool(self._calls)

    def free(self, *, failed: bool) -> None:
        """Offer all calls to another plan, with or without those that are known to have failed."""
        self._free = {}
        for key, calls in self._calls.items():
            for call in calls:
                call.taken = False
                if failed or not _has_failed(call):
                    self._free.setdefault(key, {}).setdefault(call.id, []).append(call)

    def take(self, unit: Unit) -> EarlyCall | None:
        if not (key := self.key(unit)) or not (free := self._free.get(key)):
            return None
        id_ = unit.record["id"] if unit.record["id"] in free else next(iter(free))
        call = free[id_].pop()
        if not free[id_]:
            del free[id_]
        call.taken = True
        return call

    def key(self, unit: Unit) -> str | None:
        """None for a unit that can make no call."""
        step, needs, _ = unit
        if not (tool := self._tools.get(step["tool"])):
            return None
        try:
            args = arguments(self._tools, unit)
        except FormatError:
            return None
        return digest(tool.key(args), sorted(need.get("call") or need["id"] for need in needs))

    def add(self, unit: Unit, key: str) -> EarlyCall:
        self._number += 1
        call = EarlyCall(unit.record["id"], unit.record["tool"], key, self._number)
        self._calls[key].append(call)
        return call

    async def make(self, call: EarlyCall, unit: Unit) -> EarlyCall:
        async def work() -> dict[str, object]:
            async with self._run.tools.slot():
                outcome = await run_unit(self._run, self._tools, unit)
            about = {"id": call.id, "tool": call.tool, "key": call.key, "number": call.number}
            return {**about, "outcome": outcome}

        try:
            saved = await self._run.save(f"{_SAVED}{call.number} {call.key}", work)
            call.outcome.set_result(saved["outcome"])
        except (GraphInterrupt, BudgetExceeded):  # Its step meets either again, in a checked plan.
            call.outcome.set_result(None)
        except BaseException as error:
            call.outcome.set_exception(error)
            raise
        return call

    def note_unused(self) -> None:
        """Add the steps of the calls that no step has taken. All have ended."""
        unused = [
            (call, outcome)
            for calls in self._calls.values()
            for call in calls
            if not call.taken and (outcome := call.outcome.result())
        ]
        if unused:
            ids = [f"{call.id} (unused {n})" for n, (call, _) in enumerate(unused, 1)]
            self._run.note("warning", UNUSED.format(", ".join(ids)), unused=ids)
            for id_, (call, outcome) in zip(ids, unused, strict=True):
                note_outcome(self._run, self._tools, {"id": id_, "tool": call.tool}, "", outcome)


def _has_failed(call: EarlyCall) -> bool:
    ended = call.outcome
    return ended.done() and bool(
        ended.exception() or (ended.result() or {}).get("status") != "done"
    )
