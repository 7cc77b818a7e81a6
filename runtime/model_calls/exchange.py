"""One counted exchange with a provider, with retries, around what its server refuses."""

import logging
import random
import re
from functools import partial
from typing import Any

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.runnables import RunnableBinding, RunnableConfig
from langgraph.config import get_config
from pydantic import SecretStr

from mullover.models.client import CompatibleChat
from mullover.models.errors import Fault, ModelError, diagnose, in_words
from mullover.models.prices import offers_of
from mullover.models.traits import Traits, name_of
from mullover.runtime.concurrency.modes import either, sleep
from mullover.runtime.context.window import learn_from_refusal, learn_from_reply
from mullover.runtime.graph import internals
from mullover.runtime.middleware.outside_calls import unwatched
from mullover.runtime.model_calls.cache_marks import takes_marks, with_marks
from mullover.runtime.model_calls.caching import keyed
from mullover.runtime.model_calls.charges import Charge
from mullover.runtime.model_calls.handlers import has_handlers, streams_events, with_handlers
from mullover.runtime.model_calls.hidden import Marker, marked
from mullover.runtime.model_calls.listening import (
    STREAMING,
    Listener,
    listener_for,
    may_ask_for_stream,
)
from mullover.runtime.model_calls.model import Loaded
from mullover.runtime.model_calls.refusals import note_left_out, to_leave_out
from mullover.runtime.model_calls.reply import Reply, StreamedCalls
from mullover.runtime.model_calls.request import Request
from mullover.runtime.model_calls.tokens import StreamedUsage
from mullover.runtime.running.node_run import NodeRun
from mullover.runtime.tool_calls.images import ToolImages
from mullover.runtime.tool_calls.names import safe_choice, with_own_names, with_safe_names
from mullover.state.attachments import with_text

_log = logging.getLogger("mullover")
_LONGEST_WAIT = 60


class ToolsRefused(ModelError):
    """The model has no native tool calls."""


class ContextOverflow(ModelError):
    """The prompt is longer than the model's context window."""

    limit: int | None = None  # Of the model that refused, which middleware may have chosen.


async def exchange(
    run: NodeRun, request: Request, model: Loaded, messages: list[BaseMessage]
) -> Reply:
    messages = keyed(run, request.draw, model[0], messages)
    charge = Charge(run, request.role, offers_of(model[0]), messages, request.size)
    while released := charge.reserve():
        await run.budget.in_time(released.wait)
    try:
        return await _charged(run, request, model, messages, charge)
    finally:
        charge.release()


async def _charged(
    run: NodeRun, request: Request, model: Loaded, messages: list[BaseMessage], charge: Charge
) -> Reply:
    await run.budget.save(charge.started)
    try:
        with unwatched():
            reply = await _with_retries(run, request, *model, messages)
    except ModelError:  # A call that is cancelled or out of time stays counted: it was sent.
        await run.budget.record(charge.refund())
        raise
    usage = reply.message.usage_metadata
    learn_from_reply(model, request.size, usage.get("input_tokens", 0) if usage else 0)
    if model[1].refused:
        note_left_out(run, request, *model)
    for counts in charge.settle(reply.message):
        await run.budget.record(counts)
    return reply


async def _with_retries(
    run: NodeRun, request: Request, chat: Any, traits: Traits, messages: list[BaseMessage]
) -> Reply:
    failures = 0
    images, messages = ToolImages(run, chat, traits), with_safe_names(messages)
    while True:
        refused = set(traits.refused)
        streamed, listener = StreamedCalls(), listener_for(run, request, traits)
        try:
            prompt = images.added_to(messages)
            send = partial(_send, run, request, chat, traits, prompt, streamed, listener)
            reply = Reply.of(await run.budget.in_time(send), streamed.calls())
            return with_own_names(reply, request.tools or ())
        except Exception as error:
            fault = diagnose(error, traits.provider, traits.sent_back)
            if listener and listener.is_refused(error, fault):
                traits.refused.add(STREAMING)
                continue
            if not fault:
                raise
            if images.dropped_after(error, fault):
                continue
            if feature := to_leave_out(fault, request, chat, traits, refused):
                traits.refused.add(feature)
            elif (
                fault.kind == "passing" and (wait := _backoff(fault, failures, traits)) is not None
            ):
                failures += 1
                _log.info("Retrying a model call in %.1f s after %s", wait, type(error).__name__)
                await run.budget.in_time(partial(sleep, wait))
            else:
                failure = _model_error(error, fault, chat)
                if fault.overflow and isinstance(failure, ContextOverflow):
                    failure.limit = learn_from_refusal(
                        run, (chat, traits), request.size, fault.overflow
                    )
                raise failure from None  # Not chained: a server may quote the key in its error.


async def _send(
    run: NodeRun,
    request: Request,
    chat: Any,
    traits: Traits,
    messages: list[BaseMessage],
    streamed: StreamedCalls,
    listener: Listener | None,
) -> AIMessage:
    ours, schema = traits.provider is not None, request.json_schema()
    tools = request.tool_specs()
    heard = listener and may_ask_for_stream(chat, bool(tools))
    options: dict[str, Any] = dict(request.options)
    if tools:
        if not traits.calls_tools:
            raise ToolsRefused('This model has no tool calls: use protocol="auto" or "json".')
        if ours and "tool_choice" not in options and all(isinstance(t, dict) for t in tools):
            options["tools"] = tools
        else:
            choice = (
                {"tool_choice": safe_choice(options.pop("tool_choice"))}
                if "tool_choice" in options
                else {}
            )
            if isinstance(chat, RunnableBinding):  # `bind_tools` forgets what `bind` was given.
                options = {
                    k: v for k, v in chat.kwargs.items() if k not in ("tools", "tool_choice")
                } | options
            try:
                chat = chat.bind_tools(tools, **choice)
            except (NotImplementedError, AttributeError):
                traits.refused.add("tools")
                return await _send(run, request, chat, traits, messages, streamed, listener)
    if request.stop and traits.refused.isdisjoint(("stop", "pattern_stop")):
        options["stop"] = list(request.stop)
    if ours and schema and "json_object" not in traits.refused:
        options["json_format"] = {"type": "json_object"}
        if "json_schema" not in traits.refused:
            named = {"name": re.sub(r"[^\w-]", "_", request.role, flags=re.A), "schema": schema}
            options["json_format"] = {"type": "json_schema", "json_schema": named}
        elif "json" not in messages[0].text.lower():  # json_object is refused without the word.
            first = with_text(messages[0], f"{messages[0].text}\n\nReply in JSON.")
            messages = [first, *messages[1:]]
    if (heard or "not_streaming" in traits.refused) and not streams_events(get_config()):
        options["stream"] = True
    varied = request.varied or run.varies
    if varied and traits.profile.greedy and not getattr(chat, "temperature", None):
        options.setdefault("temperature", 0.7)
    if traits.provider == "local" and (run.in_vote or request.varied) and not listener:
        options["stream"] = False  # Only whole replies can be written side by side.
    if takes_marks(chat, traits):
        messages = with_marks(messages, chat, options, grows=request.has_turns)
    handlers: list[BaseCallbackHandler] = [streamed] if tools and _may_stream(chat, options) else []
    handlers += [listener] if listener else []
    config = _config(run, request, handlers if ours else [StreamedUsage(), *handlers])
    reply = await either(chat, "invoke", messages, config, **options)
    if not isinstance(reply, AIMessage):
        return AIMessage(reply)
    return reply.model_copy(update={"id": reply.id and marked(reply.id, hidden=False)})


def _may_stream(chat: Any, options: dict[str, Any]) -> bool:
    """Any handler slows a call down, so one that surely comes whole gets none of ours."""
    if type(chat) is not CompatibleChat:
        return True
    asked = options.get("stream") or chat.streaming
    return bool(asked or chat.callbacks or has_handlers(get_config()))


def _config(run: NodeRun, request: Request, handlers: list[BaseCallbackHandler]) -> RunnableConfig:
    root = run.root
    metadata: dict[str, Any] = {"mullover_role": request.role, "mullover_path": run.path}
    if request.streams and root is run and not run.options.output_type:
        metadata["mullover_answer"] = True
    if root is not run and not internals.streams_subgraphs(root.config["configurable"]):
        # LangGraph drops the tokens of a nested graph; to the caller, a pattern is one graph.
        metadata["langgraph_checkpoint_ns"] = root.config["metadata"]["langgraph_checkpoint_ns"]
    config = get_config()
    if has_handlers(config):
        handlers.insert(0, Marker(hidden="mullover_answer" not in metadata))
    config = {**config, "metadata": {**config["metadata"], **metadata}}
    return with_handlers(config, handlers) if handlers else config


def _backoff(fault: Fault, failures: int, traits: Traits) -> float | None:
    if failures >= traits.retries or (fault.retry_after or 0) > _LONGEST_WAIT:
        return None
    if fault.retry_after is not None:
        return fault.retry_after
    return float(min(0.5 * 2**failures, 8) * random.uniform(0.5, 1))


def _model_error(error: Exception, fault: Fault, chat: Any) -> ModelError:
    detail, held = in_words(error), vars(getattr(chat, "bound", chat)).values()
    keys = [value.get_secret_value() for value in held if isinstance(value, SecretStr)]
    for key in (*keys, getattr(getattr(chat, "root_client", None), "api_key", "")):
        detail = detail.replace(key, "[key]") if isinstance(key, str) and len(key) > 3 else detail
    wait = f" It asks for a wait of {fault.retry_after:.0f} s." if fault.retry_after else ""
    kind = ContextOverflow if fault.kind == "overflow" else ModelError
    return kind(f"{name_of(chat)} failed: {detail[:400].rstrip('.')}. {fault.advice}{wait}")
