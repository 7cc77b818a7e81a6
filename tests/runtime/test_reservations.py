"""max_cost and max_tokens with calls side by side."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from contextvars import copy_context

import pytest
from langchain.agents import create_agent
from langchain_core.messages import HumanMessage
from langgraph.checkpoint.memory import InMemorySaver

from harness.endpoint import Error, Reply
from mullover import ModelError, Pattern, Settings, chain_of_thought, react, vote

PRICES = {"scripted": {"input": 1000, "output": 2000}}  # A call is 18 tokens and $0.025.
SLOW = Reply({"content": "Answer: 42"}, delay=0.01)


def own(node):
    pattern = Pattern("own")
    pattern.add_node("work", node)
    pattern.add_edge("__start__", "work")
    return pattern.compile()


def with_tasks(model):
    async def work(state, run):
        await asyncio.gather(*(model.ainvoke("Go") for _ in range(40)))
        return await run.finish("42")

    return own(work)


def with_threads(model):
    def work(state):
        with ThreadPoolExecutor(8) as pool:
            for sent in [pool.submit(copy_context().run, model.invoke, "Go") for _ in range(40)]:
                sent.result()
        return {"answer": "42", "status": "done"}

    return own(work)


GRAPHS = {
    "samples": chain_of_thought,
    "nested": lambda model: vote(react(model)),
    "agents": lambda model: vote(create_agent(model)),
    "tasks": with_tasks,
    "threads": with_threads,
}


@pytest.mark.parametrize("name", GRAPHS)
@pytest.mark.parametrize("limit", [{"max_cost": 0.11}, {"max_tokens": 80}])
def test_the_limit_is_used_up_and_passed_by_one_call(name, limit, serve, invoke):
    endpoint = serve(SLOW)
    result = invoke(GRAPHS[name](endpoint.model()), "Go", samples=40, prices=PRICES, **limit)
    assert result["status"] == "exhausted" and next(iter(limit)) in result["reason"]
    assert len(endpoint.requests) == result["usage"]["model_calls"] == 5


def test_a_long_prompt(serve, invoke):
    endpoint = serve(Reply({"content": "Answer: 42"}, delay=0.02, usage=False))
    prices = {"scripted": {"input": 3, "output": 15}}
    graph = chain_of_thought(endpoint.model())
    usage = invoke(graph, "word " * 8000, samples=40, max_cost=0.15, prices=prices)["usage"]
    assert 0.15 <= usage["cost"] < 0.15 + usage["cost"] / usage["model_calls"]


def test_calls_that_fit_run_side_by_side(serve, invoke):
    together = threading.Barrier(8)
    endpoint = serve(lambda request: together.wait(10) is None or "Answer: 42")
    graph = chain_of_thought(endpoint.model())
    assert invoke(graph, "Go", samples=8, max_tokens=100_000)["status"] == "done"


def test_a_failed_call_frees_its_share_and_a_resume_keeps_the_limit(serve, invoke, thread):
    endpoint = serve(SLOW, SLOW, Error(400), SLOW)
    settings = Settings(samples=40, max_tokens=180, max_concurrency=4)
    graph = chain_of_thought(endpoint.model(), settings=settings, checkpointer=InMemorySaver())
    with pytest.raises(ModelError):
        invoke(graph, "Go", thread)
    assert invoke(graph, None, thread)["usage"]["model_calls"] == len(endpoint.requests) - 1 == 10


def test_no_call_waits_for_one_that_cannot_end_first(serve, invoke):
    model = serve(Reply({"content": "late"}, delay=30), SLOW).model()

    async def work(state, run):
        with suppress(TimeoutError):
            await asyncio.wait_for(asyncio.create_task(model.ainvoke("Cancelled")), 0.5)
        await model.agenerate([[HumanMessage("One")], [HumanMessage("Two")]])
        beside = asyncio.create_task(model.ainvoke("Beside"))
        await asyncio.sleep(0)
        model.invoke("Blocks the loop")
        await beside
        return await run.finish("42")

    assert invoke(own(work), "Go", max_tokens=500, max_seconds=10)["status"] == "done"
