"""Tools behind a connection, which is open for one `invoke` or `stream`."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from typing import Protocol, runtime_checkable

from langchain_core.tools import BaseTool

from mullover.runtime.running.resources import Resources
from mullover.runtime.tool_calls.tool import Tool


@runtime_checkable
class ToolSource(Protocol):
    """Tools behind a connection, such as an MCP server's, that each run opens for itself."""

    def connect(self) -> AbstractContextManager[Sequence[BaseTool]]: ...


class Connections(Resources):
    """Shared by a run and the graphs nested in it."""

    def opened(self, source: ToolSource) -> list[Tool] | None:
        return self._open.get(id(source))

    def tools_of(self, source: ToolSource) -> list[Tool]:
        return self.get(partial(_connected, source), id(source))


@contextmanager
def _connected(source: ToolSource) -> Iterator[list[Tool]]:
    with source.connect() as tools:
        yield [Tool(tool) for tool in tools]
