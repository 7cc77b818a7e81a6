"""From a function of the state and the `Run` to a LangGraph node."""

import inspect
import uuid
from collections.abc import Callable, Mapping, Set
from dataclasses import replace
from functools import partial
from typing import Any

from langchain_core.messages import HumanMessage
from langchain_core.runnables import Runnable, RunnableConfig
from langchain_core.runnables.config import var_child_runnable_config
from langgraph.errors import GraphBubbleUp, GraphInterrupt
from langgraph.types import Command, Overwrite

from mullover.parsing.errors import FormatError
from mullover.parsing.text import indivisible
from mullover.runtime.concurrency.modes import blocking, call, mode, run_blocking, setting
from mullover.runtime.concurrency.scheduler import batch
from mullover.runtime.concurrency.slots import ANY_CONCURRENCY
from mullover.runtime.durability.paused import note_restart, save_progress
from mullover.runtime.durability.unfinished import take_over
from mullover.runtime.environments.states import EnvironmentFailed
from mullover.runtime.graph import internals
from mullover.runtime.graph.options import Options
from mullover.runtime.middleware.outside_calls import OutsideCalls, unwatched
from mullover.runtime.middleware.redaction import Redaction
from mullover.runtime.run import Run
from mullover.runtime.running.budget import BudgetExceeded
from mullover.runtime.running.calls import in_branch
from mullover.runtime.running.ending import finish
from mullover.runtime.running.node_run import Enclosing, NodeRun
from mullover.state.contract import RUNTIME_KEYS, Update, last_question, read_task
from mullover.tools.pauses import PauseError

NodeBody = Callable[..., Any]  # From the state and the Run to an update.

_GRACE = 0.5  # After max_seconds, for a node to end with what a nested graph hands back.


class NodeRunner(Runnable[Any, Any]):
    """Runs `body(state, run)`. A budget that runs out ends the run with its best answer so far."""

    def __init__(self, name: str, body: NodeBody, options: Options, whole: bool = False) -> None:
        self._label, self._body, self._options, self._whole = name, body, options, whole
        self._run_only, self._keys = options.run_only, frozenset(options.state_keys)
        self._arity = min(len(inspect.signature(body).parameters), 2)

    def invoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        with (config := config or {})["configurable"][internals.SESSION].at_work():
            return run_blocking(self._run(input, config))

    async def ainvoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        session = (config := config or {})["configurable"][internals.SESSION]
        with setting(mode, "async"), session.at_work():
            return await self._run(input, config)

    async def _run(self, input: Any, config: RunnableConfig) -> Any:
        state = internals.whole_state(config, input, self._options.state_keys)
        if state.get("status", "running") != "running":  # An earlier node ended the run.
            config["configurable"][internals.SESSION].stopped = True
            return {}
        if config.get("max_concurrency") == ANY_CONCURRENCY:  # Not for a batch inside the node.
            config = {**config, "max_concurrency": None}
        run = await NodeRun(self._options.under(config), state, config).entered()
        connections = run.session.connections if run.session.outermost else None
        if connections:
            connections.enter(config, state.get("origin"), run.budget.usage()["tool_calls"])
        if run.superstep.restarted:
            note_restart(run)
        if tried := run.superstep.tried:
            await run.mark("try", "update_state", since=min(tried))
        try:
            with (
                setting(var_child_runnable_config, run.config),
                setting(indivisible, Redaction(run).spans if run.middleware else None),
                setting(batch, ""),
                unwatched(),
            ):
                given = {**state, **input} if self._whole else input
                try:
                    result = await self._result(given, run)
                except EnvironmentFailed:
                    if run.outer:
                        raise
                    result = await finish(run, "failed", run.state.get("answer", ""))
        except Exception as error:  # A pause or an outage: the time until now still counts.
            run.session.stopped |= isinstance(error, GraphBubbleUp)
            run.session.holds.release()
            # Another node may have a retry policy, so its error need not end the run.
            if self._options.run_only and not isinstance(error, GraphBubbleUp):
                await run.superstep.slots.close(error)
            await run.journal.append("spent", {"seconds": run.budget.seconds()})
            if isinstance(error, GraphInterrupt):
                await save_progress(run, error)
            # An answer that does not fit leaves the run paused.
            refused = connections and connections.taken_over and isinstance(error, PauseError)
            if connections and (refused or isinstance(error, GraphInterrupt)):
                connections.hold()
            raise
        finally:
            run.budget.close()
        if notices := run.take_notices():
            await run.mark("note", notices, text=notices)
        if run.outer:  # Its checkpoint may hold ids that the outermost graph's does not have yet.
            await run.results.save(run.root.journal)
        update = _update_of(result, self._label)
        run.session.stopped |= update.get("status", "running") != "running"
        update = run.changes() | update
        if isinstance(steps := update.get("steps"), Overwrite):
            update["steps"] = Overwrite(run.steps + steps.value)
        elif isinstance(steps, list) and steps is not run.steps:
            update["steps"] = run.steps + steps
        return replace(result, update=update) if isinstance(result, Command) else update

    async def _result(self, input: Any, run: NodeRun) -> Any:
        best = run.state.get("answer", "")
        try:
            result = await self._call(input, run)
            if not getattr(result, "graph", None):
                self._check_keys(_update_of(result, self._label).keys())
        except BudgetExceeded as spent:
            result, run.calls.spent = {}, str(spent)
        except FormatError as fault:
            return await finish(run, "failed", best, f"the model's replies were unusable: {fault}")
        if not run.calls.spent or "status" in (update := _update_of(result, self._label)):
            return result
        if run.superstep.ended:  # By a node beside this one.
            return update
        run.superstep.ended = True
        return update | await finish(run, "exhausted", update.get("answer", best), run.calls.spent)

    async def _call(self, input: Any, run: NodeRun) -> Any:
        args = (input, Run(run))[: self._arity]
        if self._run_only:
            result = self._body(*args)
            return await result if inspect.isawaitable(result) else result

        async def work() -> Any:
            return await in_branch("", call(self._body, *args))

        async def watched() -> Any:
            async with OutsideCalls(run, self._label):
                with Enclosing(run, self._label, shows_steps=False)():
                    return run.session.loop.run(work) if blocking() else await work()

        return await run.budget.in_time(partial(run.calls.of_node, watched), _GRACE)

    def _check_keys(self, keys: Set[str]) -> None:
        if unknown := sorted(keys - self._keys):
            raise ValueError(f"The node {self._label} set {unknown}, which the state lacks.")
        if taken := sorted(keys & RUNTIME_KEYS):
            raise ValueError(f"The node {self._label} set {taken}, which only mullover may set.")


def _update_of(result: Any, node: str) -> Update:
    update = (result.update if isinstance(result, Command) else result) or {}
    if not isinstance(update, dict):
        hint = " Is an `await` missing?" if inspect.isawaitable(update) else ""
        raise TypeError(f"The node {node} must return a dict of updates, not {update!r}.{hint}")
    return update


class BeginRunner(NodeRunner):
    """The first node: it reads the task, and clears what the thread's last task left."""

    def __init__(self, own: NodeBody, options: Options, clears: bool) -> None:
        super().__init__("begin", own, options)
        self._run_only |= clears

    async def _run(self, input: Mapping[str, Any], config: RunnableConfig) -> Any:
        stale = ("status", "answer", "confidence", "usage", "settings", "origin", "once")
        state = {k: v for k, v in input.items() if k not in stale}
        unfinished = input.get("status") == "running"
        if unfinished and (session := config["configurable"][internals.SESSION]).outermost:
            called = (input.get("usage") or {}).get("tool_calls", ())
            session.connections.enter(config, input.get("origin"), called)
        return await super()._run(state | {"unfinished": input} if unfinished else state, config)

    async def _result(self, input: Any, run: NodeRun) -> Any:
        messages = input.get("messages", [])
        task = read_task(input.get("task"), messages)
        asked = last_question(messages) == task
        question = {"type": "human", "content": task, "id": str(uuid.uuid4())}
        start = {"goal": task, "asked_at": len(messages) - asked}
        if info := run.runtime.execution_info:
            start["origin"] = info.checkpoint_id
            if run.session.outermost:
                run.session.connections.enter(run.config, info.checkpoint_id)
        run.state = {**input, **start, "messages": messages, "steps": []}
        update = start | {
            "messages": [] if asked else [question],
            "status": "running",
            "answer": "",
            "reason": "",
            "checked": False,
            "confidence": None,
            "output": None,
            "kept_answer": {},
            "steps": Overwrite([]),
            "once": Overwrite({}),
        }
        if "unfinished" in input and not run.outer:
            message = messages[-1] if asked else HumanMessage(task, id=question["id"])
            update |= await take_over(run, input["unfinished"], message)
        try:
            return update | await self._call(input, run)
        except BudgetExceeded as spent:
            return update | await finish(run, "exhausted", "", str(spent))
