"""A vote's samples may differ, so they cannot each write."""

from collections.abc import Iterable, Sequence

from mullover.runtime.graph.options import Subgraph, options_of, tools_in
from mullover.runtime.running.node_run import NodeRun
from mullover.runtime.tool_calls.tool import Tool
from mullover.tools.pauses import PauseError

_MAY_WRITE = (
    "Each sample of a vote would call {names}, which may write. If a tool changes nothing, mark it "
    "with mullover.tools.read_only (--read-only NAME). If it does, put it in an Environment, or "
    "name it in `once` or `approve`."
)


async def forbid_writes(run: NodeRun, graphs: Sequence[Subgraph]) -> None:
    """Refuse the tools that can be found now. Any others are refused when they are called."""
    graphs = [run.options.stand_ins.get(id(graph), graph) for graph in graphs]
    tools = [tool for graph in graphs for tool in tools_in(graph)]
    family = [each for own in map(options_of, graphs) if own for each in own.family if each]
    for options in family:
        tools += (await options.toolbox.open(run.session.connections, run.budget)).values()
    named = {name for options in family for name in options.holding}
    _check(run, (tool for tool in tools if tool.name not in named))
    await run.mark("no writes", "")


def check_sample(run: NodeRun, tool: Tool) -> None:
    if run.in_vote and run.ledger.within("no writes", run.scopes):
        _check(run, [tool])


def _check(run: NodeRun, tools: Iterable[Tool]) -> None:
    named = {name for level in run.levels() for name in level.options.holding}
    tools = (tool for tool in tools if not tool.of_client)  # Samples make their calls once.
    known = [each for level in run.levels() for each in level.options.environments]
    if names := sorted(
        {tool.name for tool in tools if tool.may_write and tool.environment not in known} - named
    ):
        raise PauseError(_MAY_WRITE.format(names=", ".join(names)))
