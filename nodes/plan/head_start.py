"""Making a plan's read-only calls while the planner is still writing it.

A call cannot outlive its node. So once one has started, the planner's node goes on with the checked
plan, and leaves to the executor's only the steps that lose no time by that.
"""

from collections import deque
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from functools import partial
from threading import Lock
from typing import Any, NamedTuple

from mullover.nodes.plan.early_calls import EarlyCall, EarlyCalls
from mullover.nodes.plan.executor import Executor, Work, reused_for
from mullover.nodes.plan.progress import Unit
from mullover.nodes.plan.stages import standing
from mullover.nodes.plan.unfinished import UnfinishedPlan
from mullover.parsing.streamed_list import StreamedList
from mullover.runtime.run import Run, Tools, result_of
from mullover.state.contract import Update
from mullover.state.plan.items import StepRecord
from mullover.state.plan.records import PlanState, plan_of, reusable
from mullover.state.plan.reuse import Reusable

OnText = Callable[[object, str], None]
Planning = Callable[[OnText | None], Coroutine[Any, Any, Update]]

_CHECKED = "checked plan"


class _Written(NamedTuple):
    reply: object
    steps: list[Any]
    next: "Future[_Written | None]"


class _Feed:
    """Carries steps from the model's thread to the scheduler's."""

    def __init__(self) -> None:
        self.first = Future[_Written | None]()
        self._last, self._lock = self.first, Lock()
        self._replies: dict[object, StreamedList] = {}

    def hear(self, reply: object, text: str) -> None:
        if reply not in self._replies:
            self._replies[reply] = StreamedList("steps")
        if steps := self._replies[reply].add(text):
            self._put(_Written(reply, steps, Future()))

    def close(self) -> None:
        self._put(None)

    def _put(self, written: _Written | None) -> None:
        with self._lock:
            if not self._last.done():
                self._last.set_result(written)
                self._last = written.next if written else self._last


class _Job(NamedTuple):
    start: Callable[[], Callable[[], Coroutine[Any, Any, Any]]]
    ended: Callable[[Any], None]


class HeadStart:
    def __init__(
        self, state: PlanState, run: Run, tools: Tools, earlier: list[StepRecord], steps: Executor
    ) -> None:
        self._state, self._run, self._tools, self._earlier = state, run, tools, earlier
        self._executor, self._calls, self._feed = steps, EarlyCalls(run, tools), _Feed()
        self._jobs = deque[_Job]()
        self._update: Update = {}
        self._reply: object = None
        self._known = Reusable([], [])
        self._plan: UnfinishedPlan | None = None  # Of that reply, while the planner is at work.
        self._takers: dict[EarlyCall, Unit] = {}  # Its units whose calls are under way.
        self._running: set[EarlyCall] = set()
        self._anew: set[str] = set()  # The checked plan's steps that have not taken an early call.
        self._stale = False

    async def beside(self, planning: Planning) -> Update:
        """The update of `planning`, with what has run of its plan."""
        listens = any(map(self._run.tools.may_start_early, self._tools.values()))
        listens &= self._run.settings.max_concurrency > 1  # The planner's call is one of them.
        if saved := self._run.tools.saved(_CHECKED):
            self._run.steps += saved[0]["steps"]
            self._planned(saved[0]["update"], resumed=True)
        elif listens or self._calls:
            self._jobs.append(
                _Job(lambda: partial(self._plan_by, planning, listens), self._planned)
            )
            self._listen(self._feed.first)
        else:
            return await planning(None)
        await self._run.schedule(
            self._jobs, lambda job: job.start(), lambda job, value: job.ended(value), idle=1
        )
        self._calls.note_unused()
        return self._update

    async def _plan_by(self, planning: Planning, listens: bool) -> Update:
        try:
            return await planning(self._feed.hear if listens else None)
        finally:
            self._feed.close()

    def _listen(self, coming: Future[_Written | None]) -> None:
        self._jobs.appendleft(_Job(lambda: partial(result_of, coming), self._written))

    def _written(self, written: _Written | None) -> None:
        if not written or self._update:
            return
        if not self._plan or written.reply != self._reply:
            self._drop_plan()
            self._calls.free(failed=False)
            kept = standing(self._state)
            self._reply, self._known = written.reply, Reusable(reusable(self._state), kept)
            self._plan = UnfinishedPlan(self._run, self._tools, kept, self._earlier)
        for step in written.steps:
            self._plan.add(step)
        self._advance(self._plan)
        self._listen(written.next)

    def _drop_plan(self) -> None:
        self._plan, self._takers = None, {}
        self._jobs.clear()

    def _advance(self, plan: UnfinishedPlan) -> None:
        while plan.ready:
            unit = plan.ready.popleft()
            if reused := reused_for(self._known, self._tools, unit):
                plan.ended(unit, reused | {"started": 0.0, "seconds": 0.0})
            elif not (call := self._calls.take(unit)):
                if key := self._calls.key(unit):
                    self._jobs.append(_Job(partial(self._start, unit, key), self._ended))
            elif call in self._running:
                self._takers[call] = unit
            elif outcome := call.outcome.result():
                plan.ended(unit, outcome)

    def _start(self, unit: Unit, key: str) -> Callable[[], Coroutine[Any, Any, EarlyCall]]:
        call = self._calls.add(unit, key)
        self._running.add(call)
        self._takers[call] = unit
        return partial(self._calls.make, call, unit)

    def _ended(self, call: EarlyCall) -> None:
        self._running.remove(call)
        if self._plan and call in self._takers and (outcome := call.outcome.result()):
            self._plan.ended(self._takers.pop(call), outcome)
            self._advance(self._plan)

    def _planned(self, update: Update, resumed: bool = False) -> None:
        self._update = dict(update)
        ended = self._plan.settled if self._plan else set()
        self._drop_plan()
        self._calls.free(failed=True)
        if update["next"] == "executor" and (self._calls or resumed):
            self._jobs.append(_Job(lambda: partial(self._go_on, ended), self._update.update))

    async def _go_on(self, ended: set[str]) -> Update:
        state: Any = {**self._state, **self._update}

        async def checked() -> dict[str, Any]:
            left = self._to_leave(state["plan"]["steps"], ended)
            return {"update": dict(self._update), "steps": list(self._run.steps), "left": left}

        left = (await self._run.save(_CHECKED, checked))["left"]
        update = await self._executor.run_steps(state, self._run, set(left), self._with_early_call)
        return update if update["shortfall"] else {"plan": update["plan"]}

    def _to_leave(self, records: list[StepRecord], ended: set[str]) -> list[str]:
        """A pause for approval comes when all else has ended, so steps that may ask can wait."""
        access, plan = self._run.tools, plan_of(records)
        due = {
            record["id"]: self._tools.get(record["tool"])
            for record in records
            if record["status"] in ("pending", "blocked")
        }
        others = {id_ for id_, tool in due.items() if not (tool and access.may_start_early(tool))}
        reads = due.keys() - plan.subtree(*others) - ended
        if not others or all(others <= plan.subtree(id_) for id_ in reads):
            return sorted(others)
        guarded = {name for name, tool in self._tools.items() if access.may_need_approval(tool)}
        return [id_ for id_, tool in due.items() if (tool.name in guarded if tool else guarded)]

    def _with_early_call(self, unit: Unit, work: Work) -> Work:
        """`work`, unless an early call has done it, and nothing that it must follow ran later."""
        self._stale |= self._run.tools.runs_alone(self._tools.get(unit.record["tool"]))
        usable = not self._stale and self._anew.isdisjoint(need["id"] for need in unit.needs)
        if not (call := self._calls.take(unit) if usable else None):
            self._anew.add(unit.step_id)

        async def either() -> StepRecord:
            if call and (outcome := await result_of(call.outcome)):
                return outcome
            async with self._run.tools.slot():
                return await work()

        return either
