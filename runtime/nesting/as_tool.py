"""A pattern as a tool of another."""

from typing import Annotated, Any

from langchain_core.runnables.config import ensure_config
from langchain_core.tools import BaseTool, StructuredTool, ToolException
from pydantic import BaseModel, Field, StringConstraints

from mullover.runtime.concurrency.modes import either, run_blocking
from mullover.runtime.graph import internals
from mullover.runtime.graph.options import Subgraph, unbound
from mullover.runtime.nesting.graphs import run_graph
from mullover.runtime.running.node_run import Enclosing


class _Arguments(BaseModel):
    task: Annotated[str, StringConstraints(min_length=1)] = Field(
        description="What to do, with all that is needed to do it."
    )


def as_tool(graph: Subgraph, name: str | None = None, description: str | None = None) -> BaseTool:
    """Make a pattern a tool with one argument, `task`.

    Its value is the answer, or the typed `output`; a run that does not end `done` is the tool's
    error. Inside a pattern it shares the caller's budget, approvals and middleware, and its steps
    and usage appear in the caller's.

    Args:
        graph: Any compiled pattern.
        name: The tool's name. By default it is the graph's.
        description: What the calling model is told that the tool does. By default it is the
            graph's.
    """
    label = name or graph.get_name()
    if description is None and not (description := getattr(unbound(graph), "description", "")):
        raise ValueError(f"The graph {label} has no description: give one to it or to `as_tool`.")

    async def perform(task: str, graph: Subgraph) -> Any:
        caller: Enclosing | None = ensure_config()["configurable"].get(internals.ENCLOSING)
        if caller:
            result = await run_graph(caller.run, graph, label, task, history=False)
            caller.steps += result["steps"]
        else:
            result = await either(graph, "invoke", {"task": task})
        if result["status"] != "done":
            partial = f" Its best answer so far: {result['answer']}" if result["answer"] else ""
            raise ToolException(f"{label} ended {result['status']}: {result['reason']}.{partial}")
        return result["answer"] if result.get("output") is None else result["output"]

    def invoke(task: str) -> Any:
        return run_blocking(perform(task, graph))

    async def ainvoke(task: str) -> Any:
        return await perform(task, graph)

    return StructuredTool(
        name=label,
        description=description,
        args_schema=_Arguments,
        func=invoke,
        coroutine=ainvoke,
        handle_tool_error=True,
        metadata={"mullover_graph": True},
    )
