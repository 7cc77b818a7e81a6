"""A client for the two MediaWiki queries that the Wikipedia tools need."""

import re
from dataclasses import dataclass, replace
from typing import Any

from pydantic import BaseModel

from mullover.tools.languages import guess_language, sentences
from mullover.tools.service import Service

_CHINESE_VARIANT = re.compile("zh-(?:cn|tw|hk|mo|sg|my|hans|hant)")
_HEADING = re.compile(r"^==.*==$", re.MULTILINE)
_HINTS = dict.fromkeys((403, 429), "Set MULLOVER_CONTACT to your email address or URL.")


class _Page(BaseModel):
    title: str = ""
    extract: str = ""
    pageprops: dict[str, Any] = {}


class _Query(BaseModel):
    pages: list[_Page] = []
    search: list[_Page] = []


class _Error(BaseModel):
    info: str = ""


class _Reply(BaseModel):
    query: _Query | None = None
    error: _Error | None = None


@dataclass(frozen=True)
class Article:
    title: str
    sentences: list[str]
    similar: tuple[str, ...] = ()  # Other pages that may have been meant.


@dataclass(frozen=True)
class NoArticle:
    similar: list[str]
    ambiguous: bool


@dataclass(frozen=True)
class Wiki:
    """Wikipedia in `language`, or if that is empty, in the language of each title."""

    base_url: str
    language: str
    timeout: float

    def __post_init__(self) -> None:
        # The code becomes part of a host name.
        if not re.fullmatch("[a-z]{2,12}(-[a-z]{1,12}){0,2}|", self.language):
            raise ValueError(f"{self.language!r} is not a Wikipedia language code, such as zh.")
        self._service(self.language or "en")  # A bad URL fails now, and not during a run.

    def find(self, title: str) -> Article | NoArticle:
        language = self.language or guess_language(title)
        page = self._page(language, title)
        article = _article(page)
        if article and "#" not in title:  # MediaWiki drops a # and all that follows it.
            return article
        hits = self._query(language, list="search", srsearch=title, srlimit=6).search
        similar = [hit.title for hit in hits if hit.title != page.title]
        if article:
            return replace(article, similar=tuple(similar[:5]))
        ambiguous = "disambiguation" in page.pageprops
        # Titles are case-sensitive, and models are not.
        twin = next((other for other in similar if other.casefold() == title.casefold()), None)
        if twin and not ambiguous and (article := _article(self._page(language, twin))):
            return article
        return NoArticle(similar[:5], ambiguous)

    def _page(self, language: str, title: str) -> _Page:
        if "|" in title:  # The API would read it as several titles.
            return _Page()
        pages = self._query(
            language,
            titles=title,
            prop="extracts|pageprops",
            ppprop="disambiguation",
            explaintext=1,
            redirects=1,
            converttitles=1,
        ).pages
        return pages[0] if pages else _Page()

    def _query(self, language: str, **params: str | int) -> _Query:
        if language == "zh":
            params["variant"] = "zh-cn"
        elif _CHINESE_VARIANT.fullmatch(language):
            params["variant"], language = language, "zh"
        service = self._service(language)
        path = "" if self.base_url.endswith("api.php") else "/w/api.php"
        params |= {"action": "query", "format": "json", "formatversion": 2}
        reply = service.get(path, _Reply, params)
        if reply.error or reply.query is None:
            raise service.error("gave no result", reply.error.info if reply.error else "")
        return reply.query

    def _service(self, language: str) -> Service:
        url = self.base_url.replace("{language}", language)
        return Service("Wikipedia", url, self.timeout, hints=_HINTS)


def _article(page: _Page) -> Article | None:
    text = sentences(_HEADING.sub("", page.extract))
    return Article(page.title, text) if text and "disambiguation" not in page.pageprops else None
