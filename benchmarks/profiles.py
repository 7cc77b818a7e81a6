"""Where the CPU time of other benchmarks goes. Arguments choose among those in `WORK`.

A timer samples the main thread, and gives each sample to the innermost frame that `PLACES` names.
Tracing every call would mostly show which code has the most calls.
"""

import asyncio
import gc
import signal
import sys
import threading
import time
from collections import Counter
from contextlib import contextmanager, nullcontext
from functools import cache, partial

from benchmarks import approvals, context, overhead, throughput
from harness.loopback import loopback

PLACES = {
    "checking messages for edits": ("is_intact",),
    "the checkpointer": ("/langgraph/checkpoint/",),
    "LangGraph": ("/langgraph/",),
    "LangChain": ("/langchain",),
    "HTTP and the SDK": ("/httpx2/", "/httpcore2/", "/openai/"),
    "mullover": ("/mullover/",),
    "the event loop": ("_run_once",),
}


@cache
def place_of(code):
    name = f"{code.co_filename} {code.co_qualname}"
    return next((place for place, marks in PLACES.items() if any(m in name for m in marks)), None)


@contextmanager
def sampled(label):
    seconds, last, collecting = Counter(), time.thread_time(), False

    def lap():
        nonlocal last
        before, last = last, time.thread_time()
        return last - before

    def sample(number, frame):
        while frame and not place_of(frame.f_code):
            frame = frame.f_back
        if not collecting:
            seconds[place_of(frame.f_code) if frame else "the rest"] += lap()

    def collected(phase, info):
        nonlocal collecting
        if threading.current_thread() is not threading.main_thread():
            return
        if phase == "start":
            sample(0, sys._getframe())
        else:
            seconds["garbage collection"] += lap()
        collecting = phase == "start"

    started = time.process_time()
    gc.callbacks.append(collected)
    signal.signal(signal.SIGPROF, sample)
    signal.setitimer(signal.ITIMER_PROF, 0.002, 0.002)
    yield
    signal.setitimer(signal.ITIMER_PROF, 0)
    gc.callbacks.remove(collected)
    total = time.process_time() - started
    seconds["other threads"] = total - seconds.total()
    shares = (f"{place} {spent / total:.0%}" for place, spent in seconds.most_common())
    print(f"{label}, {total:.1f} s: {', '.join(shares)}", flush=True)


def steps():
    with loopback(overhead.counting(overhead.STEPS)) as url:
        for (name, request), graph in zip(REQUESTS.items(), overhead.agents(url), strict=True):
            graph.invoke(request)
            with sampled(f"1,000 steps of {name}"):
                for _ in range(1000 // overhead.STEPS):
                    graph.invoke(request)


async def _concurrent(url):
    for (name, request), graph in zip(REQUESTS.items(), overhead.agents(url), strict=True):
        await throughput.load(graph, request, 200, 1)
        with sampled(f"600 runs of {name}, 200 at once"):
            await throughput.load(graph, request, 200, 3)


def concurrent():
    with loopback(overhead.counting(2, delay=0.1)) as url:
        asyncio.run(_concurrent(url))


def resumes():
    for build in (approvals.program, approvals.for_each):
        approvals.measure(build, 2)
        with sampled(f"100 approvals in {build.__name__}"):
            approvals.measure(build, 100)


def turns():
    with loopback(partial(context.server, 0)) as url, context.database() as (saver, _):
        graph = context.ours(url, saver)
        for first in range(0, 1000, 100):
            with sampled(f"100 turns from {first}") if first in (100, 900) else nullcontext():
                for page in range(first, first + 100):
                    context.ask(graph, page)


REQUESTS = {"react": {"task": "Count"}, "create_agent": {"messages": ["Count"]}}
WORK = {work.__name__: work for work in (steps, concurrent, resumes, turns)}

if __name__ == "__main__":
    for chosen in sys.argv[1:] or WORK:
        WORK[chosen]()
