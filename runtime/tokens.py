"""Counting tokens."""

from collections.abc import Sequence
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage


def estimate(messages: Sequence[BaseMessage]) -> int:
    """Three bytes a token is about right for Chinese, and high for English."""
    texts = (f"{m.text}{getattr(m, 'tool_calls', '') or ''}" for m in messages)
    return sum(len(text.encode(errors="replace")) // 3 + 4 for text in texts)


def tokens_used(prompt: Sequence[BaseMessage], reply: AIMessage) -> dict[str, Any]:
    """A server that reports no usage must not switch max_tokens off."""
    if usage := reply.usage_metadata:
        if dict(usage).get("total_cost") == 0:  # LangChain's mark on a reply from its cache.
            return {"model_calls": -1}
        return {"input_tokens": usage["input_tokens"], "output_tokens": usage["output_tokens"]}
    return {"input_tokens": estimate(prompt), "output_tokens": estimate([reply])}
