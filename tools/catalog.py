"""Tools and problems by name, for the command line and the server."""

import hashlib
import importlib
import importlib.util
import inspect
import sys
from collections.abc import Callable, Iterable
from functools import reduce
from pathlib import Path
from types import ModuleType
from typing import Any

from langchain_core.tools import BaseTool

from mullover.state.problem import Problem
from mullover.tools import (
    ask_user,
    calculator,
    game24,
    mcp_tools,
    now,
    sqlite,
    time_travel,
    weather,
    web_search,
    wikipedia,
    workspace,
)
from mullover.tools.environment import Environment
from mullover.tools.environments.sqlite import is_csv
from mullover.tools.functions import IDEMPOTENT, READ_ONLY, with_mark

READY: dict[str, str] = {
    "calculator": "Exact arithmetic.",
    "wikipedia": "Wikipedia in any language, as two tools: search and lookup.",
    "weather": "The weather in a city, now and for three days, from Open-Meteo.",
    "search": "Web search. Needs MULLOVER_SEARXNG_URL or TAVILY_API_KEY.",
    "now": "The date and time, in any time zone.",
    "ask_user": "A question for you. The run pauses until you type the answer.",
}

_FACTORIES: dict[str, Callable[[], Any]] = {
    "calculator": lambda: calculator,
    "wikipedia": wikipedia,
    "weather": weather,
    "search": web_search,
    "now": lambda: now,
    "ask_user": lambda: ask_user,
}
_ALIASES = {"get_weather": "weather", "web_search": "search", "datetime": "now"}
_PROBLEMS = {"game24": game24, "time-travel": time_travel}


def load_tools(
    names: Iterable[str],
    mcp: str | None = None,
    read_only: Iterable[str] = (),
    idempotent: Iterable[str] = (),
) -> list[Any]:
    """The tools that ready names and `module:name` specs stand for, each once, in order, and then
    those of the `mcp` file. The last two arguments name tools to mark."""
    specs = (_ALIASES.get(name, name) for name in map(str.strip, names) if name)
    tools: dict[str, Any] = {}
    for spec in dict.fromkeys(specs):
        found = _resolve(spec)
        for tool in found if isinstance(found, list | tuple) else [found]:
            name = f"{spec} {id(tool)}" if isinstance(tool, Environment) else _tool_name(tool, spec)
            if tools.setdefault(name, tool) is not tool:
                raise ValueError(f"Two tools are named {name!r}; the second is from {spec!r}.")
    reading, repeatable = _mark(tools, read_only, READ_ONLY), _mark(tools, idempotent, IDEMPOTENT)
    if mcp:
        return [*tools.values(), mcp_tools(mcp, read_only=reading, idempotent=repeatable)]
    if unknown := reading or repeatable:
        what = "read-only" if reading else "idempotent"
        raise ValueError(f"Cannot mark {unknown} as {what}: the tools given are {sorted(tools)}.")
    return list(tools.values())


def load_environments(folder: str | None, database: str | None, write: bool) -> list[Environment]:
    """What `--workspace`, `--sqlite` and `--write` stand for."""
    if write and not (folder or database):
        raise ValueError("--write (MULLOVER_WRITE) needs a workspace or a SQLite database.")
    found = [workspace(folder, write=write)] if folder else []
    if database:  # Beside a workspace, a CSV file is there to be read.
        found.append(sqlite(database, write=write and not (folder and is_csv(database))))
    return found


def _mark(tools: dict[str, Any], names: Iterable[str], mark: str) -> list[str]:
    """Returns the names that are not among `tools`."""
    wanted = set(names)
    tools.update({name: with_mark(tools[name], mark) for name in wanted & tools.keys()})
    return sorted(wanted - tools.keys())


def load_problem(name: str) -> Problem:
    """A ready problem, or a `module:name` that is a Problem or a function that makes one."""
    if factory := _PROBLEMS.get(name.replace("_", "-")):
        return factory()
    if ":" not in name:
        raise ValueError(f"Unknown problem {name!r}. Use {', '.join(_PROBLEMS)} or module:name.")
    found = load_object(name)
    if callable(found):
        try:
            found = found()
        except Exception as error:
            raise ValueError(f"Cannot make a Problem by calling {name!r}: {error}") from error
    if not isinstance(found, Problem):
        raise ValueError(f"{name!r} gives a {type(found).__name__}, not a Problem.")
    return found


def load_object(spec: str) -> Any:
    """Import `module:name` or `path/to/file.py:name`. This runs that module's code."""
    source, _, name = spec.strip().rpartition(":")  # From the right: a Windows path has a colon.
    if not source or not name:
        raise ValueError(f"{spec!r} is not of the form module:name or path/to/file.py:name.")
    try:
        _make_importable(Path.cwd())
        is_file = source.endswith(".py")
        module = _import_file(Path(source)) if is_file else importlib.import_module(source)
    except Exception as error:  # The user's module may raise anything.
        raise ValueError(f"Cannot import {source!r}: {type(error).__name__}: {error}") from error
    try:
        return reduce(getattr, name.split("."), module)
    except AttributeError:
        raise ValueError(f"{source!r} has nothing named {name!r}.") from None


def _resolve(spec: str) -> Any:
    if spec in _FACTORIES:
        return _FACTORIES[spec]()
    if ":" not in spec:
        raise ValueError(f"Unknown tool {spec!r}. Use {', '.join(READY)} or module:function.")
    return load_object(spec)


def _tool_name(tool: object, spec: str) -> str:
    if isinstance(tool, BaseTool):
        return tool.name
    if inspect.isroutine(tool):
        return tool.__name__
    kind = type(tool).__name__
    raise ValueError(
        f"{spec!r} gives a {kind}, not a function, a LangChain tool or a list of them."
    )


def _make_importable(folder: Path) -> None:
    # Last on the path, so that a user's file never shadows a library that is imported later.
    if str(folder) not in sys.path:
        sys.path.append(str(folder))
    importlib.invalidate_caches()


def _import_file(path: Path) -> ModuleType:
    path = path.expanduser().resolve(strict=True)
    # Named after the whole path, so that two files called tools.py stay apart.
    name = f"{path.stem}_{hashlib.sha256(bytes(path)).hexdigest()[:8]}"
    if name in sys.modules:
        return sys.modules[name]
    spec = importlib.util.spec_from_file_location(name, path)
    if spec is None or spec.loader is None:
        raise ImportError("not a Python file")
    _make_importable(path.parent)
    # Registered before it runs: dataclasses and pydantic look a class's module up by name.
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except BaseException:
        del sys.modules[name]
        raise
    return module
