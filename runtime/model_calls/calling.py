"""The one way to call a model: a prompt that fits, through middleware, inside the budget."""

from dataclasses import replace
from functools import partial
from itertools import count

from langchain_core.messages import BaseMessage

from mullover.runtime.concurrency.modes import call, one_at_a_time
from mullover.runtime.context.examples import with_examples
from mullover.runtime.context.fitting import make_room, rendered
from mullover.runtime.context.reading import reader, with_reader
from mullover.runtime.context.summarizer import Summarizer
from mullover.runtime.context.window import prompt_limit
from mullover.runtime.graph import internals
from mullover.runtime.middleware.around_models import exchange_through_middleware
from mullover.runtime.model_calls.exchange import ContextOverflow, ToolsRefused, exchange
from mullover.runtime.model_calls.finish_reasons import PAUSED
from mullover.runtime.model_calls.model import Loaded, Model
from mullover.runtime.model_calls.reply import Reply
from mullover.runtime.model_calls.request import Request
from mullover.runtime.model_calls.tokens import estimate
from mullover.runtime.running.budget import BudgetExceeded
from mullover.runtime.running.node_run import NodeRun

_TOO_LONG = (
    "This prompt has about {size} tokens, and cannot be shortened to {limit}. The server may drop "
    "its start without saying so: raise OLLAMA_CONTEXT_LENGTH."
)
_REFUSALS = 3
_SHORTER = 0.7
_CONTINUATIONS = 10
_NOTES_IN_PLACE = "notes_in_place"


async def loaded(run: NodeRun, model: Model) -> Loaded:
    replaced, other = run.config["configurable"].get(internals.OTHER_MODEL, (None, None))
    model = other if model is replaced else model
    spec = model.spec(run.settings.model)
    return model.loaded.get(spec) or await run.budget.in_time(partial(call, model.load, spec))


async def call_model(run: NodeRun, request: Request) -> Reply:
    """Raises BudgetExceeded if no call is allowed, and ModelError if the provider fails."""
    run.budget.check()
    model = await loaded(run, request.model)
    request = await with_examples(run, request, model)
    refused: tuple[int, ContextOverflow] | None = None
    while True:
        kept = bool(run.results)
        messages, size = await _fitted(run, request, model, refused and _after(*refused))
        able = request.has_turns and (model[1].calls_tools or not request.native)
        if able and request.tools is not None and run.results and not kept:
            # The first compaction has left something to read, and its notes say so.
            request = replace(request, tools=with_reader(run, request.tools))
            continue
        if refused and size >= refused[0]:
            raise refused[1]
        try:
            return await _whole_turn(
                run, _offering(run, request, model, messages), model, messages, size
            )
        except ContextOverflow as overflow:
            refused = size, overflow
        except ToolsRefused:
            if not request.may_read:
                raise
            request = replace(request, may_read=False)


async def make_fit(run: NodeRun, request: Request) -> None:
    """Compact what `request` renders, for a prompt that another's graph will send."""
    await _fitted(run, request, await loaded(run, request.model), None)


def _after(size: int, overflow: ContextOverflow) -> int:
    """The limit for the next try of a call whose prompt of `size` was refused."""
    return overflow.limit if overflow.limit and overflow.limit < size else int(size * _SHORTER)


async def _fitted(
    run: NodeRun, request: Request, model: Loaded, at_most: int | None
) -> tuple[list[BaseMessage], int]:
    """The prompt, as near to its limit as it can be brought, and its size."""

    def measure() -> tuple[list[BaseMessage], int]:
        tools = request.tools.tokens if request.native and request.tools else 0
        return (messages := rendered(run, request)), estimate(messages) + tools

    async def summarize(prompt: list[BaseMessage], in_place: bool) -> Reply:
        tools = request.tools if in_place else None  # They are the start of what is cached.
        asking = Request(
            "summarizer", model=request.model, render=lambda: prompt, tools=tools, native=in_place
        )
        size = estimate(prompt) + (tools.tokens if tools else 0)
        reply = await _whole_turn(run, asking, model, prompt, size)
        if in_place and not reply.is_plain_text:
            model[1].refused.add(_NOTES_IN_PLACE)
        return reply

    messages, size = measure()
    limit = min(filter(None, [await prompt_limit(run, model, size), at_most]), default=None)
    if limit and size > limit:
        # Parallel calls show the same turns, which only the first needs to compact.
        async with one_at_a_time(run.root.session.compacting, None):
            for refusals in count():
                try:
                    while (size := measure()[1]) > limit and await make_room(
                        request,
                        size,
                        Summarizer(run, summarize, limit),
                        _in_place(run, request, model),
                    ):
                        pass
                    break
                except ContextOverflow as overflow:  # Of the summarizer's prompt.
                    if refusals >= _REFUSALS:
                        raise
                    limit = _after(limit, overflow)
        messages, size = measure()
        if size > limit and model[1].window.assumed:
            run.note("warning", _TOO_LONG.format(size=size, limit=limit))
    run.root.session.prompt_limit = limit
    return messages, size


def _in_place(run: NodeRun, request: Request, model: Loaded) -> bool:
    """Whether to ask for notes within the conversation. Only with native calls can a model that
    goes on with the task be told from one that writes notes, and a user's prompt for the
    summarizer must be its system prompt."""
    traits = model[1]
    able = traits.calls_tools and not traits.profile.guarded
    able = able and _NOTES_IN_PLACE not in traits.refused
    return (
        able and request.native and request.has_turns and "summarizer" not in run.settings.prompts
    )


def _offering(
    run: NodeRun, request: Request, model: Loaded, messages: list[BaseMessage]
) -> Request:
    """`request`, with `read_result` on offer if its prompt refers to that."""
    able = request.may_read and run.results and model[1].calls_tools
    if able and run.budget.calls_left() > 1 and any("read_result" in m.text for m in messages):
        # Some servers cannot both hold a reply to a schema and let it call a tool.
        return replace(request, extra_tools=[reader().spec], schema=None)
    return request


async def _whole_turn(
    run: NodeRun, request: Request, model: Loaded, messages: list[BaseMessage], size: int
) -> Reply:
    """A provider that has paused a long turn goes on when it is sent the turn so far."""
    request = replace(request, size=size)
    send = exchange_through_middleware if run.middleware else exchange
    reply = await send(run, request, model, messages)
    for _ in range(_CONTINUATIONS):
        if reply.cut != PAUSED:
            break
        if spent := run.budget.why_spent():
            raise BudgetExceeded(f"{spent} in a reply that the provider had paused (pause_turn)")
        so_far = [reply.message] if reply.message.content else []
        reply = (await send(run, request, model, [*messages, *so_far])).continuing(reply.message)
    return reply
