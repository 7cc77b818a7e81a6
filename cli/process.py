"""The process around a run: its stdout, its children, and a prompt end on Ctrl-C."""

import importlib.util
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout, suppress

from mullover.cli.terminal import tell

INTERRUPTED = 130
ENDINGS = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]


@contextmanager
def stdout_to_stderr() -> Iterator[None]:
    """Keep stdout clean of whatever a user's module, a tool or its subprocess prints."""
    sys.stdout.flush()
    with _redirected(1, to=2), redirect_stdout(sys.stderr):
        yield


@contextmanager
def relayed(show: Callable[[str], None]) -> Iterator[None]:
    """Give `show` each line that a tool prints, or that an MCP server logs to the terminal."""
    source, sink = os.pipe()

    def relay() -> None:
        with os.fdopen(source, errors="replace") as lines:
            for line in lines:
                show(line.rstrip("\n"))

    reader = threading.Thread(target=relay, daemon=True)
    reader.start()
    with ExitStack() as stack:
        stack.callback(reader.join, 0.2)  # No longer: a process that lives on keeps the pipe open.
        pipe = stack.enter_context(os.fdopen(sink, "w", buffering=1, errors="backslashreplace"))
        stack.enter_context(redirect_stdout(pipe))
        if os.isatty(2):
            stack.enter_context(_redirected(2, to=sink))
        yield


@contextmanager
def _redirected(descriptor: int, *, to: int) -> Iterator[None]:
    original = os.dup(descriptor)
    os.dup2(to, descriptor)
    try:
        yield
    finally:
        os.dup2(original, descriptor)
        os.close(original)


@contextmanager
def exit_on_interrupt(message: str) -> Iterator[None]:
    """On Ctrl-C, SIGTERM or a closed terminal, unwind the block and then exit at once."""
    ours = [number for number in ENDINGS if signal.getsignal(number) == signal.SIG_DFL]
    for number in ours:
        signal.signal(number, signal.default_int_handler)
    try:
        yield
    except KeyboardInterrupt:
        try:
            tell(message)
        finally:
            os._exit(INTERRUPTED)
    finally:
        for number in ours:
            signal.signal(number, signal.SIG_DFL)


@contextmanager
def no_child_left() -> Iterator[None]:
    """End the processes that the block leaves. An MCP server gets no Ctrl-C from the terminal."""
    if not importlib.util.find_spec("psutil"):  # Without the extra `mcp`, there is no server.
        yield
        return
    import psutil

    earlier = set(psutil.Process().children(recursive=True))
    try:
        yield
    finally:
        left = set(psutil.Process().children(recursive=True)) - earlier
        try:
            for child in left:
                with suppress(psutil.NoSuchProcess):
                    child.terminate()
            psutil.wait_procs(left, timeout=1)
        finally:  # Even on a second Ctrl-C.
            for child in left:
                with suppress(psutil.NoSuchProcess):
                    child.kill()
