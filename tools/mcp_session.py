"""The session with one MCP server: calls whose outcome may be unknown, and connecting again."""

import threading
import warnings
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import Any

import anyio
import httpx2
from anyio.from_thread import BlockingPortal
from langchain_core.tools import BaseTool, StructuredTool, ToolException
from langgraph.errors import GraphBubbleUp
from mcp.shared.exceptions import (
    ConnectionClosedError,
    MCPError,
    RequestTimeoutError,
    SessionNotFoundError,
)

from mullover.tools.functions import OutcomeUnknown
from mullover.tools.mcp_config import Expanded

with warnings.catch_warnings():  # That the adapter is in beta is our concern, not the user's.
    warnings.filterwarnings("ignore", ".* beta")
    from langchain.mcp import MCPAdapter

# Errors that the SDK makes up for a reply that it did not get, as from a gateway that timed out.
_NO_REPLY = (
    "Server returned an error response",
    "Failed to parse",
    "Unexpected content type",
    "SSE stream",
)


class McpSession:
    """`on_new` is called when a new session has had to take the place of a lost one."""

    def __init__(
        self, portal: BlockingPortal, name: str, server: dict[str, Any], on_new: Callable[[], None]
    ) -> None:
        self._portal, self._name, self._on_new = portal, name, on_new
        self._config = Expanded(server)
        self._server = self._config.server
        if "command" in server:  # Without this, the server's process outlives its connection.
            self._server["keep_alive"] = False
        self._stack, self._lock = ExitStack(), threading.Lock()
        self._client: Any = None
        self._started = self._ended = 0  # Calls.
        self._closed = False
        self.tools: dict[str, BaseTool] = {}  # The adapter's.
        self.output_schemas: dict[str, dict[str, Any] | None] = {}

    def open(self) -> None:
        try:
            adapter = MCPAdapter({"mcpServers": {self._name: self._server}})
            client: Any = adapter.client
            # FastMCP has no public way to the SDK's middleware.
            client._session_kwargs["middleware"] = [_with_typed_schemas]
            self._stack.enter_context(self._portal.wrap_async_context_manager(adapter))
            self.output_schemas = {
                t.name: t.output_schema for t in self._portal.call(client.list_tools)
            }
            self.tools = {tool.name: tool for tool in self._portal.call(adapter.list_tools)}
        except Exception as error:
            why = self._why(error)
        else:
            self._client = client
            return
        # Outside the handler, so that it does not carry the first error, which may quote a secret.
        raise ValueError(f"Could not connect to the MCP server {self._name!r}: {why}")

    def close(self) -> None:
        self._closed = True
        if error := self._disconnect():
            raise ConnectionError(f"the MCP server {self._name!r}: {self._why(error)}")

    def _why(self, error: BaseException) -> str:
        if isinstance(error, BaseExceptionGroup):
            return "; ".join(map(self._why, error.exceptions))
        return self._config.masked(str(error) or type(error).__name__)

    def _disconnect(self) -> Exception | None:
        """Returns the error that broke the connection. Calls that met it have failed already."""
        self._client = None
        try:
            self._stack.close()
        except Exception as error:
            return error
        return None

    def _never_connected(self, client: Any, error: Exception) -> bool:
        """The SDK tells a call only that the session has closed, and gives the cause at its end."""
        cause: Exception | None = error
        if isinstance(error, ConnectionClosedError) and not str(error).startswith(_NO_REPLY):
            with self._lock:
                cause = self._disconnect() if self._client is client else None
        return isinstance(cause, httpx2.ConnectError | httpx2.ConnectTimeout)

    def call(self, name: str, arguments: dict[str, Any], read: Callable[[Any], Any]) -> Any:
        """What `read` makes of the result."""
        try:
            return self._call(name, arguments, read)
        except (ToolException, MCPError) as error:
            if (why := self._config.masked(str(error))) == str(error):
                raise
        raise ToolException(why)

    def _call(self, name: str, arguments: dict[str, Any], read: Callable[[Any], Any]) -> Any:
        client = self._connected()
        try:
            return self._send(client, name, arguments, read)
        except SessionNotFoundError:  # The server turned the call away unread.
            return self._send(self._connected(lost=client), name, arguments, read)

    def _connected(self, lost: Any = None) -> Any:
        with self._lock:
            if self._closed:
                raise ToolException(f"the session with the MCP server {self._name!r} has ended")
            if self._client in (None, lost) or not self._portal.call(_is_open, self._client):
                self._disconnect()
                self.open()
                self._on_new()
            return self._client

    def _send(
        self, client: Any, name: str, arguments: dict[str, Any], read: Callable[[Any], Any]
    ) -> Any:
        with self._lock:
            ended_before = self._ended
            self._started += 1
        try:
            return self._exchange(client, name, arguments, read)
        except Exception as error:
            # One request's failure to connect is raised in every call that is under way.
            alone = self._started == ended_before + 1
            if alone and self._never_connected(client, error):
                raise ToolException(
                    f"the MCP server {self._name!r} cannot be reached, so the call was not sent"
                ) from None
            if _is_answer(error):
                raise
            why = self._why(error)
            if "command" in self._server and isinstance(error, ConnectionClosedError):
                why += ". It has stopped, and the next call starts it again without its state"
            raise OutcomeUnknown(f"the MCP server {self._name!r} gave no result: {why}") from None
        finally:
            with self._lock:
                self._ended += 1

    def _exchange(
        self, client: Any, name: str, arguments: dict[str, Any], read: Callable[[Any], Any]
    ) -> Any:
        try:
            result = self._portal.call(
                partial(client.call_tool, name, arguments, raise_on_error=False)
            )
        except Exception as error:
            # Since 2026 a server asks for input before it acts. The adapter makes an interrupt.
            if "interrupt-based" not in str(error) or str(client.protocol_version) < "2026":
                raise
            tool = self.tools[name]
            assert isinstance(tool, StructuredTool) and tool.coroutine
            return self._portal.call(partial(tool.coroutine, **arguments))[0]
        return read(result)


def _is_answer(error: Exception) -> bool:
    """Whether `error` is the server's own word on a call: a failure, or a request for input."""
    if isinstance(error, ConnectionClosedError | RequestTimeoutError):
        return False
    if isinstance(error, MCPError):
        return not error.error.message.startswith(_NO_REPLY)
    return isinstance(error, ToolException | GraphBubbleUp)


async def _is_open(client: Any) -> bool:
    """A closed session refuses a request at once. In an open one it is cancelled unsent."""
    if not client.is_connected():
        return False
    with anyio.CancelScope() as scope:
        scope.cancel()
        try:
            await client.session.list_tools()
        except ConnectionClosedError:
            return False
    return True


async def _with_typed_schemas(message: Any, call_next: Any) -> Any:
    """The SDK refuses a server's whole list of tools if one schema does not say "object"."""
    result = await call_next(message)
    for tool in result.get("tools", ()) if message.method == "tools/list" else ():
        tool["inputSchema"] = {"type": "object", **(tool.get("inputSchema") or {})}
        if "properties" in (tool.get("outputSchema") or ()):
            tool["outputSchema"].setdefault("type", "object")
    return result
