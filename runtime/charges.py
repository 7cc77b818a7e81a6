"""What one model call adds to usage as it starts, and as it fails or is answered."""

from collections.abc import Sequence
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage

from mullover.models.prices import Offer, Prices, Tokens
from mullover.runtime.model_calls.tokens import tokens_used
from mullover.runtime.running.budget import Budget


class Charge:
    def __init__(
        self, part: str, offers: list[Offer], prices: Prices, prompt: Sequence[BaseMessage]
    ) -> None:
        self._part, self._offers, self._prices, self._prompt = part, offers, prices, prompt
        self._unpriced = [offer.name for offer in offers if offer.cost(prices, Tokens()) is None]
        name = offers[0].name
        cost = None if name in self._unpriced else 0.0
        self._call = {"part": part, "model": name, "cost": cost, "pending": True}

    def reserve(self, budget: Budget) -> dict[str, Any]:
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
