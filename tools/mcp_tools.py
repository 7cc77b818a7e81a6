"""The tools of MCP servers. A server may keep state, so runs share a session only if asked to."""

import importlib.util
import json
import logging
import threading
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import anyio
from anyio.from_thread import start_blocking_portal
from langchain_core.tools import BaseTool, ToolException

from mullover.tools.functions import IDEMPOTENT, READ_ONLY, RETURNS, with_mark
from mullover.tools.mcp_results import result_schema, value_of

if TYPE_CHECKING:
    from mullover.tools.mcp_session import McpSession

_log = logging.getLogger("mullover")
# Tools that a model thinks with: the named argument is shown among the steps as a thought.
_THOUGHT_ARGUMENTS = {"sequentialthinking": "thought"}
# A call that has to start a new session gives each of these the names of the server's tools.
on_session_lost: list[Callable[[list[str]], None]] = []


class McpTools:
    __slots__ = ("__dict__", "_entered", "_stack", "held")  # These stay out of `vars`.
    _marks: Mapping[str, list[str]] = {}  # The names of the tools that get each mark.

    def __init__(self, servers: dict[str, Any], marks: Mapping[str, list[str]]) -> None:
        self._servers = servers
        self._entered, self._stack = threading.Lock(), ExitStack()
        self.held: list[BaseTool] | None = None
        if any(marks.values()):  # Comparisons are saved under a digest of the attributes.
            self._marks = marks

    def __eq__(self, other: object) -> bool:
        return isinstance(other, McpTools) and vars(self) == vars(other)

    def __hash__(self) -> int:
        return hash(frozenset(self._servers))

    def __enter__(self) -> list[BaseTool]:
        if not self._entered.acquire(blocking=False):
            raise RuntimeError("These sessions are open already: call mcp_tools again for others.")
        with ExitStack() as stack:
            stack.callback(self._entered.release)
            self.held = stack.enter_context(self._sessions())
            self._stack = stack.pop_all()
        return list(self.held)

    def __exit__(self, *error: object) -> None:
        self.held = None
        try:
            self._stack.close()
        except ConnectionError as fault:  # To raise it would hide how the block ended.
            _log.warning("A connection to tools did not close cleanly: %r", fault)

    async def __aenter__(self) -> list[BaseTool]:
        return await anyio.to_thread.run_sync(self.__enter__)

    async def __aexit__(self, *error: object) -> None:
        with anyio.CancelScope(shield=True):
            await anyio.to_thread.run_sync(self.__exit__)

    def connect(self) -> AbstractContextManager[list[BaseTool]]:
        return self._sessions() if self.held is None else nullcontext(self.held)

    @contextmanager
    def _sessions(self) -> Iterator[list[BaseTool]]:
        from mullover.tools.mcp_session import McpSession  # It needs the extra.

        tools: dict[str, list[BaseTool]] = {}

        def lost(server: str) -> None:
            for tell in on_session_lost:
                tell([tool.name for tool in tools[server]])

        # The connections live on an event loop of their own, which sync and async runs both use.
        with start_blocking_portal() as portal, ExitStack() as stack:
            stack.callback(portal.call, portal.stop, True)  # Cancels a call that still hangs.
            for name, server in self._servers.items():
                session = McpSession(portal, name, server, partial(lost, name))
                stack.callback(session.close)
                session.open()
                tools[name] = [_blocking(session, t) for t in _enabled(name, server, session.tools)]
            counts = Counter(tool.name for own in tools.values() for tool in own)
            for name, own in tools.items():
                for tool in own:
                    tool.name = f"{name}_{tool.name}" if counts[tool.name] > 1 else tool.name
            yield self._marked(tool for own in tools.values() for tool in own)

    def _marked(self, tools: Iterable[BaseTool]) -> list[BaseTool]:
        listed = list(tools)
        known = {tool.name for tool in listed}
        for mark, names in self._marks.items():
            if unknown := sorted(set(names) - known):
                raise ValueError(
                    f"`{mark.removeprefix('mullover_')}` names {unknown}; "
                    f"the MCP servers' tools are {sorted(known)}."
                )
            listed = [with_mark(tool, mark) if tool.name in names else tool for tool in listed]
        return listed


def mcp_tools(
    config: str | Path | Mapping[str, Any],
    *,
    read_only: Iterable[str] = (),
    idempotent: Iterable[str] = (),
) -> McpTools:
    """Return the tools of MCP servers, as one item for a builder's `tools`.

    Each run opens sessions of its own. `with mcp_tools(config) as tools`, or `async with`, opens
    them once and gives the list of tools, and all runs inside the block share those sessions.

    Args:
        config: `{"mcpServers": {...}}` or `{"servers": {...}}`, or the path of such a JSON file.
        read_only: The names of tools that change nothing, besides those with `readOnlyHint`.
        idempotent: The names of tools that are safe to repeat, besides those with `idempotentHint`.
    """
    if isinstance(read_only, str) or isinstance(idempotent, str):
        raise TypeError("`read_only` and `idempotent` are lists of tool names, not one name.")
    if not importlib.util.find_spec("fastmcp"):
        raise ValueError('MCP needs the extra `mcp` (in a checkout: pip install ".[mcp]").')
    from mullover.tools.mcp_config import read_servers  # It needs the extra.

    notes: list[str] = []
    enabled = read_servers(config, notes)
    for note in notes:
        _log.warning("%s", note)
    return McpTools(enabled, {READ_ONLY: list(read_only), IDEMPOTENT: list(idempotent)})


def _enabled(name: str, server: dict[str, Any], tools: dict[str, BaseTool]) -> list[BaseTool]:
    on, off = server.get("enabledTools", ["*"]), server.get("disabledTools", [])
    if unknown := sorted(map(str, {*on, *off} - {*tools, "*"})):
        _log.warning("The MCP server %r lacks %s, which its configuration names.", name, unknown)
    return [t for t in tools.values() if {t.name, "*"} & {*on} and not {t.name, "*"} & {*off}]


def _blocking(session: "McpSession", tool: BaseTool) -> BaseTool:
    """The adapter's tool, but with our reading of results: its own raises on some parts."""
    output_schema = session.output_schemas[tool.name]

    def read(result: Any) -> Any:
        parts = [
            part.model_dump(mode="json", by_alias=True, exclude_none=True)
            for part in result.content
        ]
        if result.is_error:
            text = "\n".join(part["text"] for part in parts if "text" in part)
            raise ToolException(text or json.dumps(result.structured_content or "no reason given"))
        return value_of(parts, result.structured_content, output_schema)

    def call(**arguments: Any) -> Any:
        return session.call(tool.name, arguments, read)

    metadata = {
        **(tool.metadata or {}),
        "thought_argument": _THOUGHT_ARGUMENTS.get(tool.name),
        RETURNS: result_schema(output_schema),
    }
    return tool.model_copy(
        update={
            "func": call,
            "coroutine": None,
            "metadata": metadata,
            "response_format": "content",
            "handle_tool_error": False,
        }
    )
