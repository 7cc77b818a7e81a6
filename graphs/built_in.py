"""What the built-in patterns add to `Pattern`."""

from collections.abc import Callable, Mapping
from typing import Any

from mullover.runtime.graph.node import NodeBody
from mullover.runtime.graph.options import Subgraph
from mullover.runtime.pattern import Pattern
from mullover.runtime.run import Run
from mullover.state.contract import Input, Result, Update


class BuiltIn(Pattern):
    """Its nodes await only the runtime, so under `invoke` they need no event loop.

    `begin` sets the pattern's own keys for a new task. `input`, `read_input` and `result` are for
    a pattern that takes or gives more than the shared keys.
    """

    _custom = False

    def __init__(
        self,
        *args: Any,
        begin: NodeBody | None = None,
        input: type = Input,
        read_input: Callable[[Mapping[str, Any]], Mapping[str, Any]] = dict,
        result: type = Result,
        **shared: Any,
    ) -> None:
        self._own_begin, self._input, self._result = begin, input, result
        super().__init__(*args, **shared)
        self._graph.read_input = read_input

    def nest(self, node: str, graphs: list[Subgraph]) -> None:
        """`add_node`'s `runs`, for a node that runs several graphs."""
        self._graph.nested[node] += graphs
        self._options.nested += graphs

    def add_edge_unless_ended(self, source: str, target: str) -> None:
        self.add_conditional_edges(source, lambda state: target, [target])

    async def _begin(self, state: Mapping[str, Any], run: Run) -> Update:
        return await self._own_begin(state, run) if self._own_begin else {}
