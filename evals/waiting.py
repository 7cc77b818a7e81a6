"""Waiting for work that may hang."""

from collections.abc import Callable
from concurrent.futures import wait

from mullover.runtime.concurrency.threads import T, in_thread


def interruptibly(work: Callable[[], T]) -> T:
    """Do `work` where Ctrl-C does not unwind it: LangGraph would wait for calls that hang."""
    running = in_thread(work)
    while not running.done():
        wait([running], 0.2)  # On Windows, Ctrl-C does not end a wait that has no timeout.
    return running.result()
