"""One session of pydantic-monty, in a worker process. It has no files, network or environment."""

import asyncio
import os
import re
import signal
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import partial
from types import ModuleType
from typing import Any, Self

from mullover.nodes.program.dialect import PRELUDE, aliases
from mullover.parsing.text import LONGEST_SPAN, cut_at

CLOCK = ("datetime.now", "date.today", "time.time")
SLEEP = ("time.sleep", "asyncio.sleep")

_UNWINDINGS = 100
_PAST_A_LIMIT = re.compile("limit exceeded|exceeded its")


def monty() -> ModuleType:
    try:
        import pydantic_monty
    except ImportError as error:
        raise ImportError(
            'The pattern `program` needs its sandbox: pip install "mullover[program]"'
        ) from error
    return pydantic_monty


class Stopped(Exception):
    """A block was stopped from outside. Its code cannot catch this, and the session is lost."""


@dataclass(frozen=True)
class Bounds:
    seconds: float
    megabytes: int
    output: int


@dataclass(frozen=True)
class HostCall:
    """The code waits for a function that it does not define, or for the system."""

    name: str
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    to_system: bool


@dataclass(frozen=True)
class End:
    value: Any = None  # Of the last line, if that is an expression.
    error: str = ""


class Sandbox:
    """Its methods wait for the worker in a thread, so that leaving the block can kill it."""

    def __init__(self) -> None:
        self.blocks: int | None = None  # How many it has run; None if it must be started anew.
        self._thread, self._lock = ThreadPoolExecutor(1, "sandbox"), threading.Lock()
        self._stack = ExitStack()
        self._turn: Future[Any] | None = None
        self._pid: int | None = None
        self._closed = False
        self._waiting: Any = None  # The snapshot of a block that has not ended.
        self._printed: list[str] = []
        self._room = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._closed = True
            if self._turn and not self._turn.done() and self._pid:
                with suppress(ProcessLookupError):
                    os.kill(self._pid, getattr(signal, "SIGKILL", signal.SIGTERM))
        self._thread.shutdown()
        self._stack.close()

    @property
    def printed(self) -> str:
        """By the latest block."""
        text = "".join(self._printed)
        fits = len(text.encode()[: self._bounds.output].decode(errors="ignore"))
        return text[: cut_at(text, fits)[0]]

    async def start(self, functions: Iterable[str], seed: str, bounds: Bounds) -> None:
        """Begin a session with no variables, in place of any other."""
        self._bounds = bounds
        try:
            end = await self._in_thread(partial(self._start, list(functions), seed))
        except Stopped as stop:
            end = End(error=str(stop))
        if isinstance(end, End) and end.error:
            raise RuntimeError(f"The sandbox could not start: {end.error}")

    async def feed(self, code: str) -> HostCall | End:
        return await self._in_thread(partial(self._feed, code))

    async def give(self, value: Any) -> HostCall | End:
        return await self._in_thread(partial(self._waiting.resume, {"return_value": value}))

    async def throw(self, error: BaseException) -> HostCall | End:
        return await self._in_thread(partial(self._waiting.resume, {"exception": error}))

    async def refuse(self) -> HostCall | End:
        """Answer a request for a file, say, or an unknown name, with the error that fits it."""
        return await self._in_thread(self._waiting.resume_auto)

    async def unwind(self) -> None:
        """End a block that still waits, so that another can follow. It gets no more results."""
        for _ in range(_UNWINDINGS):
            if not self._waiting:
                return
            is_call = isinstance(self._waiting, monty().FunctionSnapshot)
            await (self.throw(SystemExit()) if is_call else self.refuse())
        raise Stopped("it went on after final_answer")

    def _start(self, functions: list[str], seed: str) -> Any:
        self._pid = None
        self._stack.close()
        pool = self._stack.enter_context(monty().Monty(min_processes=0, max_processes=1))
        limits = {
            "max_feed_duration_secs": self._bounds.seconds,
            "max_memory": self._bounds.megabytes * 2**20,
            "max_suspensions": 2**31,  # It counts for the session; the host counts for a block.
        }
        policy = {"datetime": "call_host", "sleep": "call_host", "random_start": {"seed": seed}}
        self._session = self._stack.enter_context(pool.checkout(limits=limits, os_policy=policy))
        self._session.feed_run(f"{PRELUDE}\nToolError = RuntimeError")
        self._pid = self._session.worker_pid
        return self._session.feed_start(
            aliases(functions), inputs={n: _stand_in(n) for n in functions}
        )

    def _feed(self, code: str) -> Any:
        self._printed, self._room = [], self._bounds.output
        return self._session.feed_start(code, print_callback=self._print)

    def _print(self, stream: str, text: str) -> None:
        encoded = text.encode()
        self._printed.append(encoded[: max(self._room + LONGEST_SPAN, 0)].decode(errors="ignore"))
        self._room -= len(encoded)
        if self._room < 0:
            raise MemoryError

    async def _in_thread(self, step: Callable[[], Any]) -> HostCall | End:
        with self._lock:
            if self._closed:
                raise asyncio.CancelledError
            self._turn = turn = self._thread.submit(self._advance, step)
        return await asyncio.wrap_future(turn)

    def _advance(self, step: Callable[[], Any]) -> HostCall | End:
        library, self._waiting = monty(), None
        try:
            at = step()
            self._check_output()
            if isinstance(at, library.MontyComplete):
                return End(at.output)
            self._waiting = at
            if isinstance(at, library.NameLookupSnapshot):
                return HostCall("", (), {}, to_system=False)
            return HostCall(at.function_name, at.args, at.kwargs, at.is_os_function)
        except (library.MontyRuntimeError, library.MontySyntaxError) as error:
            self._check_output()
            cause = error.exception()
            if isinstance(cause, TimeoutError | MemoryError) and _PAST_A_LIMIT.search(str(cause)):
                raise self._past(timed_out=isinstance(cause, TimeoutError)) from None
            return End(error=error.display())
        except library.MontyCrashedError as error:
            if error.timed_out:
                raise self._past(timed_out=True) from None
            raise Stopped(f"the sandbox crashed: {error}") from None

    def _check_output(self) -> None:
        if self._room < 0:
            self._room = 0
            raise Stopped(f"it printed more than max_code_output ({self._bounds.output} bytes)")

    def _past(self, timed_out: bool) -> Stopped:
        if timed_out:
            return Stopped(f"it passed its time limit, max_code_seconds ({self._bounds.seconds:g})")
        return Stopped(f"it passed its memory limit, max_code_memory ({self._bounds.megabytes} MB)")


def _stand_in(name: str) -> Callable[[], None]:
    """The sandbox knows a host's function by its name alone."""

    def function() -> None: ...

    function.__name__ = function.__qualname__ = name
    return function
