"""The one way to call a model: inside the budget, with retries, around what a server refuses."""

import logging
import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, SystemMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import merge_configs

from mullover.models.errors import Fault, ModelError, diagnose
from mullover.models.traits import Traits
from mullover.runtime.concurrency import call, either, sleep
from mullover.runtime.journal import streams_subgraphs
from mullover.runtime.model import Loaded, Model
from mullover.runtime.reply import Reply, StreamedCalls
from mullover.runtime.run import Run
from mullover.state.settings import Role

_log = logging.getLogger("mullover")
_LONGEST_WAIT = 60
# Characters left for each older observation, tried in turn when the context overflows.
_ROOMS = (None, 1000, 200, 0)

Render = Callable[[int | None], list[BaseMessage]]


class ToolsRefused(ModelError):
    """The model has no native tool calls."""


@dataclass(frozen=True)
class Request:
    model: Model
    role: Role
    render: Render  # From the room for each observation (None: no limit) to the messages.
    tools: Sequence[dict[str, Any]] = ()
    schema: dict[str, Any] | None = None
    stop: Sequence[str] = ()
    room: int | None = None
    varied: bool = False  # One of several tries that are meant to differ.
    is_answer: bool = False  # The reply's text is the answer as it stands.


async def loaded(run: Run, model: Model) -> Loaded:
    spec = model.spec(run.settings)
    return model.loaded.get(spec) or await run.budget.in_time(partial(call, model.load, spec))


async def call_model(run: Run, request: Request) -> Reply:
    """Raises BudgetExceeded if no call is allowed, and ModelError if the provider fails."""
    run.budget.check()
    chat, traits = await loaded(run, request.model)
    await run.budget.take_call(part := " / ".join([*run.path, request.role]))
    try:
        reply, sent = await _exchange(run, request, chat, traits)
    except ModelError:  # A call that is cancelled or out of time stays counted: it was sent.
        await run.budget.record({"model_calls": -1, "part": part})
        raise
    # A server that reports no usage must not switch max_tokens off.
    usage = reply.message.usage_metadata
    read = usage["input_tokens"] if usage else _tokens(sent)
    written = usage["output_tokens"] if usage else _tokens([reply.message])
    await run.budget.record({"input_tokens": read, "output_tokens": written, "part": part})
    return reply


async def _exchange(
    run: Run, request: Request, chat: Any, traits: Traits
) -> tuple[Reply, list[BaseMessage]]:
    room, messages = request.room, request.render(request.room)
    while traits.silent_window and _tokens(messages) > traits.silent_window * 0.8:
        if not (shorter := _shorter(request, room, messages)):
            _log.warning("Ollama may drop the start of this prompt: raise OLLAMA_CONTEXT_LENGTH.")
            break
        room, messages = shorter
    failures = 0
    while True:
        refused = set(traits.refused)
        streamed = StreamedCalls()
        try:
            send = partial(_send, run, request, chat, traits, messages, streamed)
            return Reply.of(await run.budget.in_time(send), streamed.calls(), room), messages
        except Exception as error:
            if not (fault := diagnose(error, traits.provider)):
                raise
            if fault.kind == "overflow" and (shorter := _shorter(request, room, messages)):
                room, messages = shorter
            elif fault.kind == "refused" and (feature := _used(fault.feature, request, refused)):
                traits.refused.add(feature)
            elif (
                fault.kind == "passing" and (wait := _backoff(fault, failures, traits)) is not None
            ):
                failures += 1
                _log.info("Retrying a model call in %.1f s after %s", wait, type(error).__name__)
                await run.budget.in_time(partial(sleep, wait))
            else:
                # Not chained: a server may quote the key in its error.
                raise _model_error(error, fault, chat) from None


async def _send(
    run: Run,
    request: Request,
    chat: Any,
    traits: Traits,
    messages: list[BaseMessage],
    streamed: StreamedCalls,
) -> AIMessage:
    ours = traits.provider is not None
    options: dict[str, Any] = {}
    if request.tools:
        if "tools" in traits.refused:
            raise ToolsRefused('This model has no tool calls: use protocol="auto" or "json".')
        if ours:
            options["tools"] = list(request.tools)
        else:
            try:
                chat = chat.bind_tools(request.tools)
            except (NotImplementedError, AttributeError):
                traits.refused.add("tools")
                return await _send(run, request, chat, traits, messages, streamed)
    if request.stop and "stop" not in traits.refused:
        options["stop"] = list(request.stop)
    if ours and request.schema and "json_object" not in traits.refused:
        options["json_format"] = {"type": "json_object"}
        if "json_schema" not in traits.refused:
            schema = {"name": request.role, "schema": request.schema}
            options["json_format"] = {"type": "json_schema", "json_schema": schema}
        elif "json" not in messages[0].text.lower():  # json_object is refused without the word.
            messages = [SystemMessage(f"{messages[0].text}\n\nReply in JSON."), *messages[1:]]
    if "not_streaming" in traits.refused:
        options["stream"] = True
    if request.varied and traits.small and not chat.temperature:
        options["temperature"] = 0.7
    config = _config(run, request, streamed)
    reply = await either(chat, "invoke", messages, config, **options)
    return reply if isinstance(reply, AIMessage) else AIMessage(reply)


def _config(run: Run, request: Request, streamed: StreamedCalls) -> RunnableConfig:
    is_answer = request.is_answer and run.root is run and not run.options.output_type
    metadata = {"mullover_role": request.role, "mullover_path": run.path}
    if is_answer:
        metadata["mullover_answer"] = True  # type: ignore[assignment]
    if run.root is not run and not streams_subgraphs(run.root.config):
        # LangGraph drops the tokens of a nested graph; to the caller, a pattern is one graph.
        key = "langgraph_checkpoint_ns"
        metadata[key] = run.root.config["metadata"][key]
    extra: RunnableConfig = {"metadata": metadata}
    if request.tools:
        extra["callbacks"] = [streamed]
    return merge_configs(run.config, extra)


def _used(feature: str, request: Request, refused: set[str]) -> str | None:
    """What to leave out next time, if the request had it at all."""
    if feature == "response_format" and request.schema:
        feature = "json_object" if "json_schema" in refused else "json_schema"
    elif feature == "response_format" or (feature == "tools" and not request.tools):
        return None
    return None if feature in refused else feature


def _shorter(
    request: Request, room: int | None, messages: list[BaseMessage]
) -> tuple[int | None, list[BaseMessage]] | None:
    for smaller in _ROOMS[_ROOMS.index(room) + 1 :]:
        if _tokens(shortened := request.render(smaller)) < _tokens(messages):
            return smaller, shortened
    return None


def _backoff(fault: Fault, failures: int, traits: Traits) -> float | None:
    if failures >= traits.retries or (fault.retry_after or 0) > _LONGEST_WAIT:
        return None
    if fault.retry_after is not None:
        return fault.retry_after
    return float(min(0.5 * 2**failures, 8) * random.uniform(0.5, 1))


def _tokens(messages: Sequence[BaseMessage]) -> int:
    """An estimate: three bytes a token is about right for Chinese, and high for English."""
    texts = (f"{m.text}{getattr(m, 'tool_calls', '') or ''}" for m in messages)
    return sum(len(text.encode(errors="replace")) // 3 + 4 for text in texts)


def _model_error(error: Exception, fault: Fault, chat: Any) -> ModelError:
    detail = " ".join(str(error).split()) or type(error).__name__
    key = getattr(getattr(chat, "root_client", None), "api_key", "")
    detail = detail.replace(key, "[key]") if isinstance(key, str) and len(key) > 3 else detail
    name = getattr(chat, "model_name", None) or type(chat).__name__
    wait = f" It asks for a wait of {fault.retry_after:.0f} s." if fault.retry_after else ""
    return ModelError(f"{name} failed: {detail[:400].rstrip('.')}. {fault.advice}{wait}")
