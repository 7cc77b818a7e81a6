"""The tokens that a server reports for one reply."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, NamedTuple

from langchain_core.messages import AIMessage
from langchain_core.messages.ai import UsageMetadata, add_usage, subtract_usage

_NOTHING: Mapping[str, Any] = MappingProxyType({})
_HOUR = "ephemeral_1h_input_tokens"


class Tokens(NamedTuple):
    input: int = 0  # With those that were read from the provider's cache, or written to it.
    output: int = 0  # With reasoning.
    cached: int = 0
    cache_writes: int = 0
    units: Mapping[str, Any] = _NOTHING  # Others that may have a rate, as genai-prices names them.
    tier: Mapping[str, Any] = _NOTHING  # What picks among a model's rates: its `price_context`.


class RunningUsage:
    """LangChain adds up the usage of a reply's chunks. A prompt is counted only once, so a chunk
    that counts it again has a running total."""

    def __init__(self) -> None:
        self._seen: UsageMetadata | None = None

    def leave_increase(self, chunk: Any) -> None:
        if usage := getattr(chunk, "usage_metadata", None):
            if self._seen and usage["input_tokens"]:
                usage = chunk.usage_metadata = subtract_usage(usage, self._seen)
            self._seen = add_usage(self._seen, usage)


def raw_usage(reply: AIMessage) -> Mapping[str, Any]:
    """In the server's own words, where the model's class keeps them."""
    raw = reply.response_metadata.get("token_usage") or reply.response_metadata.get("usage")
    return raw if isinstance(raw, Mapping) else _NOTHING


def tokens_reported(reply: AIMessage) -> Tokens | None:
    usage, raw = reply.usage_metadata, raw_usage(reply)
    if not usage or not (usage["input_tokens"] or usage["output_tokens"]):
        return None
    details = dict[str, Any](usage.get("input_token_details") or {})

    def counted(*ends: str) -> int:
        """A service tier prefixes the key, as in `priority_cache_read`."""
        return sum(count or 0 for key, count in details.items() if key.endswith(ends))

    sent, received = usage["input_tokens"], usage["output_tokens"]
    cached = counted("cache_read") or raw.get("prompt_cache_hit_tokens") or 0
    cached = cached or raw.get("cached_tokens") or 0
    written = counted("cache_creation") or counted("ephemeral_5m_input_tokens", _HOUR)
    # Some servers have reasoning only in the total, and some the cached part of the prompt.
    if (rest := max(usage["total_tokens"] - sent - received, 0)) == cached + written:
        sent += rest
    else:
        received += rest
    cached = min(cached, sent)
    written = min(written, sent - cached)
    units = {"cache_write_1h_tokens": min(counted(_HOUR), written)} if counted(_HOUR) else {}
    said = {**raw, **reply.response_metadata}
    tier = {key: said[key] for key in ("service_tier", "speed") if said.get(key)}
    for name in details.keys() & {"priority", "flex"}:
        tier["service_tier"] = name
    return Tokens(sent, received, cached, written, units, tier)
