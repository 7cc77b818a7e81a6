"""A client's connections. Each event loop has its own, kept cheap under load."""

import asyncio
import threading
from collections.abc import AsyncGenerator, Iterator
from contextlib import contextmanager
from functools import cache, lru_cache
from typing import Any

import httpx2
import openai

# A pool looks at all its connections twice for each request, so many small ones beat a large one.
_POOL_SIZE = 8
_ssl_context = cache(httpx2.create_ssl_context)
_Client = tuple[openai.AsyncOpenAI, httpx2.AsyncClient]  # With its pool of connections.


@lru_cache(32)
def sync_client(server: str) -> httpx2.Client:
    """One for each server, since a service may load its model anew for each request."""
    return openai.DefaultHttpxClient(verify=_ssl_context())


class PerLoop:
    """An AsyncOpenAI for each event loop: a connection cannot outlive the loop that opened it."""

    def __init__(self, template: openai.AsyncOpenAI) -> None:
        self._template = template
        self._loops: dict[asyncio.AbstractEventLoop, _Pools] = {}
        self._lock = threading.Lock()

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        try:
            asyncio.get_running_loop()
        except RuntimeError:
            return getattr(self._template, name)
        return getattr(self._pools().clients[0], name)

    async def post(self, path: str, **options: Any) -> Any:
        with self.lend() as (client, _):
            return await client.post(path, **options)

    @contextmanager
    def lend(self) -> Iterator[_Client]:
        """A client that has room for one more request."""
        if not (pools := self._pools()).free:
            pools.add()
        client = pools.free.pop()
        try:
            yield client
        finally:
            pools.free.append(client)

    def _pools(self) -> "_Pools":
        loop = asyncio.get_running_loop()
        with self._lock:
            if loop not in self._loops:
                self._loops = {k: v for k, v in self._loops.items() if not k.is_closed()}
                self._loops[loop] = _Pools(self._template)
            return self._loops[loop]


class _Pools:
    """One event loop's clients."""

    def __init__(self, template: openai.AsyncOpenAI) -> None:
        self._template = template
        self.clients: list[openai.AsyncOpenAI] = []
        self.free: list[_Client] = []  # Each once for every request that it has room for.
        self.add()
        self._closer = self._close_with_loop()
        self._started = asyncio.ensure_future(anext(self._closer))

    def add(self) -> None:
        pool = openai.DefaultAsyncHttpxClient(verify=_ssl_context())
        self.clients.append(client := self._template.with_options(http_client=pool))
        self.free += [(client, pool)] * _POOL_SIZE

    async def _close_with_loop(self) -> AsyncGenerator[None]:
        # A loop has no shutdown hook, but asyncio.run closes the generators that it has started.
        try:
            yield
        finally:
            for client in self.clients:
                await client.close()


class Completions:
    """`root.chat.completions`, looked up at each use."""

    def __init__(self, root: Any) -> None:
        self._root = root

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._root.chat.completions, name)
