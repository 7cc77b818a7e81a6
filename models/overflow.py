"""The numbers in a server's refusal of a prompt that is too long."""

import re
from dataclasses import dataclass

_N = r"(\d{1,9})\b"
_WINDOW = (
    rf"\bn_ctx\W{{1,4}}{_N}",  # llama.cpp
    rf"\d(?: tokens)? > {_N}",  # Anthropic
    rf"input length should be \[\d+, ?{_N}",  # Qwen
    rf"tokens allowed \({_N}",  # Gemini
    rf"{_N} maximum context length",
    # Without "maximum", an input's length is that of the prompt.
    r"(?:context[ _](?:length|size|window)|model[ _]len(?:gth)?(?= is| of| \()"
    r"|max(?:imum)?[ _](?:allowed |prompt[ _]|input[ _])+len(?:gth)?"
    rf"|limit)(?: is| of| only|[ :=(])+{_N}",
)
_PROMPT = (
    rf"n_prompt_tokens\W{{1,4}}{_N}",
    rf"{_N}(?: tokens| \+ \d+) > \d",
    rf"{_N} (?:input tokens|in the messages|in your prompt|of text input|tokens from the input)",
    rf"(?:resulted in|contains|token count|request|input|prompt) \(?{_N}",
    rf"(?<!max )(?<!maximum )(?<!allowed )\b(?:input|prompt) \(?length(?: is| of)? \(?{_N}",
)
_REPLY = (
    rf"{_N} (?:output tokens|(?:tokens )?(?:in|for) the (?:completion|output))",
    rf"\d \+ {_N} > \d",
    rf"max_(?:completion_)?tokens\W? is too large: {_N}",
)
_TOTAL = (rf"requested:? (?:about |a total of )?{_N}(?! output)",)
_ONLY_THE_REPLY = re.compile(r"max_(completion_|output_|new_)?tokens")
_THE_PROMPT_TOO = re.compile(r"prompt|input|messages")
_SMALLEST_WINDOW = 256
MOST_FOR_A_REPLY = 0.75  # The share of a window. With more, no prompt is short enough to be of use.


@dataclass(frozen=True)
class Overflow:
    """In the server's tokens, and 0 where it does not say."""

    window: int = 0
    prompt: int = 0
    reply: int = 0  # What `max_tokens` reserved.
    total: int = 0
    blames_max_tokens: bool = False


def read_overflow(text: str) -> Overflow:
    text = re.sub(r"(?<=\d),(?=\d{3}\b)", "", text.lower())
    window, prompt, reply, total = (
        next((int(found[1]) for wording in wordings if (found := re.search(wording, text))), 0)
        for wordings in (_WINDOW, _PROMPT, _REPLY, _TOTAL)
    )
    window = window if window >= _SMALLEST_WINDOW else 0
    if window and reply:
        blamed = reply > window * MOST_FOR_A_REPLY
    else:
        blamed = bool(_ONLY_THE_REPLY.search(text)) and not _THE_PROMPT_TOO.search(text)
    return Overflow(window, total - reply if total > reply > 0 else prompt, reply, total, blamed)
