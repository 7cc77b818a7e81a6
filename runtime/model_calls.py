"""The one way to call a model: a prompt that fits, through middleware, inside the budget."""

import logging
from functools import partial

from langchain_core.messages import BaseMessage

from mullover.runtime import internals
from mullover.runtime.budget import BudgetExceeded
from mullover.runtime.concurrency import call
from mullover.runtime.exchange import ContextOverflow, exchange
from mullover.runtime.finish_reasons import PAUSED
from mullover.runtime.model import Loaded, Model
from mullover.runtime.model_middleware import exchange_through_middleware
from mullover.runtime.node_run import NodeRun
from mullover.runtime.reply import Reply
from mullover.runtime.request import Request
from mullover.runtime.tokens import estimate

_log = logging.getLogger("mullover")
# Characters left for each older observation, tried in turn when the context overflows.
_ROOMS = (None, 1000, 200, 0)
_CONTINUATIONS = 10


async def loaded(run: NodeRun, model: Model) -> Loaded:
    replaced, other = run.config["configurable"].get(internals.OTHER_MODEL, (None, None))
    model = other if model is replaced else model
    spec = model.spec(run.settings.model)
    return model.loaded.get(spec) or await run.budget.in_time(partial(call, model.load, spec))


async def call_model(run: NodeRun, request: Request) -> Reply:
    """Raises BudgetExceeded if no call is allowed, and ModelError if the provider fails."""
    run.budget.check()
    chat, traits = await loaded(run, request.model)
    room, messages = request.room, request.render(request.room)
    while traits.silent_window and estimate(messages) > traits.silent_window * 0.8:
        if not (shorter := _shorter(request, room, messages)):
            _log.warning("Ollama may drop the start of this prompt: raise OLLAMA_CONTEXT_LENGTH.")
            break
        room, messages = shorter
    while True:
        try:
            reply = await _whole_turn(run, request, (chat, traits), messages)
        except ContextOverflow:
            if not (shorter := _shorter(request, room, messages)):
                raise
            room, messages = shorter
        else:
            reply.room = room
            return reply


async def _whole_turn(
    run: NodeRun, request: Request, model: Loaded, messages: list[BaseMessage]
) -> Reply:
    """A provider that has paused a long turn goes on when it is sent the turn so far."""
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


def _shorter(
    request: Request, room: int | None, messages: list[BaseMessage]
) -> tuple[int | None, list[BaseMessage]] | None:
    for smaller in _ROOMS[_ROOMS.index(room) + 1 :]:
        if estimate(shortened := request.render(smaller)) < estimate(messages):
            return smaller, shortened
    return None
