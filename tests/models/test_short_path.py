"""Tracers and evaluation bridges wrap the OpenAI SDK, and must see each call as it is sent."""

import asyncio
from functools import wraps

import pytest
from openai import AsyncOpenAI, OpenAI
from openai.resources.chat import AsyncCompletions, Completions

from harness.solver import add, solver
from mullover import react

# OpenTelemetry wraps `create`. inspect_ai's agent bridge and OpenInference wrap `request`.
WRAPPED = {"create": (Completions, AsyncCompletions), "request": (OpenAI, AsyncOpenAI)}


@pytest.mark.parametrize("streaming", [False, True])
@pytest.mark.parametrize("method", WRAPPED)
def test_a_wrapper_sees_the_messages_and_tools(method, streaming, serve, monkeypatch):
    endpoint, seen = serve(solver), []

    def watched(original):
        @wraps(original)
        def wrapper(*args, **kwargs):
            seen.append(kwargs if method == "create" else args[2].json_data)
            return original(*args, **kwargs)

        return wrapper

    graph = react(endpoint.model(streaming=streaming, max_tokens=99), [add])
    for owner in WRAPPED[method]:
        monkeypatch.setattr(owner, method, watched(getattr(owner, method)))
    results = graph.invoke({"task": "Add"}), asyncio.run(graph.ainvoke({"task": "Add"}))
    assert [result["answer"] for result in results] == ["42", "42"]
    assert len(seen) == 4
    for saw, sent in zip(seen, endpoint.requests, strict=True):
        assert all(saw[key] == sent[key] for key in ("model", "messages", "tools", "max_tokens"))


def test_a_wrapper_changes_no_body(serve, monkeypatch):
    endpoint = serve("Hi")
    model = endpoint.model(seed=1, extra_body={"top_k": 2}, model_kwargs={"min_p": 0.1})
    model.invoke("Go")
    create = Completions.create
    monkeypatch.setattr(
        Completions, "create", lambda *a, **k: create(*a, **k, extra_headers={"x-seen": "1"})
    )
    assert model.invoke("Go").text == "Hi"
    assert endpoint.requests[1].headers["x-seen"] == "1"
    assert endpoint.requests[0] == endpoint.requests[1]


def test_without_a_wrapper_the_typed_layer_is_left_out(serve, monkeypatch):
    monkeypatch.delattr("openai.resources.chat.completions.completions.maybe_transform")
    assert serve("Hi").model().invoke("Go").text == "Hi"
