"""The tools that `setup` makes for one run, and the state in which that run leaves them."""

from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import orjson
from langchain_core.tools import BaseTool

from mullover.evals.task_files.tasks import Task
from mullover.runtime.concurrency.modes import call
from mullover.runtime.tool_calls.connections import ToolSource
from mullover.runtime.tool_calls.toolbox import ToolLike
from mullover.tools.environment import Environment

Setup = Callable[[dict[str, Any]], Any]


@dataclass(frozen=True)
class Equipment:
    tools: Sequence[ToolLike] = ()

    async def state(self) -> dict[str, Any]:
        """Under `state`, the environment's snapshot, or a list if there are several. It goes
        through JSON, so that a judge sees the same whether or not the run was a saved one."""
        found = [await call(t.snapshot) for t in self.tools if isinstance(t, Environment)]
        try:
            states = orjson.loads(orjson.dumps(found))
        except TypeError as error:
            raise TypeError(f"An environment's snapshot must be JSON: {error}") from None
        return {"state": states if len(states) > 1 else states[0]} if states else {}


async def equip(setup: Setup | None, task: Task) -> Equipment:
    if setup is None:
        return Equipment()
    try:
        made = await call(setup, deepcopy(task.row))
    except Exception as error:
        raise ValueError(f"setup raised {type(error).__name__}: {error}") from error
    tools = list(made) if isinstance(made, list | tuple) else [made]
    for tool in tools:
        if not (isinstance(tool, Environment | BaseTool | ToolSource) or callable(tool)):
            raise TypeError(f"setup must return tools or an Environment, not {tool!r:.80}.")
    return Equipment(tools)


@asynccontextmanager
async def restoring(environments: Sequence[Environment]) -> AsyncIterator[None]:
    before = [deepcopy(await call(each.snapshot)) for each in environments]
    try:
        yield
    finally:
        for each, state in zip(environments, before, strict=True):
            await call(each.restore, state)
