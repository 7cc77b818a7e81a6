"""Tools behind a connection, which is open for one `invoke` or `stream`."""

import threading
from collections.abc import Sequence
from contextlib import AbstractContextManager, ExitStack
from typing import Protocol, runtime_checkable

from langchain_core.tools import BaseTool

from mullover.runtime.tool import Tool


@runtime_checkable
class ToolSource(Protocol):
    """Tools behind a connection, such as an MCP server's, that each run opens for itself."""

    def connect(self) -> AbstractContextManager[Sequence[BaseTool]]: ...


class Connections:
    """Shared by a run and the graphs nested in it."""

    def __init__(self) -> None:
        self._stack = ExitStack()
        self._tools: dict[int, list[Tool]] = {}
        self._lock = threading.Lock()
        self._closed = False
        self.used = False

    def opened(self, source: ToolSource) -> list[Tool] | None:
        return self._tools.get(id(source))

    def tools_of(self, source: ToolSource) -> list[Tool]:
        with self._lock:
            if self._closed:
                raise RuntimeError("The run has ended.")
            if id(source) not in self._tools:
                opened = self._stack.enter_context(source.connect())
                self._tools[id(source)] = [Tool(tool) for tool in opened]
            return self._tools[id(source)]

    def close(self) -> None:
        # A server that hangs while it starts must not hold up a run that has run out of time.
        if self._lock.locked():
            threading.Thread(target=self._close, daemon=True).start()
        else:
            self._close()

    def _close(self) -> None:
        with self._lock:
            self._closed = True
            self._stack.close()
