"""What a tool says of its own calls. Each mark gives a copy, and also works as a decorator."""

from collections.abc import Callable
from typing import Any

from langchain_core.tools import BaseTool

from mullover.tools.functions import IDEMPOTENT, READ_ONLY, SEQUENTIAL, with_mark


def sequential(tool: BaseTool | Callable[..., Any]) -> BaseTool:
    """A copy of `tool` whose calls run alone and in order.

    Among the calls of one reply, the steps of a plan or the work of `run.gather`, such a call
    starts when those before it have ended, and those after it wait for it.
    """
    return with_mark(tool, SEQUENTIAL)


def read_only(tool: BaseTool | Callable[..., Any]) -> BaseTool:
    """A copy of `tool` that is known to change nothing, so any try or resume may call it again."""
    return with_mark(tool, READ_ONLY)


def idempotent(tool: BaseTool | Callable[..., Any]) -> BaseTool:
    """A copy of `tool` whose call changes nothing more the second time, so a resume repeats one
    whose outcome is unknown without asking."""
    return with_mark(tool, IDEMPOTENT)
