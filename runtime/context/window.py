"""How many tokens one prompt may have."""

import logging
from functools import partial
from typing import Any

import openai

from mullover.models.overflow import Overflow
from mullover.models.providers import is_hosted
from mullover.models.server_window import ServerWindow
from mullover.models.traits import name_of
from mullover.runtime.concurrency.modes import call, mode, one_at_a_time
from mullover.runtime.model_calls.model import Loaded
from mullover.runtime.running.node_run import NodeRun

_log = logging.getLogger("mullover")
_SHORT = 1000  # Tokens that fit any window, so that the server need not be asked.
_ASKS = 2


async def prompt_limit(run: NodeRun, model: Loaded, size: int) -> int | None:
    """The limit for a prompt of about `size`, in tokens as we estimate them; None if unknown."""
    window = model[1].window
    unknown = not (window.settled or window.stated or run.settings.max_context)
    if unknown and size * window.density > _SHORT:
        await run.budget.in_time(partial(_ask_once, model))
    return _limit(run, model)


def learn_from_refusal(run: NodeRun, model: Loaded, size: int, overflow: Overflow) -> int | None:
    """The model's limit, now that it has refused a prompt that we put at `size`."""
    window = model[1].window
    window.read(size, overflow, _max_tokens(model))
    if size <= (_limit(run, model) or size):
        window.bound(size)
    return _limit(run, model)


def learn_from_reply(model: Loaded, size: int, input_tokens: int) -> None:
    """A prompt that we put at `size` was taken, and the server counted `input_tokens`."""
    window = model[1].window
    window.took(size, input_tokens)
    if window.assumed and not window.reported and window.asks < _ASKS:
        window.settled = False  # Ollama has loaded the model by now.


def _limit(run: NodeRun, model: Loaded) -> int | None:
    window, given = model[1].window, run.settings.max_context
    known = 0 if given else _own(model) or window.reported or window.assumed or _profiled(model)
    return window.limit(known, _max_tokens(model), given)


def _chat(model: Loaded) -> Any:
    return getattr(model[0], "bound", model[0])


def _profiled(model: Loaded) -> int:
    return int((getattr(_chat(model), "profile", None) or {}).get("max_input_tokens") or 0)


def _own(model: Loaded) -> int:
    """The window that the user gave the model. LangChain's own profile goes by the name alone."""
    chat, profiled = _chat(model), _profiled(model)
    if profiled and model[1].provider is not None:
        by_name = chat._resolve_model_profile() or {}
        return 0 if by_name.get("max_input_tokens") == profiled else profiled
    return int(getattr(chat, "num_ctx", None) or 0)


def _max_tokens(model: Loaded) -> int:
    fields = vars(_chat(model))
    bound = getattr(model[0], "kwargs", None) or {}
    for options in (fields.get("extra_body") or {}, bound, fields):
        for name in ("max_tokens", "max_completion_tokens", "max_output_tokens"):
            if isinstance(value := options.get(name), int) and value > 0:
                return value
    return 0


async def _ask_once(model: Loaded) -> None:
    """Parallel calls wait for the first one's answer."""
    window = model[1].window
    async with one_at_a_time(window.asking, None):
        if not window.settled:
            await _ask(model)


async def _ask(model: Loaded) -> None:
    chat, traits = _chat(model), model[1]
    window = traits.window
    if traits.provider is None or is_hosted(traits.url) or _own(model):
        window.settled = True
        return
    server = ServerWindow(partial(_fetch, chat), traits.url, name_of(chat))
    try:
        window.reported = await server.ask(traits.provider)
    except openai.APIConnectionError as error:  # If it is down, the call itself will say so.
        _log.info("The server did not tell its context window: %s", type(error).__name__)
    window.assumed = window.assumed if server.assumed is None else server.assumed
    window.asks += 1
    window.settled = True


async def _fetch(chat: Any, url: str, body: dict[str, Any] | None, seconds: float) -> Any:
    """With the model's own client, and so its key, headers and proxy, to no other server."""
    is_async = mode.get() == "async"
    client = chat.root_async_client if is_async else chat.root_client
    if client is None:
        return None
    options = {"timeout": seconds, "follow_redirects": False, "security": {"bearer_auth": True}}
    method = partial(client.post, body=body) if body else client.get
    send = partial(method, url, cast_to=object, options=options)
    try:
        return await (send() if is_async else call(send))
    except (openai.APIStatusError, ValueError):  # Another kind of server.
        return None
