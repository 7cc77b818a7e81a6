"""Reading a user's function as a LangChain tool."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any, TypeVar, get_type_hints
from weakref import WeakSet

from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool, StructuredTool

# Keys of a tool's metadata.
SEQUENTIAL, READ_ONLY, IDEMPOTENT = (
    "mullover_sequential",
    "mullover_read_only",
    "mullover_idempotent",
)
OF_CLIENT = "mullover_of_client"  # The client of a server is asked to make each call.
RETURNS = "mullover_returns"  # The JSON schema of its result.
_RESERVED = ("args", "kwargs", "run_manager")
_HINTS = {
    READ_ONLY: ("readOnlyHint", "read_only_hint"),
    IDEMPOTENT: ("idempotentHint", "idempotent_hint"),
}
# Where MCP adapters put a tool's annotations in its metadata.
_HINT_PLACES = ((), ("annotations",), ("mcp", "tool", "annotations"))
# Not an attribute, which `functools.wraps` would hand on to a wrapper that may write.
_look_ups = WeakSet[Callable[..., Any]]()

F = TypeVar("F", bound=Callable[..., Any])


class OutcomeUnknown(Exception):
    """Raised by a tool that cannot tell whether its call took effect. The message says why."""


def as_langchain_tool(tool: BaseTool | Callable[..., Any]) -> BaseTool:
    return tool if isinstance(tool, BaseTool) else _from_function(tool)


def look_up(function: F) -> F:
    """Mark a built-in tool as read-only. It stays a function, which users may call."""
    _look_ups.add(function)
    return function


def with_mark(tool: BaseTool | Callable[..., Any], mark: str) -> BaseTool:
    if not callable(tool) and hasattr(tool, "connect"):
        raise TypeError('Name the tools of a server, as in mcp_tools(config, read_only=["find"]).')
    made = as_langchain_tool(tool)
    return made.model_copy(update={"metadata": {**(made.metadata or {}), mark: True}})


def has_mark(tool: BaseTool, mark: str) -> bool:
    """Whether `tool` is READ_ONLY or IDEMPOTENT, by our mark or by its MCP server's hint."""
    function = getattr(tool, "func", None)
    if (tool.metadata or {}).get(mark) or (inspect.isfunction(function) and function in _look_ups):
        return True
    paths = ((*place, hint) for place in _HINT_PLACES for hint in _HINTS[mark])
    return any(_at(tool.metadata, path) is True for path in paths)


def _at(value: Any, path: tuple[str, ...]) -> Any:
    for key in path:
        value = value.get(key) if isinstance(value, Mapping) else None
    return value


def _from_function(function: Callable[..., Any]) -> BaseTool:
    name = getattr(function, "__name__", "") if callable(function) else ""
    if not name.isidentifier():
        raise TypeError(f"A tool is a named function or a LangChain tool, not {function!r}.")
    hints = get_type_hints(inspect.unwrap(function))
    for key, parameter in inspect.signature(function).parameters.items():
        taken = key in _RESERVED and hints.get(key) is not RunnableConfig
        if parameter.kind is parameter.POSITIONAL_ONLY or (
            taken and "VAR" not in parameter.kind.name
        ):
            raise TypeError(
                f"LangChain cannot pass the parameter {key!r} of {name}: a tool's parameters "
                f"must be keywords, and none of {', '.join(_RESERVED)}."
            )
    is_async = inspect.iscoroutinefunction(function)
    return StructuredTool.from_function(
        None if is_async else function,
        function if is_async else None,
        description=inspect.getdoc(function) or name.replace("_", " "),
    )
