"""What a pattern was built with."""

import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

from langchain_core.runnables import Runnable
from langchain_core.runnables.base import RunnableBindingBase
from langgraph.prebuilt import ToolNode
from langgraph.pregel import Pregel

from mullover.parsing.schemas.typed import Typed
from mullover.runtime.graph import internals
from mullover.runtime.model_calls.model import Model, ModelLike
from mullover.runtime.tool_calls.tool import Tool
from mullover.runtime.tool_calls.toolbox import Toolbox
from mullover.state.settings import Settings
from mullover.tools.environment import Environment

if TYPE_CHECKING:
    from langchain.agents.middleware import AgentMiddleware

    Middleware = AgentMiddleware[Any, Any, Any]
else:  # `langchain` is an extra.
    Middleware = Any

Subgraph = Runnable[Any, Any]
ApprovalRule = bool | Callable[..., Any]
Approve = Iterable[str] | Mapping[str, ApprovalRule]
SettingsLike = Settings | type[Settings] | None


@dataclass
class Options:
    model: Model
    toolbox: Toolbox
    output_type: Typed | None
    schema: type[Settings]
    settings: Settings | None
    once: frozenset[str]
    approve: dict[str, ApprovalRule]
    middleware: list[Middleware]
    run_only: bool
    defaults: Mapping[str, Any]
    state_keys: list[str]
    roles: frozenset[str] | None = None  # If the pattern has declared them.
    nested: list[Subgraph] = field(default_factory=list)
    # By the id of a graph that its nodes name, the copy with more tools that runs in its place.
    stand_ins: dict[int, Subgraph] = field(default_factory=dict)

    def under(self, config: Mapping[str, Any] | None) -> "Options":
        """These options, or what `with_tools` has put in their place."""
        keys = (config or {}).get("configurable", {})
        found: Options = keys.get(internals.options_key(self), self)
        return found

    @cached_property
    def controlled(self) -> frozenset[str]:
        """The tools that `once` and `approve` name."""
        return self.once.union(self.approve)

    @cached_property
    def holding(self) -> frozenset[str]:
        """Those of them that it does hold back."""
        return self.once.union(name for name, rule in self.approve.items() if rule)

    @cached_property
    def _within(self) -> list[Subgraph]:
        """The graphs that its nodes and tools run. `as_tool` may hold a wrapper."""
        graphs = list(self.nested)
        for tool in self.toolbox.fixed.values():
            graphs += graphs_in(tool.function, Runnable if tool.is_graph else Pregel)
        return graphs

    @cached_property
    def family(self) -> list["Options | None"]:
        """These options and those of each graph within; None for a graph that is not ours."""
        inner = map(options_of, self._within)
        return [self, *(each for own in inner for each in (own.family if own else [None]))]

    @cached_property
    def visible_tools(self) -> frozenset[str]:
        """The tools that can be found before a run, behind wrappers and in agents too."""
        return frozenset(tool.name for tool in tools_in(self))

    @cached_property
    def environments(self) -> list[Environment]:
        """Those that can be found before a run, and that have a tool which may write."""
        tools = (tool for tool in tools_in(self) if tool.may_write)
        return list(dict.fromkeys(tool.environment for tool in tools if tool.environment))

    @cached_property
    def opaque(self) -> bool:
        """Whether it may use tools or roles that are not known before it runs."""
        return any(each is None or each.roles is None for each in self.family)


def tools_in(whole: Options | Subgraph) -> Iterator[Tool]:
    todo: list[Any] = [whole]
    visited: dict[int, Any] = {}
    while todo:
        if (part := todo.pop()) is None or id(part) in visited:
            continue
        visited[id(part)] = part
        if isinstance(part, Options):
            yield from part.toolbox.fixed.values()
            todo += part._within
        elif isinstance(part, ToolNode):
            yield from map(Tool, part.tools_by_name.values())
        elif isinstance(part, Pregel):
            own = options_of(part)
            todo += [own] if own else internals.node_bodies(part)
        else:  # A binding, a chain or a function.
            todo += [getattr(part, "bound", None), *getattr(part, "steps", ())]
            todo += [g for key in ("func", "afunc") for g in graphs_in(getattr(part, key, None))]


def options_of(graph: Subgraph) -> Options | None:
    found = getattr(getattr(unbound(graph), "builder", None), "options", None)
    config = getattr(unbound(graph), "config", None)
    return found.under(config) if isinstance(found, Options) else None


def unbound(graph: Subgraph) -> Subgraph:
    return unbound(graph.bound) if isinstance(graph, RunnableBindingBase) else graph


def graphs_in(function: Any, kind: type[Any] = Pregel) -> Iterator[Subgraph]:
    """The graphs that `function` names."""
    function = inspect.unwrap(function)
    if inspect.isfunction(function):
        try:
            named = inspect.getclosurevars(function)
        except ValueError:  # It names a variable that has no value yet.
            return
        values = (*named.nonlocals.values(), *named.globals.values())
        yield from (value for value in values if isinstance(value, kind))


def tool_names(given: Iterable[str]) -> list[str]:
    names = list(given)
    if isinstance(given, str) or not all(isinstance(name, str) for name in names):
        raise TypeError(f"`once` and `approve` are lists of tool names, not {given!r}.")
    return names


def approval_rules(approve: Approve) -> dict[str, ApprovalRule]:
    rules: dict[str, ApprovalRule] = dict.fromkeys(tool_names(approve), True)
    rules |= approve if isinstance(approve, Mapping) else {}
    for name, rule in rules.items():
        if not (isinstance(rule, bool) or callable(rule)):
            raise TypeError(f"approve[{name!r}] is True or a function of the arguments: {rule!r}.")
    return rules


def checked_graphs(builder: str, graphs: Sequence[object]) -> list[Subgraph]:
    if not graphs:
        raise ValueError(f"{builder} needs at least one graph.")
    for graph in graphs:
        if not isinstance(graph, Runnable) or hasattr(graph, "bind_tools"):
            raise TypeError(
                f"Each argument of {builder} is a graph, such as react(model, tools), "
                f"not a {type(graph).__name__}."
            )
    return [graph for graph in graphs if isinstance(graph, Runnable)]


def model_of(*graphs: Subgraph, given: ModelLike = None) -> Model:
    """`given`, else the model of the first of `graphs` that is ours, else the default."""
    if given is not None:
        return Model.of(given)
    return next((own.model for own in map(options_of, graphs) if own), Model(None))
