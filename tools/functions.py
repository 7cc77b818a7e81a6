"""Reading a user's function as a LangChain tool."""

import inspect
from collections.abc import Callable
from typing import Any, get_type_hints

from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool, StructuredTool

# Keys of a tool's metadata.
SEQUENTIAL, READ_ONLY, IDEMPOTENT = (
    "mullover_sequential",
    "mullover_read_only",
    "mullover_idempotent",
)
RETURNS = "mullover_returns"  # The JSON schema of its result.
_RESERVED = ("args", "kwargs", "run_manager")


class OutcomeUnknown(Exception):
    """Raised by a tool that cannot tell whether its call took effect. The message says why."""


def as_langchain_tool(tool: BaseTool | Callable[..., Any]) -> BaseTool:
    return tool if isinstance(tool, BaseTool) else _from_function(tool)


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
