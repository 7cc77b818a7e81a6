"""A graph's tools, found by the names that models give them."""

from collections.abc import Callable, Iterable
from functools import cached_property, partial
from typing import Any

from langchain_core.tools import BaseTool

from mullover.parsing.calls.by_name import ByName
from mullover.parsing.text import as_text
from mullover.runtime.concurrency.modes import call
from mullover.runtime.model_calls.tokens import tokens_in
from mullover.runtime.running.budget import Budget
from mullover.runtime.tool_calls.connections import Connections, ToolSource
from mullover.runtime.tool_calls.tool import Tool
from mullover.tools.environment import Environment

ToolLike = BaseTool | Callable[..., Any] | ToolSource | Environment


class Tools(ByName[Tool]):
    unlisted = ""  # One that the prompt explains elsewhere, so that its start stays as it is.

    def __init__(self, tools: Iterable[Tool]) -> None:
        for tool in tools:
            if tool.name in self:
                raise ValueError(f"Two tools are named {tool.name!r}.")
            self[tool.name] = tool

    @cached_property
    def listing(self) -> str:
        return self._listing(typed=False)

    @cached_property
    def typed_listing(self) -> str:
        """With each tool's return type, for a role that uses results before it has seen them."""
        return self._listing(typed=True)

    def _listing(self, typed: bool) -> str:
        listed = (tool for tool in self.values() if tool.name != self.unlisted)
        return "\n".join(f"- {tool.describe(typed)}" for tool in listed) or "(none)"

    @cached_property
    def tokens(self) -> int:
        """Of their schemas, in a request."""
        return tokens_in(as_text([tool.spec for tool in self.values()]))

    def and_unlisted(self, tool: Tool) -> "Tools":
        tools = Tools([*self.values(), tool])
        tools.unlisted = tool.name
        return tools


class Toolbox:
    """What a builder's `tools` holds: tools, and sources of more."""

    def __init__(self, tools: Iterable[ToolLike]) -> None:
        self.given = given = list(tools)
        self.sources = [tool for tool in given if isinstance(tool, ToolSource)]
        fixed: list[Tool] = []
        for each in given:
            if isinstance(each, Environment):
                fixed += [Tool(tool, each) for tool in each.tools]
            elif not isinstance(each, ToolSource):
                fixed.append(Tool(each))
        self.fixed = Tools(fixed)

    def __bool__(self) -> bool:
        return bool(self.sources or self.fixed)

    def known(self, connections: Connections) -> list[Tool]:
        """The tools that need no new connection."""
        served = (tool for source in self.sources for tool in connections.opened(source) or ())
        return [*self.fixed.values(), *served]

    async def open(self, connections: Connections, budget: Budget) -> Tools:
        if not self.sources:
            return self.fixed
        found, connections.used = list(self.fixed.values()), True
        for source in self.sources:
            opened = connections.opened(source)
            found += opened or await budget.in_time(partial(call, connections.tools_of, source))
        return Tools(found)
