"""Hearing a reply's text while it is being written."""

from collections.abc import Callable
from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.exceptions import IncompleteStreamError
from langchain_core.language_models import BaseChatModel
from langchain_core.runnables import RunnableWithFallbacks
from langchain_core.runnables.base import RunnableBindingBase

from mullover.models.errors import Fault
from mullover.models.traits import Traits
from mullover.runtime.concurrency.modes import mode
from mullover.runtime.middleware.hooks import may_change_replies
from mullover.runtime.model_calls.caching import has_cache
from mullover.runtime.model_calls.request import Request
from mullover.runtime.running.node_run import NodeRun

STREAMING = "streaming"  # In `Traits.refused`.


class Listener(BaseCallbackHandler):
    run_inline = True
    ignore_chain = ignore_chat_model = True

    def __init__(self, on_text: Callable[[UUID, str], None]) -> None:
        self._on_text, self._heard = on_text, False
        self._routes: dict[UUID, str] = {}  # A reply may come both as tokens and as events.

    def on_llm_new_token(self, token: Any, *, chunk: Any = None, run_id: UUID, **_: Any) -> None:
        self._hear(
            run_id, "tokens", str(chunk.message.text) if hasattr(chunk, "message") else token
        )

    def on_stream_event(self, event: Any, *, run_id: UUID, **_: Any) -> None:
        delta = event.get("delta") or {}
        self._hear(run_id, "events", delta["text"] if delta.get("type") == "text-delta" else "")

    def _hear(self, reply: UUID, route: str, text: str) -> None:
        self._heard = True
        if text and self._routes.setdefault(reply, route) == route:
            self._on_text(reply, text)

    def is_refused(self, error: Exception, fault: Fault | None) -> bool:
        """Whether `error` says that the server cannot stream, or has sent a whole reply."""
        if self._heard or (fault and fault.kind in ("refused", "overflow")):
            return False
        text = f"{error} {getattr(error, 'body', '')}".lower()
        if status := getattr(error, "status_code", None):
            return status in (400, 403, 404, 405, 422, 500, 501) and "stream" in text
        if isinstance(error, TypeError):  # A model's class does not take the keyword.
            return "'stream'" in text
        empty = "no generations found" in text
        return empty or isinstance(error, IncompleteStreamError | NotImplementedError)


def listener_for(run: NodeRun, request: Request, traits: Traits) -> Listener | None:
    """None if what the model writes may not be the reply that counts."""
    if not request.on_text or STREAMING in traits.refused:
        return None
    return None if any(map(may_change_replies, run.middleware)) else Listener(request.on_text)


def may_ask_for_stream(chat: Any, with_tools: bool) -> bool:
    """With a cache, `stream=True` would be part of the key, and miss replies that are kept."""
    return not has_cache(chat) and _can_stream(chat, with_tools)


def _can_stream(chat: Any, with_tools: bool) -> bool:
    """Any other model would pass `stream=True` on to its provider, and expect a whole reply."""
    if isinstance(chat, RunnableWithFallbacks):
        return all(_can_stream(each, with_tools) for each in chat.runnables)
    if isinstance(chat, RunnableBindingBase):
        return bool(chat.kwargs.get("stream", True)) and _can_stream(chat.bound, with_tools)
    if not isinstance(chat, BaseChatModel):
        return False
    if chat.disable_streaming is True or (chat.disable_streaming and with_tools):
        return False
    if "streaming" in chat.model_fields_set and vars(chat).get("streaming") is False:
        return False
    # The methods that LangChain's guide has a chat model define.
    hooks = ("_stream", "_astream") if mode.get() == "async" else ("_stream",)
    return any(getattr(type(chat), name) is not getattr(BaseChatModel, name) for name in hooks)
