"""What a provider's error means: try again, ask differently, or tell the user."""

import json
import re
import time
import traceback
from collections.abc import Collection
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from typing import Literal

from langchain_core import exceptions

from mullover.models.overflow import Overflow, read_overflow


class ModelError(Exception):
    """The model could not be used. The message says what to do; a saved run can be resumed."""


@dataclass(frozen=True)
class Fault:
    kind: Literal["passing", "overflow", "refused", "final"]
    advice: str
    features: tuple[str, ...] = ()  # What a request could go without, the best choice first.
    retry_after: float | None = None
    overflow: Overflow | None = None


_BEYOND = r"(exceed|longer than|larger than|greater than|too (long|large) for|not fit)"
_WINDOW = r"(context[ _](length|window|size|limit)|token limit|max\w*[ _](model|seq\w*)[ _]len)"
_OVERFLOW = re.compile(
    r"context_length_exceeded|maximum context length|input tokens exceed|range of input length"
    r"|exceed_context_size|context_?window_?exceeded|request_too_large"
    rf"|{_BEYOND}.{{0,50}}{_WINDOW}|{_WINDOW}.{{0,40}}(exceeded|overflow|is full|reached)"
    r"|(prompt|input|messages?|conversation|context)( length| tokens?)? "
    r"(is |are |was )?too (long|large)"
    r"|(prompt|input) (token count|tokens?|length).{0,60}(exceed|longer than|must be <)"
    r"|too many (input |prompt )?tokens|reduce the length of the (messages|prompt|input)"
    r"|maximum (prompt|input) length|(上下文|输入|prompt).{0,12}(超长|过长|超过|超出)"
)
_RATE = re.compile(r"rate.?limit|per (min|hour|day)|\btp[md]\b|quota|throttl")
_NO_CREDIT = re.compile(r"arrearage|freetieronly|insufficient.balance")
_NO = r"(unsupported|not support|n't support|not allowed|unavailable|unknown|unrecognized|extra_f)"


def _refusal_of(name: str) -> str:
    return rf"{_NO}.{{0,60}}\b{name}\b|\b{name}\b.{{0,60}}({_NO}|not permitted)"


# In order: an error about tools and reasoning together is about reasoning.
_REFUSALS = {
    "omitting_reasoning": r"must be passed back",
    "chat_completions": r"(use|only|via|requires?|try)\b.{0,40}"
    r"(/responses|responses (api|endpoint))",
    "thinking_with_tools": r"tools with reasoning_effort|reasoning_effort.{0,40}none",
    "not_streaming": r"only supports? stream|non-streaming calls",
    "cache_control": r"cache_control",
    "response_format": r"response_format|json_schema|json_object|json mode",
    "tools": r"enable-auto-tool-choice|requires --jinja|no endpoints found.{0,40}tool"
    rf"|{_NO}.{{0,40}}\b(tools?|function.?call)|\b(tools?|function.?call\w*)\b.{{0,40}}{_NO}",
    **{
        name: _refusal_of(name)
        for name in ("stop", "temperature", "top_p", "max_tokens", "stream_options")
    },
}
# What is left to try where the first way round a refusal is closed.
_OTHERWISE = {
    "chat_completions": ("thinking_with_tools", "tools"),
    "thinking_with_tools": ("tools",),
}
# These functions of langchain-openai raise a bare ValueError for a response that has failed.
_READ_RESPONSES = {
    "_construct_lc_result_from_responses_api",
    "_convert_responses_chunk_to_generation_chunk",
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
_CLIENT_PACKAGES = {"openai", "anthropic", "httpx", "httpx2", "httpcore", "httpcore2"}


class BadResponse(ConnectionError):
    """The server answered 200 with something that is no chat completion."""


class FailedResponse(ValueError):
    """The Responses API answered 200 with the status `failed`."""


def in_words(error: Exception) -> str:
    """The SDK's text leaves out a body of a shape that it does not expect, such as a list."""
    text, body = str(error), getattr(error, "body", None)
    said = isinstance(body, dict) and str(body.get("message") or body) in text
    if body and (not (said or str(body) in text) or (said and "metadata" in body)):
        text = f"{text} {json.dumps(body, ensure_ascii=False, default=str)}"
    return " ".join(text.split()) or type(error).__name__


def diagnose(
    error: Exception, provider: str | None, sent_back: Collection[str] = ()
) -> Fault | None:
    """Classify an error from a model call. None means that it is a bug, not the provider's.

    `sent_back` names the server's own fields that requests have had.
    """
    status = getattr(error, "status_code", None)
    # The code and type are only in the body: str(error) leaves them out.
    text = f"{error} {getattr(error, 'body', '')}"[:4000].lower()
    if isinstance(error, exceptions.ContextOverflowError) or (
        status != 429 and _OVERFLOW.search(text) and not _RATE.search(text)
    ):
        if (overflow := read_overflow(text)).blames_max_tokens:
            return Fault("final", "Lower the model's max_tokens: it leaves no room for a prompt.")
        advice = "Shorten the task, or use a model with a longer context."
        return Fault("overflow", advice, overflow=overflow)
    # From Qwen, insufficient_quota is a per-minute throttle.
    spent = "insufficient_quota" in text and provider != "qwen"
    if status == 402 or (status and (spent or _NO_CREDIT.search(text))):
        return Fault("final", "The account has no credit left: top it up.")
    if status in (401, 403):
        return Fault("final", "Check the API key, and that it is for this provider and region.")
    # llama.cpp refuses tools with a 500, and OpenRouter with a 404.
    if status in (400, 404, 422) or "requires --jinja" in text:
        fields = {f"field {name}": _refusal_of(re.escape(name.lower())) for name in [*sent_back]}
        for feature, pattern in (_REFUSALS | fields).items():
            if re.search(pattern, text):
                features = (feature, *_OTHERWISE.get(feature, ()))
                return Fault("refused", f"The server refuses {feature}.", features)
    if status in (404, 405, 501):
        return Fault("final", "Check the model's name and the base URL.", ("responses",))
    if _is_failed_response(error) and not re.search("server_error|rate_limit", text):
        return Fault("final", "The provider could not make a reply: check the task and the model.")
    if status and status < 500 and status not in (408, 409, 429):
        return Fault("final", "The server rejected the request: check the model and its options.")
    from_client = any(c.__module__.split(".")[0] in _CLIENT_PACKAGES for c in type(error).__mro__)
    from_client = from_client or _is_failed_response(error)
    if status or from_client or isinstance(error, _PASSING) or "no generations found" in text:
        advice = "Check that the server is up and within its rate limit, then try again."
        return Fault("passing", advice, retry_after=_retry_after(error))
    if isinstance(error, exceptions.ModelError):
        return Fault("final", "Check the model and its options.")
    return None


def _is_failed_response(error: Exception) -> bool:
    frames = [frame.f_code.co_name for frame, _ in traceback.walk_tb(error.__traceback__)]
    from_reader = type(error) is ValueError and not _READ_RESPONSES.isdisjoint(frames[-1:])
    return from_reader or isinstance(error, FailedResponse)


def _retry_after(error: Exception) -> float | None:
    headers = getattr(getattr(error, "response", None), "headers", {})
    for name, per_second in (("retry-after-ms", 1000), ("retry-after", 1)):
        if re.fullmatch(r"\d{1,12}(\.\d+)?", value := headers.get(name, "")):
            return float(value) / per_second
    try:
        return max(0.0, parsedate_to_datetime(value).timestamp() - time.time())
    except ValueError:
        return None  # No usable header: the caller's own backoff applies.
