"""From a coroutine to a LangGraph node, and the node that every pattern begins with."""

import uuid
from collections.abc import Callable, Coroutine, Mapping
from typing import Any

from langchain_core.runnables import Runnable, RunnableConfig
from langgraph.types import Overwrite

from mullover.runtime.budget import BudgetExceeded
from mullover.runtime.concurrency import mode, run_blocking
from mullover.runtime.ending import finish
from mullover.runtime.journal import Journal
from mullover.runtime.run import Options, Run
from mullover.state.contract import Update, read_task

Body = Callable[[Any, Run], Coroutine[Any, Any, Update]]


class Node(Runnable[Any, Update]):
    """Runs `body(state, run)`. A budget that runs out ends the run with its best answer so far."""

    def __init__(self, body: Body, options: Options) -> None:
        self._body, self._options = body, options

    def invoke(
        self, input: Mapping[str, Any], config: RunnableConfig | None = None, **kwargs: Any
    ) -> Update:
        return run_blocking(self._run(input, config or {}))

    async def ainvoke(
        self, input: Mapping[str, Any], config: RunnableConfig | None = None, **kwargs: Any
    ) -> Update:
        with mode(blocking=False):
            return await self._run(input, config or {})

    async def _run(self, state: Mapping[str, Any], config: RunnableConfig) -> Update:
        if state.get("status", "running") != "running":
            return {}  # The node before ran out of time, and ended the run.
        journal = Journal(config)
        await journal.load()
        run = Run(self._options, state, config, journal)
        try:
            update = await self._body(state, run)
        except BudgetExceeded as spent:
            update = await finish(run, "exhausted", state.get("answer", ""), str(spent))
        except Exception:  # A pause or an outage: the time until now still counts.
            await journal.append("spent", {"seconds": run.budget.seconds()})
            raise
        finally:
            run.budget.closed = True
        return run.changes() | update


class Begin(Node):
    """Checks the input, and clears what the thread's last task left."""

    def __init__(self, fresh: Body, options: Options) -> None:
        async def begin(state: Mapping[str, Any], run: Run) -> Update:
            messages = state.get("messages", [])
            task = read_task(state.get("task"), messages)
            asked = bool(messages) and messages[-1].type == "human" and messages[-1].text == task
            question = {"type": "human", "content": task, "id": str(uuid.uuid4())}
            run.state = {**state, "goal": task}
            return {
                "goal": task,
                "asked_at": len(messages) - asked,
                "messages": [] if asked else [question],
                "status": "running",
                "answer": "",
                "reason": "",
                "output": None,
                "steps": Overwrite([]),
                "once": Overwrite({}),
            } | await fresh(state, run)

        super().__init__(begin, options)

    async def _run(self, state: Mapping[str, Any], config: RunnableConfig) -> Update:
        kept = {
            k: value
            for k, value in state.items()
            if k not in ("status", "answer", "usage", "settings")
        }
        return await super()._run(kept, config)


class Router(Runnable[Mapping[str, Any], str]):
    """A conditional edge that, unlike a plain function, costs no thread under `ainvoke`."""

    def __init__(self, route: Callable[[Any], str]) -> None:
        self._route, self.name = route, route.__name__

    def invoke(
        self, input: Mapping[str, Any], config: RunnableConfig | None = None, **kwargs: Any
    ) -> str:
        return self._route(input)

    async def ainvoke(
        self, input: Mapping[str, Any], config: RunnableConfig | None = None, **kwargs: Any
    ) -> str:
        return self._route(input)
