"""Marking streamed messages that are not meant for the user. Chat interfaces go by the id."""

from contextlib import AbstractContextManager
from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.outputs import LLMResult
from langchain_core.runnables.config import var_child_runnable_config
from langgraph.config import get_config

from mullover.runtime.concurrency.modes import setting
from mullover.runtime.model_calls.handlers import with_handlers

HIDDEN = "do-not-render-"


def marked(id_: str, hidden: bool) -> str:
    return (HIDDEN if hidden else "") + id_.removeprefix(HIDDEN)


def hiding() -> AbstractContextManager[None]:
    """A block of code that is not ours, whose models do not speak to the user."""
    return setting(var_child_runnable_config, with_handlers(get_config(), [Marker(hidden=True)]))


class Marker(BaseCallbackHandler):
    run_inline = True
    ignore_chain = ignore_chat_model = True

    def __init__(self, hidden: bool) -> None:
        self._hidden = hidden  # If not, it unmarks a reply that a cache kept from a hidden call.

    def on_llm_new_token(self, token: Any, *, chunk: Any = None, run_id: UUID, **_: Any) -> None:
        self._mark(chunk, run_id)

    def on_stream_event(self, event: Any, *, run_id: UUID, **_: Any) -> None:
        if event.get("event") == "message-start":
            for key in event.keys() & {"id", "message_id"} or {"id"}:
                event[key] = marked(event.get(key) or str(run_id), self._hidden)

    def on_llm_end(self, response: LLMResult, *, run_id: UUID, **_: Any) -> None:
        for generations in response.generations:
            for generation in generations:
                self._mark(generation, run_id)

    def _mark(self, generation: Any, run_id: UUID) -> None:
        if (message := getattr(generation, "message", None)) is not None:
            message.id = marked(message.id or str(run_id), self._hidden)
