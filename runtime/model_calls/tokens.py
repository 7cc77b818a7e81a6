"""Counting tokens."""

from collections.abc import Sequence
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage

from mullover.models.prices import Tokens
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
    if not usage or not (usage["input_tokens"] or usage["output_tokens"]):
        return Tokens(estimate(prompt), estimate([reply]))
    sent, details = usage["input_tokens"], dict[str, Any](usage.get("input_token_details") or {})
    # A service tier prefixes the key, as in `priority_cache_read`.
    cached = min(sum(n or 0 for key, n in details.items() if key.endswith("cache_read")), sent)
    written = min(details.get("cache_creation") or 0, sent - cached)
    return Tokens(sent, usage["output_tokens"], cached, written)
