"""`program`'s sandbox: a session's start and memory, 1,000 tool calls, and 20 sessions at once."""

import asyncio
import statistics
import subprocess
import sys
import time
from contextlib import ExitStack

import psutil

import mullover
from harness.loopback import medians
from mullover.nodes.program.build import build
from mullover.nodes.program.sandbox import Bounds, End, Sandbox
from mullover.testing import scripted_model

SESSIONS, CALLS, ROUNDS = 20, 1000, 7
BOUNDS = Bounds(seconds=10, megabytes=256, output=10**6)
LOOP = f"sum(double(n) for n in range({CALLS}))"


async def starts():
    """Each to the end of a first block. They stay open, so that their memory adds up."""
    times, process = [], psutil.Process()
    with ExitStack() as stack:
        for number in range(SESSIONS + 1):
            if number == 1:  # The first has loaded the library.
                before = process.memory_info().rss
            began = time.perf_counter()
            session = await stack.enter_context(Sandbox()).start(["double"], "seed", BOUNDS)
            assert await session.feed("import json, re\nx = 1") == End()
            times.append(time.perf_counter() - began)
        return statistics.median(times[1:]), (process.memory_info().rss - before) / SESSIONS


async def bare_calls():
    with Sandbox() as sandbox:
        session = await sandbox.start(["double"], "seed", BOUNDS)
        event = await session.feed(LOOP)
        while not isinstance(event, End):
            event = await session.give(2 * event.args[0])
        assert session.printed == str(CALLS * (CALLS - 1))


def double(n: int) -> int:
    """Double a number."""
    return 2 * n


async def wait() -> int:
    """Wait for a second."""
    await asyncio.sleep(1)
    return 1


async def runs(count, expression, expected):
    reply = f"```python\nfinal_answer({expression})\n```"
    graph = mullover.program(scripted_model(*[reply] * count), [double, wait])
    results = await asyncio.gather(*(graph.ainvoke({"task": "Go"}) for _ in range(count)))
    assert {result["answer"] for result in results} == {str(expected)}, results


def main():
    build()
    start, memory = asyncio.run(starts())
    took = medians(
        {
            "process": lambda: subprocess.run([sys.executable, "-I", "-c", "import json, re"]),
            "bare": lambda: asyncio.run(bare_calls()),
            "calls": lambda: asyncio.run(runs(1, LOOP, CALLS * (CALLS - 1))),
            "one": lambda: asyncio.run(runs(1, "wait()", 1)),
            "many": lambda: asyncio.run(runs(SESSIONS, "wait()", 1)),
        },
        ROUNDS,
    )
    print(
        f"A session starts in {start * 1000:.1f} ms, {start / took['process']:.2f} times a new "
        f"Python process, and adds {memory / 2**20:.0f} MB of resident memory\n"
        f"{CALLS:,} calls: {took['bare']:.2f} s in the sandbox, {took['calls']:.2f} s in a run\n"
        f"{SESSIONS} runs at once: {took['many']:.2f} s, {took['many'] / took['one']:.2f} times one"
    )


if __name__ == "__main__":
    main()
