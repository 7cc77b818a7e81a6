"""A model call through middleware."""

from dataclasses import replace
from functools import partial
from typing import Any, cast

from langchain_core.messages import AIMessage, BaseMessage, SystemMessage
from langgraph.config import get_config

from mullover.models.errors import ModelError, diagnose
from mullover.runtime.concurrency.modes import Escape, escaping
from mullover.runtime.middleware.hooks import Handler, rewritten, wrapped
from mullover.runtime.middleware.outside_calls import OutsideCalls
from mullover.runtime.middleware.redaction import Redaction
from mullover.runtime.model_calls.exchange import ToolsRefused, exchange
from mullover.runtime.model_calls.model import Loaded
from mullover.runtime.model_calls.reply import Reply
from mullover.runtime.model_calls.request import Request
from mullover.runtime.running.budget import BudgetExceeded
from mullover.runtime.running.node_run import NodeRun
from mullover.runtime.tool_calls.tool import Tool
from mullover.runtime.tool_calls.toolbox import Tools
from mullover.state.attachments import with_text


async def exchange_through_middleware(
    run: NodeRun, request: Request, model: Loaded, messages: list[BaseMessage]
) -> Reply:
    return await run.budget.in_time(partial(_exchange, run, request, model, messages))


async def _exchange(
    run: NodeRun, request: Request, model: Loaded, messages: list[BaseMessage]
) -> Reply:
    from langchain.agents.middleware import ModelRequest, ModelResponse

    replies: list[Reply] = []
    config, outside = get_config(), OutsideCalls(run, "middleware")

    async def send(given: Any) -> Any:
        used = model if given.model is model[0] else request.model.unless(given.model).load(None)
        run.reply_altered |= get_config() is not config  # As when it hides the tokens.
        with escaping(ValueError):
            changed, prompt = _as_changed(request, given)
        try:
            with escaping(BudgetExceeded):
                replies.append(reply := await exchange(run, changed, used, prompt))
        except ToolsRefused as error:
            if used is model:  # The caller turns to another protocol.
                raise Escape(error) from None
            raise ModelError("The model that middleware chose has no tool calls.") from None
        outside.failure = None
        return reply.message.model_copy(deep=True)

    async def layer(inner: Handler, given: Any) -> Any:
        try:
            result = await inner(given)
        except (Exception, Escape) as error:
            outside.failure = error
            raise
        if getattr(result, "command", None):
            raise Escape(ValueError("A pattern has no agent state for wrap_model_call to update."))
        result = getattr(result, "model_response", result)
        result = ModelResponse([result]) if isinstance(result, AIMessage) else result
        if not isinstance(result, ModelResponse):
            raise Escape(TypeError(f"wrap_model_call must return a response, not {result!r}."))
        return result

    handler: Handler = partial(layer, send)
    for middleware in reversed(run.middleware):
        handler = partial(layer, wrapped(middleware, "wrap_model_call", handler))
    system = messages[0] if isinstance(messages[0], SystemMessage) else None
    async with outside:
        turns: Any = await rewritten(run, "before_model", messages[bool(system) :])
        redaction = Redaction(run, list((request.tools or {}).values()))
        turns = redaction.messages(turns)
        system = system and cast(SystemMessage, redaction.messages([system])[0])
        asked: Any = ModelRequest(
            model=model[0],
            messages=turns,
            system_message=system,
            tools=[tool.langchain_tool for tool in (request.tools or {}).values()],
            state={"messages": turns},
            runtime=cast(Any, run.runtime),
        )
        try:
            result = (await handler(asked)).result
            # What middleware writes about a failure is no reply, and must not become an answer.
            if outside.failure and not any(reply.message in result for reply in replies):
                raise outside.failure
        except Exception as error:
            if error in outside.model_errors and (fault := diagnose(error, None)):
                # Without the server's words, which may quote the key.
                text = f"A model call of middleware failed: {type(error).__name__}. {fault.advice}"
                raise ModelError(text) from None
            raise
        after = await rewritten(run, "after_model", [*turns, *result])
    return _reply(run, after[-len(result) - 1 :], replies)


def _reply(run: NodeRun, latest: list[BaseMessage], replies: list[Reply]) -> Reply:
    """The reply that middleware has left, with what is known of the one that it came from."""
    message = next((m for m in reversed(latest) if isinstance(m, AIMessage)), AIMessage(""))
    if len(replies) == 1 and replies[0].message == message:
        return replies[0]
    run.reply_altered = True
    reply = Reply.of(message, [])
    if replies:
        source = next((each for each in replies if each.message.id == message.id), replies[-1])
        reply.cut = reply.cut or source.cut
        if source.message.tool_calls == message.tool_calls:
            reply.calls = source.calls
    return reply


def _as_changed(request: Request, given: Any) -> tuple[Request, list[BaseMessage]]:
    """The request and the messages as middleware has left them."""
    if given.response_format is not None:
        raise ValueError("Middleware cannot set response_format: each role reads its own format.")
    messages = [*filter(None, [given.system_message]), *given.messages]
    offered = request.tools or Tools(())
    extra = [tool for tool in given.tools if isinstance(tool, dict)]  # The provider runs these.
    named = {tool.name: tool for tool in given.tools if not isinstance(tool, dict)}
    if added := sorted(named.keys() - offered.keys()):
        raise ValueError(f"Middleware added the tools {added}: give them to the pattern instead.")
    kept = Tools(
        offered[name] if tool is offered[name].langchain_tool else Tool(tool)
        for name, tool in named.items()
    )
    if kept != offered and not request.native:
        messages = [_relisted(message, offered, kept) for message in messages]
    options = dict(given.model_settings)
    if given.tool_choice and request.native and (kept or extra):
        options["tool_choice"] = given.tool_choice
    return replace(
        request, tools=kept, extra_tools=[*request.extra_tools, *extra], options=options
    ), messages


def _relisted(message: BaseMessage, offered: Tools, kept: Tools) -> BaseMessage:
    for old, new in (offered.listing, kept.listing), (offered.typed_listing, kept.typed_listing):
        if old in message.text:
            return with_text(message, message.text.replace(old, new))
    return message
