"""A user's function or LangChain tool, in the one form that the patterns use."""

import asyncio
import functools
import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple, NotRequired, cast, get_origin, get_type_hints

from langchain_core.messages import ToolMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import var_child_runnable_config
from langchain_core.tools import BaseTool, InjectedToolCallId, ToolException
from langchain_core.utils.function_calling import convert_to_openai_tool
from langgraph.prebuilt import InjectedStore, ToolRuntime
from langgraph.runtime import get_runtime
from langgraph.types import Command
from pydantic import BaseModel
from typing_extensions import TypedDict

from mullover.parsing.calls.by_name import safe_name
from mullover.parsing.schemas.annotations import annotation_schema
from mullover.parsing.schemas.arguments import Parameters, object_schema
from mullover.parsing.schemas.signatures import line
from mullover.parsing.schemas.type_text import type_text
from mullover.parsing.text import digest
from mullover.runtime.concurrency.modes import blocking, call, setting
from mullover.runtime.model_calls.handlers import has_handlers
from mullover.runtime.tool_calls.langchain_tools import (
    BYPASSING,
    LANGCHAINS_OWN,
    RETURNED,
    function_of,
    injected,
    is_plain,
    keeping_results,
)
from mullover.runtime.tool_calls.values import drained
from mullover.state.contract import Step
from mullover.tools.environment import Environment
from mullover.tools.functions import (
    IDEMPOTENT,
    OF_CLIENT,
    READ_ONLY,
    RETURNS,
    SEQUENTIAL,
    as_langchain_tool,
    has_mark,
)


class Outcome(TypedDict):
    status: Literal["ok", "error", "unknown", "refused", "held"]
    value: Any  # The result, or text that says what went wrong.
    args: dict[str, Any]  # As it ran: a person may have edited them.
    reused: NotRequired[bool]  # An earlier call's, so the tool did not run.
    note: NotRequired[str]  # What the model must be told beside the value.
    steps: NotRequired[list[Step]]  # Of a graph that is the tool.
    images: NotRequired[dict[str, str]]  # URLs, by the notes that stand for them in `value`.
    exception: NotRequired[Exception]  # For middleware; never saved.


@dataclass(frozen=True)
class ToolInfo:
    """A tool, as `Run.list_tools` describes it.

    Args:
        name: Its name, for `Run.call_tool`.
        description: What it says of itself.
        schema: The JSON schema of its arguments.
        returns: The JSON schema of its result, if it declares one.
    """

    name: str
    description: str
    schema: dict[str, Any]
    returns: dict[str, Any] | None


class Tool:
    def __init__(
        self, tool: BaseTool | Callable[..., Any], environment: Environment | None = None
    ) -> None:
        self.langchain_tool = keeping_results(given := as_langchain_tool(tool))
        self.name = self.langchain_tool.name
        self.spec = convert_to_openai_tool(self.langchain_tool)
        function = self.spec["function"]
        function["parameters"] = object_schema(function.get("parameters") or {})
        self.parameters = Parameters(function["parameters"])
        metadata = self.langchain_tool.metadata or {}
        # The argument that is a thought, for a tool that the model thinks with.
        self.thought_argument: str | None = metadata.get("thought_argument")
        self.function = function_of(self.langchain_tool)
        self.is_graph = bool(metadata.get("mullover_graph"))
        self.of_client = bool(metadata.get(OF_CLIENT))
        self.sequential = bool(metadata.get(SEQUENTIAL))
        self.read_only = has_mark(given, READ_ONLY)
        self.may_write = not (self.read_only or self.is_graph)  # A graph's own tools do.
        self.environment = None if self.is_graph else environment
        self.sequential |= bool(environment and self.may_write)
        self.idempotent = self.read_only or has_mark(given, IDEMPOTENT)
        self.return_direct = self.langchain_tool.return_direct
        self._injected = injected(self.langchain_tool)
        self._is_plain = not self._injected and is_plain(self.langchain_tool)

    @functools.cached_property
    def safe_spec(self) -> dict[str, Any] | BaseTool:
        """`spec` as a provider is sent it. Prompts use the tool's own name, so it is told too."""
        function = self.spec["function"]
        named = {}
        if (name := safe_name(self.name)) != self.name:
            named = {"name": name, "description": f"{self.name}: {function.get('description', '')}"}
        if self.langchain_tool.extras:  # Each model class knows which are for its provider.
            schema = {"args_schema": self.parameters.schema}
            return self.langchain_tool.model_copy(update=named | schema)
        return self.spec | {"function": function | named}

    @functools.cached_property
    def returns(self) -> dict[str, Any] | None:
        """The JSON schema of the result, if the tool declares one."""
        tool = self.langchain_tool
        if RETURNS in (tool.metadata or {}) or tool.response_format != "content":
            return (tool.metadata or {}).get(RETURNS)
        hint = get_type_hints(inspect.unwrap(self.function)).get("return", Any)
        if (get_origin(hint) or hint) in (Command, ToolMessage, bytes):
            return None
        return annotation_schema(hint)

    @property
    def result_type(self) -> dict[str, Any]:
        """All that a result may be. An MCP server can send `content` beside what it declares."""
        schema = self.returns or {}
        if RETURNS not in (self.langchain_tool.metadata or {}) or "properties" not in schema:
            return schema
        return schema | {"properties": {"content": {}} | schema["properties"]}

    @functools.cached_property
    def types(self) -> str:
        """A digest of what it takes and gives, which its descriptions do not change."""
        return digest(type_text(self.parameters.schema), type_text(self.returns or {}))[:12]

    @property
    def info(self) -> ToolInfo:
        description = self.spec["function"].get("description", "")
        return ToolInfo(self.name, description, self.parameters.schema, self.returns)

    def describe(self, typed: bool = False) -> str:
        order = " (It runs alone, in the order listed.)" if self.sequential else ""
        return line(self.info, typed=typed) + order

    def key(self, args: dict[str, Any]) -> str:
        """The same for calls that are the same to the tool: 10 is 10.0, and a default is given."""
        return digest(self.name, _with_whole_numbers(self.parameters.with_defaults(args)))

    async def invoke(
        self, args: dict[str, Any], call_id: str, state: Mapping[str, Any], config: RunnableConfig
    ) -> Any:
        """What the tool returned, with a generator run to its end."""
        args = dict(args)
        for name, kind in self._injected.items():
            if kind is ToolRuntime:
                args[name] = tool_runtime(call_id, state, config)
            elif kind is InjectedStore:
                args[name] = get_runtime().store
            elif kind is InjectedToolCallId:
                args[name] = call_id
            else:
                args[name] = state[kind.field] if getattr(kind, "field", None) else dict(state)
        try:
            return await drained(await self._result(args, call_id, config))
        except asyncio.CancelledError as error:
            if not blocking() and (task := asyncio.current_task()) and task.cancelling():
                raise
            raise ToolException("a task inside the tool was cancelled") from error

    async def _result(self, args: dict[str, Any], call_id: str, config: RunnableConfig) -> Any:
        tool = self.langchain_tool
        if self._is_plain and not has_handlers(config):  # LangChain would take a tenth of a step.
            return await self._directly(args, config)
        invoke = tool.ainvoke if self.is_async() else tool.invoke
        has_function = getattr(tool, "func", None) or getattr(tool, "coroutine", None)
        handles_errors = tool.handle_tool_error or tool.handle_validation_error
        if not (has_function or handles_errors or InjectedToolCallId in self._injected.values()):
            return await call(invoke, args, config)  # Without a call's id, it gives the value.
        args, bypassing = self._divided(args) if has_function else (args, {})
        for name, field in getattr(tool.args_schema, "model_fields", {}).items():
            if has_function and field.annotation is ToolRuntime:
                # Its context is typed as None, so pydantic would print any other in a warning.
                bypassing[name], args[name] = args[name], replace(args[name], context=None)
        request = {"type": "tool_call", "name": self.name, "args": args, "id": call_id}
        returned: list[Any] = []
        with setting(RETURNED, returned), setting(BYPASSING, bypassing):
            message = await call(invoke, request, config)
        if not returned or getattr(message, "status", "") == "error":
            return message
        return returned[-1] if tool.response_format == "content" else returned[-1][0]

    async def _directly(self, args: dict[str, Any], config: RunnableConfig) -> Any:
        schema = cast(type[BaseModel], self.langchain_tool.args_schema)
        valid = schema.model_validate(args)
        given = {name: getattr(valid, name) for name in schema.model_fields}
        own: RunnableConfig = {"tags": [], **config}
        with setting(RETURNED, []), setting(BYPASSING, {}), setting(var_child_runnable_config, own):
            return await call(functools.partial(self.function, **given))

    def _divided(self, args: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
        """The arguments for LangChain, and those that it takes for its own or does not inject."""
        schema, own = self.langchain_tool.args_schema, LANGCHAINS_OWN
        if isinstance(schema, dict):
            apart = {k: v for k, v in args.items() if k in own or k in self._injected}
        elif isinstance(schema, type) and issubclass(schema, BaseModel):
            apart = {k: args[k] for k in self._injected if k not in schema.model_fields}
            excluded = {name for name, field in schema.model_fields.items() if field.exclude}
            if taken := (own | excluded) & self.parameters.properties.keys():
                args = {k: v for k, v in args.items() if k not in apart}
                valid = schema.model_validate(args)
                return args, apart | {name: getattr(valid, name) for name in taken}
        else:
            apart = {}
        return {k: v for k, v in args.items() if k not in apart}, apart

    def is_async(self) -> bool:
        """Whether to use `ainvoke`, which would queue a sync tool on the loop's few threads."""
        return self._is_async[blocking()]

    @functools.cached_property
    def _is_async(self) -> tuple[bool, bool]:
        """Where there is an event loop, and where there is none."""
        if inspect.isasyncgenfunction(inspect.unwrap(self.function)):
            return True, True
        if hasattr(self.langchain_tool, "coroutine"):
            is_async = self.langchain_tool.coroutine is not None
        else:
            is_async = type(self.langchain_tool)._arun is not BaseTool._arun
        has_sync = getattr(self.langchain_tool, "func", True) is not None
        return is_async, is_async and not has_sync


class ToolCall(NamedTuple):
    """A call for `run.tools`.

    Args:
        tool: One of `run.tools.load()`.
        args: As `tool.parameters.fit` gives them.
        id: One that no other call has, such as `run.tools.call_id(name)`.
        work: The name that its outcome is saved under. With none, make the call in `run.save`.
    """

    tool: Tool
    args: dict[str, Any]
    id: str
    work: str = ""


def _with_whole_numbers(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _with_whole_numbers(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_with_whole_numbers(item) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value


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
