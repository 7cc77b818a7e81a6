"""Long pages with one fact each, a server with a context window, and a summarizer that keeps the
facts that it is shown."""

import json
import os
import random
import re

from harness.endpoint import Error

FILLER = "Nothing in this sentence is worth keeping for later. "


def fetch(page: int) -> str:
    """Get a page."""
    chance = random.Random(page)
    text = FILLER * (chance.randint(5_000, 20_000) // len(FILLER))
    at = chance.randrange(3_000 // len(FILLER)) * len(FILLER)
    return f"Page {page}. {text[:at]}FACT-{page}={page * 7}. {text[at:]}"


def facts_in(text):
    return sorted(set(re.findall(r"FACT-\d+=\d+", text)))


def tokens(request):
    """As this server counts them."""
    return len(json.dumps([request["messages"], request.get("tools")], ensure_ascii=False)) // 4


def repeated(requests):
    """The tokens that a cache could serve: each prompt's longest start that an earlier one had."""
    texts = [json.dumps([r.get("tools"), r["messages"]], ensure_ascii=False) for r in requests]
    return (
        sum(
            max((len(os.path.commonprefix([text, other])) for other in texts[:at]), default=0)  # noqa: RUF071
            for at, text in enumerate(texts)
        )
        // 4
    )


def windowed(script, window, words="maximum context length is {window} tokens"):
    """`script` behind a server that refuses a longer prompt."""

    def play(request):
        if tokens(request) > window:
            request.refused = True
            return Error(400, words.format(window=window), "context_length_exceeded")
        if request.role == "summarizer":
            return " ".join(facts_in(request.text)) or "No facts yet."
        return script(request)

    return play


def refused(endpoint):
    return sum(getattr(request, "refused", False) for request in endpoint.requests)
