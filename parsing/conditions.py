"""A step's `when`: a Python expression whose references are bound as values."""

import ast
import operator
import re
from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache, partial
from typing import Any

from simpleeval import EvalWithCompoundTypes, InvalidExpression

from mullover.parsing.errors import FormatError
from mullover.parsing.references import (
    as_template,
    has_reference,
    is_one_reference,
    resolve,
    structured,
)
from mullover.parsing.text import as_text, clip

MAX_LENGTH = 2000
_TOKEN = re.compile(r""""(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+'|\$\{[^{}$]++\}""")
_NUMBER = re.compile(r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?")
_CONSTANTS = {"true": True, "false": False, "null": None}
_TRUTHS = {"true": True, "yes": True, "是": True, "false": False, "no": False, "否": False}
_SYNTAX = (
    *(ast.Expression, ast.Constant, ast.Name, ast.Load, ast.List, ast.Tuple, ast.Set, ast.Dict),
    *(ast.BoolOp, ast.And, ast.Or, ast.UnaryOp, ast.BinOp, ast.Compare, ast.IfExp),
    *(ast.Call, ast.Subscript, ast.Slice),
)

Binding = partial[Any]  # Of a reference's text. It takes the results.


def _number(value: Any) -> Any:
    """Tools such as the calculator, and all agents, give numbers as text."""
    if isinstance(value, str) and len(value) < 400 and _NUMBER.fullmatch(text := value.strip()):
        return int(text) if text.lstrip("+-").isdigit() else float(text)
    return value


def _scalar(text: str) -> Any:
    return _TRUTHS.get(text.strip(" \r\n*`.。").lower(), _number(text))


def _truth(value: Any) -> bool:
    """Prose and records are refused: "No, it failed" and {"ok": false} would be true."""
    value = _scalar(value) if isinstance(value, str) else value
    if value and isinstance(value, str | dict):
        raise TypeError(f"{clip(repr(value), 100)} is neither true nor false")
    return bool(value)


def _arithmetic(operation: Callable[..., Any], *values: Any) -> Any:
    """Of numbers only, so that nothing can be repeated or padded to a great length."""
    numbers = list(map(_number, values))
    for number in numbers:
        if not isinstance(number, int | float):
            raise TypeError(f"{clip(repr(number), 100)} is not a number")
    return operation(*numbers)


def _kind(value: Any) -> type:
    if isinstance(value, int | float):
        return float
    return list if isinstance(value, tuple) else type(value)


def _alike(left: Any, right: Any) -> tuple[Any, Any]:
    """Both as one type. Text is read as the type of the other side, if it is exactly one."""

    def read(value: Any, other: Any) -> Any:
        if not isinstance(value, str) or isinstance(other, str):
            return value
        return _scalar(value) if isinstance(other, bool) else _number(structured(value))

    a, b = read(left, right), read(right, left)
    if _kind(a) is not _kind(b):
        raise TypeError(f"{clip(repr(left), 100)} and {clip(repr(right), 100)} differ in type")
    return a, b


def _ordered(operation: Callable[[Any, Any], Any], left: Any, right: Any) -> Any:
    a, b = _alike(_number(left), _number(right))
    if _kind(a) is list:
        differing = (pair for pair in zip(a, b, strict=False) if not _equal(*pair))
        return _ordered(operation, *next(differing, (len(a), len(b))))
    return operation(a, b)


def _equal(left: Any, right: Any) -> bool:
    if left is None or right is None:
        other = right if left is None else left
        return other is None or (isinstance(other, str) and other.strip() == "null")
    a, b = _alike(left, right)
    if isinstance(a, dict):
        return a.keys() == b.keys() and all(_equal(a[key], b[key]) for key in a)
    if isinstance(a, set):
        return all(_within(x, b) for x in a) and all(_within(x, a) for x in b)
    return len(a) == len(b) and all(map(_equal, a, b)) if _kind(a) is list else bool(a == b)


def _within(part: Any, whole: Any) -> bool:
    if isinstance(whole, str) and not isinstance(structured(whole), list):
        return part in whole
    refusal = None
    for item in structured(whole):
        try:
            if _equal(part, item):
                return True
        except TypeError as error:
            refusal = error  # It stands only if no other item matches.
    if refusal:
        raise refusal
    return False


def _items(values: Any) -> Any:
    if isinstance(items := structured(values), str):
        raise TypeError(f"{clip(repr(values), 100)} is not a list")
    return items


def _extreme(pick: Callable[..., Any], *values: Any) -> Any:
    return pick(map(_number, _items(values[0]) if len(values) == 1 else values))


_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: partial(_arithmetic, operator.add),
    ast.Sub: partial(_arithmetic, operator.sub),
    ast.Mult: partial(_arithmetic, operator.mul),
    ast.Div: partial(_arithmetic, operator.truediv),
    ast.FloorDiv: partial(_arithmetic, operator.floordiv),
    ast.Mod: partial(_arithmetic, operator.mod),
    ast.USub: partial(_arithmetic, operator.neg),
    ast.UAdd: partial(_arithmetic, operator.pos),
    ast.Lt: partial(_ordered, operator.lt),
    ast.LtE: partial(_ordered, operator.le),
    ast.Gt: partial(_ordered, operator.gt),
    ast.GtE: partial(_ordered, operator.ge),
    ast.Eq: _equal,
    ast.NotEq: lambda left, right: not _equal(left, right),
    ast.In: _within,
    ast.NotIn: lambda part, whole: not _within(part, whole),
    ast.Is: _equal,
    ast.IsNot: lambda left, right: not _equal(left, right),
    ast.Not: lambda value: not _truth(value),
}
FUNCTIONS: dict[str, Callable[..., Any]] = {
    "len": lambda value: len(structured(value)),
    "sum": lambda values: _arithmetic(lambda *numbers: sum(numbers), *_items(values)),
    "min": partial(_extreme, min),
    "max": partial(_extreme, max),
    "any": lambda values: any(map(_truth, _items(values))),
    "all": lambda values: all(map(_truth, _items(values))),
    "abs": partial(_arithmetic, abs),
    "round": lambda value, digits=0: round(float(value), digits),
    "int": int,
    "float": float,
    "bool": _truth,
    "str": as_text,
    "lower": str.lower,
    "upper": str.upper,
}


class _Evaluator(EvalWithCompoundTypes):  # type: ignore[misc]
    def _check_disallowed_items(self, item: Any) -> None:
        """Results are JSON, and hold no module or function to search each of them for."""

    def _eval_boolop(self, node: ast.BoolOp) -> Any:
        for operand in node.values[:-1]:
            if _truth(value := self._eval(operand)) == isinstance(node.op, ast.Or):
                return value
        return self._eval(node.values[-1])

    def _eval_ifexp(self, node: ast.IfExp) -> Any:
        return self._eval(node.body if _truth(self._eval(node.test)) else node.orelse)


def check_condition(condition: str) -> None:
    """Raises FormatError if `condition` could never be evaluated."""
    _parsed(condition)


def holds(condition: str, results: Mapping[str, Any]) -> bool:
    """Whether `condition` is true. A reference is looked up only if its value is needed."""
    tree, bindings = _parsed(condition)

    def named(node: ast.Name) -> Any:
        return bindings[node.id](results) if node.id in bindings else _CONSTANTS[node.id]

    evaluator = _Evaluator(_OPERATORS, dict(FUNCTIONS), named, allowed_attrs={})
    try:
        return _truth(evaluator.eval(condition, tree))
    except FormatError:
        raise
    except (
        InvalidExpression,
        TypeError,
        ValueError,
        LookupError,
        ArithmeticError,
        RecursionError,
    ) as error:
        why = clip(f"{type(error).__name__}: {error}", 300)
        raise FormatError(f"the condition {condition!r} cannot be evaluated: {why}") from None


def read_as_truth(condition: str) -> set[str]:
    """The references, without their braces, of which `condition` needs true or false."""
    tree, bindings = _parsed(condition)
    nodes = [tree, *(operand for node in ast.walk(tree) for operand in _tested(node))]
    texts = (bindings[n.id].args[0] for n in nodes if isinstance(n, ast.Name) and n.id in bindings)
    return {text[2:-1].strip() for text in texts if is_one_reference(text)}


def _tested(node: ast.AST) -> Iterator[ast.expr]:
    match node:
        case ast.BoolOp(values=operands) | ast.Call(ast.Name("bool" | "any" | "all"), operands):
            yield from operands
        case ast.UnaryOp(ast.Not(), operand) | ast.IfExp(test=operand):
            yield operand
        case ast.Compare(left, _, [right]):
            if {ast.unparse(side).lower() for side in (left, right)} & {"true", "false"}:
                yield from (left, right)


@lru_cache(maxsize=256)
def _parsed(condition: str) -> tuple[ast.expr, dict[str, Binding]]:
    if len(condition) > MAX_LENGTH:
        raise FormatError(f"a condition has at most {MAX_LENGTH} characters, not {len(condition)}")
    bindings: dict[str, Binding] = {}

    def bound(match: re.Match[str]) -> str:
        name, token = f"_reference_{len(bindings)}", match[0]
        if token.startswith("$"):
            bindings[name] = partial(resolve, token)
        elif has_reference(token) or "$${" in token:
            bindings[name] = partial(as_template, ast.literal_eval(token))
        else:
            return token
        return f" {name} "

    try:
        tree = ast.parse(f"({_TOKEN.sub(bound, condition)}\n)", mode="eval")
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        why = f"it is not a Python expression ({getattr(error, 'msg', error)})"
    else:
        why = _fault(tree, bindings)
    if why:
        raise FormatError(f"the condition {condition!r} is invalid: {why}")
    return tree.body, bindings


def _fault(tree: ast.Expression, bindings: Mapping[str, Binding]) -> str:
    if isinstance(tree.body, ast.Tuple | ast.Set):  # It would always be true.
        return "it must be one expression, with `and` or `or` between its parts"
    called = set[ast.AST]()
    for node in ast.walk(tree):
        if isinstance(node, ast.Attribute):
            return f"it has .{node.attr}; a field goes inside the braces, and there are no methods"
        if not isinstance(node, _SYNTAX) and type(node) not in _OPERATORS:
            return f"{type(node).__name__} is not allowed"
        if isinstance(node, ast.Call):
            called.add(node.func)
            name = getattr(node.func, "id", None)
            if name not in FUNCTIONS and not isinstance(node.func, ast.Attribute):
                return f"it may call only {', '.join(FUNCTIONS)}"
        elif isinstance(node, ast.Name) and not (
            node in called or node.id in bindings or node.id in _CONSTANTS
        ):
            return f"{node.id} is unknown; write ${{{node.id}}} for a result, or quote a text"
    return ""
