"""Runs blocks in one module, as a notebook does."""

import ast
import asyncio
import builtins
import gc
import inspect
import io
import itertools
import os
import random
import sys
import time
import traceback
from json import loads
from types import CodeType, ModuleType
from typing import Any

import wit_world

from . import event_loop, host, library, tools

_FRAMES, _LONGEST_ERROR = 8, 10_000

_main = ModuleType("__main__")
_sources: dict[str, list[str]] = {}
_numbers = itertools.count(1)


class WitWorld(wit_world.WitWorld):  # type: ignore[misc]
    def run(self, request: str) -> str:
        given = loads(request)
        return host.message(_run(**given) if "code" in given else _start(**given))


def _start(functions: list[str], seed: str) -> str:
    for name in functions:
        tools.define(name)
    vars(_main).update(tools.real)
    sys.modules["__main__"] = _main
    os.environ.clear()
    random.seed(seed)
    return ""


def _run(code: str, longest: int) -> str:
    """The block's error, if it has one."""
    _sources[name := f"<block {next(_numbers)}>"] = code.split("\n")
    sys.stdin, host.output.lines = io.StringIO(), 0
    vars(sys).update(dict.fromkeys(["stdout", "stderr", "__stdout__", "__stderr__"], host.output))
    tools.noted.clear()
    asyncio.set_event_loop(_top_level)
    try:
        tree = tools.Protect().visit(ast.parse(code, name))
        last = tree.body.pop() if tree.body and isinstance(tree.body[-1], ast.Expr) else None
        parts = [(tree, "exec"), *([(ast.Expression(last.value), "eval")] if last else [])]
        flags = ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
        compiled = [compile(part, name, mode, flags) for part, mode in parts]
        _echo([_evaluate(each) for each in compiled][-1], longest)
    except SystemExit as error:
        return _describe(error) if error.code else ""
    except BaseException as error:
        return _describe(error)
    return ""


def _evaluate(code: CodeType) -> Any:
    value = eval(code, vars(_main))
    return _top_level.run_until_complete(value) if code.co_flags & inspect.CO_COROUTINE else value


def _echo(value: Any, longest: int) -> None:
    try:
        text = "" if value is None else repr(value)
    except (ValueError, RecursionError) as error:
        text = f"(The last line's value is not shown: {error}.)"
    cut = f"\n[... truncated: {len(text) - longest} characters cut ...]"
    host.output.write(text if len(text) <= longest else text[:longest] + cut)


def _describe(error: BaseException) -> str:
    """A traceback with only the frames of blocks."""
    frames = [
        f'  File "{name}", line {line}, in {frame.f_code.co_name}\n'
        + "".join(f"    {text.strip()[:200]}\n" for text in _sources[name][line - 1 : line])
        for frame, line in traceback.walk_tb(error.__traceback__)
        if line and (name := frame.f_code.co_filename) in _sources
    ]
    if len(frames) > _FRAMES:
        frames[1 : 1 - _FRAMES] = [f"  [{len(frames) - _FRAMES} more frames]\n"]
    described = traceback.TracebackException.from_exception(error, lookup_lines=False)
    text = "".join(described.format_exception_only()).rstrip()
    cut = " [... truncated ...]" if len(text) > _LONGEST_ERROR else ""
    heading = ["Traceback (most recent call last):\n"] if frames else []
    return "".join([*heading, *frames, text[:_LONGEST_ERROR], cut])


def _on_raise(code: CodeType, offset: int, error: BaseException) -> None:
    """No handler may go on after the memory limit, as if the work had been done."""
    if type(error) is MemoryError:
        wit_world.out_of_memory()


library.install()
event_loop.install()
_top_level = asyncio.new_event_loop()
vars(time)["sleep"] = host.sleep
vars(builtins).update(__sandbox__=tools, ToolError=RuntimeError, exit=sys.exit, quit=sys.exit)
_monitoring = vars(sys)["monitoring"]
_monitoring.use_tool_id(4, "sandbox")
_monitoring.register_callback(4, _monitoring.events.RAISE, _on_raise)
_monitoring.set_events(4, _monitoring.events.RAISE)
gc.collect()
gc.freeze()  # Sessions share the pages that they do not write to.
