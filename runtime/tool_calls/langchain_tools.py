"""What a LangChain tool does with its function, and how to get at that function's own value."""

import functools
import inspect
from contextvars import ContextVar
from typing import Any, get_origin, get_type_hints

from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool, InjectedToolCallId, StructuredTool
from langgraph.prebuilt import InjectedState, InjectedStore, ToolRuntime
from pydantic import BaseModel

# LangChain hands back a tool's result as text, but a plan needs the value itself.
RETURNED: ContextVar[list[Any]] = ContextVar("returned")
# Arguments that LangChain would lose, and which go around it to the tool's function.
BYPASSING: ContextVar[dict[str, Any]] = ContextVar("bypassing")
LANGCHAINS_OWN = {"config", "run_manager", "self"}


def is_plain(tool: BaseTool) -> bool:
    """For a tool with nothing `injected`: whether LangChain would only validate the arguments, and
    pass them all to a function."""
    schema, function = tool.args_schema, function_of(tool)
    if type(tool) is not StructuredTool or not inspect.isfunction(function):
        return False
    if not (isinstance(schema, type) and issubclass(schema, BaseModel)):
        return False
    names = inspect.signature(function).parameters.keys()
    special = tool.handle_tool_error, tool.handle_validation_error, tool.callbacks, tool.verbose
    return (
        names == schema.model_fields.keys()
        and names.isdisjoint({"args", "kwargs", "callbacks", *LANGCHAINS_OWN})
        and RunnableConfig not in get_type_hints(inspect.unwrap(function)).values()
        and tool.response_format == "content"
        and not (any(special) or (tool.func and tool.coroutine))
    )


def keeping_results(tool: BaseTool) -> BaseTool:
    def keep(value: Any) -> Any:
        RETURNED.get([]).append(value)
        return value

    update: dict[str, Any] = {}
    if function := getattr(tool, "func", None):

        @functools.wraps(function)
        def kept_sync(*args: Any, **kwargs: Any) -> Any:
            try:
                return keep(function(*args, **kwargs | BYPASSING.get({})))
            except SystemExit as error:  # As from argparse; it must not end the user's program.
                raise RuntimeError(f"the tool exited with {error.code!r}") from error

        # LangChain reads it four times for each call.
        kept_sync.__signature__ = inspect.signature(function)  # type: ignore[attr-defined]
        update["func"] = kept_sync
    if coroutine := getattr(tool, "coroutine", None):

        @functools.wraps(coroutine)
        async def kept(*args: Any, **kwargs: Any) -> Any:
            return keep(await coroutine(*args, **kwargs | BYPASSING.get({})))

        update["coroutine"] = kept
    return tool.model_copy(update=update) if update else tool


def function_of(tool: BaseTool) -> Any:
    return getattr(tool, "func", None) or getattr(tool, "coroutine", None) or tool._run


def injected(tool: BaseTool) -> dict[str, Any]:
    """The arguments that come from the run, with what each asks for."""
    hints = get_type_hints(inspect.unwrap(function_of(tool)), include_extras=True)
    if isinstance(tool.args_schema, type):
        hints |= get_type_hints(tool.args_schema, include_extras=True)
    found: dict[str, Any] = {}
    for name, hint in hints.items():
        for mark in (get_origin(hint) or hint, *getattr(hint, "__metadata__", ())):
            if mark is ToolRuntime or mark is InjectedState or isinstance(mark, InjectedState):
                found[name] = mark
            elif mark is InjectedStore or isinstance(mark, InjectedStore):
                found[name] = InjectedStore
            elif mark is InjectedToolCallId or isinstance(mark, InjectedToolCallId):
                found[name] = InjectedToolCallId
    return found
