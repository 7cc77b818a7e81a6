"""Concurrent runs of three model calls with 100 ms replies, beside create_agent."""

import asyncio
import gc
import statistics
import time

from benchmarks.overhead import agents, counting
from harness.loopback import loopback

ROUNDS = 11


async def load(graph, request, concurrent, each):
    """Runs a second, and the latency of each run."""
    latencies = []

    async def client():
        for _ in range(each):
            started = time.perf_counter()
            assert (await graph.ainvoke(request))["messages"][-1].text == "2"
            latencies.append(time.perf_counter() - started)

    gc.collect()  # So that none pays for the other's garbage.
    started = time.perf_counter()
    await asyncio.gather(*(client() for _ in range(concurrent)))
    return len(latencies) / (time.perf_counter() - started), latencies


async def main(url):
    ours, theirs = agents(url)
    contenders = {
        "mullover": (ours, {"task": "Count"}),
        "create_agent": (theirs, {"messages": ["Count"]}),
    }
    for concurrent, each in ((1, 1), (20, 3), (200, 1)):
        rates, latencies = {name: [] for name in contenders}, {name: [] for name in contenders}
        for warm in (False, *[True] * ROUNDS):
            for name, contender in contenders.items():
                rate, seconds = await load(*contender, concurrent, each)
                rates[name] += [rate] * warm
                latencies[name] += seconds * warm
        for name in contenders:
            rate, cuts = statistics.median(rates[name]), statistics.quantiles(latencies[name], n=20)
            ratio = rate / statistics.median(rates["create_agent"])
            print(
                f"{concurrent} at once, {name}: {rate:.1f} runs a second ({ratio:.2f} of "
                f"create_agent), median {cuts[9] * 1000:.0f} ms, p95 {cuts[18] * 1000:.0f} ms"
            )


if __name__ == "__main__":
    with loopback(counting(2, delay=0.1)) as address:
        asyncio.run(main(address))
