"""Wikipedia `search` and `lookup`, as in ReAct (Yao et al., 2022).

The paper's environment remembers the open page and the place in it. These tools are shared by
concurrent runs and outlive processes, so they work both out from the run's own messages.
"""

import re
from collections.abc import Callable
from typing import Any

from langgraph.prebuilt import ToolRuntime

from mullover.tools.functions import look_up
from mullover.tools.history import EarlierCall, earlier_calls
from mullover.tools.mediawiki import Article, NoArticle, Wiki
from mullover.tools.service import TIMEOUT, configured

_SENTENCES = 5
_NOT_FOUND = "Could not find"
_RESULT = "(Result "
# LangChain hides and injects only a bare ToolRuntime annotation, not an optional one.
_NO_RUNTIME: Any = None


def wikipedia(
    language: str | None = None, *, base_url: str | None = None, timeout: float = TIMEOUT
) -> list[Callable[..., str]]:
    """Make the tools `search` and `lookup`.

    Args:
        language: A code such as `de`, `zh` or `zh-tw`. Default: MULLOVER_WIKIPEDIA_LANGUAGE,
            else Chinese, Japanese or Korean for a title in that script, else English.
        base_url: The site or its `api.php`; may hold `{language}`. Default: MULLOVER_WIKIPEDIA_URL.
        timeout: Seconds for one request.
    """
    wiki = Wiki(
        configured(base_url, "MULLOVER_WIKIPEDIA_URL", "https://{language}.wikipedia.org"),
        configured(language, "MULLOVER_WIKIPEDIA_LANGUAGE").lower(),
        timeout,
    )

    def search(query: str) -> str:
        """Read the start of the Wikipedia page about a name or topic, or get similar titles."""
        if not (title := query.strip()):
            raise ValueError("Give a name or topic to search for.")
        page = wiki.find(title)
        if isinstance(page, NoArticle):
            return _not_found(title, page)
        return _other_title(title, page) + " ".join(page.sentences[:_SENTENCES])

    def lookup(
        keyword: str, title: str | None = None, runtime: ToolRuntime[Any, Any] = _NO_RUNTIME
    ) -> str:
        """Get the next sentence with a keyword from the last searched Wikipedia page, or title."""
        if not (wanted := _fold(keyword)):
            raise ValueError("Give a keyword to look up.")
        calls = earlier_calls(runtime)
        title, seen = _place([*calls, EarlierCall("lookup", {"keyword": keyword, "title": title})])
        if not title:
            raise ValueError("No page is open. Search for one first, or give its title.")
        page = wiki.find(title)
        if isinstance(page, NoArticle):
            return _not_found(title, page)
        matches = [sentence for sentence in page.sentences if wanted in sentence.casefold()]
        if not matches:
            return f"No sentence of [{page.title}] holds [{keyword}]."
        # A plan's step cannot come back for the next sentence, so it gets several at once.
        shown = matches[seen : seen + (1 if calls else _SENTENCES)]
        lines = (f"{_RESULT}{n}/{len(matches)}) {text}" for n, text in enumerate(shown, seen + 1))
        return _other_title(title, page) + ("\n".join(lines) or "No more results.")

    return [look_up(search), look_up(lookup)]


def _place(calls: list[EarlierCall]) -> tuple[str, int]:
    """The page that the last call looks in, and how many of its matches were shown before."""
    title = keyword = ""
    seen = shown = 0
    for call in calls:
        if (call.result or "").startswith(_NOT_FOUND):
            continue
        if call.name == "search":
            title, keyword = str(call.args.get("query", "")).strip(), ""
        elif call.name == "lookup":
            page = str(call.args.get("title") or "").strip() or title
            word = _fold(str(call.args.get("keyword", "")))
            seen = seen + shown if (_fold(page), word) == (_fold(title), keyword) else 0
            shown = 1 if call.result is None else call.result.count(_RESULT)
            title, keyword = page, word
    return title, seen


def _fold(text: str) -> str:
    return " ".join(text.casefold().split())


def _other_title(title: str, page: Article) -> str:
    """A line that names the page, if it is not the one asked for and its text would not tell."""
    used = _fold(page.title)
    told = used in _fold(page.sentences[0]) and not re.search("[#:&%]", title)
    if told or used == _fold(title.replace("_", " ")):
        return ""
    similar = f" Similar: {list(page.similar)}." if page.similar else ""
    return f"This is the page [{page.title}], not [{title}].{similar}\n"


def _not_found(title: str, miss: NoArticle) -> str:
    problem = f"one page for [{title}]: it has several meanings" if miss.ambiguous else f"[{title}]"
    similar = f"Similar: {miss.similar}." if miss.similar else "No title is similar."
    return f"{_NOT_FOUND} {problem}. {similar}"
