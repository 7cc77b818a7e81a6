"""Ordinary Python, fitted to the sandbox: what it lacks is rewritten, or refused with advice.

The code is parsed here and never run. A rewrite keeps the meaning and the line numbers.
"""

import ast
from collections.abc import Collection, Iterator
from typing import Any

from mullover.nodes.program.advice import explain
from mullover.parsing.errors import FormatError

__all__ = ["PRELUDE", "aliases", "explain", "prepare"]

MAX_CHARACTERS = 50_000
MAX_DEPTH = 100

# The sandbox's own map, filter and key= cannot wait for a tool, and its generators are lists.
PRELUDE = """\
_iter, _zip, _type, _bool, _getter = iter, zip, type, bool, lambda pair: pair[0]
def map(function, *items):
    return [function(*each) for each in _zip(*items)]
def filter(function, items):
    return [each for each in items if (each if function is None else function(each))]
def _keyed(choose, *items, key, **options):
    if key is None:
        return choose(*items, **options)
    pairs = [(key(each), each) for each in (items if items[1:] else items[0])]
    if not pairs:
        return choose([], **options)
    found = choose(pairs, key=_getter, **options)
    return [pair[1] for pair in found] if _type(found) is _type([]) else found[1]
def _sort(items, _sorted=sorted, **options):
    if _type(items) is not _type([]):
        return items.sort(**options)
    items[:] = _keyed(_sorted, items, **options)
def _until(wanted, items, each):
    for item in items:
        for value in each(item):
            if wanted is None or _bool(value) == wanted:
                return [value]
    return []
async def _awaited(value):
    return await value if _type(value).__name__ == "coroutine" else value
async def _gather(*values, return_exceptions=False):
    results = []
    for value in values:
        try:
            results.append(await _awaited(value))
        except Exception as error:
            if not return_exceptions:
                raise
            results.append(error)
    return results
def _caught(find):
    try:
        return find()
    except NameError:
        return RuntimeError
def _assigned(name, value, tool):
    if _type(value) is _type(_ignored) and value != tool:
        _ignored(name)
    return value
def _either(value, tool):
    return value if _type(value) is _type(_ignored) else tool
def _ignored(name, _print=print):
    _print(f"Note: {name} is provided. Your definition was ignored, and calls use the real one.")
"""

_STOPS_AT = {"next": None, "any": True, "all": False}
_TAKES_FUNCTION = {"map", "filter", "parallel", "partial", "reduce", "starmap"}
_EXITS = {"exit", "quit", "sys.exit"}
_TAKES_KEY = {"sorted", "min", "max"}
_FUNCTIONS = ast.FunctionDef | ast.AsyncFunctionDef


def aliases(tool_names: Collection[str]) -> str:
    """Code to run once the tools are there. It gives each a second name, safe from variables."""
    return "".join(f"_tool_{name} = {name}\n" for name in tool_names)


def prepare(code: str, tool_names: Collection[str]) -> str:
    """The code as the sandbox can run it. No variable or definition displaces a tool."""
    tree = _parse(code)
    try:
        return _on_same_lines(ast.fix_missing_locations(_Rewriter(tree, tool_names).visit(tree)))
    except (ValueError, SyntaxError, RecursionError, MemoryError) as error:
        raise FormatError(f"the code is too intricate ({error}): use simpler statements") from None


def _parse(code: str) -> ast.Module:
    if len(code) > MAX_CHARACTERS:
        raise FormatError(f"the code has over {MAX_CHARACTERS} characters: write a shorter block")
    too_deep = FormatError("the code is nested too deeply: split it into simpler statements")
    try:
        tree = ast.parse(code)
    except SyntaxError as error:
        place = f" on line {error.lineno}" if error.lineno else ""
        raise FormatError(explain(f"SyntaxError{place}: {error.msg}")) from None
    except ValueError as error:
        raise FormatError(f"the code cannot be read: {error}") from None
    except (RecursionError, MemoryError):
        raise too_deep from None
    level: list[ast.AST] = [tree]
    for _ in range(MAX_DEPTH):
        level = [child for node in level for child in ast.iter_child_nodes(node)]
    if level:
        raise too_deep
    return tree


def _on_same_lines(tree: ast.Module) -> str:
    """`ast.unparse`, with each statement on the line where the model wrote it."""
    text = ast.unparse(tree)
    pairs = zip(_statements(ast.parse(text)), _statements(tree), strict=True)
    wanted = {new.lineno: old.lineno for new, old in pairs}
    lines: list[str] = []
    for number, line in enumerate(text.split("\n"), 1):
        at = wanted.get(number)
        if at and at <= len(lines):  # As in `a; b` and `if a: b`.
            lines[-1] += (" " if lines[-1].endswith(":") else "; ") + line.lstrip()
        elif line:
            lines += [""] * (at - len(lines) - 1 if at else 0) + [line]
    return "\n".join(lines)


def _statements(tree: ast.AST) -> Iterator[ast.stmt]:
    return (node for node in ast.walk(tree) if isinstance(node, ast.stmt))


def _fill(template: str, **parts: ast.expr) -> Any:
    """The expression `template`, with the given trees in place of its capital names."""

    class Filler(ast.NodeTransformer):
        def visit_Name(self, node: ast.Name) -> ast.expr:
            return parts.get(node.id, node)

    return Filler().visit(ast.parse(template, mode="eval").body)


def _name(node: ast.AST) -> str:
    return node.id if isinstance(node, ast.Name) else ""


def _has(tree: ast.AST, kinds: Any) -> bool:
    return any(isinstance(node, kinds) for node in ast.walk(tree))


class _Rewriter(ast.NodeTransformer):
    def __init__(self, tree: ast.Module, tools: Collection[str]) -> None:
        self.tools = set(tools)
        nodes = list(ast.walk(tree))
        # A builtin is rewritten only if its name still means the builtin.
        self.taken = self.tools | {node.name for node in nodes if isinstance(node, _FUNCTIONS)}
        classes = [node for node in nodes if isinstance(node, ast.ClassDef)]
        self.methods = {member for node in classes for member in node.body}
        functions = [node for node in nodes if isinstance(node, _FUNCTIONS)]
        self.in_function = {inner for node in functions for inner in _statements(node)}
        self.parameters: list[str] = []  # Of the functions around the node in hand.

    def visit(self, node: ast.AST) -> Any:
        outer = self.parameters
        if isinstance(node, _FUNCTIONS | ast.Lambda):
            own = (each.arg for each in ast.walk(node.args) if isinstance(each, ast.arg))
            self.parameters = [*outer, *self.tools.intersection(own)]
        new = super().visit(node)
        self.parameters = outer
        return ast.copy_location(new, node) if isinstance(new, ast.stmt) else new

    def visit_FunctionDef(self, node: ast.FunctionDef | ast.AsyncFunctionDef) -> ast.AST:
        if node.name in self.tools and node not in self.methods:
            return ast.Expr(_fill(f"_ignored({node.name!r})"))
        return self.generic_visit(node)

    visit_AsyncFunctionDef = visit_FunctionDef

    def visit_Import(self, node: ast.Import | ast.ImportFrom) -> ast.AST:
        """Tools are there already, whichever module the model expects them in."""
        names = [each for each in node.names if (each.asname or each.name) not in self.tools]
        if names and all(each.name in self.tools for each in names):
            targets = ", ".join(each.asname or each.name for each in names)
            return ast.parse(f"{targets} = {', '.join(f'_tool_{e.name}' for e in names)}").body[0]
        node.names = names
        return node if names else ast.Pass()

    visit_ImportFrom = visit_Import

    def visit_Assign(self, node: ast.Assign) -> ast.AST:
        self.generic_visit(node)
        if isinstance(node.value, ast.GeneratorExp):
            node.value = _fill("_iter(X)", X=node.value)
        if (name := _name(node.targets[0])) in self.tools:
            node.value = _fill(f"_assigned({name!r}, X, _tool_{name})", X=node.value)
        return node

    def visit_Delete(self, node: ast.Delete) -> list[ast.stmt]:
        self.generic_visit(node)
        steps: list[ast.stmt] = []
        for target in node.targets:
            if isinstance(target, ast.Subscript) and not isinstance(target.slice, ast.Slice):
                popped = _fill("X.pop(KEY)", X=target.value, KEY=target.slice)
                steps.append(ast.Assign([ast.Name("_deleted")], popped))
            elif isinstance(target, ast.Name):
                steps.append(ast.Assign([target], ast.Constant(None)))
            elif isinstance(target, ast.Subscript) and not getattr(target.slice, "step", None):
                steps.append(ast.Assign([target], _fill("[]")))
            else:
                return [node]
        return [ast.copy_location(step, node) for step in steps]

    def visit_Expr(self, node: ast.Expr) -> ast.AST:
        if isinstance(node.value, ast.Constant) and isinstance(node.value.value, str):
            # As a docstring it would be written over several lines.
            return ast.Expr(_fill("X + ''", X=node.value))
        call = node.value
        if not isinstance(call, ast.Call) or ast.unparse(call.func) not in _EXITS - self.taken:
            return self.generic_visit(node)
        message = call.args[0] if call.args else ast.Constant(0)
        if ast.unparse(message) == "0" and node not in self.in_function:
            return ast.Return(None)
        return ast.Raise(_fill("SystemExit(f'{X}')", X=self.visit(message)), None)

    def visit_Await(self, node: ast.Await) -> ast.AST:
        value = self.visit(node.value)
        if isinstance(value, ast.Call) and _name(value.func).startswith("_tool_"):
            return value
        return ast.Await(_fill("_awaited(X)", X=value))

    def visit_ExceptHandler(self, node: ast.ExceptHandler) -> ast.AST:
        """A tool's error is a RuntimeError here, so an unknown exception class stands for that."""
        self.generic_visit(node)
        if node.type and _name(node.type) not in ("Exception", "ToolError"):
            kinds = node.type.elts if isinstance(node.type, ast.Tuple) else [node.type]
            found = [_fill("_caught(lambda: X)", X=kind) for kind in kinds]
            node.type = found[0] if len(found) == 1 else ast.Tuple(found)
        return node

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        name, method = _name(node.func), getattr(node.func, "attr", "")
        builtin = "" if name in self.taken else name
        if node.args and (name == "parallel" or (builtin or method) in _TAKES_FUNCTION):
            node.args[0] = self._function(node.args[0])
        key = next((each for each in node.keywords if each.arg == "key"), None)
        if key and (builtin in _TAKES_KEY or method in ("sort", "groupby") or name == "groupby"):
            key.value = self._function(key.value)
        if name in self.tools:
            node.func = self._function(node.func)
        elif key and builtin in _TAKES_KEY:
            node.func, node.args = ast.Name("_keyed"), [node.func, *node.args]
        elif key and isinstance(node.func, ast.Attribute) and method == "sort" and not node.args:
            node.args, node.func = [node.func.value], ast.Name("_sort")
        elif method == "gather" and _name(getattr(node.func, "value", node)) == "asyncio":
            node.func = ast.Name("_gather")
        elif builtin in _STOPS_AT and node.args:
            node.args[0] = _lazy(node.args[0], _STOPS_AT[name])
            if name == "next" and isinstance(node.args[0], ast.Call | ast.GeneratorExp):
                node.args[0] = _fill("_iter(X)", X=node.args[0])
        return node

    def _function(self, node: ast.expr) -> Any:
        """What is about to be called. The sandbox has no methods as values."""
        if (name := _name(node)) in self.parameters:  # It may hold a function of the model's.
            return _fill(f"_either({name}, _tool_{name})")
        if name in self.tools:
            return ast.Name(f"_tool_{name}")
        if not isinstance(node, ast.Attribute):
            return node
        if _name(node.value) in ("str", "list", "dict", "set", "int", "float"):
            return _fill(f"lambda _self, *_rest: _self.{node.attr}(*_rest)")
        call = f"lambda *_rest, **_named: _self.{node.attr}(*_rest, **_named)"
        return _fill(f"(lambda _self: {call})(X)", X=node.value)


def _lazy(node: ast.expr, wanted: bool | None) -> ast.expr:
    """A generator that stops at the item which decides, so no tool is called for those after it."""
    if not isinstance(node, ast.GeneratorExp) or _has(node, ast.NamedExpr | ast.Await):
        return node
    found: ast.expr = ast.List([node.elt])
    for loop in reversed(node.generators):
        one = ast.comprehension(loop.target, _fill("[_item]"), loop.ifs, 0)
        values = ast.comprehension(ast.Name("_value"), found, [], 0)
        each = ast.ListComp(ast.Name("_value"), [one, values])
        found = _fill(f"_until({wanted}, ITEMS, lambda _item: EACH)", ITEMS=loop.iter, EACH=each)
    return found
