"""The entries of langgraph.json, set up by the operator's environment."""

import os
from typing import Any

from mullover.graphs.catalog import build
from mullover.state.settings import Limits
from mullover.tools.catalog import load_object, load_problem, load_tools
from mullover.tools.mcp import mcp_tools


def _listed(variable: str, default: str = "") -> list[str]:
    return (os.environ.get(variable) or default).replace(",", " ").split()


def _options() -> dict[str, Any]:
    options: dict[str, Any] = {
        "tools": load_tools(_listed("MULLOVER_TOOLS", "calculator")),
        "once": _listed("MULLOVER_ONCE"),
        "approve": _listed("MULLOVER_APPROVE"),
        "review_plan": os.environ.get("MULLOVER_REVIEW_PLAN", "").lower() in ("1", "true", "yes"),
    }
    if file := os.environ.get("MULLOVER_MCP"):
        options["tools"].append(mcp_tools(file))
    if judge := os.environ.get("MULLOVER_JUDGE"):
        options["judge"] = load_object(judge)
    if problem := os.environ.get("MULLOVER_PROBLEM"):
        options["problem"] = load_problem(problem)
    if limits := _listed("MULLOVER_LIMITS"):
        given = {name: value for name, _, value in (pair.partition("=") for pair in limits)}
        options["settings"] = Limits.model_validate(given)
    return options


_OPTIONS = _options()
cot = build("cot", **_OPTIONS)
react = build("react", **_OPTIONS)
plan = build("plan", **_OPTIONS)
tree = build("tree", **_OPTIONS)
reflexion = build("reflexion", **_OPTIONS)
deliberate = build("deliberate", **_OPTIONS)
auto = build("auto", **_OPTIONS)
