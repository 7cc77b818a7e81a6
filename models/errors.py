"""What a provider's error means: try again, ask differently, or tell the user."""

import json
import re
import time
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from typing import Literal

from langchain_core import exceptions


class ModelError(Exception):
    """The model could not be used. The message says what to do; a saved run can be resumed."""


@dataclass(frozen=True)
class Fault:
    kind: Literal["passing", "overflow", "refused", "final"]
    advice: str
    feature: str = ""
    retry_after: float | None = None


_OVERFLOW = re.compile(
    r"context_length_exceeded|maximum context length|input tokens exceed|range of input length"
    r"|exceed_context_size|exceeds the (available )?context|prompt is too long"
)
_NO_CREDIT = re.compile(r"arrearage|freetieronly|insufficient.balance")
_NO = r"(unsupported|not support|n't support|not allowed|unavailable|unknown|unrecognized|extra_f)"
# In order: an error about tools and reasoning together is about reasoning.
_REFUSALS = {
    "omitting_reasoning": r"must be passed back",
    "thinking_with_tools": r"tools with reasoning_effort|reasoning_effort.{0,40}none",
    "not_streaming": r"only supports? stream|non-streaming calls",
    "response_format": r"response_format|json_schema|json_object|json mode",
    "tools": r"enable-auto-tool-choice|requires --jinja"
    rf"|{_NO}.{{0,40}}\b(tools?|function.?call)|\b(tools?|function.?call\w*)\b.{{0,40}}{_NO}",
    **{
        name: rf"{_NO}.{{0,60}}\b{name}\b|\b{name}\b.{{0,60}}{_NO}"
        for name in ("stop", "temperature", "top_p", "max_tokens", "stream_options")
    },
}
_PASSING = (
    exceptions.IncompleteStreamError,
    exceptions.ModelAPIError,
    exceptions.ModelConnectionError,
    exceptions.ModelRateLimitError,
    exceptions.ModelTimeoutError,
    ConnectionError,
    TimeoutError,
    json.JSONDecodeError,  # A gateway's page in place of a reply.
)
_CLIENT_PACKAGES = {"openai", "httpx", "httpx2", "httpcore", "httpcore2"}


class BadResponse(ConnectionError):
    """The server answered 200 with something that is no chat completion."""


def diagnose(error: Exception, provider: str | None) -> Fault | None:
    """Classify an error from a model call. None means that it is a bug, not the provider's."""
    status = getattr(error, "status_code", None)
    # The code and type are only in the body: str(error) leaves them out.
    text = f"{error} {getattr(error, 'body', '')}"[:4000].lower()
    if isinstance(error, exceptions.ContextOverflowError) or (
        status != 429 and _OVERFLOW.search(text)
    ):
        return Fault("overflow", "Shorten the task, or use a model with a longer context.")
    # From Qwen, insufficient_quota is a per-minute throttle.
    spent = "insufficient_quota" in text and provider != "qwen"
    if status == 402 or (status and (spent or _NO_CREDIT.search(text))):
        return Fault("final", "The account has no credit left: top it up.")
    if status in (401, 403):
        return Fault("final", "Check the API key, and that it is for this provider and region.")
    if status == 404:
        return Fault("final", "Check the model's name and the base URL.")
    if status in (400, 422) or "requires --jinja" in text:  # llama.cpp says that with a 500.
        for feature, pattern in _REFUSALS.items():
            if re.search(pattern, text):
                return Fault("refused", f"The server refuses {feature}.", feature)
    if status and status < 500 and status not in (408, 409, 429):
        return Fault("final", "The server rejected the request: check the model and its options.")
    from_client = any(c.__module__.split(".")[0] in _CLIENT_PACKAGES for c in type(error).__mro__)
    if status or from_client or isinstance(error, _PASSING) or "no generations found" in text:
        advice = "Check that the server is up and within its rate limit, then try again."
        return Fault("passing", advice, retry_after=_retry_after(error))
    if isinstance(error, exceptions.ModelError):
        return Fault("final", "Check the model and its options.")
    return None


def _retry_after(error: Exception) -> float | None:
    value = getattr(getattr(error, "response", None), "headers", {}).get("retry-after", "")
    if re.fullmatch(r"\d{1,9}(\.\d+)?", value):
        return float(value)
    try:
        return max(0.0, parsedate_to_datetime(value).timestamp() - time.time())
    except ValueError:
        return None  # No usable header: the caller's own backoff applies.
