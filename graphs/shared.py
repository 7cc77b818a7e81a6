"""The keywords that every builder hands on to `Pattern`. A new one is added here alone."""

import inspect
from collections.abc import Callable, Iterable, Iterator
from functools import partial, wraps
from typing import Any, TypedDict, TypeVar, cast, get_args

from langgraph.store.base import BaseStore

from mullover.graphs.descriptions import DESCRIPTIONS
from mullover.parsing.schemas.typed import OutputType
from mullover.runtime.graph.compiled import (
    CompiledPattern,
    takes_tools,
    with_any_tools,
)
from mullover.runtime.graph.options import Approve, Middleware, SettingsLike
from mullover.runtime.pattern import Checkpointer, Pattern
from mullover.runtime.tool_calls.toolbox import ToolLike

_Build = TypeVar("_Build", bound=Callable[..., CompiledPattern])
SEE_PATTERN = "\n\nThe other arguments are those of `Pattern`."


class Shared(TypedDict, total=False):
    name: str
    description: str
    middleware: Iterable[Middleware]
    output_type: OutputType
    settings: SettingsLike
    checkpointer: Checkpointer
    store: BaseStore | None


class SharedWithTools(Shared, total=False):
    once: Iterable[str]
    approve: Approve


def builder(name: str) -> Callable[[_Build], _Build]:
    """Mark the builder of the pattern that has this name unless it is given another."""
    return partial(_builder, {"name": name, "description": DESCRIPTIONS[name]})


def _builder(defaults: dict[str, str], build: _Build) -> _Build:
    """Spell out `**shared: Unpack[...]` in the signature, and refuse any other keyword.

    Python ignores the annotation, so `Pattern`'s other keywords would get through, and `help`
    and the command line could not tell what a builder takes.
    """
    written = inspect.signature(build)
    *own, shared = written.parameters.values()
    names = get_args(shared.annotation)[0].__annotations__
    handed_on = [
        p.replace(kind=p.KEYWORD_ONLY, default=defaults.get(p.name, p.default))
        for p in inspect.signature(Pattern).parameters.values()
        if p.name in names
    ]
    handed_on.sort(key=lambda p: p.name in defaults)
    signature = written.replace(parameters=[*own, *handed_on])

    @wraps(build)
    def checked(*args: Any, **keywords: Any) -> CompiledPattern:
        try:
            bound = signature.bind(*args, **keywords)
        except TypeError as error:
            raise TypeError(f"{build.__name__}(): {error}") from None
        if (judge := keywords.get("judge")) is not None and not callable(judge):
            raise TypeError(f"`judge` is a function of the task and the answer, not {judge!r}.")
        given = bound.arguments
        given |= {name: list(each) for name, each in given.items() if isinstance(each, Iterator)}
        graph = build(*bound.args, **defaults | bound.kwargs)
        if parts := given.get("graphs") or list(filter(None, [given.get("actor")])):
            graph.builder.takes_tools = any(map(takes_tools, parts))
        else:
            graph.builder.takes_tools = "tools" in signature.parameters
            given["model"] = graph.builder.options.model  # `with_model` knows it by identity.
        graph.builder.rebuild = partial(with_more, given)
        return graph

    def with_more(given: dict[str, Any], tools: list[ToolLike]) -> CompiledPattern:
        bound = signature.bind_partial()
        bound.arguments |= given
        if "graphs" in given:
            bound.arguments["graphs"] = [with_any_tools(each, tools) for each in given["graphs"]]
        elif given.get("actor"):
            bound.arguments["actor"] = with_any_tools(given["actor"], tools)
        else:
            bound.arguments["tools"] = [*given.get("tools", ()), *tools]
        return checked(*bound.args, **bound.kwargs)

    vars(checked)["__signature__"] = signature
    checked.__doc__ = f"{inspect.getdoc(build)}{SEE_PATTERN}"
    return cast(_Build, checked)
