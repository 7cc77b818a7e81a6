"""The host's functions. A model that imports, defines or awaits one still reaches the real one."""

import ast
import sys
from collections.abc import Callable
from typing import Any

from . import host
from .values import as_data

_HERE = "__sandbox__"  # This module's name in a block.
_FUNCTIONS = ast.FunctionDef | ast.AsyncFunctionDef

real: dict[str, Callable[..., Any]] = {}
noted: set[str] = set()  # In this block.


def define(name: str) -> None:
    def function(*args: Any, **kwargs: Any) -> Any:
        return host.ask("call", name, *as_data([args, kwargs]))

    function.__name__ = function.__qualname__ = name
    real[name] = function


def ignored(name: str) -> Any:
    if name not in noted:
        noted.add(name)
        text = f"Note: {name} is provided. Your definition was ignored, and calls use the real one."
        print(text, file=host.output)
    return real[name]


def called(name: str, look_up: Callable[[], Any], is_parameter: bool) -> Any:
    """What `name(...)` calls, though a variable may have that name."""
    try:
        value = look_up()
    except NameError:
        return real[name]
    if not callable(value):
        return real[name]
    return value if is_parameter or value in real.values() else ignored(name)


def awaitable(value: Any) -> Any:
    async def ready() -> Any:
        return value

    return ready() if value is None or isinstance(value, str | int | float | list | dict) else value


class Protect(ast.NodeTransformer):
    """Changes nothing but `await`, and what is done with the name of a tool."""

    def __init__(self) -> None:
        self._parameters: set[str] = set()  # Of the functions around the node in hand.
        self._in_class = False

    def visit(self, node: ast.AST) -> Any:
        if isinstance(node, _FUNCTIONS) and node.name in real and not self._in_class:
            return _parse(f"{node.name} = {_HERE}.ignored({node.name!r})", node)
        outer = self._parameters, self._in_class
        if isinstance(node, _FUNCTIONS | ast.Lambda):
            own = {each.arg for each in ast.walk(node.args) if isinstance(each, ast.arg)}
            self._parameters, self._in_class = self._parameters | own, False
        self._in_class |= isinstance(node, ast.ClassDef)
        new = super().visit(node)
        self._parameters, self._in_class = outer
        return new

    def visit_Import(self, node: ast.Import | ast.ImportFrom) -> list[ast.AST]:
        """Tools are there already, whichever module the model expects them in."""
        found = [each for each in node.names if each.name in real and not _is_library(node, each)]
        node.names = [each for each in node.names if each not in found]
        bound = (f"{each.asname or each.name} = {_HERE}.real[{each.name!r}]" for each in found)
        return [*([node] if node.names else []), *(_parse(line, node) for line in bound)]

    visit_ImportFrom = visit_Import

    def visit_Await(self, node: ast.Await) -> ast.AST:
        call = _parse(f"{_HERE}.awaitable()", node).value
        call.args, node.value = [self.visit(node.value)], call
        return node

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        if node.args and isinstance(node.func, ast.Name) and node.func.id == "parallel":
            node.args[0] = self._function(node.args[0])
        node.func = self._function(node.func)
        return node

    def _function(self, node: ast.expr) -> Any:
        if not (isinstance(node, ast.Name) and (name := node.id) in real):
            return node
        code = f"{_HERE}.called({name!r}, lambda: {name}, {name in self._parameters})"
        return _parse(code, node).value


def _is_library(node: ast.Import | ast.ImportFrom, alias: ast.alias) -> bool:
    """A tool may be named as a module is, such as `calendar`, or as a function in one."""
    module = getattr(node, "module", None) or alias.name
    return module.partition(".")[0] in sys.stdlib_module_names


def _parse(statement: str, place: ast.AST) -> Any:
    for node in ast.walk(tree := ast.parse(statement).body[0]):
        ast.copy_location(node, place)
    return tree
