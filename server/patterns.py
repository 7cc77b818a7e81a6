"""A served pattern, and the copy of it that has a request's tools and answer format."""

import json
from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache
from typing import Annotated, Any

from langchain_core.tools import BaseTool, StructuredTool, ToolException
from langgraph.config import get_config
from langgraph.errors import GraphInterrupt
from langgraph.types import interrupt
from pydantic import AfterValidator

from mullover.parsing.schemas.arguments import Parameters
from mullover.parsing.schemas.typed import Typed
from mullover.parsing.text import clip
from mullover.runtime.graph import internals
from mullover.runtime.graph.compiled import CompiledPattern
from mullover.runtime.graph.options import tools_in
from mullover.runtime.running.settings import RunSettings, read_context
from mullover.server.errors import invalid, unsupported
from mullover.server.jobs import Json
from mullover.tools.functions import OF_CLIENT, RETURNS

CLIENT_CALL = "client call"  # The `kind` of a pause.
_COPIES = 32


class ServedPattern:
    def __init__(self, label: str, graph: CompiledPattern, settings: Mapping[str, Any]) -> None:
        if not isinstance(graph, CompiledPattern):
            raise TypeError(f"{label} must be a pattern, such as react(model), not {graph!r:.80}.")
        self._graph, self._settings = graph, dict(settings)
        options = graph.builder.options.under(graph.config)
        context = read_context(options.schema, options.settings, self._settings, partial=False)
        context = options.schema.model_validate(context) if isinstance(context, dict) else context
        run = RunSettings(options.schema, options.settings, context, {}, None, options.defaults)
        self._budget, self._instructions = run.budgets, run.values.instructions
        family = [each for each in options.family if each]
        self.approved = sorted({n for each in family for n, rule in each.approve.items() if rule})
        graphs = [graph, *(inner for _, inner in graph.get_subgraphs(recurse=True))]
        # A checkpoint costs more than the rest of a request, so only these runs have any.
        self.may_pause = bool(
            self.approved
            or graph.checkpointer
            or options.opaque
            or any("review" in getattr(each, "nodes", ()) for each in graphs)
            or any(_asks(tool.function) for tool in tools_in(options))
        )
        self._copy = lru_cache(_COPIES)(self._built)

    def context(self, owner: str, budget: Json, instructions: str = "") -> Json:
        """The server's settings, with the lower of each budget."""
        context = self._settings | {"namespace": f"user:{owner}"}
        for name, asked in budget.items():
            context[name] = asked if (own := self._budget[name]) is None else min(asked, own)
        if instructions:
            context["instructions"] = f"{self._instructions}\n\n{instructions}".strip()
        return context

    def graph(self, tools: list[Json], schema: Json | None) -> CompiledPattern:
        return self._copy(json.dumps([tools, schema]))

    def _built(self, asked: str) -> CompiledPattern:
        tools, schema = json.loads(asked)
        try:
            graph = self._graph.with_tools(map(_client_tool, tools))
        except ValueError as error:
            raise invalid("tools", f"`tools` cannot be used: {error}") from error
        if schema is None:
            return graph
        built = graph.builder.options
        if built.output_type:
            raise unsupported("response_format", "this pattern has an output type of its own")
        options = replace(built.under(graph.config), output_type=_typed(schema))
        return graph.with_config(configurable={internals.options_key(built): options})


def _asks(function: Any) -> bool:
    while hasattr(function, "__wrapped__"):
        function = function.__wrapped__
    names = getattr(getattr(function, "__code__", None), "co_names", ())
    return not {"interrupt", "pause", "ask_user"}.isdisjoint(names)


def _client_tool(spec: Json) -> BaseTool:
    """A tool whose call pauses the run until the client brings its result."""

    async def ask(**args: Any) -> Any:
        in_vote = get_config()["configurable"][internals.ENCLOSING].run.in_vote
        request = {"kind": CLIENT_CALL, "tool": spec["name"], "args": args, "shared": in_vote}
        try:
            result = interrupt(request)["result"]
        except GraphInterrupt:
            if spec.get("withdrawn"):
                raise ToolException("the client no longer offers this tool") from None
            raise
        return _as_declared(result, spec.get("output_schema"))

    return StructuredTool(
        name=spec["name"],
        description=spec.get("description") or "",
        args_schema=spec.get("parameters") or {"type": "object", "properties": {}},
        coroutine=ask,
        metadata={OF_CLIENT: True, RETURNS: spec.get("output_schema") or {"type": "string"}},
    )


def _as_declared(result: Any, schema: Json | None) -> Any:
    """The protocols carry text, which is read as JSON only if the tool declares another type."""
    if not (schema and isinstance(result, str) and any(Parameters(schema).errors(result))):
        return result
    try:
        return json.loads(result)
    except (ValueError, RecursionError):  # Such as the text of an error.
        return result


def _typed(schema: Json) -> Typed:
    errors = Parameters(schema).errors

    def checked(value: Any) -> Any:
        if faults := [f"{fault.json_path}: {fault.message}" for fault in errors(value)]:
            raise ValueError(clip("; ".join(faults), 1000))
        return value

    return Typed(Annotated[Any, AfterValidator(checked)], "response_format", schema)
