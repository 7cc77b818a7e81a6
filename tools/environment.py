"""Tools whose work can be undone."""

from collections.abc import Callable, Iterable
from typing import Any

from langchain_core.tools import BaseTool


class Environment:
    """Tools whose state can be saved and put back, as one item for a builder's `tools`.

    Args:
        tools: Functions and LangChain tools. Those that may write run one at a time, in order.
        snapshot: Returns the state as JSON. It may be async.
        restore: Puts the state of a snapshot back. It may be async.
    """

    def __init__(
        self,
        tools: Iterable[BaseTool | Callable[..., Any]],
        snapshot: Callable[[], Any],
        restore: Callable[[Any], Any],
    ) -> None:
        self.tools, self.snapshot, self.restore = list(tools), snapshot, restore
        for name, given in (("snapshot", snapshot), ("restore", restore)):
            if not callable(given):
                raise TypeError(f"`{name}` must be a function, not {type(given).__name__}.")
        for tool in self.tools:
            if not (isinstance(tool, BaseTool) or callable(tool)):
                kind = type(tool).__name__
                raise TypeError(f"An environment holds functions and LangChain tools, not {kind}.")
