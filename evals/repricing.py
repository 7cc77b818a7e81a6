"""Prices that are given after a comparison has run, applied to its saved results."""

from typing import Any

from mullover.evals.candidates import Candidate
from mullover.models.prices import Offer
from mullover.models.usage import Tokens
from mullover.state.costs import total_cost


def repriced(result: dict[str, Any] | None, candidate: Candidate) -> dict[str, Any] | None:
    """A result that was saved without `prices`, at the candidate's. None if it must be run again:
    because the prices leave out one of its models, or could have changed the run itself."""
    if not (named := candidate.built_in):  # It may have a max_cost of its own.
        return None
    if "max_cost" in candidate.settings or "max_cost" in named.name or "prices" in named.name:
        return None
    if not (result and "models" in result["usage"]):
        return None
    prices, models = candidate.settings.get("prices") or {}, {}
    for name, used in result["usage"]["models"].items():
        tokens = Tokens(used["input_tokens"], used["output_tokens"], used["cached_tokens"])
        if name not in prices:
            return None
        models[name] = used | {"cost": Offer(name).cost(prices, tokens)}
    return result | {"usage": result["usage"] | {"models": models, "cost": total_cost(models)}}
