"""Web search, through SearXNG or Tavily."""

import re
from collections.abc import Callable
from functools import partial
from typing import Any

from pydantic import BaseModel

from mullover.tools.functions import look_up
from mullover.tools.service import TIMEOUT, Service, configured

_RESULTS = 5
_SNIPPET = 500
_SEARXNG_HINTS = {403: "Add json to search.formats in its settings.yml."}
_TAVILY_HINTS = {401: "Check TAVILY_API_KEY."} | dict.fromkeys((432, 433), "Check your plan.")


class _Hit(BaseModel):
    title: str | None = None
    url: str | None = None
    content: str | None = None


class _Reply(BaseModel):
    results: list[_Hit]
    unresponsive_engines: list[Any] = []


def web_search(
    *,
    searxng_url: str | None = None,
    tavily_key: str | None = None,
    tavily_url: str | None = None,
    timeout: float = TIMEOUT,
) -> Callable[[str], str]:
    """Make the tool `web_search`. Raises ValueError if it has neither service to ask.

    Args:
        searxng_url: A SearXNG server. Default: MULLOVER_SEARXNG_URL, unless `tavily_key` is given.
        tavily_key: Used when there is no SearXNG server. Default: TAVILY_API_KEY.
        tavily_url: Where that key is sent. Default: MULLOVER_TAVILY_URL, else Tavily's own API.
        timeout: Seconds for one request.
    """
    if url := searxng_url if tavily_key else configured(searxng_url, "MULLOVER_SEARXNG_URL"):
        ask = partial(_searxng, Service("SearXNG", url, timeout, hints=_SEARXNG_HINTS))
    elif key := configured(tavily_key, "TAVILY_API_KEY"):
        url = configured(tavily_url, "MULLOVER_TAVILY_URL", "https://api.tavily.com")
        ask = partial(_tavily, Service("Tavily", url, timeout, key, _TAVILY_HINTS))
    else:
        raise ValueError("Web search needs a service: set MULLOVER_SEARXNG_URL or TAVILY_API_KEY.")

    def web_search(query: str) -> str:
        """Search the web, and get the top pages with a short extract of each."""
        if not query.strip():
            raise ValueError("Give some words to search for.")
        entries = (
            f"{n}. {_line(hit.title)} ({_line(hit.url)})\n{_line(hit.content)}".rstrip()
            for n, hit in enumerate(ask(query)[:_RESULTS], 1)
        )
        return "\n".join(entries) or f"No results for [{query}]."

    return look_up(web_search)


def _searxng(service: Service, query: str) -> list[_Hit]:
    # "!!" asks SearXNG for a redirect to another site in place of results.
    words = re.sub(r"(?<!\S)!!+", "", query)
    reply = service.get("/search", _Reply, {"q": words, "format": "json"})
    if not reply.results and reply.unresponsive_engines:
        raise service.error(
            "has no results while engines are down", str(reply.unresponsive_engines)
        )
    return reply.results


def _tavily(service: Service, query: str) -> list[_Hit]:
    body = {"query": query, "max_results": _RESULTS, "search_depth": "basic"}
    return service.post("/search", _Reply, body).results


def _line(text: str | None) -> str:
    line = " ".join((text or "").split())
    return line if len(line) <= _SNIPPET else line[:_SNIPPET] + "…"
