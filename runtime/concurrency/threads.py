"""A thread for each job under way.

The threads are daemons, and their number has no limit. The standard pool would cap parallel work
at its size, and a hung call in it would stop the process from exiting. A thread waits a moment for
another job before it ends, since a short job takes much longer in a new thread.
"""

import os
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from contextvars import copy_context
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any, TypeVar

T = TypeVar("T")
_Inbox = SimpleQueue[tuple[Callable[[], Any], Future[Any]]]

_LINGER = 0.5
_idle: list[_Inbox] = []
if hasattr(os, "register_at_fork"):  # A child has none of its parent's threads.
    os.register_at_fork(after_in_child=_idle.clear)


def in_thread(function: Callable[[], T]) -> Future[T]:
    future = Future[T]()
    future.set_running_or_notify_cancel()
    try:
        inbox = _idle.pop()
    except IndexError:
        inbox = SimpleQueue()
        threading.Thread(target=_serve, args=(inbox,), daemon=True).start()
    inbox.put((partial(copy_context().run, function), future))
    return future


def _serve(inbox: _Inbox) -> None:
    while True:
        try:
            _run(inbox, *inbox.get(timeout=_LINGER))
        except Empty:
            with suppress(ValueError):  # It has just been chosen for a job.
                _idle.remove(inbox)
                return


def _run(inbox: _Inbox, function: Callable[[], Any], future: Future[Any]) -> None:
    try:
        end = partial(future.set_result, function())
    except StopIteration as error:  # An asyncio future cannot hold one.
        end = partial(future.set_exception, RuntimeError(repr(error)))
    except BaseException as error:
        end = partial(future.set_exception, error)
    _idle.append(inbox)  # First, so that whoever waits for this job can give it the next.
    end()
