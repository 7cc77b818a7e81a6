"""The keywords that every builder hands on to `Pattern`. A new one is added here alone."""

import inspect
from collections.abc import Callable, Iterable
from functools import wraps
from typing import Any, TypedDict, TypeVar, cast, get_args

from langgraph.store.base import BaseStore

from mullover.parsing.schemas.typed import OutputType
from mullover.runtime.graph.compiled import CompiledPattern
from mullover.runtime.graph.options import Approve, Middleware, SettingsLike
from mullover.runtime.pattern import Checkpointer, Pattern

_Build = TypeVar("_Build", bound=Callable[..., CompiledPattern])
SEE_PATTERN = "\n\nThe other arguments are those of `Pattern`."


class Shared(TypedDict, total=False):
    middleware: Iterable[Middleware]
    output_type: OutputType
    settings: SettingsLike
    checkpointer: Checkpointer
    store: BaseStore | None


class SharedWithTools(Shared, total=False):
    once: Iterable[str]
    approve: Approve


def builder(build: _Build) -> _Build:
    """Spell out `**shared: Unpack[...]` in the signature, and refuse any other keyword.

    Python ignores the annotation, so `Pattern`'s other keywords would get through, and `help`
    and the command line could not tell what a builder takes.
    """
    written = inspect.signature(build)
    *own, shared = written.parameters.values()
    names = get_args(shared.annotation)[0].__annotations__
    handed_on = [p for p in inspect.signature(Pattern).parameters.values() if p.name in names]
    signature = written.replace(parameters=[*own, *handed_on])

    @wraps(build)
    def checked(*args: Any, **keywords: Any) -> CompiledPattern:
        try:
            signature.bind(*args, **keywords)
        except TypeError as error:
            raise TypeError(f"{build.__name__}(): {error}") from None
        if (judge := keywords.get("judge")) is not None and not callable(judge):
            raise TypeError(f"`judge` is a function of the task and the answer, not {judge!r}.")
        return build(*args, **keywords)

    vars(checked)["__signature__"] = signature
    checked.__doc__ = f"{inspect.getdoc(build)}{SEE_PATTERN}"
    return cast(_Build, checked)
