"""Tools behind a connection, which is open until the run ends, also while it is paused."""

import logging
import threading
from collections.abc import Collection, Iterable, Sequence
from contextlib import AbstractContextManager, ExitStack
from typing import NamedTuple, Protocol, runtime_checkable

from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import ensure_config
from langchain_core.tools import BaseTool

from mullover.runtime.concurrency.closing import close_without_waiting
from mullover.runtime.graph import internals
from mullover.runtime.tool_calls.held import Held
from mullover.runtime.tool_calls.tool import Tool
from mullover.tools.mcp_tools import on_session_lost

LOST = (
    "The session with the MCP server of {tools} was lost, and a new one was started. Whatever the "
    "server kept for the old session may be gone, so check before you rely on it."
)
_NAMED = 10  # Tools, in that text.


@runtime_checkable
class ToolSource(Protocol):
    """Tools behind a connection, such as an MCP server's, that each run opens for itself."""

    def connect(self) -> AbstractContextManager[Sequence[BaseTool]]: ...


class _Connection(NamedTuple):
    source: ToolSource
    tools: list[Tool]
    stack: ExitStack
    held: object  # The sessions that a `with` block kept open for the source, if any.


class Connections:
    """Those of one `invoke` or `stream`, which the graphs nested in it share.

    `hold` leaves them open for the thread's next one, which takes them over in `enter`.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._open: dict[int, _Connection] = {}
        self._inherited: list[_Connection] = []  # And not asked for yet.
        self._key: tuple[str, str] | None = None
        self._called: Collection[str] | None = None  # Before this `invoke`, in the same run.
        self._lost: list[str] = []
        self._told: list[str] = []  # By a node that has not ended, so a pause would undo it.
        self._held = self._closed = False
        self.used = self.taken_over = False

    def enter(self, config: RunnableConfig, run: str | None, called: Iterable[str] = ()) -> None:
        """`run` is the `origin` of the thread's latest run, which has `called` these tools."""
        keys = config["configurable"]
        self._told = self._told if self._held else []
        if self._called is None:
            self._called = set(called)
        if not (run and internals.checkpointer(keys)):
            return
        if (key := (str(keys.get("thread_id")), run)) == self._key:
            return
        self._key = key
        if earlier := _held.take(key):
            self._inherited += earlier._give_up()
            self._lost += earlier._told
            self.used = self.taken_over = True

    def opened(self, source: ToolSource) -> list[Tool] | None:
        connection = self._open.get(id(source))
        return connection.tools if connection else None

    def tools_of(self, source: ToolSource) -> list[Tool]:
        with self._lock:
            if self._closed:
                raise RuntimeError("The run has ended.")
            if id(source) not in self._open:
                self._open[id(source)] = self._inherit(source) or self._connect(source)
            return self._open[id(source)].tools

    def take_losses(self) -> list[str]:
        """What to tell the model of sessions that did not last until this `invoke`."""
        lost, self._lost = self._lost, []
        self._told += lost
        return lost

    def hold(self, *, between_nodes: bool = False) -> None:
        self._told = [] if between_nodes else self._told
        # At once, since a caller may resume while the stream that paused is still open.
        if self._key and (self._open or self._inherited):
            self._held = True
            _held.put(self._key, self)

    def end(self) -> None:
        if not self._held:
            self.close()

    def close(self) -> None:
        close_without_waiting(self._lock, self._close)

    def _close(self) -> None:
        with self._lock:
            self._closed = True
            for connection in reversed(self._give_up()):
                try:
                    connection.stack.close()
                except Exception as error:  # To raise it would lose the run's result.
                    logging.getLogger("mullover").warning(
                        "A connection to tools did not close cleanly: %r", error
                    )

    def _give_up(self) -> list[_Connection]:
        connections = [*self._open.values(), *self._inherited]
        self._open, self._inherited, self._held = {}, [], False
        return connections

    def _inherit(self, source: ToolSource) -> _Connection | None:
        """An equal source will do, since a service may build its graph anew for each request."""
        held = getattr(source, "held", None)
        equal = [each for each in self._inherited if each.source == source and each.held is held]
        if not equal:
            return None
        found = next((each for each in equal if each.source is source), equal[0])
        self._inherited.remove(found)
        return found._replace(source=source)

    def _connect(self, source: ToolSource) -> _Connection:
        with ExitStack() as stack:
            tools = [Tool(tool) for tool in stack.enter_context(source.connect())]
            if used := [tool.name for tool in tools if tool.name in (self._called or ())]:
                self._lost.append(_loss(used))
            return _Connection(source, tools, stack.pop_all(), getattr(source, "held", None))


_held = Held[Connections]()


def _loss(tools: list[str]) -> str:
    return LOST.format(tools=", ".join(tools[:_NAMED]) + (" and more" if tools[_NAMED:] else ""))


def _tell_caller(tools: list[str]) -> None:
    text = _loss(tools)
    if caller := ensure_config()["configurable"].get(internals.ENCLOSING):
        caller.run.session.connections._told.append(text)
        caller.run.tell(text)
    else:  # A held tool was called outside any pattern.
        logging.getLogger("mullover").warning("%s", text)


on_session_lost.append(_tell_caller)
