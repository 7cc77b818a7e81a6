"""One session of CPython on WebAssembly, in a thread, within limits on time and output."""

import asyncio
import os
import threading
import time
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from dataclasses import dataclass
from functools import partial
from queue import SimpleQueue
from typing import Any, Self

from mullover.nodes.program.build import WASM_STACK
from mullover.nodes.program.interpreter import Interpreter, Stopped
from mullover.parsing.text import LONGEST_SPAN, cut_at

_UNWINDINGS = 100
_TO_START = 60.0  # Seconds, which only a fault could use up.
_HOST_STACK = 2**23

_sizing = threading.Lock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_sizing.acquire, after_in_parent=_sizing.release, after_in_child=_sizing.release
    )


@dataclass(frozen=True)
class Bounds:
    seconds: float
    megabytes: int
    output: int


@dataclass(frozen=True)
class HostCall:
    name: str
    args: list[Any]
    kwargs: dict[str, Any]


@dataclass(frozen=True)
class Clock:
    """The code asks what the time is, after sleeping."""

    sleep: float = 0


@dataclass(frozen=True)
class End:
    error: str = ""


Event = HostCall | Clock | End


class Sandbox:
    """Holds a run's session, which a limit may end and another may replace."""

    def __init__(self) -> None:
        self.session: Session | None = None
        self.blocks: int | None = None  # How many it has run; None if it must be started anew.
        self._closed = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._closed = True
        if self.session:
            self.session.close()

    async def start(self, functions: Iterable[str], seed: str, bounds: Bounds) -> "Session":
        """A session with no variables, in place of any other. May raise NotBuilt."""
        if self.session:
            self.session.close()
        self.session = session = Session(bounds)
        try:
            if self._closed:
                raise asyncio.CancelledError
            await session.start(list(functions), seed)
        except BaseException:
            session.close()
            raise
        return session


class Session:
    """Each method lets the code run until its next event. Only then does its time pass."""

    def __init__(self, bounds: Bounds) -> None:
        self._bounds = bounds
        self.seconds = 0.0  # That the latest block has computed.
        self._allowed = _TO_START
        self._printed: list[str] = []
        self._room = 0
        self._latest: Event = End()
        self._time = 0.0  # The last that the code was told.
        self._closed = False
        self._interpreter: Interpreter | None = None
        # For the thread: a job, the response to a request, or None to end.
        self._inbox = SimpleQueue[tuple[Any, Future[Event]] | None]()
        with _sizing:  # The usual stack of a thread is smaller than the interpreter's.
            usual = threading.stack_size(WASM_STACK + _HOST_STACK)
            try:
                threading.Thread(target=self._serve, name="sandbox", daemon=True).start()
            finally:
                threading.stack_size(usual)

    @property
    def printed(self) -> str:
        """By the latest block."""
        text = "".join(self._printed)
        fits = len(text.encode()[: self._bounds.output].decode(errors="ignore"))
        return text[: cut_at(text, fits)[0]]

    def close(self) -> None:
        self._closed = True
        self._inbox.put(None)
        if interpreter := self._interpreter:
            interpreter.interrupt()

    async def start(self, functions: list[str], seed: str) -> None:
        try:
            event = await self._advance(partial(self._open, functions, seed))
            while event != End():
                event = await self.give(self._time)
        except Stopped as stop:
            raise RuntimeError(f"The sandbox could not start: {stop}") from None

    async def feed(self, code: str) -> Event:
        self._printed, self._room = [], self._bounds.output
        self.seconds, self._allowed = 0.0, self._bounds.seconds
        return await self._advance(partial(self._run, code=code, longest=self._room // 4))

    async def give(self, value: Any) -> Event:
        if isinstance(self._latest, Clock):
            self._time = value
        return await self._advance({"value": value})

    async def throw(self, kind: type[BaseException], message: str = "") -> Event:
        return await self._advance({"raise": kind.__name__, "message": message})

    async def unwind(self) -> None:
        """End a block that still waits, so that another can follow. It gets no more results."""
        for _ in range(_UNWINDINGS):
            if isinstance(self._latest, End):
                return
            is_clock = isinstance(self._latest, Clock)
            await (self.give(self._time) if is_clock else self.throw(SystemExit))
        raise Stopped("it went on after final_answer")

    async def _advance(self, given: Any) -> Event:
        if self._closed:
            raise asyncio.CancelledError
        (turn := Future[Event]()).set_running_or_notify_cancel()
        self._inbox.put((given, turn))
        try:
            async with asyncio.timeout(self._allowed - self.seconds):
                await asyncio.wrap_future(turn)
        except TimeoutError:  # A busy event loop may be late for code that was in time.
            pass
        except BaseException:
            self.close()
            raise
        if not turn.done() or self.seconds > self._allowed:
            self.close()
            raise Stopped(f"it passed its time limit, max_code_seconds ({self._allowed:g})")
        self._latest = turn.result()
        return self._latest

    # The rest runs in the session's thread.

    def _serve(self) -> None:
        try:
            while True:
                job: Callable[[], End] = self._receive()
                self._hand_over(job())
        except Exception as error:
            if self._interpreter:
                self._interpreter.close()
                self._interpreter = None
            if self._turn:
                self._turn.set_exception(error.with_traceback(None))

    def _receive(self) -> Any:
        self._turn: Future[Event] | None = None
        if not (received := self._inbox.get()):
            raise Stopped("the run has ended")
        (given, self._turn), self._since = received, time.monotonic()
        return given

    def _hand_over(self, event: Event) -> None:
        assert self._turn
        self.seconds += time.monotonic() - self._since
        self._turn.set_result(event)

    def _open(self, functions: list[str], seed: str) -> End:
        interpreter = Interpreter(seed, self._bounds.megabytes, self._ask, self._print)
        interpreter.open()
        self._interpreter = interpreter
        return self._run(functions=functions, seed=seed)

    def _run(self, **request: Any) -> End:
        assert self._interpreter
        return End(self._interpreter.run(**request))

    def _ask(self, request: Any) -> Any:
        match request:
            case ["call", str(name), list(args), dict(kwargs)]:
                self._hand_over(HostCall(name, args, kwargs))
            case ["sleep", float(seconds)] if seconds >= 0:
                self._hand_over(Clock(seconds))
            case ["clock"]:
                self._hand_over(Clock())
            case _:
                raise Stopped("it sent the host a request that is unknown")
        return self._receive()

    def _print(self, text: str) -> None:
        encoded = text.encode()
        self._printed.append(encoded[: self._room + LONGEST_SPAN].decode(errors="ignore"))
        self._room -= len(encoded)
        if self._room < 0:
            raise Stopped(f"it printed more than max_code_output ({self._bounds.output} bytes)")
