"""The compiled graph of every pattern. Every way to run one ends up in `stream` or `astream`."""

import os
from collections import ChainMap
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Mapping
from contextlib import aclosing, closing
from dataclasses import replace
from pathlib import Path
from typing import Any, Self, cast

from langchain_core.messages import convert_to_messages
from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import DEFAULT_RECURSION_LIMIT, ensure_config
from langgraph.graph import StateGraph
from langgraph.graph.state import CompiledStateGraph
from langgraph.types import Command, StateSnapshot

from mullover.parsing.text import whole_text
from mullover.runtime.concurrency.modes import mode, run_blocking, setting
from mullover.runtime.concurrency.slots import ANY_CONCURRENCY
from mullover.runtime.context.results import restored
from mullover.runtime.durability.locks import is_postgres
from mullover.runtime.durability.paused import in_history, state_with_progress, with_progress
from mullover.runtime.durability.postgres_text import with_binary_text, with_marked_text
from mullover.runtime.durability.recent_threads import RecentThreads
from mullover.runtime.durability.resuming import Resume
from mullover.runtime.durability.whole_history import whole_histories
from mullover.runtime.graph import internals
from mullover.runtime.graph.options import Options, Subgraph
from mullover.runtime.model_calls.model import Model, ModelLike
from mullover.runtime.running.node_run import Enclosing
from mullover.runtime.running.session import Session
from mullover.runtime.running.settings import read_context, without_server_keys
from mullover.runtime.tool_calls.approval import addressed
from mullover.runtime.tool_calls.toolbox import Toolbox, ToolLike
from mullover.state.contract import Result, read_task
from mullover.state.learned import MAX_BYTES, LearnedExample, checked, read_learned
from mullover.state.settings import Settings

_NO_RECURSION_LIMIT = 10**7  # The budget bounds a `run_only` pattern.
_RECURSION_LIMIT = 10**4  # Another's loop may spend nothing.
_FILLED_IN = {"tags", "metadata", "callbacks", "configurable"}
# What may have been set on a graph since it was built.
_ATTACHED = (
    *("name", "config", "checkpointer", "store", "cache"),
    *("interrupt_before_nodes", "interrupt_after_nodes"),
)


class PatternGraph(StateGraph[Any, Settings, Any, Any]):
    """A StateGraph with what its pattern was built with, which so survives a copy of the graph."""

    options: Options
    description: str
    nested: dict[str, list[Subgraph]]
    recent: RecentThreads
    read_input: Callable[[Mapping[str, Any]], Mapping[str, Any]]
    takes_tools = True
    # A built-in pattern's builder, for more tools: they may change which graphs it is made of.
    rebuild: Callable[[list[ToolLike]], "CompiledPattern"] | None = None

    def compile(self, *args: Any, **kwargs: Any) -> "CompiledPattern":
        return internals.recast(super().compile(*args, **kwargs), CompiledPattern, self.nested)


class CompiledPattern(CompiledStateGraph[Any, Settings, Any, Any]):
    """What every builder and `Pattern.compile` return: a compiled LangGraph graph."""

    builder: PatternGraph

    @property
    def description(self) -> str:
        """What it is good for, as servers and `as_tool` tell their callers."""
        return self.builder.description

    @property
    def uses_default_model(self) -> bool:
        swapped = internals.OTHER_MODEL in (self.config or {}).get("configurable", {})
        return self.builder.options.model.is_default and not swapped

    def with_model(self, model: ModelLike) -> Self:
        """A copy whose runs use `model` in place of the builder's."""
        swap = self.builder.options.model, Model.of(model)
        return self.with_config(configurable={internals.OTHER_MODEL: swap})

    def with_tools(self, tools: Iterable[ToolLike]) -> "CompiledPattern":
        """A copy that has `tools` beside its own, as do the patterns that it runs. It shares this
        graph's threads. Raises ValueError if neither it nor any of those takes tools."""
        if not (more := list(tools)):
            return self
        if not takes_tools(self):
            raise ValueError(f"The pattern {self.name} takes no tools. Use one that does: react.")
        if self.builder.rebuild:
            rebuilt = self.builder.rebuild(more)
            rebuilt.builder.recent = self.builder.recent
            return rebuilt.copy({name: getattr(self, name) for name in _ATTACHED})
        built = self.builder.options
        own = built.under(self.config)
        nested = [with_any_tools(graph, more) for graph in own.nested]
        options = replace(
            own,
            toolbox=Toolbox([*own.toolbox.given, *more]),
            nested=nested,
            stand_ins=dict(zip(map(id, built.nested), nested, strict=True)),
        )
        return self.with_config(configurable={internals.options_key(built): options})

    def with_learned(self, learned: Any) -> Self:
        """A copy whose roles are shown the examples of a `Learned`, or of its saved file."""
        return self.with_config(configurable={internals.LEARNED: examples_of(learned)})

    def stream(self, input: Any, config: Any = None, **kwargs: Any) -> Iterator[Any]:
        """Run the graph, and yield what `stream_mode` asks for."""
        input = run_blocking(addressed(self, self._checked(input), config))
        session, resume, view, config = self._prepare(input, config, kwargs)
        try:
            input = run_blocking(resume.start(self, input, config))
            with closing(super().stream(input, config, **kwargs)) as chunks:  # type: ignore[type-var]
                for chunk in chunks:
                    if turn := resume.turn:
                        turn.rest()
                    yield view.shown(chunk)
                    if turn and turn.wake() and not run_blocking(turn.retake()):
                        break
            self._check_ending(session, kwargs)
        finally:
            session.loop.close()
            run_blocking(resume.end())

    async def astream(self, input: Any, config: Any = None, **kwargs: Any) -> AsyncIterator[Any]:
        """`stream`, for async code."""
        with setting(mode, "async"):
            input = await addressed(self, self._checked(input), config)
        session, resume, view, config = self._prepare(input, config, kwargs)
        try:
            with setting(mode, "async"):
                input = await resume.start(self, input, config)
            async with aclosing(super().astream(input, config, **kwargs)) as chunks:  # type: ignore[type-var]
                async for chunk in chunks:
                    if turn := resume.turn:
                        turn.rest()
                    yield view.shown(chunk)
                    with setting(mode, "async"):
                        if turn and turn.wake() and not await turn.retake():
                            break
            self._check_ending(session, kwargs)
        finally:
            with setting(mode, "async"):
                await resume.end()

    def get_state(self, config: RunnableConfig, **kwargs: Any) -> StateSnapshot:
        """The thread's state, with the steps and usage of a paused node."""
        state = super().get_state(self._guarded(config), **kwargs)
        return run_blocking(self._shown(config, state))

    async def aget_state(self, config: RunnableConfig, **kwargs: Any) -> StateSnapshot:
        """`get_state`, for async code."""
        with setting(mode, "async"):
            state = await super().aget_state(self._guarded(config), **kwargs)
            return await self._shown(config, state)

    def get_state_history(self, config: RunnableConfig, **kwargs: Any) -> Iterator[StateSnapshot]:
        """The thread's states, the latest first."""
        return map(in_history, super().get_state_history(self._guarded(config), **kwargs))

    async def aget_state_history(self, config: RunnableConfig, **kwargs: Any) -> Any:
        """`get_state_history`, for async code."""
        async for state in super().aget_state_history(self._guarded(config), **kwargs):
            yield in_history(state)

    def bulk_update_state(self, config: RunnableConfig, *args: Any, **kwargs: Any) -> Any:
        """Apply several updates to the thread's state, as `update_state` does one."""
        return super().bulk_update_state(self._guarded(config), *args, **kwargs)

    async def abulk_update_state(self, config: RunnableConfig, *args: Any, **kwargs: Any) -> Any:
        """`bulk_update_state`, for async code."""
        return await super().abulk_update_state(self._guarded(config), *args, **kwargs)

    async def _shown(self, config: RunnableConfig, state: StateSnapshot) -> StateSnapshot:
        values = with_results(state.values, self._own_keys, state.values.get("results", {}))
        return await state_with_progress(self, config, state._replace(values=values))

    @property
    def _own_keys(self) -> list[str]:
        """What the pattern adds to the result."""
        return [key for key in self.output_channels if key not in Result.__annotations__]

    def batch(self, inputs: list[Any], config: Any = None, **kwargs: Any) -> list[Any]:
        """Run the graph on each input."""
        return super().batch(inputs, _marked(config), **kwargs)

    async def abatch(self, inputs: list[Any], config: Any = None, **kwargs: Any) -> list[Any]:
        """`batch`, for async code."""
        return await super().abatch(inputs, _marked(config), **kwargs)

    def batch_as_completed(self, inputs: Any, config: Any = None, **kwargs: Any) -> Any:
        """`batch`, which yields each input's index and result as its run ends."""
        return super().batch_as_completed(inputs, _marked(config), **kwargs)

    def abatch_as_completed(self, inputs: Any, config: Any = None, **kwargs: Any) -> Any:
        """`batch_as_completed`, for async code."""
        return super().abatch_as_completed(inputs, _marked(config), **kwargs)

    def astream_events(self, input: Any, config: Any = None, **kwargs: Any) -> Any:
        """Run the graph, and yield LangChain's events."""
        return super().astream_events(input, _marked(config), **kwargs)

    def _checked(self, input: Any) -> Any:
        """Refuse a bad input before it is saved on the thread."""
        if input is None or isinstance(input, Command):
            return input
        given: Mapping[str, Any] = input if isinstance(input, Mapping) else {}
        messages = given.get("messages") or []
        # LangGraph saves a string or a pair without an id, so it would get a new one at each load.
        messages = convert_to_messages(messages if isinstance(messages, list) else [messages])
        messages = [m.model_copy(update={"content": whole_text(m.content)}) for m in messages]
        read_task(given.get("task"), messages)
        return self.builder.read_input({**given, "messages": messages} if messages else given)

    def _prepare(
        self, input: Any, config: RunnableConfig | None, kwargs: dict[str, Any]
    ) -> tuple[Session, Resume, "Chunks", RunnableConfig]:
        config, built, options = config or {}, self.config or {}, self.builder.options
        own = config.get("configurable") or {}
        # A graph that is given a thread of its own is a run of its own, even inside a tool.
        around = ensure_config()["configurable"]
        inherited = {} if "thread_id" in own else around
        keys = {**built.get("configurable", {}), **inherited, **own}
        session = Session(keys.get(internals.SESSION), around.get(internals.SESSION))
        session.has_breakpoints = self._has_breakpoints(kwargs)
        if enclosing := keys.get(internals.ENCLOSING):
            enclosing.entered = True
            if id_ := enclosing.run.journal.timeline.paused_checkpoint(keys["checkpoint_ns"]):
                own = {**keys, "checkpoint_id": id_}
        if isinstance(input, Command) and input.resume is not None:
            session.sole_answer = [input.resume]
        default = _NO_RECURSION_LIMIT if options.run_only else _RECURSION_LIMIT
        limit = _recursion_limit(config) or _recursion_limit(built) or default
        config = {**config, "recursion_limit": _Given(limit)}
        if not (config.get("max_concurrency") or built.get("max_concurrency")):
            config["max_concurrency"] = ensure_config().get("max_concurrency") or ANY_CONCURRENCY
        config["configurable"] = {**own, internals.SESSION: session}
        config["configurable"] |= self._proxy(keys, self.builder.recent.reader(keys))
        partial = bool(enclosing) or input is None or isinstance(input, Command)
        context = without_server_keys(options.schema, kwargs.get("context"), keys)
        kwargs["context"] = read_context(options.schema, options.settings, context, partial=partial)
        # The journal hangs on a node's checkpoint, which must be saved before the node starts.
        if internals.checkpointer(keys, self.checkpointer) and not kwargs.get("durability"):
            kwargs["durability"] = internals.durability(keys) or "sync"
        view = Chunks(session, enclosing, self._own_keys, kwargs)
        saver = internals.checkpointer(keys)
        view.marks_text = bool(saver and is_postgres(saver) and not internals.is_proxy(saver))
        return session, Resume(self.checkpointer, session, keys), view, config

    def _proxy(self, keys: internals.Keys, read: internals.ReadHistories) -> internals.Keys:
        saver = internals.checkpointer(keys, self.checkpointer)
        if not saver or internals.is_proxy(saver):
            return {}
        store = with_binary_text if is_postgres(saver) else lambda checkpoint: checkpoint
        return internals.through_proxy(saver, read, store)

    def _guarded(self, config: RunnableConfig) -> RunnableConfig:
        """For reading or editing the state outside a run."""
        keys = config.get("configurable") or {}
        if keys.get("checkpoint_ns"):  # LangGraph would no longer look for the nested graph.
            return config
        return internals.with_keys(config, self._proxy(keys, whole_histories))

    def _has_breakpoints(self, kwargs: Mapping[str, Any]) -> bool:
        given = kwargs.get("interrupt_before") or kwargs.get("interrupt_after")
        return bool(given or self.interrupt_before_nodes or self.interrupt_after_nodes)

    def _check_ending(self, session: Session, kwargs: Mapping[str, Any]) -> None:
        if self._has_breakpoints(kwargs):
            if session.outermost and not session.stopped:
                session.connections.hold(between_nodes=True)
            return
        if session.superstep and not session.stopped:
            raise ValueError(
                f"The pattern {self.name} reached its end with no result: its last node must "
                "return `await run.finish(answer)`."
            )


def takes_tools(graph: object) -> bool:
    return isinstance(graph, CompiledPattern) and graph.builder.takes_tools


def with_any_tools(graph: Subgraph, tools: list[ToolLike]) -> Subgraph:
    """The graph with these tools too, if it takes tools."""
    return cast(CompiledPattern, graph).with_tools(tools) if takes_tools(graph) else graph


class _Given(int):
    """A recursion_limit that is known to be the caller's."""


def _marked(config: Any) -> Any:
    if isinstance(config, list | tuple):
        return [_marked(each) for each in config]
    limit = _recursion_limit(config or {})
    return {**config, "recursion_limit": _Given(limit)} if limit else config


def _recursion_limit(config: Mapping[str, Any]) -> int | None:
    """The caller's limit. A chain or a batch fills in every key of a config, this one with 25,
    and leaves no sign of whether its own caller had given that."""
    limit = config.get("recursion_limit")
    filled_in = config.keys() >= _FILLED_IN and type(limit) is int
    return None if filled_in and limit == DEFAULT_RECURSION_LIMIT else limit


class Chunks:
    def __init__(
        self, session: Session, enclosing: Enclosing | None, keys: list[str], kwargs: dict[str, Any]
    ) -> None:
        """`keys` may hold references. `kwargs` are the stream's, to which it adds what it needs."""
        self._session, self._enclosing = session, enclosing
        self.marks_text = False  # Whether a graph that is not ours saves the result in PostgreSQL.
        self._keys = [] if enclosing and enclosing.direct else keys
        wanted = kwargs.get("output_keys")
        self._sole = isinstance(wanted, str) and wanted in self._keys  # A chunk is its value.
        self._borrows = bool(self._keys) and isinstance(wanted, list) and "results" not in wanted
        if self._borrows:
            kwargs["output_keys"] = [*kwargs["output_keys"], "results"]

    def shown(self, chunk: Any) -> Any:
        """`chunk` may be of any stream mode and version."""
        if not (self._keys or self._session.paused or self.marks_text):
            return chunk
        if isinstance(chunk, tuple) and not (isinstance(chunk[0], tuple) and chunk[0]):
            return (*chunk[:-1], self.shown(chunk[-1]))
        if type(chunk) is not dict:
            return chunk
        if self._sole and self._session.superstep:
            return restored(chunk, self._session.superstep.results.all)
        if chunk.get("type") in ("values", "updates") and "data" in chunk:
            return chunk if chunk.get("ns") else {**chunk, "data": self.shown(chunk["data"])}
        if not chunk.keys() & {"messages", "status", "results"}:  # Updates, by node.
            return {k: self._whole(v) if type(v) is dict else v for k, v in chunk.items()}
        # A nested graph's progress is its caller's to show.
        paused = [] if self._enclosing or "steps" not in chunk else self._session.paused
        return self._whole(with_progress(chunk, paused) if paused else chunk)

    def _whole(self, values: dict[str, Any]) -> dict[str, Any]:
        results: Any = values.get("results") or {}
        if self._enclosing:
            results = self._enclosing.run.results.all
        elif self._session.superstep:
            results = ChainMap(results, self._session.superstep.results.all)
        values = with_results(values, self._keys, results)
        values = with_marked_text(values) if self.marks_text else values
        return {k: v for k, v in values.items() if k != "results"} if self._borrows else values


def with_results(
    values: dict[str, Any], keys: list[str], results: Mapping[str, Any]
) -> dict[str, Any]:
    found = [key for key in keys if key in values] if results else []
    return values | {key: restored(values[key], results) for key in found} if found else values


def examples_of(learned: Any) -> list[LearnedExample]:
    if hasattr(learned, "examples"):
        return checked(learned.examples, "What was learned")
    if not isinstance(learned, str | os.PathLike):
        raise TypeError(f"Give what `learn` returned, or its file, not a {type(learned).__name__}.")
    if not (path := Path(learned).expanduser()).is_file():
        raise ValueError(f"There is no file of learned examples at {learned}.")
    with path.open("rb") as file:
        return read_learned(file.read(MAX_BYTES + 1), os.fspath(learned))
