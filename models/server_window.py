"""Asking vLLM, llama.cpp or Ollama how long a context it serves a model with."""

import os
import re
from collections.abc import Awaitable, Callable
from typing import Any
from urllib.parse import quote, urlsplit

# From a URL, a body to post or None, and seconds, to the JSON reply, or None for an error status.
Fetch = Callable[[str, dict[str, Any] | None, float], Awaitable[Any]]

_SECONDS = 2
_LOADING_SECONDS = 120


def ollamas_default() -> int:
    """The smallest that it picks by itself. With more memory it picks more."""
    return _number(os.environ.get("OLLAMA_CONTEXT_LENGTH")) or 4096


def in_ollamas_cloud(url: str, name: str) -> bool:
    """There a model has its whole window."""
    return name.lower().endswith((":cloud", "-cloud")) or urlsplit(url).hostname == "ollama.com"


class ServerWindow:
    def __init__(self, fetch: Fetch, base_url: str, name: str) -> None:
        self._fetch, self._name, self._base = fetch, name, base_url.rstrip("/")
        self._root = self._base.removesuffix("/v1")
        self.assumed: int | None = None  # Set if the server turns out to be Ollama.

    async def ask(self, provider: str | None) -> int:
        """The window, or 0 if the server does not say."""
        ways = {"vllm": self._vllm, "llamacpp": self._llamacpp, "ollama": self._ollama}
        own = ways.get("llamacpp" if provider == "local" else provider or "")
        for way in [own] if own else ways.values():
            if window := await way():
                return window
        return 0

    async def _vllm(self) -> int:
        listed = _items(await self._fetch(f"{self._base}/models", None, _SECONDS), "data")
        ours = next((entry for entry in listed if entry.get("id") == self._name), {})
        # An adapter has the window of the model that it adapts.
        parent = next((e for e in listed if e.get("id") == ours.get("parent", "")), {})
        return _number(
            ours.get("max_model_len") or ours.get("context_length") or parent.get("max_model_len")
        )

    async def _llamacpp(self) -> int:
        props = await self._get("/props")
        if _at(props, "role") == "router":
            props = await self._get(f"/props?model={quote(self._name, safe='')}")
        return _number(_at(props, "default_generation_settings", "n_ctx"))

    async def _ollama(self) -> int:
        if in_ollamas_cloud(self._base, self._name):
            return _trained(await self._shown())
        running = await self._get("/api/ps")
        if not isinstance(running, dict) or "models" not in running:
            return 0
        self.assumed = ollamas_default()
        if window := self._loaded(running):
            return window
        trained = _trained(shown := await self._shown())
        if _at(shown, "remote_host"):  # A cloud model under a name of the user's.
            self.assumed = 0
            return trained
        self.assumed = min(self.assumed, trained or self.assumed)
        if own := re.search(r"^num_ctx\s+(\d+)", str(_at(shown, "parameters")), re.M):
            return min(int(own[1]), trained or int(own[1]))
        # The window is chosen when the model is loaded, which a request with no prompt does.
        load = {"model": self._name, "stream": False}
        await self._fetch(f"{self._root}/api/generate", load, _LOADING_SECONDS)
        return self._loaded(await self._get("/api/ps"))

    async def _shown(self) -> Any:
        return await self._fetch(f"{self._root}/api/show", {"model": self._name}, _SECONDS)

    def _loaded(self, running: Any) -> int:
        names = self._name.lower(), f"{self._name.lower()}:latest"
        for entry in _items(running, "models"):
            if any(str(entry.get(key)).lower() in names for key in ("name", "model")):
                return _number(entry.get("context_length"))
        return 0

    async def _get(self, path: str) -> Any:
        return await self._fetch(self._root + path, None, _SECONDS)


def _trained(shown: Any) -> int:
    family = _at(shown, "model_info", "general.architecture")
    return _number(_at(shown, "model_info", f"{family}.context_length"))


def _at(value: Any, *keys: str) -> Any:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def _items(value: Any, key: str) -> list[dict[str, Any]]:
    items = _at(value, key)
    return [item for item in items if isinstance(item, dict)] if isinstance(items, list) else []


def _number(value: Any) -> int:
    return int(value) if re.fullmatch(r"[0-9]{3,9}", str(value)) else 0
