"""The entries of langgraph.json, set up by the operator's environment."""

import json
import os
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mullover.graphs.builders import Builder
from mullover.graphs.catalog import SERVED
from mullover.runtime.graph.compiled import CompiledPattern
from mullover.state.settings import SHARED, Limits
from mullover.tools.catalog import load_environments, load_object, load_problem, load_tools


def served_by_name(limits: Mapping[str, Any] | None = None) -> dict[str, CompiledPattern]:
    """Every graph. MULLOVER_LIMITS overrides `limits`, one setting at a time."""
    _check_aegra_config()
    pairs = (pair.partition("=") for pair in _listed("MULLOVER_LIMITS"))
    given = {**(limits or {}), **{name: value for name, _, value in pairs}}
    if prices := os.environ.get("MULLOVER_PRICES", "").strip():
        try:
            given["prices"] = json.loads(prices)
        except ValueError as error:
            raise ValueError(f"MULLOVER_PRICES must be JSON: {error}.") from None
    options = _options() | {"settings": Limits.model_validate(given)}
    return {name: Builder(name).build(None, **options) for name in SERVED}


def _check_aegra_config() -> None:
    """Aegra falls back on the dev server's langgraph.json, which lets everyone in."""
    if "aegra_api" not in sys.modules:
        return
    given = os.environ.get("AEGRA_CONFIG")
    config = Path(given or "aegra.json").resolve()
    if not config.is_file() or config == Path(__file__).resolve().parents[1] / "langgraph.json":
        raise RuntimeError(
            f"AEGRA_CONFIG is {repr(given) if given else 'not set'}, so Aegra could serve everyone "
            "with no token. Set it to deploy/langgraph.json, or to a config file of your own."
        )


def _listed(variable: str, default: str = "") -> list[str]:
    return (os.environ.get(variable) or default).replace(",", " ").split()


def _is_on(variable: str) -> bool:
    return os.environ.get(variable, "").lower() in ("1", "true", "yes")


def _options() -> dict[str, Any]:
    options: dict[str, Any] = {
        "tools": load_tools(
            _listed("MULLOVER_TOOLS", "calculator"),
            os.environ.get("MULLOVER_MCP"),
            _listed("MULLOVER_READ_ONLY"),
            _listed("MULLOVER_IDEMPOTENT"),
        ),
        "once": _listed("MULLOVER_ONCE"),
        "approve": _listed("MULLOVER_APPROVE"),
        "review_plan": _is_on("MULLOVER_REVIEW_PLAN"),
    }
    folder, database = os.environ.get("MULLOVER_WORKSPACE"), os.environ.get("MULLOVER_SQLITE")
    options["tools"] += load_environments(folder, database, _is_on("MULLOVER_WRITE"))
    if judge := os.environ.get("MULLOVER_JUDGE"):
        options["judge"] = load_object(judge)
    if problem := os.environ.get("MULLOVER_PROBLEM"):
        options["problem"] = load_problem(problem)
    return options


globals().update(served_by_name({"namespace": SHARED}))  # The dev server has one user.
