"""Samples on the embedded model: their prompt is read once, and they are written side by side.

Every request names slot 0, and so waits its turn there, since several long prompts would overfill
the memory that the slots share. Equal requests become one request for several replies, which is
the only way that llama.cpp lets slots share a prompt.
"""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any

from mullover.parsing.text import digest

SLOTS = 4
REPLY = 1024  # The tokens that each further slot has room for.
QUEUED = {"id_slot": 0}
_OWN = {"n", "logprobs", "seed"}  # A request with one of these is sent as it is.
Body = dict[str, Any]


@dataclass
class _Group:
    size: int = 0
    replies: Future[list[Body]] = field(default_factory=Future)


_open: dict[str, _Group] = {}
_lock = threading.Lock()


def is_sample(body: Body) -> bool:
    fits = (body.get("max_tokens") or REPLY + 1) <= REPLY and not body.keys() & _OWN
    return "id_slot" in body and bool(body.get("temperature")) and fits


def sample(send: Callable[[Body], Body], server: str, body: Body) -> Body:
    """The reply to `body`. Equal requests that come while its prompt is being read join it."""
    with _lock:
        group = _open.setdefault(key := digest(server, body), _Group())
        place, group.size = group.size, group.size + 1
    if not place:
        try:
            try:
                read = send(body | {"max_tokens": 1})["usage"]
            finally:
                with _lock:
                    del _open[key]
            replies: list[Body] = []
            while count := min(group.size - len(replies), SLOTS):
                replies += _replies(send, body, count)
            # The first of them has paid for the reading.
            replies[0]["usage"]["prompt_tokens_details"] = read.get("prompt_tokens_details")
            group.replies.set_result(replies)
        except BaseException as error:
            group.replies.set_exception(error)
    return group.replies.result()[place]


def _replies(send: Callable[[Body], Body], body: Body, count: int) -> list[Body]:
    if count == 1:
        return [send(body)]
    # `usage` does not count each reply's tokens, but `logprobs` lists them.
    whole, replies = send(body | {"n": count, "logprobs": True, "top_logprobs": 1}), []
    for number, choice in enumerate(whole["choices"]):
        written = len((choice.pop("logprobs", None) or {}).get("content", ()))
        total = whole["usage"]["prompt_tokens"] + written
        usage = whole["usage"] | {"completion_tokens": written, "total_tokens": total}
        own = {"id": f"{whole['id']}-{number}", "choices": [choice | {"index": 0}], "usage": usage}
        replies.append(whole | own)
    return replies
