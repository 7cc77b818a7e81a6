"""A plan from the calls in a short program, which a small model writes far better than JSON:

    member = find_member("Ida")
    for loan in member["loans"]:
        book = get_book(loan["id"])

Here the text is only parsed.
"""

import ast
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from copy import deepcopy
from typing import Any, NamedTuple

from mullover.parsing.errors import FormatError
from mullover.parsing.references import ITEM
from mullover.parsing.schemas.signatures import python_name
from mullover.parsing.text import clip
from mullover.runtime.run import Tools

_FENCE = re.compile(r"```(?:py|python)?\n(.*?)(?:```|\Z)", re.S)
_REFERENCE = re.compile(r"\$\{([^{}]+)\}")
_LONGEST = 20_000
_LIST = "the list"  # No variable can have this name.
_CHANGING = ("append", "extend", "insert", "pop", "remove", "reverse", "sort", "update")


class Lines(NamedTuple):
    plan: dict[str, Any]
    left_out: list[str]  # The lines that the plan does not hold in full, such as sums.
    code: str  # Empty unless it is to run on the plan's results.


def read_lines(text: str, tools: Tools, known: Collection[str], may_run: bool = False) -> Lines:
    """`known` are the ids of steps that have run. If the code may run, the plan ends with `more`
    at the first line that it cannot hold."""
    code = (match[1] if (match := _FENCE.search(text)) else text).strip()
    if len(code) > _LONGEST:
        raise FormatError("it is too long")
    reader, more = _Reader(tools, known), False
    try:
        module = _Fields().visit(ast.parse(code))
        names = [node for node in ast.walk(module) if isinstance(node, ast.Name)]
        own = {name.id for name in names if isinstance(name.ctx, ast.Store)}
        may_run = may_run and all(name.id in own or name.id not in known for name in names)
        for statement in module.body:
            count = len(reader.steps)
            try:
                reader.line(statement)
            except FormatError:
                if not (more := may_run):
                    raise
                del reader.steps[count:]
                break
    except (SyntaxError, RecursionError, MemoryError):
        raise FormatError("it is not valid Python") from None
    plan: dict[str, Any] = {"steps": reader.steps}
    return Lines(plan | {"more": True} if more else plan, reader.left_out, code if may_run else "")


class _Fields(ast.NodeTransformer):
    """Reads `record.get("key")` as `record["key"]`, which fails the step if there is none."""

    def visit_Call(self, node: ast.Call) -> ast.AST:
        match self.generic_visit(node):
            case ast.Call(ast.Attribute(whole, "get"), [ast.Constant(str()) as key, *_]):
                return ast.Subscript(whole, key, ast.Load())
        return node


class _Reader:
    def __init__(self, tools: Tools, known: Collection[str]) -> None:
        self._tools = {python_name(name): tool for name, tool in tools.items()}
        self._writers = {name for name, tool in tools.items() if tool.may_write}
        self._names: dict[str, Any] = {id_: f"${{{id_}}}" for id_ in known}
        self._lists: dict[str, Any] = {}  # For each variable of a loop, all of its values.
        self.steps: list[dict[str, Any]] = []
        self.left_out: list[str] = []

    def line(self, node: ast.stmt) -> None:
        """A line that is left out might end the program or change a value, so a plan holds no
        write beside or after one. Nor one in a loop with other calls, which it would reorder."""
        count, last = len(self.steps), node
        match node:
            case ast.Expr(ast.Call(ast.Name("final_answer"), [value])) if self._is_whole(value, ()):
                node = ast.Expr(value)
        self.statement(node)
        new = [step["tool"] for step in self.steps[count:]]
        reordered = isinstance(node, ast.For) and len(new) > 1
        if not self._writers.isdisjoint(new) and (self.left_out or reordered):
            raise FormatError(
                "make each call that changes something on a plain line, before any sum"
            )
        self.left_out += [ast.unparse(last)] if last is not node else []

    def statement(self, node: ast.stmt, tests: Sequence[ast.expr] = ()) -> None:
        """`tests` are those of the `if` blocks around it, in a loop."""
        name = getattr(node.targets[0], "id", "") if isinstance(node, ast.Assign) else ""
        calls = self._calls_a_tool(node)
        if calls and isinstance(node, ast.For) and isinstance(node.target, ast.Name):
            self._check(not node.orelse and not any(map(_jumps, node.body)) and not tests)
            outer, listed = self._lists, self._per_item(node.iter, "", ())
            nested = bool(self._loop_names(node.iter))
            self._check(isinstance(listed, str) or not nested)
            self._lists = outer | {node.target.id: f"{listed[:-1]}[*]}}" if nested else listed}
            for inner in node.body:
                self.statement(inner)
            for local in self._lists.keys() - outer.keys():
                self._names.pop(local, None)
            self._lists = outer
            return
        if calls and isinstance(node, ast.If):
            self._check(bool(self._lists) and not node.orelse and not self._calls_a_tool(node.test))
            for inner in node.body:
                self.statement(inner, [*tests, node.test])
            return
        self._check(not calls or isinstance(node, ast.Assign | ast.AugAssign | ast.Expr))
        value = getattr(node, "value", None) if name or isinstance(node, ast.Expr) else None
        if value and self._is_whole(value, tests):
            known = self._lists if self._loop_names(value) else self._names
            known[name] = self._per_item(value, name, tests)
            return
        for part in self._parts(node):
            self._per_item(part, "", tests)
        self.left_out.append(ast.unparse(node))
        for each in ast.walk(node):  # What it computes is not known to later lines.
            if isinstance(each, ast.Name) and isinstance(each.ctx, ast.Store):
                self._names.pop(each.id, None)
                self._lists.pop(each.id, None)
            elif isinstance(each, ast.Call) and isinstance(each.func, ast.Attribute):
                method, owner = each.func.attr, getattr(each.func.value, "id", "")
                self._names.pop(owner if method in _CHANGING else "", None)

    def _check(self, is_plan: bool) -> None:
        if not is_plan:
            raise FormatError("make each call on a line of its own, or in a plain `for` loop")

    def _is_whole(self, node: ast.expr, tests: Sequence[ast.expr]) -> bool:
        """Whether a plan can hold all of it."""
        count = len(self.steps)
        try:
            self._per_item(node, "", tests)
        except FormatError:
            return False
        finally:
            del self.steps[count:]
        return True

    def _parts(self, node: ast.AST) -> Iterator[ast.expr]:
        """The calls and lists of calls in a sum or a comparison."""
        if not self._calls_a_tool(node):
            return
        self._check(not isinstance(node, ast.IfExp | ast.BoolOp | ast.Lambda | ast.comprehension))
        if isinstance(node, ast.ListComp | ast.GeneratorExp | ast.SetComp):
            first, *more = node.generators
            if self._calls_a_tool(node.elt):
                yield from (ast.ListComp(part, node.generators) for part in self._parts(node.elt))
            else:
                self._check(not any(map(self._calls_a_tool, [*first.ifs, *more])))
                yield from self._parts(first.iter)
        elif isinstance(node, ast.Call) and self._is_call(node):
            yield node
        else:
            for child in ast.iter_child_nodes(node):
                yield from self._parts(child)

    def _loop_names(self, *nodes: ast.expr) -> set[str]:
        return {getattr(n, "id", "") for node in nodes for n in ast.walk(node)} & self._lists.keys()

    def _per_item(self, node: ast.expr, name: str, tests: Sequence[ast.expr]) -> Any:
        """Its value or, if it names a variable of a loop, the list of its values."""
        if not (names := self._loop_names(node)):
            self._check(not (tests or (self._lists and self._calls_a_tool(node))))
            return self._value(node, name)
        self._check(len(names | self._loop_names(*tests)) == 1)
        self._names[_LIST] = self._lists[each := names.pop()]
        return self._loop(name, node, each, ast.Name(_LIST), list(tests))

    def _calls_a_tool(self, node: ast.AST) -> bool:
        return any(self._is_call(each) for each in ast.walk(node))

    def _is_call(self, node: ast.AST) -> bool:
        return isinstance(node, ast.Call) and getattr(node.func, "id", "") in self._tools

    def _value(self, node: ast.expr, name: str = "") -> Any:
        """A constant or a reference. A call in it becomes a step, called `name` if it is all."""
        match node:
            case ast.Call() if self._is_call(node):
                return self._step(name, **self._call(node))
            case ast.ListComp(elt, [ast.comprehension(ast.Name(each), over, tests)]):
                return self._loop(name, elt, each, over, tests)
            case ast.Name(id_) if id_ in self._names:
                return self._names[id_]
            case ast.Attribute(whole, key) | ast.Subscript(whole, ast.Constant(str() as key)):
                return self._path(whole, f".{key}")
            case ast.Subscript(whole, index) if re.fullmatch(r"-?\d+", ast.unparse(index)):
                return self._path(whole, f"[{ast.unparse(index)}]")
            case ast.List(items) | ast.Tuple(items):
                return [self._value(item) for item in items]
        try:
            return ast.literal_eval(node)
        except (ValueError, TypeError):
            raise FormatError(
                f"{clip(ast.unparse(node), 80)} is neither a value from the task, nor a call of a "
                "tool, nor a field of an earlier result. Only call tools, and leave sums and "
                "comparisons for the answer"
            ) from None

    def _path(self, whole: ast.expr, part: str) -> str:
        if not (isinstance(start := self._value(whole), str) and _REFERENCE.fullmatch(start)):
            raise FormatError(f"{clip(ast.unparse(whole), 80)} is not the result of a step")
        return f"{start[:-1]}{part}}}"

    def _call(self, node: ast.Call) -> dict[str, Any]:
        tool = self._tools[getattr(node.func, "id", "")]
        keys = {python_name(key): key for key in tool.parameters.properties}
        if len(node.args) > len(keys):
            raise FormatError(f"{tool.name} takes {len(keys)} arguments, not {len(node.args)}")
        given = [
            *zip(keys, node.args, strict=False),
            *((k.arg or "", k.value) for k in node.keywords),
        ]
        return {"tool": tool.name, "args": {keys.get(k, k): self._value(v) for k, v in given}}

    def _loop(
        self, name: str, element: ast.expr, each: str, over: ast.expr, tests: list[ast.expr]
    ) -> Any:
        listed, outer = self._value(over), self._names
        try:
            if isinstance(listed, list) and not tests:  # Of constants, so it can be written out.
                found = []
                for item in listed:
                    self._names = outer | {each: item}
                    found.append(self._value(element))
                return found
            self._names = outer | {each: f"${{{ITEM}}}"}
            call, path = element, ""
            while isinstance(call, ast.Attribute | ast.Subscript):
                key = call.attr if isinstance(call, ast.Attribute) else self._value(call.slice)
                call, path = call.value, f".{key}{path}"
            if not tests and getattr(call, "id", "") == each:
                return self._path(over, f"[*]{path}")
            if not (isinstance(call, ast.Call) and self._is_call(call)) or any(
                map(self._calls_a_tool, [*call.args, *call.keywords, *tests])
            ):
                raise FormatError("a list makes one call for each item: split it into two lines")
            when = {"when": " and ".join(f"({self._test(t)})" for t in tests)} if tests else {}
            step = self._step(name, **self._call(call), for_each=listed, **when)
            return f"{step[:-1]}[*]{path}}}" if path else step
        finally:
            self._names = outer

    def _test(self, node: ast.expr) -> str:
        value = self._value

        class References(ast.NodeTransformer):
            def visit(self, node: ast.AST) -> Any:
                if not isinstance(node, ast.Name | ast.Attribute | ast.Subscript):
                    return self.generic_visit(node)
                found = value(node)
                is_reference = isinstance(found, str) and _REFERENCE.fullmatch(found)
                return ast.Name(found) if is_reference else ast.Constant(found)

        return ast.unparse(References().visit(deepcopy(node)))

    def _step(self, name: str, **fields: Any) -> str:
        taken = {ITEM, *(step["id"] for step in self.steps)}
        id_, number = name, len(self.steps)
        while not id_ or id_ in taken or (id_ != name and id_ in self._names):
            id_ = f"s{(number := number + 1)}"
        # As in the program, a call that may write comes after those above, and before those below.
        writes = [at for at, step in enumerate(self.steps) if step["tool"] in self._writers]
        if fields["tool"] in self._writers:
            needs = [step["id"] for step in self.steps[max(writes, default=0) :]]
        else:
            needs = [self.steps[at]["id"] for at in writes[-1:]]
        self.steps.append({"id": id_, **fields} | ({"depends_on": needs} if needs else {}))
        return f"${{{id_}}}"


def _jumps(node: ast.AST) -> bool:
    return any(isinstance(each, ast.Break | ast.Continue | ast.Raise) for each in ast.walk(node))


def write_lines(steps: list[Mapping[str, Any]]) -> str:
    """Raises FormatError for a plan that lines cannot hold."""
    lines, last = [], ""
    for step in steps:
        if not step.get("tool") or (step.get("when") and not step.get("for_each")):
            raise FormatError("its plan has a step that is not a call")
        args = (f"{python_name(key)}={_code(value)}" for key, value in step.get("args", {}).items())
        call = f"{python_name(step['tool'])}({', '.join(args)})"
        if step.get("for_each"):
            test = _REFERENCE.sub(lambda match: _code(match[0]), step.get("when") or "")
            call = f"[{call} for {ITEM} in {_code(step['for_each'])}{test and f' if {test}'}]"
        lines.append(f"{(last := step['id'])} = {call}")
    return "\n".join(["```python", *lines, f"final_answer({last})", "```"]) if lines else ""


def _code(value: Any) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_code, value))}]"
    if not (isinstance(value, str) and (match := _REFERENCE.fullmatch(value))):
        return (
            f'"{value}"'
            if isinstance(value, str) and repr(value)[1:-1] == value and '"' not in value
            else repr(value)
        )
    whole, each, rest = re.sub(r"\.([^.\[]+)", r'["\1"]', match[1]).partition("[*]")
    return f"[each{rest} for each in {whole}]" if each else whole
