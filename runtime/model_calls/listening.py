"""Hearing a reply's text while it is being written."""

from collections.abc import Callable
from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.exceptions import IncompleteStreamError

from mullover.models.errors import Fault
from mullover.models.traits import Traits
from mullover.runtime.middleware.hooks import may_change_replies
from mullover.runtime.model_calls.request import Request
from mullover.runtime.running.node_run import NodeRun

STREAMING = "streaming"  # In `Traits.refused`.


class Listener(BaseCallbackHandler):
    """LangChain streams a call for a handler that has the two `tap_` methods, if the model can.
    `stream=True` would also reach a model that cannot, and change the key in a cache."""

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

    def tap_output_iter(self, run_id: UUID, output: Any) -> Any:
        return output

    tap_output_aiter = tap_output_iter

    def is_refused(self, error: Exception, fault: Fault | None) -> bool:
        """Whether `error` says that the server cannot stream, or has sent a whole reply."""
        if self._heard or (fault and fault.kind in ("refused", "overflow")):
            return False
        text = f"{error} {getattr(error, 'body', '')}".lower()
        if status := getattr(error, "status_code", None):
            return status in (400, 403, 404, 405, 422, 500, 501) and "stream" in text
        empty = "no generations found" in text
        return empty or isinstance(error, IncompleteStreamError | NotImplementedError)


def listener_for(run: NodeRun, request: Request, traits: Traits) -> Listener | None:
    """None if what the model writes may not be the reply that counts."""
    if not request.on_text or STREAMING in traits.refused:
        return None
    return None if any(map(may_change_replies, run.middleware)) else Listener(request.on_text)
