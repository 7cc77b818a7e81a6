"""Counting tokens."""

from collections.abc import Sequence
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage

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
    extras = getattr(message, "tool_calls", "") or "", *message.additional_kwargs.values()
    attached = 0 if isinstance(message.content, str) else len(attachments_of(message))
    return tokens_in("".join([message.text, *map(str, extras)])) + attached * _ATTACHMENT + 4


def tokens_used(prompt: Sequence[BaseMessage], reply: AIMessage) -> dict[str, Any]:
    """A server that reports no usage must not switch max_tokens off."""
    if usage := reply.usage_metadata:
        if dict(usage).get("total_cost") == 0:  # LangChain's mark on a reply from its cache.
            return {"model_calls": -1}
        return {"input_tokens": usage["input_tokens"], "output_tokens": usage["output_tokens"]}
    return {"input_tokens": estimate(prompt), "output_tokens": estimate([reply])}
