"""A chat request skips most of the OpenAI SDK. It must go and fail as it would there, and tracers
that wrap the SDK must still see it."""

import asyncio
from functools import wraps

import httpx2
import pytest
from langchain_core.callbacks import BaseCallbackHandler
from openai import AsyncOpenAI, OpenAI
from openai.resources.chat import AsyncCompletions, Completions

from harness.endpoint import Error, Reply
from harness.solver import add, solver
from mullover import react
from mullover.models.errors import BadResponse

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


def outcome(model, mode):
    try:
        return (model.invoke("Go") if mode == "sync" else asyncio.run(model.ainvoke("Go"))).text
    except Exception as error:
        body, response = getattr(error, "body", None), getattr(error, "response", None)
        text = "" if isinstance(error, BadResponse) else str(error)
        return type(error), text, body, response and response.headers.get("retry-after")


@pytest.mark.parametrize("mode", ["sync", "async"])
@pytest.mark.parametrize(
    "reply",
    [
        "你好",
        *(Error(status, "No.", "why") for status in (400, 401, 403, 404, 409, 418, 422, 503)),
        Error(400, "This model's maximum context length is 8 tokens", "context_length_exceeded"),
        Error(429, "Slow down.", headers={"Retry-After": "7"}),
        Error(400, "In a list.", listed=True),
        Reply(fault="drop"),
        Reply({"content": "Hi"}, fault="cut"),
        Reply({"content": "Late"}, delay=5),
        b"[1]",
    ],
    ids=lambda reply: repr(reply)[:50],
)
def test_a_prepared_request_is_the_sdk_s_and_ends_as_that_does(reply, mode, serve):
    endpoint = serve(reply)
    options = {"api_key": "k", "default_headers": {"x-team": "a", "user-agent": "mine"}}
    options |= {"organization": "org", "timeout": 0.3 if getattr(reply, "delay", 0) else 30}
    prepared, by_sdk = endpoint.model(**options), endpoint.model(**options, default_query={})
    assert prepared.prepared and not by_sdk.prepared
    assert outcome(prepared, mode) == outcome(by_sdk, mode)
    ours, theirs = endpoint.requests
    sent = {key: value for key, value in theirs.headers.items() if "stainless" not in key}
    assert (ours, ours.path, ours.headers) == (theirs, theirs.path, sent)


def test_a_user_s_transport_and_query_are_used(serve):
    endpoint, seen = serve("Hi"), []
    client = httpx2.Client(event_hooks={"request": [seen.append]})
    endpoint.model(http_client=client).invoke("Go")
    endpoint.model(default_query={"version": "2"}).invoke("Go")
    assert len(seen) == 1
    assert endpoint.requests[1].path.endswith("?version=2")


@pytest.mark.filterwarnings("ignore:.*stream_events")
def test_a_model_that_only_streams_works_under_events(serve):
    endpoint = serve(lambda r: "Hi" if r.get("stream") else Error(400, "only support stream mode"))
    graph = react(endpoint.model())
    assert graph.invoke({"task": "Go"})["answer"] == "Hi"
    assert graph.stream_events({"task": "Go"}, version="v3").output["answer"] == "Hi"

    class Own(BaseCallbackHandler):
        def on_stream_event(self, event, **_):
            pass

    assert graph.invoke({"task": "Go"}, {"callbacks": [Own()]})["answer"] == "Hi"


def test_a_key_or_client_that_is_replaced_is_used(serve):
    first, second = serve("Hi"), serve("Hello")
    model = first.model(api_key="old")
    model.root_client.api_key = "new"
    model.invoke("Go")
    assert first.requests[0].headers["authorization"] == "Bearer new"
    model = first.model()
    model.root_client.base_url = second.url
    assert model.invoke("Go").text == "Hello"
    client = AsyncOpenAI(base_url=second.url, api_key="other")
    moved = first.model().model_copy(update={"root_async_client": client})
    assert asyncio.run(moved.ainvoke("Go")).text == "Hello"
