"""What is being compared: `[LABEL=]PATTERN[,key=value...]`, or the user's own graph."""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from langchain_core.runnables import Runnable
from pydantic import ValidationError

from mullover.evals.tasks import Task
from mullover.graphs.catalog import build, takes
from mullover.graphs.judges import match_judge
from mullover.runtime.model import ModelLike
from mullover.runtime.nesting import Graph, Judge
from mullover.runtime.toolbox import ToolLike
from mullover.state.problem import Problem
from mullover.state.settings import Settings, chosen

Patterns = Iterable[str] | Mapping[str, str | Graph]

_NEXT_KEY = re.compile(r",(?=\s*[\w-]+\s*=)")  # Any other comma is part of a value.


@dataclass(frozen=True)
class Candidate:
    label: str
    pattern: str | Graph
    settings: dict[str, Any]
    model: ModelLike = None
    tools: Sequence[ToolLike] = ()
    problem: Problem | None = None
    judged_by: str = ""  # "expected" or "grader", if the pattern may ask whether it is right.

    def graph(self, task: Task, grader: Judge | None) -> Graph:
        if not isinstance(self.pattern, str):
            return self.pattern
        judge = grader if self.judged_by == "grader" else None
        if self.judged_by == "expected":
            judge = match_judge(task.expected or "")
        return build(self.pattern, self.model, tools=self.tools, problem=self.problem, judge=judge)


def read_candidates(
    patterns: Patterns,
    model: ModelLike,
    tools: Sequence[ToolLike],
    problem: Problem | None,
    settings: Settings,
) -> list[Candidate]:
    shared = chosen(settings)
    model = shared.pop("model", model)
    common = Candidate("", "", shared, model, tools, problem)
    given: Iterable[tuple[str, object]]
    if isinstance(patterns, Mapping):
        given = patterns.items()
    else:
        given = [("", spec) for spec in ([patterns] if isinstance(patterns, str) else patterns)]
    candidates: dict[str, Candidate] = {}
    for label, spec in given:
        if isinstance(spec, str):
            try:
                candidate = _from_spec(label, spec, common)
            except ValueError as error:
                raise ValueError(f"In the pattern {spec!r}: {error}") from None
        elif isinstance(spec, Runnable) and label:
            candidate = Candidate(label, spec, shared)
        else:
            raise TypeError('Give patterns as ["direct", "cot"], or as {"label": spec or graph}.')
        if candidates.setdefault(candidate.label, candidate) is not candidate:
            raise ValueError(f"Two patterns are labelled {candidate.label!r}: use LABEL=PATTERN.")
    if not candidates:
        raise ValueError("Name at least one pattern to compare.")
    return list(candidates.values())


def _from_spec(label: str, spec: str, common: Candidate) -> Candidate:
    head, *pairs = _NEXT_KEY.split(spec.strip())
    own_label, _, pattern = (part.strip() for part in head.rpartition("="))
    if "," in pattern:
        raise ValueError("Write it as [LABEL=]PATTERN[,key=value...].")
    tools = common.tools if takes(pattern, "tools") else ()
    problem = common.problem if takes(pattern, "problem") else None
    values: dict[str, Any] = {}
    for pair in pairs:
        key, _, value = pair.partition("=")
        if (key := key.strip().replace("-", "_")) in values or not value.strip():
            raise ValueError(f"Give {key} one value.")
        values[key] = value.strip()
    model, judged_by = values.pop("model", common.model), values.pop("judge", "")
    if judged_by not in ("", "expected", "grader"):
        raise ValueError(f"judge is `expected` or `grader`, not {judged_by!r}.")
    if judged_by and not takes(pattern, "judge"):
        raise ValueError(f"{pattern} takes no judge.")
    label = label or own_label or spec.strip()
    settings = common.settings | _settings(values)
    return Candidate(label, pattern, settings, model, tools, problem, judged_by)


def _settings(values: dict[str, Any]) -> dict[str, Any]:
    if unknown := sorted(values.keys() - Settings.model_fields.keys()):
        known = ", ".join([*Settings.model_fields, "judge"])
        raise ValueError(f"There is no key {unknown[0]!r}; there are {known}.")
    try:
        prompts = {"prompts": json.loads(values["prompts"])} if "prompts" in values else {}
        return chosen(Settings.model_validate(values | prompts))
    except json.JSONDecodeError:
        raise ValueError('prompts is JSON, such as {"think": "..."}.') from None
    except ValidationError as error:
        faults = (f"{fault['loc'][0]}: {fault['msg']}" for fault in error.errors())
        raise ValueError("; ".join(faults) + ".") from None
