"""A chat request as JSON both ways: the SDK's typed layer makes a step a quarter slower."""

from types import FunctionType
from typing import Any

from openai import AsyncOpenAI, OpenAI
from openai.resources.chat import AsyncCompletions, Completions
from openai.types.chat.completion_create_params import CompletionCreateParamsNonStreaming
from pydantic_core import to_json

_KEYWORDS = CompletionCreateParamsNonStreaming.__annotations__.keys()


def post(client: Any, body: dict[str, Any]) -> Any:
    """The reply, or an awaitable of it. A tool that wraps the SDK gets the call that it expects."""
    if _is_wrapped():
        named = {key: value for key, value in body.items() if key in _KEYWORDS}
        others = {key: value for key, value in body.items() if key not in named}
        return client.chat.completions.create(**named, extra_body=others)
    url = f"{client.base_url}chat/completions"  # Joining a relative one would parse it twice more.
    options = {"security": {"bearer_auth": True}}
    return client.post(url, content=to_json(body), cast_to=object, options=options)


def _is_wrapped() -> bool:
    """A wrapper copies the name and module of what it wraps, but not its type and globals."""
    methods: list[Any] = [Completions.create, AsyncCompletions.create]
    methods += [OpenAI.post, AsyncOpenAI.post, OpenAI.request, AsyncOpenAI.request]
    return not all(type(m) is FunctionType and _home(m).startswith("openai.") for m in methods)


def _home(function: FunctionType) -> str:
    return str(function.__globals__.get("__name__"))
