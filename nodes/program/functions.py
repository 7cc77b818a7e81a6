"""The tools as a program's functions: their names there, and what a call of one asks for."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from mullover.parsing.schemas.signatures import listing, python_name, signatures
from mullover.parsing.text import clip, plain
from mullover.runtime.run import ToolInfo

OWN = ("parallel", "final_answer")
_PARALLEL = "parallel takes a tool itself and a list of dicts: parallel(tool, [{'a': 1}, {'a': 2}])"
_READER: dict[str, Any] = {"properties": {"id": {}, "offset": {}, "query": {}}}


class Call(NamedTuple):
    tool: str
    args: dict[str, Any]

    def __str__(self) -> str:
        return clip(f"{self.tool}({', '.join(f'{k}={v!r}' for k, v in self.args.items())})", 200)


def mark_of(call: str) -> str:
    """The text of a call, in a form that the order of its arguments does not change."""
    name, _, arguments = call.removesuffix(")").partition("(")
    return f"{name}({', '.join(sorted(arguments.split(', ')))})"


class Functions(dict[str, ToolInfo]):
    """By their names in Python. A name that is taken gets an underscore."""

    def __init__(self, tools: Iterable[ToolInfo]) -> None:
        for tool in sorted(tools, key=lambda tool: python_name(tool.name) != tool.name):
            name = python_name(tool.name)
            while name in self or name in OWN:
                name += "_"
            self[name] = tool
        named = [replace(tool, name=name) for name, tool in self.items()]
        self.signatures, self.listing = signatures(named), listing(named)
        # The note on a cut result explains it.
        reader = "read_kept_result" if "read_result" in self else "read_result"
        self.setdefault(reader, ToolInfo(reader, "", _READER, None))

    def call(self, name: str, args: Iterable[Any], kwargs: Mapping[str, Any]) -> Call:
        """Raises TypeError or ValueError, for the code."""
        tool, given = self[name], list(args)
        keys = list(tool.schema.get("properties") or ())
        if len(given) > len(keys):
            raise TypeError(f"{name}() takes {len(keys)} arguments, but {len(given)} were given")
        bound, spelt = dict(zip(keys, given, strict=False)), {python_name(k): k for k in keys}
        for word, value in kwargs.items():
            if (key := word if word in keys else spelt.get(word, word)) in bound:
                raise TypeError(f"{name}() got multiple values for argument {word!r}")
            bound[key] = value
        return Call(tool.name, plain(bound))

    def parallel(self, args: list[Any], kwargs: Mapping[str, Any]) -> list[Call]:
        match [*args, *(kwargs[key] for key in sorted(kwargs, key=lambda key: key != "tool"))]:
            case [str(given), list(each)] if all(isinstance(a, dict) for a in each):
                for name, tool in self.items():
                    if name == given or (given not in self and tool.name == given):
                        return [self.call(name, (), arguments) for arguments in each]
        raise TypeError(_PARALLEL)
