"""`Pattern`: a graph builder with the shared input, result, budget and resuming."""

from collections.abc import Callable, Iterable, Mapping
from copy import copy
from typing import Any, Self

from langgraph.channels import BinaryOperatorAggregate, DeltaChannel, LastValue
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.graph import START
from langgraph.store.base import BaseStore
from langgraph.types import Overwrite

from mullover.parsing.schemas.typed import OutputType, Typed
from mullover.runtime.durability.recent_threads import RecentThreads
from mullover.runtime.graph import internals
from mullover.runtime.graph.compiled import CompiledPattern, PatternGraph
from mullover.runtime.graph.edges import PathMap, Router, add_edge, returned_names, targets
from mullover.runtime.graph.names import check_tools
from mullover.runtime.graph.node import BeginRunner, NodeBody, NodeRunner
from mullover.runtime.graph.options import (
    Approve,
    Middleware,
    Options,
    SettingsLike,
    Subgraph,
    approval_rules,
    graphs_in,
    tool_names,
)
from mullover.runtime.middleware.hooks import checked_middleware
from mullover.runtime.model_calls.model import Model, ModelLike
from mullover.runtime.tool_calls.toolbox import Toolbox, ToolLike
from mullover.state.contract import Input, Result, State, Update
from mullover.state.settings import Limits, Settings, chosen

__all__ = ["Checkpointer", "ModelLike", "Pattern", "Subgraph"]

Checkpointer = BaseCheckpointSaver[Any] | bool | None


class Pattern:
    """A reasoning pattern, wired like a LangGraph `StateGraph`.

    A node is a function of the state and a `Run`, and returns an update. The run ends when a node
    returns `await run.finish(answer)`, or when the budget is spent.

    Args:
        name: The graph's name, in traces, in the paths of steps and as a tool.
        model: A chat model, a spec such as "deepseek:deepseek-flash", or None for the default.
        tools: Functions, LangChain tools and MCP servers.
        description: What the pattern is good for. Servers and `as_tool` tell their callers.
        state: A subclass of `State` with the pattern's own keys. A new task clears them.
        roles: Every role that the nodes ask. It says that they use no tools but `tools` and those
            of the graphs that they name, so a misspelt role or tool is refused before the run.
        once: Names of tools whose calls are never repeated with the same arguments in a run.
        approve: Names of tools whose calls wait for approval; or a dict from a name to True,
            or to a function of the arguments, and of `runtime` if it takes that, which
            says whether this call needs approval.
        middleware: LangChain `AgentMiddleware` objects, run around every model and tool call.
        output_type: A type that the answer must fit: a pydantic model, or anything else that
            pydantic's `TypeAdapter` takes. Its JSON value is the `output`.
        settings: The graph's own settings. A subclass of `Settings`, or an instance of one,
            becomes the context schema.
        checkpointer: A LangGraph checkpointer, for interrupts, resuming and follow-ups.
        store: A LangGraph store, for tools and for lessons.
        begin: A node that sets the pattern's own keys for a new task, in place of clearing them.
        input: A subclass of `Input`, for a pattern that takes more keys.
        read_input: A function that checks the input, or turns it into JSON, before it is saved.
        result: A subclass of `Result`, for a pattern that gives more keys.
        defaults: Values of settings that hold for this graph alone, unless any other is set.
        run_only: A promise that the nodes await nothing but `run`, and reach models and tools
            only through it. They then run faster, with no event loop under `invoke`, and can
            catch `BudgetExceeded`.
    """

    def __init__(
        self,
        name: str,
        model: ModelLike = None,
        tools: Iterable[ToolLike] = (),
        *,
        description: str = "",
        state: type = State,
        roles: Iterable[str] | None = None,
        once: Iterable[str] = (),
        approve: Approve = (),
        middleware: Iterable[Middleware] = (),
        output_type: OutputType = None,
        settings: SettingsLike = None,
        checkpointer: Checkpointer = None,
        store: BaseStore | None = None,
        begin: NodeBody | None = None,
        input: type = Input,
        read_input: Callable[[Mapping[str, Any]], Mapping[str, Any]] = dict,
        result: type = Result,
        defaults: Mapping[str, Any] | None = None,
        run_only: bool = False,
    ) -> None:
        _check_keys(state, input, result)
        if isinstance(roles, str):
            raise TypeError(f"`roles` is a list of names, not {roles!r}.")
        schema, own = _read_settings(settings)
        self._checkpointer, self._store = checkpointer, store
        self._graph = PatternGraph(state, schema, input_schema=input, output_schema=result)
        self._name, self._graph.description = _checked_naming(name, description)
        self._options = self._graph.options = Options(
            model=Model.of(model),
            toolbox=Toolbox(tools),
            output_type=None if output_type is None else Typed(output_type, "output_type"),
            schema=schema,
            settings=own,
            once=frozenset(tool_names(once)),
            approve=approval_rules(approve),
            middleware=checked_middleware(middleware),
            run_only=run_only,
            defaults=chosen(Settings.model_validate(defaults or {})),
            roles=None if roles is None else frozenset(roles),
            state_keys=list(self._graph.channels),
        )
        self._graph.nested = {}
        self._graph.recent = RecentThreads(self._graph.channels)
        self._edges: list[tuple[str | list[str], str]] = []  # Not yet in the graph.
        self._own_keys = self._graph.channels.keys() - State.__annotations__.keys()
        unset: Update = {}  # `begin` runs after the input is written, too late to clear its keys.
        for key in () if begin else self._own_keys:
            if type(channel := self._graph.channels[key]) is LastValue:
                self._graph.channels[key] = internals.Clearable(channel.ValueType, key)
                unset |= {key: internals.CLEAR} if key in input.__annotations__ else {}
        self._own_keys -= input.__annotations__.keys()
        self._graph.read_input = lambda given: {**unset, **read_input(given)}
        self._graph.add_node("begin", BeginRunner(begin or self._clear, self._options, not begin))
        self._graph.add_edge(START, "begin")

    def add_node(
        self,
        name: str,
        node: NodeBody,
        *,
        runs: Subgraph | list[Subgraph] | None = None,
        whole_state: bool = False,
        **options: Any,
    ) -> Self:
        """Add `node(state, run)`. `runs` has the graphs that it runs, for Studio to draw inside it;
        one that the function names is found. With `whole_state`, a `Send` adds its keys to the
        state, and does not replace it. Other keywords are `StateGraph.add_node`'s."""
        if not callable(node):
            raise TypeError(
                f"The node {name} must be a function of the state and a Run. To nest a graph, "
                "await run.run_graph(graph, task) in one."
            )
        options.setdefault("destinations", returned_names(node))
        self._graph.add_node(name, NodeRunner(name, node, self._options, whole_state), **options)
        given = runs if isinstance(runs, list) else [runs] if runs else graphs_in(node)
        self._graph.nested[name] = list(given)
        self._options.nested += self._graph.nested[name]
        return self

    def add_edge(self, source: str | list[str], target: str, *, may_end: bool = False) -> Self:
        """Run `target` after `source`, or after all of a list of nodes. No node runs once the run
        has ended; `may_end` shows that `source` can end it, by a second edge to `END`."""
        if may_end and isinstance(source, str):
            return self.add_conditional_edges(source, lambda state: target, [target])
        self._edges.append((source, target))
        return self

    def add_conditional_edges(
        self, source: str, path: Callable[[Any], Any], path_map: PathMap = None
    ) -> Self:
        """After `source`, go where `path(state)` says: to a node, to `END`, or by `Send`s."""
        source = "begin" if source == START else source
        self._graph.add_conditional_edges(
            source, Router(f"after_{source}", path), targets(path, path_map)
        )
        return self

    def compile(
        self, checkpointer: Checkpointer = None, *, store: BaseStore | None = None, **options: Any
    ) -> CompiledPattern:
        """The graph, ready to invoke. Other keywords are `StateGraph.compile`'s."""
        # Joins first: only an edge from one node can be a loop's way out.
        for source, target in sorted(self._edges, key=lambda edge: isinstance(edge[0], str)):
            add_edge(self._graph, "begin" if source == START else source, target)
        self._edges.clear()
        if not (self._graph.branches.get("begin") or "begin" in dict(self._graph.edges)):
            raise ValueError("The pattern has no first node: add an edge from START.")
        if self._options.controlled:
            check_tools(self._options)
        saver = self._checkpointer if checkpointer is None else checkpointer
        options = {"name": self._name, "store": self._store if store is None else store} | options
        if transformers := [t for each in self._options.middleware for t in each.transformers]:
            options["transformers"] = [*transformers, *(options.get("transformers") or ())]
        return self._graph.compile(saver, **options)

    def _clear(self, state: Mapping[str, Any]) -> Update:
        """Empty the pattern's own keys, which hold what the thread's last task left."""
        update: Update = {}
        for key in self._own_keys & state.keys() if "goal" in state else ():
            if isinstance(unused := self._graph.channels[key], internals.Clearable):
                update[key] = internals.CLEAR
            elif isinstance(unused, BinaryOperatorAggregate):
                update[key] = Overwrite(copy(unused.get()) if unused.is_available() else None)
            elif isinstance(unused, DeltaChannel):
                update[key] = Overwrite(type(state[key])())
        return update


def _checked_naming(name: object, description: object) -> tuple[str, str]:
    if not isinstance(name, str) or not isinstance(description, str):
        raise TypeError(f"`name` and `description` are text, not {name!r} and {description!r}.")
    if not name.strip():
        raise ValueError("A pattern's `name` cannot be empty.")
    return name, description


def _read_settings(settings: SettingsLike) -> tuple[type[Settings], Settings | None]:
    """The context schema, and the graph's own values."""
    if settings is None or (isinstance(settings, type) and issubclass(settings, Settings)):
        return settings or Settings, None
    own = Settings.model_validate(settings)
    return Settings if type(own) is Limits else type(own), own


def _check_keys(state: type, input: type, result: type) -> None:
    ours = State.__annotations__
    for name, kind, base in (
        ("state", state, State),
        ("input", input, Input),
        ("result", result, Result),
    ):
        keys = getattr(kind, "__annotations__", {})
        if not keys.keys() >= base.__annotations__.keys():
            raise TypeError(
                f"`{name}` must be a subclass of mullover.{base.__name__}, not {kind!r}."
            )
        if taken := [key for key in ours if key in keys and keys[key] != ours[key]]:
            raise ValueError(
                f"{kind.__name__} declares {', '.join(map(repr, taken))}, which mullover.State has "
                f"already. Choose another name: it keeps {', '.join(sorted(ours))}."
            )
    if unseen := sorted(input.__annotations__.keys() - state.__annotations__.keys()):
        raise ValueError(f"No node could read the input's {unseen}: declare it in `state` too.")
