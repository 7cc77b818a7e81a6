"""Async calls after a model's first are copies of that request, and must behave as it does."""

import asyncio

import openai
import pytest
from langchain_openai import ChatOpenAI

from harness.endpoint import Error, Reply
from mullover import chain_of_thought


def test_later_calls_carry_the_same_key_headers_and_query(serve):
    endpoint = serve(lambda request: request.last)
    model = endpoint.model(api_key="k", default_headers={"X-Team": "a"}, default_query={"v": "1"})
    questions = ["短" * n for n in range(1, 31)]
    asyncio.run(model.ainvoke("First"))
    assert [reply.text for reply in asyncio.run(model.abatch(questions))] == questions
    first, *later = ((r.path, r.headers | {"content-length": 0}) for r in endpoint.requests)
    assert later == [first] * 30
    assert first[0].endswith("?v=1")
    assert (first[1]["authorization"], first[1]["x-team"]) == ("Bearer k", "a")


@pytest.mark.parametrize(
    ("reply", "error"),
    [
        (Error(401), openai.AuthenticationError),
        (Error(429), openai.RateLimitError),
        (Error(503), openai.InternalServerError),
        (Reply(fault="drop"), openai.APIConnectionError),
        (Reply({"content": "Hello"}, fault="cut"), openai.APIConnectionError),
        (Reply(delay=600), openai.APITimeoutError),
    ],
)
@pytest.mark.parametrize("earlier", [0, 1])
def test_later_calls_raise_the_same_errors(reply, error, earlier, serve):
    model = serve(*["Hi"] * earlier, reply).model(timeout=1)
    for _ in range(earlier):
        asyncio.run(model.ainvoke("Go"))
    with pytest.raises(error):
        asyncio.run(model.ainvoke("Go"))


def test_a_key_that_changes_is_asked_for_at_each_call(serve):
    endpoint, keys = serve("Final Answer: 1"), iter("abc")
    graph = chain_of_thought(ChatOpenAI(model="m", base_url=endpoint.url, api_key=keys.__next__))
    for _ in range(3):
        asyncio.run(graph.ainvoke({"task": "Go"}))
    assert [r.headers["authorization"][-1] for r in endpoint.requests] == ["a", "b", "c"]
