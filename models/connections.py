"""The async side of a client: connections for each event loop, kept cheap under load."""

import asyncio
import threading
from collections.abc import AsyncGenerator
from typing import Any

import httpx2
import openai
from langchain_openai.chat_models.base import global_ssl_context

# A pool looks at all its connections twice for each request, so many small ones beat a large one.
_POOL_SIZE = 8


class PerLoop:
    """An AsyncOpenAI for each event loop: a connection cannot outlive the loop that opened it."""

    def __init__(self, template: openai.AsyncOpenAI) -> None:
        self._template = template
        self._loops: dict[asyncio.AbstractEventLoop, _Pools] = {}
        self._lock = threading.Lock()
        self._first: httpx2.Request | None = None

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(
            self._pools().client if asyncio._get_running_loop() else self._template, name
        )

    async def complete(self, post: dict[str, Any]) -> object:
        """Post a chat completion. The SDK builds the first request, and the rest are copies of it
        with another body, which saves a tenth of a call. So the key must be a fixed one."""
        pools = self._pools()
        if (first := self._first) is None:
            raw: dict[str, Any] = post | {"cast_to": httpx2.Response}
            response: httpx2.Response = await pools.client.post("/chat/completions", **raw)
            self._first = (response.history or [response])[0].request
            return response.json()
        headers = first.headers.copy()
        del headers["content-length"]
        request = httpx2.Request(
            "POST", first.url, headers=headers, content=post["content"], extensions=first.extensions
        )
        try:
            response = await pools.send(request)
        except httpx2.TimeoutException as error:
            raise openai.APITimeoutError(request) from error
        except httpx2.RequestError as error:
            raise openai.APIConnectionError(request=request) from error
        if not response.is_success:
            raise pools.client._make_status_error_from_response(response)
        return response.json()

    def _pools(self) -> "_Pools":
        loop = asyncio.get_running_loop()
        with self._lock:
            if loop not in self._loops:
                self._loops = {k: v for k, v in self._loops.items() if not k.is_closed()}
                self._loops[loop] = _Pools(self._template)
            return self._loops[loop]


class _Pools:
    """One event loop's connections."""

    def __init__(self, template: openai.AsyncOpenAI) -> None:
        self._under_way: dict[httpx2.AsyncClient, int] = {}
        self.client = template.with_options(http_client=self._add())
        self._closer = self._close_with_loop()
        self._started = asyncio.ensure_future(anext(self._closer))

    async def send(self, request: httpx2.Request) -> httpx2.Response:
        free = (pool for pool, count in self._under_way.items() if count < _POOL_SIZE)
        pool = next(free, None) or self._add()
        self._under_way[pool] += 1
        try:
            return await pool.send(request)
        finally:
            self._under_way[pool] -= 1

    def _add(self) -> httpx2.AsyncClient:
        pool = openai.DefaultAsyncHttpxClient(verify=global_ssl_context)
        self._under_way[pool] = 0
        return pool

    async def _close_with_loop(self) -> AsyncGenerator[None]:
        # A loop has no shutdown hook, but asyncio.run closes the generators that it has started.
        try:
            yield
        finally:
            for pool in self._under_way:
                await pool.aclose()


class Completions:
    """`root.chat.completions`, looked up at each use."""

    def __init__(self, root: Any) -> None:
        self._root = root

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._root.chat.completions, name)
