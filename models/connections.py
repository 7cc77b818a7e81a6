"""The async side of a client: connections for each event loop, kept cheap under load."""

import asyncio
import threading
from collections.abc import AsyncGenerator
from functools import cache
from typing import Any

import httpx2
import openai

# A pool looks at all its connections twice for each request, so many small ones beat a large one.
_POOL_SIZE = 8
_ssl_context = cache(httpx2.create_ssl_context)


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
            loop = asyncio.get_running_loop()
        except RuntimeError:
            return getattr(self._template, name)
        with self._lock:
            if loop not in self._loops:
                self._loops = {k: v for k, v in self._loops.items() if not k.is_closed()}
                self._loops[loop] = _Pools(self._template)
            pools = self._loops[loop]
        return getattr(pools if name == "post" else pools.clients[0], name)


class _Pools:
    """One event loop's clients, each with a pool of connections."""

    def __init__(self, template: openai.AsyncOpenAI) -> None:
        self._template = template
        self.clients: list[openai.AsyncOpenAI] = []
        self._free: list[
            openai.AsyncOpenAI
        ] = []  # A client, once for each request it has room for.
        self._add()
        self._closer = self._close_with_loop()
        self._started = asyncio.ensure_future(anext(self._closer))

    async def post(self, path: str, **options: Any) -> Any:
        if not self._free:
            self._add()
        client = self._free.pop()
        try:
            return await client.post(path, **options)
        finally:
            self._free.append(client)

    def _add(self) -> None:
        pool = openai.DefaultAsyncHttpxClient(verify=_ssl_context())
        self.clients.append(self._template.with_options(http_client=pool))
        self._free += self.clients[-1:] * _POOL_SIZE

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
