"""Who may send a request, and how large it may be."""

import hashlib
from collections.abc import Mapping

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from mullover.server.errors import ApiError


class Access:
    """ASGI middleware. It puts the name of the token's owner in `request.state.owner`."""

    def __init__(self, app: ASGIApp, tokens: Mapping[str, str], max_bytes: int) -> None:
        self._app, self._max_bytes = app, max_bytes
        # By hash, so that the time of a look-up says nothing about a token.
        self._owners = {_hash(token): owner for owner, token in tokens.items()}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._app(scope, receive, send)
        try:
            scope["state"] = {**scope.get("state", {}), "owner": self._owner(Headers(scope=scope))}
            first = [await self._body(receive)]
        except ApiError as error:
            return await error.response()(scope, receive, send)
        if first[0]["type"] != "http.request":  # The client has gone.
            return None

        async def replay() -> Message:
            return first.pop() if first else await receive()

        return await self._app(scope, replay, send)

    def _owner(self, headers: Headers) -> str:
        # The server has no page of its own, so any page that calls it is of another origin.
        if "origin" in headers:
            raise ApiError(403, "cross_origin", "Requests from a web page are not allowed.")
        scheme, _, token = headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer" or not (owner := self._owners.get(_hash(token.strip()))):
            raise ApiError(401, "invalid_api_key", "Send one of the server's tokens as the key.")
        if (length := headers.get("content-length", "")).isdecimal():
            self._check_size(int(length))
        return owner

    async def _body(self, receive: Receive) -> Message:
        body = bytearray()
        while (message := await receive())["type"] == "http.request":
            body += message.get("body", b"")
            self._check_size(len(body))
            if not message.get("more_body"):
                return {"type": "http.request", "body": bytes(body)}
        return message

    def _check_size(self, size: int) -> None:
        if size > self._max_bytes:
            message = f"A request may have at most {self._max_bytes} bytes (max_request_bytes)."
            raise ApiError(413, "request_too_large", message)


def read_tokens(text: str) -> dict[str, str]:
    """MULLOVER_TOKENS, which holds `name:token` pairs. No message here may show a token."""
    tokens: dict[str, str] = {}
    for place, pair in enumerate(text.replace(",", " ").split(), 1):
        name, _, token = pair.partition(":")
        if not name or name in tokens or len(token) < 16:
            raise ValueError(
                f"Entry {place} of MULLOVER_TOKENS must be name:token, with a name of its own and "
                "a token of at least 16 characters."
            )
        tokens[name] = token
    return tokens


def check_tokens(tokens: Mapping[str, str]) -> None:
    if not isinstance(tokens, Mapping) or not tokens:
        raise ValueError('`tokens` maps each user to a token, as in {"ann": "..."}.')
    for owner, token in tokens.items():
        if not (owner and token and token.isascii() and token.split() == [token]):
            raise ValueError(f"The user {owner!r} needs a name, and an ASCII token with no spaces.")
    if len(set(tokens.values())) < len(tokens):
        raise ValueError("Two users have the same token.")


def _hash(token: str) -> bytes:
    return hashlib.sha256(token.encode()).digest()
