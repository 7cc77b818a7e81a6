"""The process around a run: its stdout, its children, and a prompt end on Ctrl-C."""

import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, redirect_stdout, suppress

from mullover.cli.terminal import tell

INTERRUPTED = 130
_ENDINGS = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]


@contextmanager
def stdout_to_stderr() -> Iterator[None]:
    """Keep stdout clean of whatever a user's module, a tool or its subprocess prints."""
    sys.stdout.flush()
    stdout = os.dup(1)
    os.dup2(2, 1)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        os.dup2(stdout, 1)
        os.close(stdout)


def in_thread(work: Callable[[], None]) -> None:
    """Do `work` where Ctrl-C does not unwind it: LangGraph would wait for calls that hang."""
    ended = Future[None]()

    def target() -> None:
        try:
            ended.set_result(work())
        except BaseException as error:
            ended.set_exception(error)

    worker = threading.Thread(target=target, daemon=True)
    worker.start()
    while worker.is_alive():
        worker.join(0.2)  # On Windows, Ctrl-C does not end a wait that has no timeout.
    ended.result()


@contextmanager
def exit_on_interrupt(message: str) -> Iterator[None]:
    """On Ctrl-C, SIGTERM or a closed terminal, unwind the block and then exit at once."""
    ours = [number for number in _ENDINGS if signal.getsignal(number) == signal.SIG_DFL]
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
