"""The part of a run's usage that goes by model: calls, tokens and US dollars."""

from collections.abc import Mapping
from typing import Any

UNKNOWN = "unknown"  # The model of calls that were counted without a name.

_COUNTS = ("model_calls", "input_tokens", "output_tokens", "cached_tokens")
_DIGITS = 12  # Rounded, a sum is the same in whatever order a resumed run adds it up.

Models = dict[str, dict[str, Any]]


def add_to_model(models: Models, more: Mapping[str, Any]) -> Models:
    """A call that is `pending` has no reply yet: its cost stands only until the model has one."""
    if not (any(map(more.get, _COUNTS)) or more.get("cost")):
        return models
    name, cost = more.get("model", UNKNOWN), more.get("cost")
    before = models.get(name, {"cost": 0.0})
    after = {key: before.get(key, 0) + more.get(key, 0) for key in _COUNTS}
    if not any(after.values()) and not cost:  # Its only calls failed, or a cache answered them.
        return {other: models[other] for other in models if other != name}
    if more.get("pending") and _has_tokens(before):
        cost = before["cost"]
    elif before["cost"] is not None or _has_tokens(before) or not _has_tokens(more):
        cost = _sum(before["cost"], cost)
    return models | {name: after | {"cost": cost}}


def total_cost(models: Models) -> float | None:
    return _sum(*(model["cost"] for model in models.values()))


def with_costs(usage: Any) -> Any:
    """`usage` with all of its keys. One that was stored without `models` has unpriced calls."""
    if not isinstance(usage, Mapping) or "models" in usage:
        return usage
    models = add_to_model({}, usage)
    return {"cached_tokens": 0, **usage, "models": models, "cost": total_cost(models)}


def _has_tokens(counts: Mapping[str, Any]) -> bool:
    return bool(counts.get("input_tokens") or counts.get("output_tokens"))


def _sum(*costs: Any) -> float | None:
    return None if None in costs else round(float(sum(costs)), _DIGITS)
