"""Runs of every pattern against an endpoint that fails a fifth of the time."""

import asyncio
import random
from collections import Counter

from langgraph.checkpoint.memory import InMemorySaver

from harness.endpoint import Endpoint, Error, Reply
from harness.solver import PATTERNS, build, solver
from mullover import ModelError


def faulty(rng):
    def script(request):
        if rng.random() >= 0.2:
            return solver(request)
        cut = Reply({"content": "Final Answer: 9999 and more to come"}, fault="cut")
        return rng.choice(
            [Error(429, headers={"Retry-After": "0"}), Error(500), Reply(fault="drop"), cut]
        )

    return script


async def one_run(graph, number):
    """Whether the answer was right, and how often the run had to be resumed."""
    config, request = {"configurable": {"thread_id": str(number)}}, {"task": f"20 plus {number}?"}
    modes = ["values", "messages"] if number % 2 else ["values"]
    for resumes in range(50):
        try:
            events = [event async for event in graph.astream(request, config, stream_mode=modes)]
        except ModelError:
            request = None
            continue
        result = [value for mode, value in events if mode == "values"][-1]
        return (result["status"], result["answer"]) == ("done", str(20 + number)), resumes
    return False, resumes


async def under_faults(runs, retries):
    with Endpoint(faulty(random.Random(1))) as endpoint:
        model = endpoint.model(max_retries=retries)
        graphs = [build(name, model, checkpointer=InMemorySaver()) for name in PATTERNS]
        slots = asyncio.Semaphore(50)

        async def limited(number):
            async with slots:
                return await asyncio.wait_for(one_run(graphs[number % len(graphs)], number), 120)

        results = await asyncio.gather(*map(limited, range(runs)))
    return Counter(
        "wrong" if not right else "right after a resume" if resumes else "right"
        for right, resumes in results
    )
