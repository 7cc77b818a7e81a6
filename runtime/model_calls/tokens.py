"""Counting tokens, and what a model call adds to usage as it starts, fails or is answered."""

from collections.abc import Sequence
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage

from mullover.models.prices import Offer, Prices, Tokens
from mullover.runtime.running.budget import Account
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


class Charge:
    def __init__(
        self, part: str, offers: list[Offer], prices: Prices, prompt: Sequence[BaseMessage]
    ) -> None:
        self._part, self._offers, self._prices, self._prompt = part, offers, prices, prompt
        self._unpriced = [offer.name for offer in offers if offer.cost(prices, Tokens()) is None]
        name = offers[0].name
        cost = None if name in self._unpriced else 0.0
        self._call = {"part": part, "model": name, "cost": cost, "pending": True}

    def reserve(self, budget: Account) -> dict[str, Any]:
        return budget.reserve_call(self._call, self._unpriced)

    def refund(self) -> dict[str, Any]:
        return self._call | {"model_calls": -1}

    def settle(self, reply: AIMessage) -> list[dict[str, Any]]:
        if (tokens := tokens_used(self._prompt, reply)) is None:
            return [self.refund()]
        said = reply.response_metadata
        reported = str(said.get("model_name") or said.get("model") or "")
        named = [offer for offer in self._offers if reported.startswith(offer.name)]
        offer = max(named, key=lambda offer: len(offer.name), default=self._offers[0])
        counts = {
            "part": self._part,
            "model": offer.name,
            "input_tokens": tokens.input,
            "output_tokens": tokens.output,
            "cached_tokens": tokens.cached,
            "cost": offer.cost(self._prices, tokens, reported),
        }
        if offer is self._offers[0]:
            return [counts]
        return [counts | {"model_calls": 1}, self.refund()]  # A fallback has answered.
