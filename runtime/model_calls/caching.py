"""Keeping a run's equal requests apart in LangChain's cache, so that each has its own reply."""

from itertools import count
from typing import Any

from langchain_core.globals import get_llm_cache
from langchain_core.messages import BaseMessage

from mullover.parsing.text import digest
from mullover.runtime.running.node_run import NodeRun


def has_cache(chat: Any) -> bool:
    return get_llm_cache() is not None or getattr(chat, "cache", None) not in (None, False)


def keyed(run: NodeRun, draw: str, chat: Any, messages: list[BaseMessage]) -> list[BaseMessage]:
    """`messages`, marked with their place in the run, which is the same when it is run again.

    The mark is in `response_metadata`, which is part of a cache's key but is sent to no provider.
    """
    if not has_cache(chat):
        return messages
    steps = [level.superstep.number for level in run.levels()]
    place = digest(steps, run.path, draw)
    equal = run.root.superstep.draws.setdefault(digest(place, [m.text for m in messages]), count())
    return marked(messages, f"{place} {next(equal)}")


def marked(messages: list[BaseMessage], mark: str) -> list[BaseMessage]:
    *earlier, last = messages
    metadata = last.response_metadata | {"mullover_draw": mark}
    return [*earlier, last.model_copy(update={"response_metadata": metadata})]
