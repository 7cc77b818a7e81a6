"""A graph's tools, found by the names that models give them."""

from collections.abc import Callable, Iterable
from functools import cached_property, partial
from typing import Any

from langchain_core.tools import BaseTool

from mullover.parsing.signatures import ByName
from mullover.runtime.concurrency import call
from mullover.runtime.run import Run
from mullover.runtime.session import ToolSource
from mullover.runtime.tool import Tool

ToolLike = BaseTool | Callable[..., Any] | ToolSource


class Tools(ByName[Tool]):
    def __init__(self, tools: Iterable[Tool]) -> None:
        for tool in tools:
            if tool.name in self:
                raise ValueError(f"Two tools are named {tool.name!r}.")
            self[tool.name] = tool

    def require(self, names: Iterable[str]) -> None:
        """A misspelt name in `approve` would let the tool run unasked."""
        if unknown := sorted(set(names) - self.keys()):
            raise ValueError(f"`once` or `approve` names {unknown}; the tools are {list(self)}.")

    @cached_property
    def listing(self) -> str:
        return "\n".join(f"- {tool.describe()}" for tool in self.values()) or "(none)"


class Toolbox:
    def __init__(self, tools: Iterable[ToolLike], guarded: Iterable[str] = ()) -> None:
        given = list(tools)
        self._sources = [tool for tool in given if isinstance(tool, ToolSource)]
        self._fixed = Tools(Tool(tool) for tool in given if not isinstance(tool, ToolSource))
        self.names = frozenset(self._fixed)
        self._guarded = list(guarded)
        if not self._sources:
            self._fixed.require(self._guarded)

    async def open(self, run: Run) -> Tools:
        if not self._sources:
            return self._fixed
        connections, found = run.session.connections, list(self._fixed.values())
        connections.used = True
        for source in self._sources:
            opened = connections.opened(source)
            found += opened or await run.budget.in_time(partial(call, connections.tools_of, source))
        tools = Tools(found)
        tools.require(self._guarded)
        return tools
