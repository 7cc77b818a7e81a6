"""One instance of the component. Its methods block, and belong to one thread.

It is linked to none of wasmtime's WASI. The few functions that CPython needs are defined here,
and any other, such as for a socket or a file, stops the code.
"""

import json
import random
import re
from collections.abc import Callable
from functools import partial
from types import SimpleNamespace
from typing import Any

from mullover.nodes.program.build import load

_OWN_MEMORY = 32  # Megabytes of the interpreter itself, with the sources of its library.
_MOST_RANDOM = 2**16  # Bytes at once.
_TICK = SimpleNamespace(seconds=0, nanoseconds=1)
_SYSTEM = re.compile(r"wasi:(\w+)/")

TOO_DEEP = "its calls or values are nested too deeply (the limit on recursion)"


class Stopped(Exception):
    """A block was stopped from outside. Its code cannot catch this, and the session is lost."""


class Interpreter:
    """`ask` answers the code's requests, and `write` takes its output. Both may raise Stopped."""

    def __init__(
        self, seed: str, megabytes: int, ask: Callable[[Any], Any], write: Callable[[str], None]
    ) -> None:
        self._engine, self._component = load()
        self._random, self._megabytes = random.Random(f"urandom {seed}"), megabytes
        self._ask, self._write = ask, write
        self._stop: Exception | None = None
        self._latest = 0.0  # Of the monotonic clock.

    def open(self) -> None:
        from wasmtime import Store

        self._store = Store(self._engine)
        self._store.set_epoch_deadline(1)
        self._store.set_limits(memory_size=(_OWN_MEMORY + self._megabytes) * 2**20)
        with self._linker() as linker:
            instance = linker.instantiate(self._store, self._component)
        self._run: Any = instance.get_func(self._store, "run")

    def close(self) -> None:
        self._store.close()
        self._component.close()

    def interrupt(self) -> None:
        """From any thread."""
        self._engine.increment_epoch()

    def run(self, **request: Any) -> str:
        """The text of the code's error, if any."""
        from wasmtime import WasmtimeError

        try:
            return str(_read(self._run(self._store, json.dumps(request))))
        except WasmtimeError as error:
            raise self._stop or Stopped(self._why(str(error))) from None

    def _linker(self) -> Any:
        from wasmtime.component import Linker

        linker = Linker(self._engine)
        linker.define_unknown_imports_as_traps(self._component)
        linker.allow_shadowing = True
        own: dict[str, Callable[..., Any]] = {
            "call": self._call,
            "write": self._write,
            "out-of-memory": self._out_of_memory,
        }
        system: dict[str, dict[str, Callable[..., Any]]] = {
            "wasi:cli/environment": {"get-environment": list, "get-arguments": list},
            "wasi:filesystem/preopens": {"get-directories": list},
            "wasi:clocks/wall-clock": {"now": self._wall_clock, "resolution": lambda: _TICK},
            "wasi:clocks/monotonic-clock": {"now": self._monotonic_clock, "resolution": lambda: 1},
            "wasi:random/random": {"get-random-bytes": self._random_bytes},
        }
        with linker.root() as root:
            for name, function in own.items():
                root.add_func(name, partial(self._guarded, function))
            for interface in self._component.type.imports(self._engine):
                if functions := system.get(interface.partition("@")[0]):
                    with root.add_instance(interface) as instance:
                        for name, function in functions.items():
                            instance.add_func(name, partial(self._guarded, function))
        return linker

    def _guarded(self, function: Callable[..., Any], store: object, *args: Any) -> Any:
        """wasmtime would keep any other error in a global, where another session could get it."""
        from wasmtime import WasmtimeError

        try:
            return function(*args)
        except Exception as error:
            self._stop = error
            raise WasmtimeError("stopped") from None

    def _call(self, request: str) -> str:
        return json.dumps(self._ask(_read(request)), ensure_ascii=False)

    def _out_of_memory(self) -> None:
        raise Stopped(f"it passed its memory limit, max_code_memory ({self._megabytes} MB)")

    def _wall_clock(self) -> SimpleNamespace:
        seconds, nanoseconds = divmod(int(self._ask(["clock"])["value"] * 1e9), 10**9)
        return SimpleNamespace(seconds=seconds, nanoseconds=nanoseconds)

    def _monotonic_clock(self) -> int:
        self._latest = max(self._latest, self._ask(["clock"])["value"])
        return int(self._latest * 1e9)

    def _random_bytes(self, count: int) -> bytes:
        if count > _MOST_RANDOM:
            raise Stopped(f"it asked for more than {_MOST_RANDOM} random bytes at once")
        return self._random.randbytes(count)

    def _why(self, trap: str) -> str:
        cause = trap.rpartition("Caused by:")[2].strip()
        if wanted := _SYSTEM.search(cause):
            what = "the network" if wanted[1] == "sockets" else f"the system ({wanted[1]})"
            return f"it tried to use {what}, which is closed here. Get the data from the tools"
        if "stack exhausted" in cause or "out of bounds memory" in cause:
            return TOO_DEEP
        return (
            f"the sandbox crashed, as it may when max_code_memory ({self._megabytes} MB) is used "
            f"up: {cause[-200:]}"
        )


def _read(message: str) -> Any:
    try:
        return json.loads(message)
    except (ValueError, RecursionError):
        raise Stopped("it sent the host a message that cannot be read") from None
