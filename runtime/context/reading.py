"""`read_result`: the tool with which a model reads what a prompt had no room for."""

from functools import cache
from typing import Annotated

from langchain_core.tools import StructuredTool, ToolException
from langgraph.config import get_config
from pydantic import Field

from mullover.parsing.text import as_text
from mullover.runtime.context.passages import matching
from mullover.runtime.graph import internals
from mullover.runtime.middleware.redaction import Redaction
from mullover.runtime.model_calls.tokens import characters_in
from mullover.runtime.running.node_run import NodeRun
from mullover.runtime.tool_calls.tool import Tool
from mullover.runtime.tool_calls.toolbox import Tools
from mullover.tools.functions import look_up

_PAGE = 0.3  # The share of a prompt that a page may take.
_MARKS = 200  # Characters of a page that are left for saying where it is.


@look_up
def read_result(id: str, offset: Annotated[int, Field(ge=0)] = 0, query: str | None = None) -> str:
    """Read a result that was cut or replaced by notes: the page from the character `offset` on,
    or the passages that match `query`."""
    run: NodeRun = get_config()["configurable"][internals.ENCLOSING].run
    if (value := run.results.get(id.strip(" \"'"))) is None:
        raise ToolException(f"there is no result with the id {id!r}")
    # Whole, since a page may end inside a number, and a query could spell one out.
    text, size = as_text(Redaction(run).value(value)), run.settings.max_observation
    if limit := run.root.session.prompt_limit:
        size = min(size, characters_in(text[offset : offset + size], limit * _PAGE))
    size = max(size - _MARKS, size // 2)
    if query and query.strip():
        return _passages(text, query, offset, size)
    if offset >= len(text):
        raise ToolException(f"the result has only {len(text)} characters")
    end = offset + size
    return text[offset:end] + (
        f"\n[Next: offset={end} of {len(text)}]" if end < len(text) else "\n[End]"
    )


def _passages(text: str, query: str, offset: int, size: int) -> str:
    found: list[str] = []
    for start, end in matching(text, query, offset, size // 200 + 2):
        size -= len(passage := f"[offset={start}] {text[start:end]}") + 2
        if size < 0:
            more = f"[More passages match, as from offset={start}]"
            return "\n\n".join([*(found or [passage[:size]]), more])
        found.append(passage)
    return "\n\n".join(found) or "No passage matches. Try other words, or read by offset."


@cache
def reader() -> Tool:
    return Tool(read_result)


@cache
def _second_reader() -> Tool:
    """For a graph that has a `read_result` of its own."""
    said = f"Use this in place of read_result for an id that a note gives. {read_result.__doc__}"
    return Tool(StructuredTool.from_function(read_result, None, "read_kept_result", said))


def with_reader(run: NodeRun, tools: Tools) -> Tools:
    """`tools`, and `read_result` from the time that the thread has something for it to read."""
    if not run.results or {"read_result", "read_kept_result"} <= tools.keys():
        return tools
    if "read_result" in tools:
        return Tools([*tools.values(), _second_reader()])
    return tools.and_unlisted(reader())
