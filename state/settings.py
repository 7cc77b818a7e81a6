"""What a run may spend, and how its pattern behaves."""

from collections.abc import Mapping
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

Role = Literal[
    "think",
    "reason",
    "planner",
    "reflector",
    "answer",
    "proposer",
    "evaluator",
    "grader",
    "critic",
    "strategist",
    "router",
    "output",
]


class Settings(BaseModel):
    """A field is None until set. Its value is the run's, else the graph's own, else the
    enclosing graph's, else the default."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    max_model_calls: int | None = Field(
        default=None, ge=0, description="Model calls, nested included."
    )
    max_tokens: int | None = Field(
        default=None, ge=0, description="No call starts once these are spent."
    )
    max_seconds: float | None = Field(default=None, ge=0, description="Seconds for the whole run.")
    instructions: str | None = Field(default=None, description="Text that reaches every role.")
    prompts: dict[Role, str] | None = Field(
        default=None, description="Text in place of a role's prompt."
    )
    tool_timeout: float | None = Field(default=None, gt=0, description="Seconds for one tool call.")
    max_observation: int | None = Field(
        default=None, ge=100, description="Characters of a tool's result that a model sees."
    )
    max_concurrency: int | None = Field(
        default=None, ge=1, description="Steps, tool calls or branches under way at once."
    )
    max_steps: int | None = Field(default=None, ge=1, description="ReAct turns.")
    samples: int | None = Field(default=None, ge=1, description="Chains of thought to vote over.")
    max_replans: int | None = Field(default=None, ge=0, description="Rounds of repair of a plan.")
    max_attempts: int | None = Field(default=None, ge=1, description="Reflexion tries.")
    pass_score: float | None = Field(
        default=None, ge=0, le=1, description="The pass mark, from 0 to 1."
    )
    strategy: Literal["best_first", "beam", "depth_first", "mcts"] | None = Field(
        default=None, description="How the tree is searched."
    )
    branches: int | None = Field(default=None, ge=1, description="Thoughts asked for at a node.")
    beam_width: int | None = Field(default=None, ge=1, description="Nodes expanded at once.")
    max_depth: int | None = Field(default=None, ge=1, description="Thoughts on one path.")
    max_nodes: int | None = Field(default=None, ge=1, description="Nodes in the tree.")
    min_score: float | None = Field(
        default=None, ge=0, le=1, description="Lower scores are pruned."
    )
    scoring: Literal["value", "vote"] | None = Field(
        default=None, description="Score each thought alone, or vote among siblings."
    )
    score_samples: int | None = Field(default=None, ge=1, description="Scores or votes to average.")
    lookahead: int | None = Field(
        default=None, ge=0, description="Further levels explored before a node is judged."
    )
    namespace: str | None = Field(
        default=None, min_length=1, max_length=200, description="Whose lessons to recall and keep."
    )
    model: str | None = Field(default=None, description="One of the specs in MULLOVER_MODELS.")


class Limits(Settings):
    """A graph's settings whose amounts are ceilings, which no run can go above. A budget is also
    the default; any other amount keeps its own, so `samples=8` allows eight and gives one."""


DEFAULTS: Mapping[str, Any] = {
    "max_model_calls": 500,
    "max_tokens": None,
    "max_seconds": None,
    "instructions": "",
    "prompts": {},
    "tool_timeout": 120,
    "max_observation": 10_000,
    "max_concurrency": 16,
    "max_steps": 25,
    "samples": 1,
    "max_replans": 3,
    "max_attempts": 3,
    "pass_score": 0.8,
    "strategy": "best_first",
    "branches": 3,
    "beam_width": 2,
    "max_depth": 10,
    "max_nodes": 500,
    "min_score": 0.1,
    "scoring": "value",
    "score_samples": 1,
    "lookahead": 0,
    "namespace": "default",
    "model": None,
}
BUDGETS = ("max_model_calls", "max_tokens", "max_seconds")


def chosen(settings: object) -> dict[str, Any]:
    """The fields that are set. A context of another type is the caller's own, and sets none."""
    if not isinstance(settings, Settings):
        return {}
    return {name: value for name in DEFAULTS if (value := getattr(settings, name)) is not None}


def ceilings_of(settings: object) -> dict[str, Any]:
    """The amounts that a `Limits` bounds. A mark such as pass_score is no amount."""
    given = chosen(settings) if isinstance(settings, Limits) else {}
    return {
        name: value
        for name, value in given.items()
        if isinstance(value, int | float) and not name.endswith("_score")
    }


def capped(values: dict[str, Any], ceilings: Mapping[str, Any]) -> dict[str, Any]:
    """`values`, with none above its ceiling."""
    return values | {
        name: min(values[name], ceiling) for name, ceiling in ceilings.items() if name in values
    }
