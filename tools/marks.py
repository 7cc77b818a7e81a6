"""Marking a tool whose calls must not overlap with others."""

from collections.abc import Callable
from typing import Any

from langchain_core.tools import BaseTool

from mullover.tools.functions import SEQUENTIAL, as_langchain_tool


def sequential(tool: BaseTool | Callable[..., Any]) -> BaseTool:
    """A copy of `tool` whose calls run alone and in order. It also works as a decorator.

    Among the calls of one reply, the steps of a plan or the work of `run.gather`, such a call
    starts when those before it have ended, and those after it wait for it.

    Args:
        tool: A function or a LangChain tool.
    """
    made = as_langchain_tool(tool)
    return made.model_copy(update={"metadata": {**(made.metadata or {}), SEQUENTIAL: True}})
