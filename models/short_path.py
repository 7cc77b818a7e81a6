"""A chat request as JSON both ways. The SDK's typed layer would make a step a quarter slower,
and its building of each request a tenth."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from operator import attrgetter
from types import FunctionType
from typing import Any, cast

import anyio
import httpx2
import openai
from openai import AsyncOpenAI, OpenAI
from openai.resources.chat import AsyncCompletions, Completions
from openai.types.chat.completion_create_params import CompletionCreateParamsNonStreaming
from pydantic_core import to_json

from mullover.models.connections import PerLoop, sync_client

_KEYWORDS = CompletionCreateParamsNonStreaming.__annotations__.keys()
_OPTIONS = attrgetter("api_key", "base_url", "timeout", "organization", "project")
_ERRORS: Mapping[int, type[openai.APIStatusError]] = {
    400: openai.BadRequestError,
    401: openai.AuthenticationError,
    403: openai.PermissionDeniedError,
    404: openai.NotFoundError,
    409: openai.ConflictError,
    422: openai.UnprocessableEntityError,
    429: openai.RateLimitError,
} | dict.fromkeys(range(500, 1000), openai.InternalServerError)


class Prepared:
    """What the SDK would put in every chat request of a client that has a fixed key, and no
    transport or query of the user's."""

    def __init__(self, client: OpenAI, async_clients: PerLoop) -> None:
        self._clients, self._options = (client, async_clients), _OPTIONS(client)
        self._url = httpx2.URL(f"{client.base_url}chat/completions")
        self._http = sync_client(str(client.base_url))
        self._headers = self._http.headers.copy()
        for name, value in {**client.auth_headers, **client.default_headers}.items():
            self._headers.pop(name, None)
            if isinstance(value, str):
                self._headers[name] = value
        self._timeout = httpx2.Timeout(cast(Any, client.timeout)).as_dict()

    def stands_for(self, client: object) -> bool:
        """False once the user has replaced the client, or changed it."""
        return client in self._clients and _OPTIONS(self._clients[0]) == self._options

    def post(self, body: dict[str, Any]) -> Any:
        with _as_in_sdk(request := self._request(body, self._http.cookies)):
            return _read(self._http.send(request))

    async def apost(self, clients: PerLoop, body: dict[str, Any]) -> Any:
        with clients.lend() as (_, http), _as_in_sdk(request := self._request(body, http.cookies)):
            return _read(await http.send(request))

    def _request(self, body: dict[str, Any], cookies: httpx2.Cookies) -> httpx2.Request:
        return httpx2.Request(
            "POST",
            self._url,
            headers=self._headers,
            cookies=cookies or None,
            content=to_json(body),
            extensions={"timeout": self._timeout},
        )


def post(client: Any, body: dict[str, Any], prepared: Prepared | None) -> Any:
    """The reply, or an awaitable of it. A tool that wraps the SDK gets the call that it expects."""
    if _is_wrapped():
        named = {key: value for key, value in body.items() if key in _KEYWORDS}
        others = {key: value for key, value in body.items() if key not in named}
        return client.chat.completions.create(**named, extra_body=others)
    if prepared and prepared.stands_for(client):
        return prepared.apost(client, body) if type(client) is PerLoop else prepared.post(body)
    url = f"{client.base_url}chat/completions"  # Joining a relative one would parse it twice more.
    options = {"security": {"bearer_auth": True}}
    return client.post(url, content=to_json(body), cast_to=object, options=options)


@contextmanager
def _as_in_sdk(request: httpx2.Request) -> Iterator[None]:
    try:
        yield
    except httpx2.TimeoutException as error:
        raise openai.APITimeoutError(request) from error
    except (httpx2.RequestError, OSError, anyio.EndOfStream) as error:  # The last two from TLS.
        raise openai.APIConnectionError(request=request) from error


def _read(response: httpx2.Response) -> Any:
    try:
        body = response.json()
    except ValueError:
        body = response.text.strip()
    if response.is_success:
        return body
    error = body.get("error", body) if isinstance(body, dict) else body
    said = error.get("message") if isinstance(error, dict) else None
    text = f"Error code: {response.status_code}"
    text += f" - {said}" if said and isinstance(said, str) else ""
    kind = _ERRORS.get(response.status_code, openai.APIStatusError)
    raise kind(text, response=response, body=error)


def _is_wrapped() -> bool:
    """A wrapper copies the name and module of what it wraps, but not its type and globals."""
    methods: list[Any] = [Completions.create, AsyncCompletions.create]
    methods += [OpenAI.post, AsyncOpenAI.post, OpenAI.request, AsyncOpenAI.request]
    return not all(type(m) is FunctionType and _home(m).startswith("openai.") for m in methods)


def _home(function: FunctionType) -> str:
    return str(function.__globals__.get("__name__"))
