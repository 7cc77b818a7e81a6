"""A user's function or LangChain tool, in the one form that the patterns use."""

import functools
import inspect
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from typing import Any, Literal, NotRequired, get_origin, get_type_hints

from langchain_core.messages import ToolMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool, ToolException
from langchain_core.utils.function_calling import convert_to_openai_tool
from langgraph.prebuilt import InjectedState, InjectedStore, ToolRuntime
from langgraph.runtime import get_runtime
from typing_extensions import TypedDict

from mullover.parsing.arguments import Parameters
from mullover.parsing.functions import SEQUENTIAL, as_langchain_tool
from mullover.runtime.concurrency import blocking, call
from mullover.state.contract import Step

# LangChain hands back a tool's result as text, but a plan needs the value itself.
_returned: ContextVar[list[Any]] = ContextVar("returned")


class Outcome(TypedDict):
    status: Literal["ok", "error", "unknown", "refused"]
    value: Any  # The result, or text that says what went wrong.
    args: dict[str, Any]  # As it ran: a person may have edited them.
    reused: NotRequired[bool]  # An earlier call's, so the tool did not run.
    steps: NotRequired[list[Step]]  # Of a graph that is the tool.
    exception: NotRequired[Exception]  # For middleware; never saved.


class Tool:
    def __init__(self, tool: BaseTool | Callable[..., Any]) -> None:
        self.langchain_tool = _keeping_results(as_langchain_tool(tool))
        self.name = self.langchain_tool.name
        self.spec = convert_to_openai_tool(self.langchain_tool)
        self.parameters = Parameters(self.spec["function"].get("parameters") or {})
        # The argument that is a thought, for a tool that the model thinks with.
        self.thought_argument: str | None = (self.langchain_tool.metadata or {}).get(
            "thought_argument"
        )
        self.function = _function_of(self.langchain_tool)
        self.is_graph = bool((self.langchain_tool.metadata or {}).get("mullover_graph"))
        self.sequential = bool((self.langchain_tool.metadata or {}).get(SEQUENTIAL))
        self._injected = _injected(self.langchain_tool)

    def describe(self) -> str:
        description = " ".join(self.spec["function"].get("description", "").split())
        order = " (It runs alone, in the order listed.)" if self.sequential else ""
        return f"{self.name}({self.parameters.signature()}): {description}{order}"

    async def invoke(
        self, args: dict[str, Any], call_id: str, state: Mapping[str, Any], config: RunnableConfig
    ) -> Any:
        args = dict(args)
        for name, kind in self._injected.items():
            if kind is ToolRuntime:
                args[name] = tool_runtime(call_id, state, config)
            elif kind is InjectedStore:
                args[name] = get_runtime().store
            else:
                args[name] = state[kind.field] if getattr(kind, "field", None) else dict(state)
        request = {"type": "tool_call", "name": self.name, "args": args, "id": call_id}
        returned: list[Any] = []
        token = _returned.set(returned)
        try:
            message = await call(
                self.langchain_tool.ainvoke if self.is_async() else self.langchain_tool.invoke,
                request,
                config,
            )
        finally:
            _returned.reset(token)
        if not isinstance(message, ToolMessage):
            return message
        if message.status == "error":
            raise ToolException(message.text)
        if returned and self.langchain_tool.response_format == "content":
            return str(message.text) if isinstance(returned[-1], ToolMessage) else returned[-1]
        return str(message.text) or message.content

    def is_async(self) -> bool:
        """Whether to use `ainvoke`, which would queue a sync tool on the loop's few threads."""
        if hasattr(self.langchain_tool, "coroutine"):
            is_async = self.langchain_tool.coroutine is not None
        else:
            is_async = type(self.langchain_tool)._arun is not BaseTool._arun
        has_sync = getattr(self.langchain_tool, "func", True) is not None
        return is_async and not (has_sync and blocking())


def tool_runtime(
    call_id: str, state: Mapping[str, Any], config: RunnableConfig
) -> ToolRuntime[Any, Any]:
    runtime = get_runtime()
    return ToolRuntime(
        state=state,
        context=runtime.context,
        config=config,
        stream_writer=runtime.stream_writer,
        tool_call_id=call_id,
        store=runtime.store,
        execution_info=runtime.execution_info,
        server_info=runtime.server_info,
    )


def _keeping_results(tool: BaseTool) -> BaseTool:
    def keep(value: Any) -> Any:
        _returned.get([]).append(value)
        return value

    update: dict[str, Any] = {}
    if function := getattr(tool, "func", None):

        @functools.wraps(function)
        def kept_sync(*args: Any, **kwargs: Any) -> Any:
            try:
                return keep(function(*args, **kwargs))
            except SystemExit as error:  # As from argparse; it must not end the user's program.
                raise RuntimeError(f"the tool exited with {error.code!r}") from error

        update["func"] = kept_sync
    if coroutine := getattr(tool, "coroutine", None):

        @functools.wraps(coroutine)
        async def kept(*args: Any, **kwargs: Any) -> Any:
            return keep(await coroutine(*args, **kwargs))

        update["coroutine"] = kept
    return tool.model_copy(update=update) if update else tool


def _function_of(tool: BaseTool) -> Any:
    return getattr(tool, "func", None) or getattr(tool, "coroutine", None) or tool._run


def _injected(tool: BaseTool) -> dict[str, Any]:
    """The arguments that come from the run, with what each asks for."""
    hints = get_type_hints(inspect.unwrap(_function_of(tool)), include_extras=True)
    if isinstance(tool.args_schema, type):
        hints |= get_type_hints(tool.args_schema, include_extras=True)
    found: dict[str, Any] = {}
    for name, hint in hints.items():
        for mark in (get_origin(hint) or hint, *getattr(hint, "__metadata__", ())):
            if mark is ToolRuntime or mark is InjectedState or isinstance(mark, InjectedState):
                found[name] = mark
            elif mark is InjectedStore or isinstance(mark, InjectedStore):
                found[name] = InjectedStore
    return found
