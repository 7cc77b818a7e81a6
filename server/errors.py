"""Errors in OpenAI's form."""

import logging
import os
import re
from typing import Any

from starlette.responses import JSONResponse

from mullover.models.errors import ModelError
from mullover.parsing.text import plain
from mullover.runtime.model_calls.exchange import ContextOverflow

log = logging.getLogger("mullover.server")

_TYPES = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}
_SECRET_NAME = re.compile("KEY|TOKEN|SECRET|PASSWORD")
_KEY = r"\bsk-[\w*-]{8,}|(?<=Bearer )\S{8,}|(?<=://)[^/\s@]+(?=@)"


class ApiError(Exception):
    """What the client is told. `param` names the part of the request that is at fault."""

    def __init__(self, status: int, code: str, message: str, param: str | None = None) -> None:
        super().__init__(_without_keys(plain(message)))
        self.status, self.code, self.param = status, code, param
        self.more: dict[str, Any] = {}  # Keys of our own.

    def body(self) -> dict[str, Any]:
        kind = "server_error" if self.status >= 500 else "invalid_request_error"
        kind = _TYPES.get(self.status, kind)
        about = {"message": str(self), "type": kind, "code": self.code, "param": self.param}
        return about | self.more

    def response(self) -> JSONResponse:
        # The SDKs retry a 409 and a 5xx, and each new run would pay, and perhaps write, again.
        headers = {"retry-after": "1"} if self.status == 429 else {"x-should-retry": "false"}
        headers |= {"www-authenticate": "Bearer"} if self.status == 401 else {}
        return JSONResponse({"error": self.body()}, self.status, headers)


def invalid(param: str | None, message: str, code: str = "invalid_value") -> ApiError:
    return ApiError(400, code, message, param)


def unsupported(param: str, why: str) -> ApiError:
    return invalid(param, f"`{param}` is not supported: {why}.", "unsupported_parameter")


def explained(error: Exception) -> ApiError:
    """A bug's text may hold anything, so only the log gets it."""
    if isinstance(error, ApiError):
        return error
    if isinstance(error, ContextOverflow):
        return invalid("messages", str(error), "context_length_exceeded")
    if isinstance(error, ModelError):
        return ApiError(502, "model_error", str(error))
    if isinstance(error, ImportError):  # It names the extra to install.
        return ApiError(500, "server_error", str(error))
    if isinstance(error, ValueError):  # As a pattern refuses a run.
        return invalid(None, str(error), "run_refused")
    log.error("A run raised an error.", exc_info=error)
    message = f"The run raised {type(error).__name__}. The server's log has the cause."
    return ApiError(500, "server_error", message)


def _without_keys(text: str) -> str:
    values = (value for name, value in os.environ.items() if _SECRET_NAME.search(name))
    known = sorted((value for value in values if len(value) >= 8), key=len, reverse=True)
    return re.sub("|".join([*map(re.escape, known), _KEY]), "***", text)
