"""The wiring that all patterns share."""

from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Mapping
from contextlib import aclosing, closing
from typing import Any

from langchain_core.messages import convert_to_messages
from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import DEFAULT_RECURSION_LIMIT, ensure_config
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.graph import END, START, StateGraph
from langgraph.graph.state import CompiledStateGraph
from langgraph.pregel import Pregel
from langgraph.store.base import BaseStore
from langgraph.types import Command
from pydantic import BaseModel

from mullover.runtime import journal
from mullover.runtime.concurrency import call, mode
from mullover.runtime.model import Model, ModelLike
from mullover.runtime.node import Begin, Body, Node, Router
from mullover.runtime.run import Options
from mullover.runtime.session import Session
from mullover.state.contract import Input, Result, read_task
from mullover.state.plan import Plan
from mullover.state.planning import PlanInput
from mullover.state.settings import Settings

Graph = CompiledStateGraph[Any, Settings, Any, Any]
Checkpointer = BaseCheckpointSaver[Any] | bool | None


class Pattern(CompiledStateGraph[Any, Settings, Any, Any]):
    """A compiled graph that gives each run a session. Every way to run one ends up in `stream`."""

    def stream(self, input: Any, config: Any = None, **kwargs: Any) -> Iterator[Any]:
        input = self._checked(input)
        session, config = self._prepare(input, config, kwargs)
        try:
            with closing(super().stream(input, config, **kwargs)) as chunks:  # type: ignore[type-var]
                yield from chunks
        finally:
            if session.outermost:
                session.connections.close()

    async def astream(self, input: Any, config: Any = None, **kwargs: Any) -> AsyncIterator[Any]:
        input = self._checked(input)
        session, config = self._prepare(input, config, kwargs)
        try:
            async with aclosing(super().astream(input, config, **kwargs)) as chunks:  # type: ignore[type-var]
                async for chunk in chunks:
                    yield chunk
        finally:
            if session.outermost and session.connections.used:
                with mode(blocking=False):
                    await call(session.connections.close)

    def _checked(self, input: Any) -> Any:
        """Refuse a bad input before it is saved on the thread."""
        if input is None or isinstance(input, Command):
            return input
        given: Mapping[str, Any] = input if isinstance(input, Mapping) else {}
        messages = given.get("messages") or []
        last = messages[-1:] if isinstance(messages, list) else [messages]
        read_task(given.get("task"), convert_to_messages(last))
        if self.builder.input_schema is not PlanInput:
            return input
        # `plan` is a key of the result too, so it must be cleared when none is given.
        plan = given.get("plan")
        return {**given, "plan": plan.to_dict() if isinstance(plan, Plan) else plan}

    def _prepare(
        self, input: Any, config: RunnableConfig | None, kwargs: dict[str, Any]
    ) -> tuple[Session, RunnableConfig]:
        config = {**(config or {})}
        own = config.get("configurable") or {}
        # A graph that is given a thread of its own is a run of its own, even inside a tool.
        inherited = {} if "thread_id" in own else ensure_config()["configurable"]
        keys = {**(self.config or {}).get("configurable", {}), **inherited, **own}
        session = Session(keys.get(journal.SESSION))
        config["configurable"] = {**own, journal.SESSION: session}
        if isinstance(input, Command) and input.resume is not None and not _is_by_id(input.resume):
            config["configurable"][journal.SOLE_ANSWER] = [input.resume]
        # The settings bound a run. LangChain's 25 steps, which `batch` fills in, would cut it.
        if config.get("recursion_limit", DEFAULT_RECURSION_LIMIT) == DEFAULT_RECURSION_LIMIT:
            config["recursion_limit"] = 10**7
        # The journal hangs on a node's checkpoint, which must be saved before the node starts.
        if journal.has_checkpointer(self.checkpointer, keys) and not kwargs.get("durability"):
            kwargs["durability"] = journal.asked_durability(keys) or "sync"
        return session, config


def _is_by_id(resume: object) -> bool:
    return isinstance(resume, dict) and all(len(str(key)) == 32 for key in resume)


def names(tools: Iterable[str]) -> frozenset[str]:
    found = frozenset(tools)
    if isinstance(tools, str) or not all(isinstance(name, str) for name in found):
        raise TypeError(f"`once` and `approve` are lists of tool names, not {tools!r}.")
    return found


class Wiring:
    """A StateGraph with the shared contract, a `begin` node, and coroutines for nodes."""

    def __init__(
        self,
        state: type,
        fresh: Body,
        model: ModelLike,
        output_type: type[BaseModel] | None,
        settings: Settings | None,
        *,
        once: Iterable[str] = (),
        approve: Iterable[str] = (),
        input: type = Input,
        result: type = Result,
    ) -> None:
        if output_type and not (
            isinstance(output_type, type) and issubclass(output_type, BaseModel)
        ):
            raise TypeError(f"output_type must be a pydantic model, not {output_type!r}.")
        self.model = Model.of(model)
        valid = None if settings is None else Settings.model_validate(settings)
        self.options = Options(self.model, output_type, valid, names(once), names(approve))
        self.guarded = self.options.once | self.options.approve
        self._nested: dict[str, object] = {}
        self._graph: StateGraph[Any, Settings, Any, Any] = StateGraph(
            state, Settings, input_schema=input, output_schema=result
        )
        self._graph.add_node("begin", Begin(fresh, self.options))
        self._graph.add_edge(START, "begin")

    def node(self, name: str, body: Body, *, runs: object = None) -> None:
        """`runs` is the graph that the node runs, for Studio to draw inside it."""
        self._graph.add_node(name, Node(body, self.options))
        self._nested[name] = runs

    def edge(self, source: str, target: str) -> None:
        self._graph.add_edge(source, target)

    def then(self, source: str, *targets: str, by: Callable[[Any], str] | None = None) -> None:
        """Go to the end if `source` ended the run, else to the target that `by` names."""

        def route(state: Mapping[str, Any]) -> str:
            if state["status"] != "running":
                return END
            return by(state) if by else targets[0]

        route.__name__ = f"after_{source}"
        self._graph.add_conditional_edges(source, Router(route), [*targets, END])

    def compile(self, name: str, checkpointer: Checkpointer, store: BaseStore | None) -> Graph:
        graph = self._graph.compile(checkpointer, store=store, name=name)
        graph.__class__ = Pattern  # StateGraph.compile offers no choice of class.
        for node, nested in self._nested.items():
            if isinstance(nested, Pregel):
                graph.nodes[node].subgraphs = [nested]
        return graph
