"""What a model call costs, in US dollars: by the user's prices, else by the published ones."""

import logging
import os
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple

from langchain_core.language_models import BaseChatModel
from langchain_core.runnables import RunnableBinding, RunnableWithFallbacks

from mullover.models import embedded
from mullover.models.traits import name_of
from mullover.models.usage import Tokens

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, Provider

Prices = Mapping[str, Mapping[str, Any]]

_log = logging.getLogger("mullover")
# Where LangChain's model classes keep their server's address.
_URL_FIELDS = (
    *("azure_endpoint", "api_base", "xai_api_base", "groq_api_base", "anthropic_api_url"),
    *("openai_api_base", "base_url", "endpoint_url", "endpoint"),
)


class Offer(NamedTuple):
    """A model and who serves it. A published price holds only at its provider's own address."""

    name: str
    url: str = ""
    provider: str = ""  # LangChain's name for it, which counts only if there is no address.

    def cost(self, prices: Prices, tokens: Tokens, reported: str = "") -> float | None:
        """None if the price is unknown. `reported` is the server's own name for the model."""
        for name in (reported, self.name):
            if price := prices.get(name):
                cached = tokens.cached * price.get("cached", price["input"])
                fresh = (tokens.input - tokens.cached) * price["input"]
                return float(fresh + cached + tokens.output * price["output"]) / 1e6
        if embedded.serves(self.url):
            return 0.0
        if listed := self._listed(reported):
            return _published_cost(*listed, tokens) if any(tokens) else 0.0
        return None

    def itemized(self, tokens: Tokens, raw: Mapping[str, Any], reported: str) -> Tokens:
        """`tokens`, with what genai-prices reads from this provider's `raw` usage."""
        if not (raw and (listed := self._listed(reported))):
            return tokens
        units = {**tokens.units, **_extracted(listed[0], raw)}
        sent = max(tokens.input, units.pop("input_tokens", 0))
        received = max(tokens.output, units.pop("output_tokens", 0))
        cached = min(max(tokens.cached, units.pop("cache_read_tokens", 0)), sent)
        written = min(max(tokens.cache_writes, units.pop("cache_write_tokens", 0)), sent - cached)
        return Tokens(sent, received, cached, written, units, tokens.tier)

    def _listed(self, reported: str) -> "tuple[Provider, ModelInfo] | None":
        names = filter(None, (reported, self.name))
        return next(filter(None, (_published(n, self.url, self.provider) for n in names)), None)


def offers_of(chat: Any) -> list[Offer]:
    """The models that may answer a call to `chat`: itself, then its fallbacks."""
    if isinstance(chat, RunnableWithFallbacks):
        return [offer for each in chat.runnables for offer in offers_of(each)]
    if isinstance(chat, RunnableBinding):
        name = chat.kwargs.get("model")
        return [offer._replace(name=name or offer.name) for offer in offers_of(chat.bound)]
    if not isinstance(chat, BaseChatModel):
        return [Offer(type(chat).__name__)]
    fields = vars(chat)
    if traits := fields.get("traits"):
        return [Offer(name_of(chat), traits.url)]
    return [offer_in(fields, chat._get_ls_params(), type(chat).__name__)]


def offer_in(fields: Mapping[str, Any], metadata: Mapping[str, Any], kind: str) -> Offer:
    """From a model's fields, and the metadata that LangChain gives to callbacks."""
    provider = str(metadata.get("ls_provider") or "")
    url = next((url for key in _URL_FIELDS if isinstance(url := fields.get(key), str) and url), "")
    if not url and provider == "openai":  # Many servers speak this protocol.
        default = "https://api.openai.com" if fields else "unknown"
        url = os.environ.get("OPENAI_BASE_URL") or default
    return Offer(str(metadata.get("ls_model_name") or kind), url, provider)


@lru_cache(maxsize=1024)
def _published(name: str, url: str, provider: str) -> "tuple[Provider, ModelInfo] | None":
    if not (url.startswith("https://") if url else provider):
        return None
    from genai_prices.data_snapshot import get_snapshot  # A third of a second, so not at start.

    try:
        seller, model = get_snapshot().find_provider_model(
            name, None, None if url else provider, url or None
        )
    except LookupError:
        return None
    # An entry with no rates for tokens says nothing of what they cost.
    priced = _published_cost(seller, model, Tokens(1000, 1000)) or name.endswith(":free")
    return (seller, model) if priced else None


def _extracted(provider: "Provider", raw: Mapping[str, Any]) -> dict[str, Any]:
    for flavor in ("chat", "default", "anthropic"):
        with suppress(ValueError):  # The provider has no such API, or the reply is from another.
            return vars(provider.extract_usage({"usage": raw}, api_flavor=flavor)[1])
    return {}


def _published_cost(provider: "Provider", model: "ModelInfo", tokens: Tokens) -> float:
    """Worked out for each call, since a rate may depend on the prompt's length and the hour."""
    from genai_prices import Usage

    usage = Usage(
        input_tokens=tokens.input,
        output_tokens=tokens.output,
        cache_read_tokens=tokens.cached,
        cache_write_tokens=tokens.cache_writes,
        **tokens.units,
    )
    try:
        return float(model.calc_price(usage, provider, price_context=tokens.tier).total_price)
    except ValueError as error:  # The reply is paid for, and must not be lost over its bill.
        if not tokens.units:
            raise
        _log.warning("A call to %s is priced by its totals alone: %s", model.id, error)
        return _published_cost(provider, model, tokens._replace(units={}))
