"""CPython as a WebAssembly component, built once and kept in the cache.

`python -m mullover.nodes.program.build` builds it ahead of the first run.
"""

import hashlib
import os
import platform
import shutil
import subprocess
import sys
from functools import cache
from importlib.metadata import version
from importlib.resources import files
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from filelock import FileLock, Timeout
from platformdirs import user_cache_path

if TYPE_CHECKING:
    from wasmtime import Engine
    from wasmtime.component import Component

WASM_STACK = 2**24

_GUEST = Path(__file__).with_name("guest")
_PACKAGES = ("wasmtime", "componentize_py", "tzdata")
_PROGRESS = "mullover: "


class NotBuilt(RuntimeError):
    """The cache has no build, or one that is damaged or for another processor."""


def is_installed() -> bool:
    return all(map(find_spec, _PACKAGES))


def check_installed() -> None:
    if not is_installed():
        raise ImportError(
            'The pattern `program` needs its sandbox: pip install "mullover[program]"'
        )


def load() -> "tuple[Engine, Component]":
    """With an engine of its own, since a whole engine is interrupted at once."""
    check_installed()
    from wasmtime import WasmtimeError
    from wasmtime.component import Component

    engine = _engine(compiles=False)
    try:
        return engine, Component.deserialize_file(engine, str(_target()))
    except WasmtimeError as error:
        raise NotBuilt(f"The sandbox in {_target()} cannot be loaded: {error}") from None


def build() -> None:
    """In another process, which takes the compiler's threads and memory with it when it ends."""
    command, said = [sys.executable, "-P", __file__], []
    with subprocess.Popen(
        command, stdin=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True, errors="replace"
    ) as process:
        for line in process.stderr or ():
            if line.startswith(_PROGRESS):
                print(line, end="", file=sys.stderr, flush=True)
            else:
                said.append(line)
    if process.returncode:
        raise RuntimeError(
            f"The sandbox could not be built in {_target().parent}, which MULLOVER_CACHE sets "
            f"(exit status {process.returncode}):\n{''.join(said)[-3000:]}"
        )


def _target() -> Path:
    folder = Path(os.environ.get("MULLOVER_CACHE") or user_cache_path("mullover"))
    return folder.absolute() / f"sandbox-{_key()}.cwasm"


@cache
def _key() -> str:
    sources = [path.read_text("utf-8") for path in sorted(_GUEST.glob("*.*")) if path.is_file()]
    parts = [*map(version, _PACKAGES), sys.platform, platform.machine(), *sources]
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


def _engine(compiles: bool) -> "Engine":
    from wasmtime import Config, Engine, _bindings

    config = Config()
    config.epoch_interruption = True
    config.max_wasm_stack = WASM_STACK
    # It must be as large, though nothing here is async, and `Config` has no setter for it.
    _bindings.wasmtime_config_async_stack_size_set(config.ptr(), WASM_STACK)
    # Neither a pool of threads nor Mach ports outlive a fork.
    config.parallel_compilation = compiles
    config.macos_use_mach_ports = False
    return Engine(config)


def _say(text: str) -> None:
    print(_PROGRESS + text, file=sys.stderr, flush=True)


def _main() -> None:
    (target := _target()).parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(target.with_suffix(".lock"))
    try:
        lock.acquire(timeout=0)
    except Timeout:
        _say("waiting for another process to build the Python sandbox")
        lock.acquire()
    try:
        load()
    except NotBuilt:
        scratch = target.with_suffix(".partial")
        shutil.rmtree(scratch, ignore_errors=True)  # Of a build that was killed.
        _compile(_componentize(scratch)).replace(target)
        shutil.rmtree(scratch)
        _say(f"the sandbox is ready, in {target}")
    finally:
        lock.release()


def _componentize(scratch: Path) -> Path:
    import componentize_py

    _say("building the Python sandbox, which is done once and takes about a minute (step 1 of 2)")
    app, wasm = scratch / "lib" / "site-packages", scratch / "sandbox.wasm"
    shutil.copytree(_GUEST, app / "_sandbox", ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copytree(str(files("tzdata")), app / "_sandbox" / "tzdata")
    (app / "_app.py").write_text("from _sandbox.blocks import WitWorld")
    os.environ["VIRTUAL_ENV"] = str(scratch)  # Or it would read the host's packages.
    wit = _GUEST / "world.wit"
    sys.argv[1:] = map(str, ["-q", "-d", wit, "componentize", "_app", "-p", app, "-o", wasm])
    componentize_py.script()
    return wasm


def _compile(wasm: Path) -> Path:
    from wasmtime.component import Component

    _say("compiling the sandbox for this machine (step 2 of 2)")
    with (compiled := wasm.with_suffix(".cwasm")).open("wb") as file:
        file.write(Component.from_file(_engine(compiles=True), wasm).serialize())
        file.flush()
        os.fsync(file.fileno())
    return compiled


if __name__ == "__main__":
    _main()
