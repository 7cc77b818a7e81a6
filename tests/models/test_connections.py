"""One model serves many event loops, threads and concurrent calls."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from langchain_openai import ChatOpenAI

from mullover import chain_of_thought


def test_every_call_carries_the_key_headers_and_query(serve):
    endpoint = serve(lambda request: request.last)
    model = endpoint.model(api_key="k", default_headers={"X-Team": "a"}, default_query={"v": "1"})
    questions = ["短" * n for n in range(1, 31)]
    model.invoke("First")
    assert [reply.text for reply in asyncio.run(model.abatch(questions))] == questions
    sent = {(r.path, r.headers["authorization"], r.headers["x-team"]) for r in endpoint.requests}
    assert sent == {("/v1/chat/completions?v=1", "Bearer k", "a")}


@pytest.mark.parametrize("streaming", [False, True])
def test_one_model_in_loops_that_follow_and_overlap_each_other(streaming, serve):
    model = serve(lambda request: request.last).model(streaming=streaming)
    questions = [str(n) for n in range(24)]
    with ThreadPoolExecutor(4) as threads:
        replies = threads.map(lambda question: asyncio.run(model.ainvoke(question)), questions)
        assert [reply.text for reply in replies] == questions


def test_200_runs_are_under_way_at_once(serve):
    everyone = threading.Barrier(200, timeout=60)

    def reply(request):
        everyone.wait()
        return f"Final Answer: {request.last}"

    graph, tasks = chain_of_thought(serve(reply).model(max_retries=0)), list(map(str, range(200)))
    results = asyncio.run(graph.abatch([{"task": task} for task in tasks]))
    assert [result["answer"] for result in results] == tasks


def test_a_key_that_changes_is_asked_for_at_each_call(serve):
    endpoint, keys = serve("Final Answer: 1"), iter("abc")
    graph = chain_of_thought(ChatOpenAI(model="m", base_url=endpoint.url, api_key=keys.__next__))
    for _ in range(3):
        asyncio.run(graph.ainvoke({"task": "Go"}))
    assert [r.headers["authorization"][-1] for r in endpoint.requests] == ["a", "b", "c"]
