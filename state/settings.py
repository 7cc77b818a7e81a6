"""What a run may spend, and how its pattern behaves."""

from dataclasses import dataclass
from typing import Annotated, Any, Generic, Literal, Never, NotRequired, TypeVar

from pydantic import BaseModel, ConfigDict, Field, with_config
from typing_extensions import TypedDict

Unset = TypeVar("Unset")


@dataclass(frozen=True)
class _Default:
    value: Any


def _setting(default: Any, description: str, **bounds: Any) -> Any:
    """`default` stays out of the schema: Studio would send it, over the graph's own value."""
    field = Field(default=None, description=description, **bounds)
    field.metadata.append(_Default(default))
    return field


_Rate = Annotated[float, Field(ge=0, le=10**9, strict=True)]


@with_config(ConfigDict(extra="forbid", allow_inf_nan=False))
class Price(TypedDict):
    """US dollars for a million tokens. Cached input costs as much as any, unless it is given."""

    input: _Rate
    output: _Rate
    cached: NotRequired[_Rate]


class _Fields(BaseModel, Generic[Unset]):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    max_model_calls: int | Unset = _setting(500, "Model calls, nested included.", ge=0)
    max_tokens: int | None = _setting(None, "No call starts once these are spent.", ge=0)
    max_seconds: float | None = _setting(None, "Seconds for the whole run.", ge=0)
    max_cost: float | None = _setting(None, "No call starts once these US dollars are spent.", ge=0)
    prices: dict[str, Price] | Unset = _setting(
        {}, "US dollars for a million tokens, by model name, in place of the published prices."
    )
    instructions: str | Unset = _setting("", "Text that reaches every role.")
    prompts: dict[str, str] | Unset = _setting({}, "Text in place of a role's prompt.")
    tool_timeout: float | Unset = _setting(120, "Seconds for one tool call.", gt=0)
    max_observation: int | Unset = _setting(
        10_000, "Characters of a tool's result that a model sees.", ge=100
    )
    max_context: int | None = _setting(
        None, "Tokens of one prompt. By default, what the model's context window allows.", ge=256
    )
    max_concurrency: int | Unset = _setting(
        16, "Steps, tool calls or branches under way at once.", ge=1
    )
    max_steps: int | Unset = _setting(25, "ReAct turns, or a program's blocks.", ge=1)
    max_code_seconds: float | Unset = _setting(
        10, "Seconds that one block of code may run, not counting its tools.", gt=0, le=10**6
    )
    max_code_memory: int | Unset = _setting(256, "Megabytes that code may hold.", ge=1, le=10**6)
    max_code_output: int | Unset = _setting(
        1_000_000, "Bytes that one block of code may print.", ge=1, le=10**10
    )
    max_code_calls: int | Unset = _setting(1000, "Tool calls of one block of code.", ge=0)
    samples: int | Unset = _setting(1, "Answers to vote over.", ge=1, le=10_000)
    confidence: float | None = _setting(
        None,
        "Stop a vote once it is this sure. `samples` is then a ceiling, 40 unless set.",
        ge=0,
        le=1,
    )
    max_replans: int | Unset = _setting(3, "Rounds of repair of a plan.", ge=0)
    max_stages: int | Unset = _setting(5, "Stages of a plan that asks for `more`.", ge=1)
    max_attempts: int | Unset = _setting(3, "Reflexion tries.", ge=1)
    pass_score: float | Unset = _setting(0.8, "The pass mark, from 0 to 1.", ge=0, le=1)
    strategy: Literal["best_first", "beam", "depth_first", "mcts"] | Unset = _setting(
        "best_first", "How the tree is searched."
    )
    branches: int | Unset = _setting(3, "Thoughts asked for at a node.", ge=1)
    beam_width: int | Unset = _setting(2, "Nodes expanded at once.", ge=1)
    max_depth: int | Unset = _setting(10, "Thoughts on one path.", ge=1)
    max_nodes: int | Unset = _setting(500, "Nodes in the tree.", ge=1)
    min_score: float | Unset = _setting(0.1, "Lower scores are pruned.", ge=0, le=1)
    scoring: Literal["value", "vote"] | Unset = _setting(
        "value", "Score each thought alone, or vote among siblings."
    )
    score_samples: int | Unset = _setting(1, "Scores or votes to average.", ge=1, le=1_000)
    lookahead: int | Unset = _setting(0, "Further levels explored before a node is judged.", ge=0)
    namespace: str | None = _setting(
        None, "Whose lessons to recall and keep, across threads.", min_length=1, max_length=200
    )
    model: str | None = _setting(None, "One of the specs in MULLOVER_MODELS.")


class Settings(_Fields[None]):
    """A run's budget and options, and the context schema of every pattern.

    A field is None until it is set. Its value comes from the run's context, then the graph's own
    settings, then the enclosing graph's, then the default. A subclass can add its own fields.
    """


class Limits(Settings):
    """A graph's settings whose numbers are upper limits, which no run can go above. A budget is
    also the default; any other keeps its own, so `samples=8` allows eight and gives one."""


ResolvedSettings = _Fields[Never]  # The type of settings in which every field has its value.

DEFAULTS: dict[str, Any] = {
    name: mark.value
    for name, field in Settings.model_fields.items()
    for mark in field.metadata
    if isinstance(mark, _Default)
}
SHARED = "default"  # The namespace of a program that has one user.
BUDGETS = ("max_model_calls", "max_tokens", "max_seconds", "max_cost")


def chosen(settings: object) -> dict[str, Any]:
    """The fields that are set. A context of another type is the caller's own, and sets none."""
    if not isinstance(settings, Settings):
        return {}
    given = settings.model_fields_set
    return {k: v for k, v in settings if k in given and (v is not None or k not in DEFAULTS)}
