"""A step's `when`: a Python expression whose references are bound as values."""

import ast
import operator
import re
from collections.abc import Callable, Mapping
from functools import lru_cache, partial
from typing import Any

from simpleeval import EvalWithCompoundTypes, InvalidExpression

from mullover.parsing.errors import FormatError
from mullover.parsing.references import as_template, has_reference, resolve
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

Binding = Callable[[Mapping[str, Any]], Any]


def _number(value: Any) -> Any:
    """Tools such as the calculator, and all agents, give numbers as text."""
    if isinstance(value, str) and len(value) < 400 and _NUMBER.fullmatch(text := value.strip()):
        return int(text) if text.lstrip("+-").isdigit() else float(text)
    return value


def _verdict(value: Any) -> Any:
    """They give yes and no as text too."""
    if not isinstance(value, str):
        return value
    return _TRUTHS.get(value.strip(" \n*.。").lower(), _number(str(value)))


class _Text(str):
    def __bool__(self) -> bool:
        return bool(_verdict(self))


def _arithmetic(operation: Callable[..., Any], *values: Any) -> Any:
    """Of numbers only, so that nothing can be repeated or padded to a great length."""
    numbers = list(map(_number, values))
    for number in numbers:
        if not isinstance(number, int | float):
            raise TypeError(f"{clip(repr(number), 100)} is not a number")
    return operation(*numbers)


def _ordered(operation: Callable[[Any, Any], Any], left: Any, right: Any) -> Any:
    a, b = _number(left), _number(right)
    return operation(left, right) if isinstance(a, str) or isinstance(b, str) else operation(a, b)


def _equal(left: Any, right: Any) -> bool:
    if isinstance(left, str) and isinstance(right, str):
        return left == right
    read = _verdict if bool in (type(left), type(right)) else _number
    return bool(read(left) == read(right))


def _extreme(pick: Callable[..., Any], *values: Any) -> Any:
    return pick(map(_number, values[0] if len(values) == 1 else values))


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
    ast.In: lambda part, whole: part in whole,
    ast.NotIn: lambda part, whole: part not in whole,
    ast.Is: operator.is_,
    ast.IsNot: operator.is_not,
    ast.Not: operator.not_,
}
FUNCTIONS: dict[str, Callable[..., Any]] = {
    "len": len,
    "sum": lambda values: _arithmetic(lambda *numbers: sum(numbers), *values),
    "min": partial(_extreme, min),
    "max": partial(_extreme, max),
    "any": lambda values: any(map(_verdict, values)),
    "all": lambda values: all(map(_verdict, values)),
    "abs": partial(_arithmetic, abs),
    "round": lambda value, digits=0: round(float(value), digits),
    "int": int,
    "float": float,
    "bool": bool,
    "str": as_text,
    "lower": str.lower,
    "upper": str.upper,
}


class _Evaluator(EvalWithCompoundTypes):  # type: ignore[misc]
    def _check_disallowed_items(self, item: Any) -> None:
        """Results are JSON, and hold no module or function to search each of them for."""


def check_condition(condition: str) -> None:
    """Raises FormatError if `condition` could never be evaluated."""
    _parsed(condition)


def holds(condition: str, results: Mapping[str, Any]) -> bool:
    """Whether `condition` is true. A reference is looked up only if its value is needed."""
    tree, bindings = _parsed(condition)

    def named(node: ast.Name) -> Any:
        value = bindings[node.id](results) if node.id in bindings else _CONSTANTS[node.id]
        return _Text(value) if isinstance(value, str) else value

    evaluator = _Evaluator(_OPERATORS, dict(FUNCTIONS), named, allowed_attrs={})
    try:
        return bool(evaluator.eval(condition, tree))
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
