"""Everything about a candidate that changes its results, in a form that outlives the process."""

import inspect
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from functools import partial
from importlib.metadata import version
from pathlib import Path
from tokenize import TokenError
from typing import Any

from pydantic import BaseModel

from mullover.evals.candidates import Candidate
from mullover.evals.combinations import Combination
from mullover.evals.conversations import User
from mullover.evals.setups import Setup
from mullover.graphs.builders import Builder
from mullover.models.client import CompatibleChat
from mullover.models.traits import Traits
from mullover.parsing.text import digest
from mullover.runtime.graph.internals import LEARNED
from mullover.runtime.nesting.judging import Judge
from mullover.runtime.tool_calls.connections import ToolSource
from mullover.runtime.tool_calls.tool import Tool
from mullover.runtime.tool_calls.toolbox import ToolLike
from mullover.tools.environment import Environment
from mullover.tools.environments.on_disk import OnDisk

_DEPTH = 8
_SCALARS = (str, int, float, type(None))


def fingerprint(
    candidate: Candidate,
    grader: Judge | None,
    revision: str | None,
    setup: Setup | None = None,
    user: User | None = None,
) -> str | None:
    """None for the user's own graph without a revision: nothing tells when that has changed."""
    if revision is None and not candidate.built_in:
        return None
    pattern = candidate.pattern
    common = [version("mullover"), revision, _described(candidate.settings)]
    common += [_described([setup, user])] if setup or user else []
    own = (getattr(pattern, "config", None) or {}).get("configurable", {}).get(LEARNED)
    learned = [candidate.learned, own, getattr(pattern, "learned", None), candidate.practice]
    common += [learned] if any(learned) else []
    if not isinstance(pattern, Builder):
        return digest(common, candidate.label)
    judge = _described(grader) if "grader" in candidate.judges else candidate.judged_by
    tools = [_tool(tool) for tool in candidate.options.get("tools", ())]
    problem = _described(candidate.options.get("problem"))
    if isinstance(pattern, Combination):
        common += [candidate.judged_by, [_model(model) for model in pattern.models.values()]]
    return digest(common, pattern.name, _model(candidate.model), tools, problem, judge)


def _model(model: Any) -> Any:
    described = _described(model)
    if isinstance(model, CompatibleChat) and model.traits.provider == "local":
        # Its port is new in every process, and a file may be replaced under the same name.
        file = Path(model.model_name).expanduser()
        return described | {"openai_api_base": file.is_file() and file.stat().st_mtime_ns}
    return [described, str(getattr(getattr(model, "root_client", None), "base_url", ""))]


def _tool(tool: ToolLike) -> Any:
    if isinstance(tool, Environment):
        stamps = tool.stamps() if isinstance(tool, OnDisk) else []
        return [*map(_tool, tool.tools), *stamps]
    if isinstance(tool, ToolSource):
        with tool.connect() as tools:
            return [_described(vars(tool)), [Tool(each).spec for each in tools]]
    return [Tool(tool).spec, _described(tool)]


def _described(value: Any, depth: int = 0) -> Any:
    """Data as it is, and functions by their source. Keys and clients give only their type."""
    inner = partial(_described, depth=depth + 1)
    if isinstance(value, _SCALARS):
        return value
    if depth < _DEPTH:
        if isinstance(value, Mapping):
            return {str(key): inner(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [inner(item) for item in value]
        if isinstance(value, partial):
            return inner([value.func, value.args, value.keywords])
        if inspect.isfunction(value) or inspect.ismethod(value):
            # Lists and dicts that a function closes over are mostly its working state.
            closed = inspect.getclosurevars(value).nonlocals.values()
            fixed = [item for item in closed if not isinstance(item, list | dict)]
            return [
                _source(value),
                inner([fixed, value.__defaults__, getattr(value, "__self__", None)]),
            ]
        if is_dataclass(value) and not isinstance(value, Traits):  # Those are learned as it runs.
            return {field.name: inner(getattr(value, field.name)) for field in fields(value)}
        if isinstance(value, BaseModel):  # Models and tools; their other attributes are caches.
            data = {name: getattr(value, name) for name in type(value).model_fields}
            return {"class": type(value).__qualname__, **inner(data)}
    return type(value).__qualname__


def _source(function: Any) -> str:
    try:
        return inspect.getsource(function)
    except (OSError, SyntaxError, TokenError):  # Typed at a prompt, or not from a Python file.
        code = function.__code__
        constants = [item for item in code.co_consts if isinstance(item, _SCALARS)]
        return repr((code.co_code, code.co_names, constants))
