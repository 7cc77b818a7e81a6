"""The embedded model: a GGUF file, served by llama.cpp inside this process."""

import atexit
import importlib.util
import os
import re
import secrets
import sys
import threading
from pathlib import Path
from typing import Any

from filelock import FileLock
from platformdirs import user_cache_path

from mullover.models.errors import ModelError

DEFAULT = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
_CONTEXT = 8192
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
            _servers[name] = _start(_gguf_file(name))
        server, key = _servers[name]
    return f"{server.listening_address}/v1", key


def serves(url: str) -> bool:
    """Whether `url` is the base URL of a model in this process."""
    servers = list(_servers.values())
    return any(url.rstrip("/") == f"{server.listening_address}/v1" for server, _ in servers)


def _start(path: Path) -> tuple[Any, str]:
    import xllamacpp

    with path.open("rb") as file:
        if file.read(4) != b"GGUF":
            raise ModelError(f"{path} is not a GGUF file.")
    params = xllamacpp.CommonParams()
    params.model.path = str(path)
    params.n_ctx = _CONTEXT
    params.cache_ram_mib = 2048  # Keeps each role's prompt, so that a change of role is cheap.
    # On a CPU, flash attention halves the speed of writing after a prompt of 1,000 tokens.
    params.flash_attn_type = xllamacpp.llama_flash_attn_type.LLAMA_FLASH_ATTN_TYPE_DISABLED
    params.verbosity = 0
    params.ui = False
    # The server allows any origin, so a web page could reach it if it had no key.
    key = secrets.token_urlsafe()
    params.hostnames, params.api_keys = ["127.0.0.1"], [key]
    try:
        return xllamacpp.Server(params), key
    except RuntimeError as error:
        raise ModelError(f"llama.cpp could not load {path}: {error}") from error


def _gguf_file(name: str) -> Path:
    """`name` is a file, a hub repository, or `owner/repository/file.gguf`."""
    if (path := Path(name).expanduser()).is_file():
        return path
    if not (match := re.fullmatch(r"(\w[\w.-]*/[\w.-]+?)(?<!\.gguf)(?:/(.+\.gguf))?", name)):
        raise ModelError(f"local:{name} is neither a file nor a model hub repository.")
    cache = Path(os.environ.get("MULLOVER_CACHE") or user_cache_path("mullover"))
    target = cache / f"{name.replace('/', '--').removesuffix('.gguf')}.gguf"
    try:
        cache.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{target}.lock"):
            if not target.exists():
                _fetch(match[1], match[2], target)
    except ModelError:
        raise
    except Exception as error:
        raise ModelError(f"Could not fetch {name}: {error}. Try again, or {_BETTER}.") from error
    return target


def _fetch(repository: str, file: str | None, target: Path) -> None:
    """Make `target` appear whole or not at all. The hub client resumes its own downloads."""
    from huggingface_hub import hf_hub_download, list_repo_files, snapshot_download

    from mullover.models.convert import check_convertible, convert

    partial = target.with_suffix(".partial")
    partial.unlink(missing_ok=True)
    files = [file] if file else [f for f in list_repo_files(repository) if f.endswith(".gguf")]
    if files:
        source = Path(hf_hub_download(repository, _best_file(repository, files))).resolve()
        try:
            partial.hardlink_to(source)
        except OSError:  # Another file system.
            partial.symlink_to(source)
    else:
        check_convertible(Path(hf_hub_download(repository, "config.json")))
        wanted = ["model*.safetensors", "config.json", "tokenizer.json", "tokenizer_config.json"]
        convert(Path(snapshot_download(repository, allow_patterns=wanted)), partial)
    with partial.open("rb") as written:
        os.fsync(written.fileno())
    partial.replace(target)


def _best_file(repository: str, files: list[str]) -> str:
    whole = sorted(f for f in files if "-of-" not in f and "mmproj" not in f)
    if not whole:
        raise ModelError(f"{repository} has only split GGUF files: download them, and name one.")
    return min(whole, key=lambda f: ("q4_k_m" not in f.lower(), "q8_0" not in f.lower()))
