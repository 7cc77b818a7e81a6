"""A graph whose tries each start from the state in which its task began.

That state is saved just before the first write, and a try's own state only once it is about to be
undone. The ledger holds every step of this, so a resume goes on from wherever it stopped.
"""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from typing import Any

from mullover.parsing.text import digest
from mullover.runtime.concurrency.modes import Work, one_at_a_time
from mullover.runtime.concurrency.order import Order
from mullover.runtime.environments.sharing import place_in, users_of
from mullover.runtime.environments.states import tool_names
from mullover.runtime.running.node_run import NodeRun
from mullover.state.contract import Step
from mullover.state.ledger import Event, Write
from mullover.tools.environment import Environment

START = ""  # The label of the state in which the task began.
CHANGED = (
    "the environment was changed by someone else while this run was stopped, so restoring it "
    "would undo their work"
)


def name_of(run: NodeRun, environment: Environment) -> str:
    states = run.root.session.states
    for each in () if states.by_name else run.root.options.environments:
        states.name_of(each)
    return states.name_of(environment)


def tries_around(run: NodeRun) -> list["Tries"]:
    """Outermost first."""
    levels = list(run.levels())[::-1] if run.ledger.marks["afresh"] else []
    return [tries for tries in map(Tries, levels) if tries.marks("afresh")]


@asynccontextmanager
async def using(run: NodeRun, environment: Environment) -> AsyncIterator[None]:
    """Around a call of one of its tools."""
    order = await _order_within(tries_around(run), environment)
    place = await place_in(order, False, run.budget.in_time)
    try:
        yield
    finally:
        order.leave(place)


async def before_write(run: NodeRun, environment: Environment) -> None:
    users_of(environment).last_writer = run.root.state.get("origin")
    name, state = name_of(run, environment), ""
    for tries in tries_around(run):
        if not (tries.saved(name, START) or tries.standing(name)):
            state = state or await tries.take(environment)
            await tries.record("snapshot", environment=name, label=START, state=state, sites=[])


async def after_write(run: NodeRun, environment: Environment) -> None:
    """Note how the call left it, so that a resume can tell whether someone else has changed it."""
    if run.journal.saver and (around := tries_around(run)):
        state = await around[-1].take(environment, keep=False)
        await around[-1].record("seen", environment=name_of(run, environment), state=state)


async def _order_within(around: list["Tries"], environment: Environment) -> Order:
    if not around:
        return users_of(environment).order
    tries, outer = around[-1], around[:-1]
    holds = tries.run.session.holds
    async with one_at_a_time(holds.taking, None):
        # All at once and in one order, or two runs might each wait for the other's.
        for each in sorted({environment, *tries.run.options.environments}, key=id):
            if each not in holds.within:
                await holds.take(each, await _order_within(outer, each), tries.run.budget.in_time)
                await tries.look_for_changes(each)
    return holds.within[environment]


class Tries:
    def __init__(self, run: NodeRun) -> None:
        self.run, self._scope, self._ledger = run, run.scopes[-1], run.ledger
        self._states, self._seconds = run.root.session.states, run.settings.tool_timeout

    def marks(self, kind: str, name: str | None = None, *, nested: bool = False) -> list[Event]:
        marks = (m for m in self._ledger.marks[kind] if m.get("environment") == name)
        return [m for m in marks if self._scope in m["scopes"][0 if nested else -1 :]]

    async def record(self, kind: str, **fields: Any) -> None:
        event = self._ledger.new(kind, self.run.scopes, **fields)
        await self.run.root.journal.append("write", event)

    def standing(self, name: str | None = None) -> list[Write]:
        """The writes within this graph that the environment holds now, or that any does."""
        writes = (w for w in self._ledger.writes if self._scope in w.start["scopes"])
        found = (w for w in writes if "environment" in w.start and not w.undone)
        return [w for w in found if name in (None, w.start["environment"])]

    def saved(self, name: str, label: str) -> Event | None:
        """The snapshot with this label, unless someone else has changed the environment since."""
        since = self._latest("changed", name)
        found = (m for m in self.marks("snapshot", name)[::-1] if m["at"] > since)
        return next((mark for mark in found if mark["label"] == label), None)

    async def take(self, environment: Environment, keep: bool = True) -> str:
        root = self.run.root
        save = partial(root.journal.append, "snapshot", checkpoint=root.state.get("origin"))
        return await self._states.take(environment, self._seconds, save if keep else None)

    async def look_for_changes(self, environment: Environment) -> None:
        name = name_of(self.run, environment)
        known = [
            m
            for kind in ("snapshot", "restored", "seen")
            for m in self.marks(kind, name, nested=True)
        ]
        if not (known and self.run.journal.saver) or any(w.lost for w in self.standing(name)):
            return
        last = max(known, key=lambda mark: mark["at"])
        cut_short = any(m["at"] > last["at"] for m in self.marks("restoring", name, nested=True))
        if not cut_short and await self.take(environment, keep=False) != last["state"]:
            await self.record("changed", environment=name)

    async def begin(self, label: str, name: str) -> list[Step]:
        """Start the try with this label. Gives the steps of its restores, after a resume too."""
        id_ = digest(self.run.scopes, self.run.superstep.number, name)
        if all(mark["id"] != id_ for mark in self.marks("afresh")):
            await self._restore_all(START, id_, keep=True)
            await self.record("afresh", id=id_, label=label)
        return self._steps(id_)

    async def go_back(self, label: str, *, keep: bool) -> list[Step]:
        """Restore what the try with this label left. With `keep`, a later call can come back."""
        if label != START and label not in self.labels:
            raise ValueError(f"No try has the label {label!r}. The labels are {self.labels}.")
        id_ = digest(self.run.scopes, self.run.superstep.number, self.run.calls.unique("go back"))
        await self._restore_all(label, id_, keep)
        return self._steps(id_)

    @property
    def labels(self) -> list[str]:
        return [mark["label"] for mark in self.marks("afresh")]

    async def redo(self, environment: Environment, replay: Work[bool]) -> bool:
        """Undo a call that was lost: go back to the start, and have this try's other calls made
        again. If they now end otherwise, the environment is left as it was found."""
        name = name_of(self.run, environment)
        ours = users_of(environment).last_writer in (None, self.run.root.state.get("origin"))
        if not (ours and (start := self.saved(name, START))):
            return False
        found = await self.take(environment)
        await self._states.put_back(environment, start["state"], self._seconds)
        if not (same := await replay()):
            await self._states.put_back(environment, found, self._seconds)
        return same

    async def _restore_all(self, label: str, id_: str, keep: bool) -> None:
        names = [mark["environment"] for mark in self._ledger.within("snapshot", [self._scope])]
        for name in dict.fromkeys(names):
            await self._restore(name, label, id_, keep)

    async def _restore(self, name: str, label: str, id_: str, keep: bool) -> None:
        begun = self.marks("afresh")
        standing = [write.start["site"] for write in self.standing(name)]
        untouched = self._latest("restoring", name) < begun[-1]["at"]  # As the latest try left it.
        since = max((mark["at"] for mark in begun if mark["label"] == label), default=0)
        left = [m for m in self.marks("snapshot", name) if m["label"] == label and m["at"] > since]
        sites = left[-1]["sites"] if left else []
        cut_short = self._latest("restoring", name) > self._latest("restored", name)
        if (untouched and label == begun[-1]["label"]) or (standing == sites and not cut_short):
            return
        environment = await self._held(name)
        if not (wanted := self.saved(name, label if sites else START)):
            raise self._states.fail(CHANGED)
        if keep and untouched and standing:
            state, own = await self.take(environment), begun[-1]["label"]
            await self.record("snapshot", environment=name, label=own, state=state, sites=standing)
        await self.record("restoring", environment=name)
        await self._states.put_back(environment, wanted["state"], self._seconds)
        # An environment may describe the state that it has been given back in other words.
        state = (
            await self.take(environment, keep=False)
            if keep and self.run.journal.saver
            else wanted["state"]
        )
        done = {"undone": standing, "redone": sites, "tools": tool_names(environment)}
        await self.record("restored", environment=name, id=id_, label=label, state=state, **done)

    async def _held(self, name: str) -> Environment:
        for each in self.run.root.options.environments:
            self._states.name_of(each)
        if not (environment := self._states.by_name.get(name)):
            raise self._states.fail("an environment that must be restored is not among the tools")
        await _order_within(tries_around(self.run), environment)
        return environment

    def _latest(self, kind: str, name: str) -> int:
        return max((mark["at"] for mark in self.marks(kind, name)), default=-1)

    def _steps(self, id_: str) -> list[Step]:
        return [
            restore_step(self.run, mark["label"], mark["tools"], len(mark["undone"]))
            for mark in self._ledger.marks["restored"]
            if mark["id"] == id_
        ]


def restore_step(run: NodeRun, label: str, tools: list[str], undone: int) -> Step:
    state = f"that {label} left" if label else "in which the task began"
    text = f"The environment with {', '.join(tools[:5])} is back in the state {state}."
    data = {"to": label or "start", "tools": tools, "undone": undone}
    return Step(kind="restore", text=text, path=run.path, data=data)
