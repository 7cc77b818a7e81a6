"""The one way that a ready tool asks a web service for JSON."""

import os
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from importlib.metadata import version
from typing import Any, TypeVar

import httpx
from pydantic import BaseModel, ValidationError

TIMEOUT = 15.0
MAX_BYTES = 5_000_000

Reply = TypeVar("Reply", bound=BaseModel)


class ServiceError(RuntimeError):
    """A service is down, refused the request, or replied with something else than its API."""


def configured(argument: str | None, variable: str, default: str = "") -> str:
    """The argument, else the environment variable, else the default."""
    return (argument or os.environ.get(variable, "")).strip() or default


@dataclass(frozen=True)
class Service:
    """A JSON API. It holds no connection, so any thread may use it and nothing needs closing.

    Attributes:
        hints: What to do about an HTTP status, added to the error.
    """

    name: str
    base_url: str = field(repr=False)
    timeout: float = TIMEOUT
    key: str = field(default="", repr=False)
    hints: Mapping[int, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        # Neither value is quoted back: a URL may hold a password.
        try:
            url = httpx.URL(self.base_url)
        except httpx.InvalidURL:
            url = httpx.URL()
        if url.scheme not in ("http", "https") or not url.host:
            raise ValueError(f"The base URL of {self.name} must look like https://host/path.")
        if not (self.key.isascii() and self.key.isprintable()):
            raise ValueError(f"The key for {self.name} holds characters that no key has.")

    def get(self, path: str, reply: type[Reply], params: Mapping[str, Any]) -> Reply:
        return self._ask("GET", path, reply, params=params)

    def post(self, path: str, reply: type[Reply], body: Mapping[str, Any]) -> Reply:
        return self._ask("POST", path, reply, json=body)

    def error(self, problem: str, detail: str = "", hint: str = "") -> ServiceError:
        """An error that quotes the service's own words briefly, and never the key."""
        if self.key:
            detail = detail.replace(self.key, "[key]")
        detail = " ".join(detail.split())[:200]
        quoted = f": {detail}" if detail else "."
        return ServiceError(f"{self.name} {problem}{quoted} {hint}".rstrip())

    def _ask(self, method: str, path: str, reply: type[Reply], **request: Any) -> Reply:
        try:
            response, body = self._send(method, path, request)
        except httpx.TimeoutException:
            raise self.error(f"did not answer within {self.timeout:g} seconds") from None
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            raise self.error("could not be reached", str(error)) from None
        if not response.is_success:
            raise self._refusal(response, body)
        try:
            return reply.model_validate_json(body)
        except ValidationError:
            raise self.error("sent a reply that is not its API's JSON") from None

    def _send(
        self, method: str, path: str, request: Mapping[str, Any]
    ) -> tuple[httpx.Response, bytes]:
        headers = {"User-Agent": _user_agent(), "Accept-Encoding": "gzip"}
        if self.key:
            headers["Authorization"] = f"Bearer {self.key}"
        url = self.base_url.rstrip("/") + path
        # httpx times each read, which a slow drip of bytes would never trip.
        deadline = time.monotonic() + self.timeout
        body = bytearray()
        # No redirects: a request goes only to the host that was configured.
        with httpx.stream(
            method, url, headers=headers, timeout=self.timeout, follow_redirects=False, **request
        ) as response:
            for chunk in response.iter_bytes():
                body += chunk
                if len(body) > MAX_BYTES:
                    raise self.error(f"sent a reply of more than {MAX_BYTES:,} bytes")
                if time.monotonic() > deadline:
                    raise httpx.ReadTimeout("deadline")
        return response, bytes(body)

    def _refusal(self, response: httpx.Response, body: bytes) -> ServiceError:
        status = response.status_code
        hint = self.hints.get(status, "")
        if status == 429:
            problem = "is limiting requests"
            if (wait := response.headers.get("Retry-After", "")).isdigit():
                hint = f"Retry after {wait[:10]} seconds. {hint}"
        elif response.is_redirect:
            problem, hint = "redirected the request", "Check its base URL."
        else:
            problem = "is unavailable" if response.is_server_error else "refused the request"
        text = body.decode(errors="replace").strip()
        # An HTML error page says nothing that the status does not.
        return self.error(f"{problem} (HTTP {status})", "" if text.startswith("<") else text, hint)


def _user_agent() -> str:
    agent = f"mullover/{version('mullover')}"
    contact = configured(None, "MULLOVER_CONTACT").encode("ascii", "ignore").decode()
    return f"{agent} ({contact})" if contact else agent
