"""LangChain's middleware: which of it a pattern can run, and how to call its hooks."""

import asyncio
import uuid
from collections.abc import Awaitable, Callable, Iterable
from functools import partial
from typing import Any, cast

from langchain_core.messages import BaseMessage
from langgraph.graph import add_messages
from langgraph.types import Command

from mullover.runtime.concurrency.modes import blocking, call, mode, run_blocking
from mullover.runtime.concurrency.threads import in_thread
from mullover.runtime.graph.options import Middleware
from mullover.runtime.running.node_run import NodeRun

Handler = Callable[[Any], Awaitable[Any]]


def checked_middleware(given: Iterable[Middleware]) -> list[Middleware]:
    listed = list(given)
    for each in listed:
        if need := _needs(each):
            raise ValueError(
                f"A pattern cannot run the middleware {each.name}: {need}. Give it to a "
                "`create_agent` that is the pattern's actor or executor."
            )
    return listed


def _needs(middleware: Middleware) -> str:
    """What `middleware` needs that only `create_agent`'s graph has, if anything."""
    from langchain.agents import middleware as known

    if not isinstance(middleware, known.AgentMiddleware):
        raise TypeError(f"`middleware` holds LangChain AgentMiddleware objects: {middleware!r}.")
    if isinstance(middleware, known.PIIMiddleware):  # Its state is a cache, and it never jumps.
        return ""
    if isinstance(middleware, known.HumanInTheLoopMiddleware):
        return "it sees only native tool calls, where `approve=` guards every call"
    if isinstance(middleware, known.SummarizationMiddleware):
        return "it rewrites the agent's saved messages"
    if keys := middleware.state_schema.__annotations__.keys() - known.AgentState.__annotations__:
        return f"it keeps {', '.join(sorted(keys))} in the agent's state"
    for name in ("before_agent", "after_agent"):
        if any(_hooks(middleware, name)):
            return f"it has the hook {name}"
    hooks = (*_hooks(middleware, "before_model"), *_hooks(middleware, "after_model"))
    if any(getattr(hook, "__can_jump_to__", None) for hook in hooks):
        return "it jumps to the agent's nodes"
    return "it brings tools of its own" if getattr(middleware, "tools", None) else ""


def may_change_results(middleware: Middleware) -> bool:
    """Whether a tool's result may no longer be of the type that the tool declares."""
    from langchain.agents.middleware import PIIMiddleware

    return isinstance(middleware, PIIMiddleware) or any(_hooks(middleware, "wrap_tool_call"))


def may_change_replies(middleware: Middleware) -> bool:
    """Whether a model's reply may be rewritten, or asked for again."""
    return any([*_hooks(middleware, "wrap_model_call"), *_hooks(middleware, "after_model")])


def _hooks(middleware: Middleware, name: str) -> list[Any]:
    """The sync and the async hook of this name; None for one that is not written."""
    from langchain.agents.middleware import AgentMiddleware

    return [
        None
        if getattr(type(middleware), n) is getattr(AgentMiddleware, n)
        else getattr(middleware, n)
        for n in (name, f"a{name}")
    ]


async def rewritten(run: NodeRun, name: str, messages: list[BaseMessage]) -> list[BaseMessage]:
    """`messages` after each `before_model` or `after_model`."""
    for middleware in run.middleware[:: 1 if name == "before_model" else -1]:
        sync, native = _hooks(middleware, name)
        if not (hook := (native or sync) if mode.get() == "async" else (sync or native)):
            continue
        # An update replaces a message by its id.
        lent = {index: str(uuid.uuid4()) for index, m in enumerate(messages) if not m.id}
        shown = [m.model_copy(update={"id": m.id or lent[i]}) for i, m in enumerate(messages)]
        update = await call(hook, {"messages": shown}, run.runtime) or {}
        if isinstance(update, Command) or update.get("jump_to"):
            raise ValueError(f"{middleware.name}.{name} may replace messages, but not jump.")
        messages = cast(Any, add_messages(cast(Any, shown), update.get("messages") or []))
        ids = set(lent.values())
        messages = [m.model_copy(update={"id": None}) if m.id in ids else m for m in messages]
    return messages


def wrapped(middleware: Middleware, name: str, inner: Any) -> Handler:
    """`inner` inside this hook. One written only sync or only async serves both ways to run."""
    sync, native = _hooks(middleware, name)

    async def in_a_thread(given: Any) -> Any:
        return await asyncio.wrap_future(in_thread(lambda: run_blocking(inner(given))))

    async def around(request: Any) -> Any:
        if native and not (sync and mode.get() != "async"):
            return await call(native, request, in_a_thread if blocking() else inner)
        if blocking():
            return sync(request, lambda given: run_blocking(inner(given)))
        on_loop = partial(asyncio.run_coroutine_threadsafe, loop=asyncio.get_running_loop())
        return await call(sync, request, lambda given: on_loop(inner(given)).result())

    return around if sync or native else inner
