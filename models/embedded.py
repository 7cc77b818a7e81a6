"""The embedded model: a GGUF file, served by llama.cpp inside this process."""

import atexit
import importlib.util
import os
import secrets
import sys
import threading
from pathlib import Path
from typing import Any

from mullover.models import saved_prompts
from mullover.models.errors import ModelError
from mullover.models.hub import gguf_file
from mullover.models.shared_prompts import REPLY, SLOTS

DEFAULT = "HuggingFaceTB/SmolLM3-3B"
_CONTEXT = 8192
_SPINS = "1000"
_BETTER = "set DEEPSEEK_API_KEY, DASHSCOPE_API_KEY or OPENAI_API_KEY, or MULLOVER_MODEL=ollama:NAME"

_servers: dict[str, tuple[Any, str]] = {}
_lock = threading.Lock()
atexit.register(_servers.clear)


def serve(name: str) -> tuple[str, str]:
    """Start the model once a process; return its base URL and key."""
    if not importlib.util.find_spec("xllamacpp"):
        raise ModelError(
            "The embedded model is not installed. Either install mullover's extra `local` "
            f'(in a checkout: pip install ".[local]"), or {_BETTER}.'
        )
    with _lock:
        if name not in _servers:
            if name == DEFAULT:
                note = f"Using {name}, a small model that often errs. For a better one, {_BETTER}."
                print(note, file=sys.stderr)
            _servers[name] = server, key = _start(path := gguf_file(name, _BETTER))
            saved_prompts.restore(server.listening_address, key, path)
        server, key = _servers[name]
    return f"{server.listening_address}/v1", key


def serves(url: str) -> bool:
    """Whether `url` is the base URL of a model in this process."""
    servers = list(_servers.values())
    return any(url.rstrip("/") == f"{server.listening_address}/v1" for server, _ in servers)


def _start(path: Path) -> tuple[Any, str]:
    # OpenMP reads this once, as it loads. By default its threads spin for milliseconds, and on a
    # busy machine they do so while the thread that they wait for has no core.
    if not os.environ.keys() & {"GOMP_SPINCOUNT", "OMP_WAIT_POLICY"}:
        os.environ["GOMP_SPINCOUNT"] = _SPINS
    import xllamacpp

    with path.open("rb") as file:
        if file.read(4) != b"GGUF":
            raise ModelError(f"{path} is not a GGUF file.")
    params = xllamacpp.CommonParams()
    params.model.path = str(path)
    params.n_parallel, params.kv_unified, params.kv_unified_per_slot = SLOTS, True, _CONTEXT
    params.n_ctx = _CONTEXT + (SLOTS - 1) * REPLY
    params.cache_ram_mib = 2048  # Keeps each role's prompt, so that a change of role is cheap.
    # On a CPU, flash attention halves the speed of writing after a prompt of 1,000 tokens.
    params.flash_attn_type = xllamacpp.llama_flash_attn_type.LLAMA_FLASH_ATTN_TYPE_DISABLED
    # N-gram speculation stays off: on two cores, checking its drafts costs more than they save.
    params.verbosity = 0
    params.slot_save_path = f"{saved_prompts.folder()}{os.sep}" if saved_prompts.is_on() else ""
    params.ui = False
    # The server allows any origin, so a web page could reach it if it had no key.
    key = secrets.token_urlsafe()
    params.hostnames, params.api_keys = ["127.0.0.1"], [key]
    try:
        return xllamacpp.Server(params), key
    except RuntimeError as error:
        raise ModelError(f"llama.cpp could not load {path}: {error}") from error
