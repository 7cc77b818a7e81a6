"""What a model call reserves, and adds to usage as it starts, fails or is answered."""

from collections.abc import Sequence
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage

from mullover.models.prices import Offer
from mullover.models.usage import Tokens, raw_usage
from mullover.runtime.concurrency.modes import Signal
from mullover.runtime.model_calls.tokens import estimate, tokens_used
from mullover.runtime.running.budget import Reservation
from mullover.runtime.running.node_run import NodeRun

# A reservation errs on the high side, which only makes other calls wait.
_FIRST_REPLY, _LEAST_REPLY, _MARGIN = 4096, 1024, 2


class Charge:
    def __init__(
        self,
        run: NodeRun,
        label: str,
        offers: list[Offer],
        prompt: Sequence[BaseMessage],
        size: int = 0,
    ) -> None:
        """`size` is the estimate of a request that holds more than `prompt`, such as tools."""
        part, prices = " / ".join([*run.path, label]), run.settings.prices
        self._budget, self._largest = run.budget, run.root.session.largest_calls
        self._size = max(size, estimate(prompt), 1) if run.budget.limits_amounts() else 0
        self._kind, self._likely = (offers[0].name, label), Reservation({})
        self._part, self._offers, self._prices, self._prompt = part, offers, prices, prompt
        self._unpriced = [offer.name for offer in offers if offer.cost(prices, Tokens()) is None]
        name = offers[0].name
        cost = None if name in self._unpriced else 0.0
        self._call = {"part": part, "model": name, "cost": cost, "pending": True}
        self.started = self._call | {"model_calls": 1}  # To save, so that a kill keeps the count.

    def reserve(self, *, may_wait: bool = True) -> Signal | None:
        """Count the call, or else return what to wait for before the next try."""
        if self._size:
            reply, ratio = self._largest.get(self._kind, (_FIRST_REPLY // _MARGIN, _MARGIN))
            tokens = Tokens(int(self._size * ratio), max(reply * _MARGIN, _LEAST_REPLY))
            cost = max(offer.cost(self._prices, tokens) or 0 for offer in self._offers)
            self._likely.amounts = {
                "max_tokens": tokens.input + tokens.output,
                "max_output_tokens": tokens.output,
                "max_cost": cost,
            }
        return self._budget.reserve_call(self.started, self._unpriced, self._likely, may_wait)

    def release(self) -> None:
        self._budget.release(self._likely)

    def refund(self) -> dict[str, Any]:
        return self._call | {"model_calls": -1}

    def settle(self, reply: AIMessage) -> list[dict[str, Any]]:
        if (tokens := tokens_used(self._prompt, reply)) is None:
            return [self.refund()]
        if self._size:
            most, ratio = self._largest.get(self._kind, (0, 1))
            ratio = max(ratio, tokens.input / self._size)
            self._largest[self._kind] = max(most, tokens.output), ratio
        said = reply.response_metadata
        reported = str(said.get("model_name") or said.get("model") or "")
        named = [offer for offer in self._offers if reported.startswith(offer.name)]
        offer = max(named, key=lambda offer: len(offer.name), default=self._offers[0])
        tokens = offer.itemized(tokens, raw_usage(reply), reported)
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
