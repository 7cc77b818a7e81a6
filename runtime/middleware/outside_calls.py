"""Model and tool calls that do not go through the runtime: those of middleware, of a user's node
or tool, and of a graph that is not ours. LangChain's callbacks show them to the budget."""

import asyncio
from collections.abc import Callable, Coroutine, Iterable
from concurrent.futures import Future
from contextlib import AbstractContextManager
from contextvars import ContextVar
from functools import partial
from typing import Any, Self
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage
from langchain_core.outputs import LLMResult
from langchain_core.tracers.context import register_configure_hook

from mullover.models.prices import offer_in
from mullover.runtime.concurrency.modes import (
    Escape,
    escaping,
    mode,
    run_blocking,
    setting,
)
from mullover.runtime.model_calls.charges import Charge
from mullover.runtime.model_calls.tokens import StreamedUsage
from mullover.runtime.running.budget import BudgetExceeded, UnknownPrice
from mullover.runtime.running.node_run import NodeRun
from mullover.runtime.tool_calls.foreign import ForeignWrites
from mullover.runtime.tool_calls.tool import Tool
from mullover.state.contract import add_usage, no_usage
from mullover.state.costs import UNKNOWN
from mullover.state.ledger import Event
from mullover.tools.pauses import PauseError

_watcher: ContextVar[BaseCallbackHandler | None] = ContextVar("watcher", default=None)
register_configure_hook(_watcher, inheritable=True)


def unwatched() -> AbstractContextManager[None]:
    """A block whose calls the runtime counts itself."""
    return setting(_watcher, None)


class OutsideCalls(BaseCallbackHandler):
    """A block around code that is not ours. An `Escape` ends here, as the error that it holds."""

    run_inline = raise_error = True
    ignore_chain = True

    def __init__(
        self, run: NodeRun, label: str, *, tools: bool = True, own: Iterable[Tool] = ()
    ) -> None:
        self._writes = ForeignWrites(run, own)  # `own` are the tools of an agent.
        self._tools = tools  # Whether tool calls are watched too.
        self._run, self._label, self._part = run, label, " / ".join([*run.path, label])
        self._loop = asyncio.get_running_loop() if mode.get() == "async" else None
        self._charges: dict[UUID, Charge] = {}
        self._saving: list[Future[None]] = []
        self._streamed = StreamedUsage()
        self.watching = True
        self.usage = no_usage()
        self.model_errors: list[BaseException] = []
        self.failure: BaseException | None = None  # An error that no model has replied since.
        self.escape: Escape | None = None  # It ends the block, even if the code has caught it.

    async def __aenter__(self) -> Self:
        self._token = _watcher.set(self)
        return self

    async def __aexit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        _watcher.reset(self._token)
        unanswered, self._charges = self._charges, {}  # A late reply finds its node ended.
        for charge in list(unanswered.values()):
            charge.release()
        for saved in self._saving:
            await asyncio.wrap_future(saved)
        while isinstance(error, BaseExceptionGroup) and (found := error.subgroup(Escape)):
            error = found.exceptions[0]
        if self.escape and (error is None or isinstance(error, Exception)):
            error = self.escape
        if isinstance(error, Escape):
            raise error.error from None

    @property
    def on_chat_model_start(self) -> Callable[..., Any]:
        """A call may have to wait for others, which a thread and an event loop do differently."""
        # A nested block inherits this handler, and has its own.
        if _watcher.get() is not self or not self.watching:
            return lambda *args, **kwargs: None
        try:
            return partial(self._start_on, asyncio.get_running_loop())
        except RuntimeError:
            return lambda *args, **kwargs: run_blocking(self._start(True, *args, **kwargs))

    on_llm_start = on_chat_model_start

    async def _start_on(self, loop: asyncio.AbstractEventLoop, *args: Any, **kwargs: Any) -> None:
        # For a sync call, LangChain runs this elsewhere and blocks `loop`, which others may need.
        awaited = asyncio.get_running_loop() is loop
        with setting(mode, "async"):
            charge = await self._start(awaited, *args, **kwargs)
        if awaited and (task := asyncio.current_task()):  # No callback tells of a cancelled call.
            task.add_done_callback(lambda ended: charge.release() if ended.cancelled() else None)

    async def _start(
        self,
        may_wait: bool,
        serialized: Any,
        messages: list[list[BaseMessage]] | list[str],
        *,
        run_id: UUID,
        metadata: dict[str, Any] | None = None,
        **_: Any,
    ) -> Charge:
        model = serialized or {}
        offer = offer_in(model.get("kwargs", {}), metadata or {}, model.get("name", UNKNOWN))
        prompt = [HumanMessage(messages[0])] if isinstance(messages[0], str) else messages[0]
        charge = Charge(self._run, self._label, [offer], prompt)
        try:
            with escaping(BudgetExceeded):
                while released := charge.reserve(may_wait=may_wait):
                    await released.wait()
        except UnknownPrice as unknown:
            self.escape = Escape(unknown)
            raise self.escape from None
        self._charges[run_id] = charge
        self._save(charge.started)
        return charge

    def on_llm_new_token(self, token: Any, *, run_id: UUID, **others: Any) -> None:
        if run_id in self._charges:
            self._streamed.on_llm_new_token(token, run_id=run_id, **others)

    def on_llm_end(self, response: LLMResult, *, run_id: UUID, **_: Any) -> None:
        if charge := self._charges.get(run_id):
            self.failure = None
            for counts in charge.settle(_reply_in(response)):
                self._record(counts)
            self._charges.pop(run_id, charge).release()

    def on_llm_error(self, error: BaseException, *, run_id: UUID, **_: Any) -> None:
        if charge := self._charges.pop(run_id, None):
            charge.release()
            if isinstance(error, Exception):
                self.model_errors.append(error)
                self._record(charge.refund())

    def on_tool_start(
        self, serialized: dict[str, Any], input_str: str, *, run_id: UUID, **callback: Any
    ) -> None:
        if _watcher.get() is not self or not self._tools:
            return
        name = serialized["name"]
        for options in (level.options for level in self._run.levels()):
            if name in options.once or options.approve.get(name):
                text = (
                    f"The tool {name} is named in `{'once' if name in options.once else 'approve'}`"
                    f", but {self._part} called it directly, where that cannot be enforced. It "
                    "was not run: let the pattern call it."
                )
                self.escape = Escape(PauseError(text))
                raise self.escape
        try:
            for level in self._run.levels():
                if level.options.controlled and level.options.opaque:
                    level.met([name])
        except ValueError as misspelt:
            self.escape = Escape(misspelt)
            raise self.escape from None
        self._writes.start(run_id, name, callback, self._save_event)
        self._record({"tool_calls": {name: 1}}, part=None)

    def on_tool_end(self, output: Any, *, run_id: UUID, **_: Any) -> None:
        self._writes.end(run_id, output, self._save_event)

    def on_tool_error(self, error: BaseException, *, run_id: UUID, **_: Any) -> None:
        self._writes.end(run_id, error, self._save_event)

    def _save_event(self, event: Event) -> None:
        self._wait_for(self._run.root.journal.append("write", event))

    def _record(self, counts: dict[str, Any], **other: Any) -> None:
        self._run.budget.add(counts := counts | {"part": self._part} | other)
        self._save(counts)

    def _save(self, counts: dict[str, Any]) -> None:
        self.usage = add_usage(self.usage, counts)
        self._wait_for(self._run.budget.save(counts))

    def _wait_for(self, saving: Coroutine[Any, Any, None]) -> None:
        if self._loop:  # A callback may run on that very loop, so it cannot wait.
            self._saving.append(asyncio.run_coroutine_threadsafe(saving, self._loop))
        else:
            run_blocking(saving)


def _reply_in(response: LLMResult) -> AIMessage:
    """A model that completes text gives no message, and has its usage beside the text."""
    generation, said = response.generations[0][0], response.llm_output or {}
    if isinstance(message := getattr(generation, "message", None), AIMessage):
        return message
    usage = said.get("token_usage") or {}
    sent, received = usage.get("prompt_tokens") or 0, usage.get("completion_tokens") or 0
    counts = {"input_tokens": sent, "output_tokens": received, "total_tokens": sent + received}
    return AIMessage(generation.text, usage_metadata=counts, response_metadata=said)
