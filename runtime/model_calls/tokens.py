"""Counting tokens."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage, BaseMessage

from mullover.models.usage import RunningUsage, Tokens, tokens_reported
from mullover.state.attachments import attachments_of

_ATTACHMENT = 1000


def tokens_in(text: str) -> int:
    """Three bytes a token is about right for Chinese, and high for English."""
    return (len(text) if text.isascii() else len(text.encode(errors="replace"))) // 3


def characters_in(text: str, tokens: float) -> int:
    """How many characters of `text` make about `tokens`."""
    return max(int(len(text) * tokens / (tokens_in(text) + 1)), 50)


def estimate(messages: Sequence[BaseMessage]) -> int:
    return sum(map(_tokens_of, messages))


def _tokens_of(message: BaseMessage) -> int:
    if isinstance(content := message.content, str):
        tokens = tokens_in(content) + 4
    else:
        tokens = tokens_in(message.text) + len(attachments_of(message)) * _ATTACHMENT + 4
    if isinstance(message, AIMessage):
        extras = message.tool_calls or "", *message.additional_kwargs.values()
        tokens += tokens_in("".join(map(str, extras)))
    return tokens


def tokens_used(prompt: Sequence[BaseMessage], reply: AIMessage) -> Tokens | None:
    """None for a reply from LangChain's cache. A server that reports no usage must not switch
    max_tokens and max_cost off, so its tokens are estimated."""
    usage = reply.usage_metadata
    if usage and dict(usage).get("total_cost") == 0:  # LangChain's mark.
        return None
    return tokens_reported(reply) or Tokens(estimate(prompt), estimate([reply]))


class StreamedUsage(BaseCallbackHandler):
    """Corrects the running totals of a model that does not speak through our client."""

    run_inline = True
    ignore_chain = ignore_chat_model = True

    def __init__(self) -> None:
        self._replies = defaultdict[UUID, RunningUsage](RunningUsage)

    def on_llm_new_token(self, token: Any, *, chunk: Any = None, run_id: UUID, **_: Any) -> None:
        self._replies[run_id].leave_increase(getattr(chunk, "message", None))
