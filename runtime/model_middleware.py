"""A model call through middleware."""

from dataclasses import replace
from functools import partial
from typing import Any, cast

from langchain_core.messages import AIMessage, BaseMessage, SystemMessage
from langchain_core.utils.function_calling import convert_to_openai_tool
from langgraph.config import get_config

from mullover.models.errors import ModelError
from mullover.runtime.budget import BudgetExceeded
from mullover.runtime.concurrency import Escape, escaping
from mullover.runtime.exchange import ToolsRefused, exchange
from mullover.runtime.middleware import rewritten, wrapped
from mullover.runtime.model import Loaded
from mullover.runtime.node_run import NodeRun
from mullover.runtime.outside_calls import OutsideCalls
from mullover.runtime.reply import Reply
from mullover.runtime.request import Request
from mullover.runtime.toolbox import Tools


async def exchange_through_middleware(
    run: NodeRun, request: Request, model: Loaded, messages: list[BaseMessage]
) -> Reply:
    return await run.budget.in_time(partial(_exchange, run, request, model, messages))


async def _exchange(
    run: NodeRun, request: Request, model: Loaded, messages: list[BaseMessage]
) -> Reply:
    from langchain.agents.middleware import ModelRequest, ModelResponse

    results: list[Reply | ModelError] = []
    config = get_config()

    async def send(given: Any) -> Any:
        used = model if given.model is model[0] else request.model.unless(given.model).load(None)
        run.reply_altered |= get_config() is not config  # As when it hides the tokens.
        try:
            with escaping(BudgetExceeded):
                changed, prompt = _as_changed(request, given)
                results.append(reply := await exchange(run, changed, used, prompt))
        except ModelError as error:
            results.append(error)
            if not isinstance(error, ToolsRefused):
                raise
            if used is model:  # The caller turns to another protocol.
                raise Escape(error) from None
            raise ModelError("The model that middleware chose has no tool calls.") from None
        return ModelResponse([reply.message.model_copy()])

    def read(result: Any) -> Any:
        if getattr(result, "command", None):
            raise ValueError("A pattern has no agent state for wrap_model_call to update.")
        result = getattr(result, "model_response", result)
        return ModelResponse([result]) if isinstance(result, AIMessage) else result

    system = messages[0] if isinstance(messages[0], SystemMessage) else None
    async with OutsideCalls(run, "middleware"):
        turns: Any = await rewritten(run, "before_model", messages[bool(system) :])
        asked: Any = ModelRequest(
            model=model[0],
            messages=turns,
            system_message=system,
            tools=[tool.langchain_tool for tool in (request.tools or {}).values()],
            state={"messages": turns},
            runtime=cast(Any, run.runtime),
        )
        response = await wrapped(run, "wrap_model_call", send, read)(asked)
        after = await rewritten(run, "after_model", [*turns, *response.result])
    message = next(
        (m for m in after[::-1][: len(response.result) + 1] if isinstance(m, AIMessage)),
        AIMessage(""),
    )
    last = results[-1] if results else None
    if isinstance(last, Reply) and last.message == message:
        return last
    if isinstance(last, ModelError):
        if str(last) in message.text:  # An account of the error is no reply.
            raise last
        run.note("warning", f"Middleware replied in place of the model, after this: {last}")
    run.reply_altered = True
    same_calls = isinstance(last, Reply) and last.message.tool_calls == message.tool_calls
    return Reply.of(message, last.calls if isinstance(last, Reply) and same_calls else [])


def _as_changed(request: Request, given: Any) -> tuple[Request, list[BaseMessage]]:
    """The request and the messages as middleware has left them."""
    if given.response_format is not None:
        raise ValueError("Middleware cannot set response_format: each role reads its own format.")
    messages = [*filter(None, [given.system_message]), *given.messages]
    offered = request.tools or Tools(())
    names = ["" if isinstance(tool, dict) else tool.name for tool in given.tools]
    kept = Tools(offered[name] for name in dict.fromkeys(names) if name in offered)
    extra = [
        tool if isinstance(tool, dict) else convert_to_openai_tool(tool)
        for tool, name in zip(given.tools, names, strict=True)
        if name not in offered
    ]
    if len(kept) < len(offered) and not request.native:
        messages = [
            m.model_copy(update={"content": m.content.replace(offered.listing, kept.listing)})
            if isinstance(m.content, str)
            else m
            for m in messages
        ]
    options = dict(given.model_settings)
    if given.tool_choice and request.native and (kept or extra):
        options["tool_choice"] = given.tool_choice
    return replace(request, tools=kept, extra_tools=extra, options=options), messages
