"""A scripted endpoint in a process of its own, so that it does not share our interpreter lock."""

import multiprocessing
import statistics
import time
from contextlib import contextmanager

from harness.endpoint import Endpoint


def _serve(script, pipe):
    with Endpoint(script) as endpoint:
        pipe.send(endpoint.url)
        pipe.recv()


@contextmanager
def loopback(script):
    """The URL of an endpoint that replies with `script(request)`."""
    ours, theirs = multiprocessing.Pipe()
    process = multiprocessing.Process(target=_serve, args=(script, theirs), daemon=True)
    process.start()
    try:
        yield ours.recv()
    finally:
        process.terminate()


def timed(work):
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def medians(contenders, rounds):
    """Median seconds of each, taken in turns so that noise falls on all, after a warm-up."""
    times = {name: [] for name in contenders}
    for _ in range(rounds + 1):
        for name, work in contenders.items():
            times[name].append(timed(work))
    return {name: statistics.median(seconds[1:]) for name, seconds in times.items()}
