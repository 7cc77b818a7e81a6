"""What a request may hold, and how its run's end is told, in both protocols."""

import asyncio
import json
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from pydantic import BaseModel

from harness.endpoint import INPUT_TOKENS, OUTPUT_TOKENS, Error, Reply, call
from harness.solver import build, solver
from mullover import Settings, cascade, chain_of_thought, create_app, react, reflexion
from mullover.tools import calculator
from tests.server.clients import ASK, TOKENS, TOOLS, chat, client_of, refusal, until

ADD = call("calculator", expression="20 + 22")
IMAGE = "data:image/png;base64,AAAA"


def adding(request):
    return "42" if request.observations else ADD


def looping(request):
    return call("calculator", expression=f"{len(request.observations)} + 1")


def test_only_the_answer_is_content(serve, start):
    client = start(react(serve(adding).model(), [calculator]))
    assert [model.id for model in client.models.list()] == [client.models.retrieve("m").id] == ["m"]
    whole = chat(client)
    message = whole.choices[0].message
    assert (message.content, whole.usage.prompt_tokens) == ("42", 2 * INPUT_TOKENS)
    assert "20 + 22" in message.reasoning_content

    *chunks, last = chat(client, stream=True, stream_options={"include_usage": True})
    deltas = [chunk.choices[0].delta for chunk in chunks]
    assert "".join(delta.content or "" for delta in deltas) == "42"
    assert "".join(getattr(d, "reasoning_content", "") for d in deltas) == message.reasoning_content
    assert (chunks[-1].choices[0].finish_reason, last.usage) == ("stop", whole.usage)

    with client.responses.stream(model="m", input="How much?") as stream:
        assert [event.sequence_number for event in stream][:3] == [0, 1, 2]
        streamed = stream.get_final_response()
    for response in (streamed, client.responses.create(model="m", input="How much?")):
        assert (response.output_text, response.usage.input_tokens) == ("42", 2 * INPUT_TOKENS)
        assert response.output[0].summary[0].text == message.reasoning_content


def test_steps_arrive_during_the_run_and_a_silence_is_filled(serve, start):
    endpoint = serve(ADD, Reply({"content": "42"}, delay=2.5))
    client = start(react(endpoint.model(), [calculator])).with_options(timeout=1.9)
    seen = [(chunk.choices[0].delta, endpoint.answered) for chunk in chat(client, stream=True)]
    assert {answered for delta, answered in seen if hasattr(delta, "reasoning_content")} == {1}
    assert seen[-2][0].content == "42"


def test_system_messages_history_and_images_arrive(serve, start):
    endpoint = serve("A cat.")
    client = start(react(endpoint.model()))
    earlier = [
        {"role": "developer", "content": "Be brief."},
        {"role": "user", "content": "我是安。"},
        {"role": "assistant", "content": "Hello."},
    ]
    parts = [{"type": "text", "text": "What?"}, {"type": "image_url", "image_url": {"url": IMAGE}}]
    chat(client, [*earlier, {"role": "user", "content": parts}])
    first = client.responses.create(model="m", input=earlier[1:2], instructions="Be long.")
    items = [{"type": "input_text", "text": "What?"}, {"type": "input_image", "image_url": IMAGE}]
    more = {"model": "m", "input": [{"role": "user", "content": items}]}
    client.responses.create(**more, instructions="Be brief.", previous_response_id=first.id)
    for request in endpoint.requests[::2]:
        assert "Be brief." in request.system and "Be long." not in request.text
        assert "我是安。" in request.text and request.last == parts

    bob = client_of(client.base_url, "bob")
    unstored = client.responses.create(model="m", input="Hi", store=False)
    for asker, id_ in ((bob, first.id), (client, unstored.id)):
        error = refusal(asker.responses.create, **more, previous_response_id=id_)
        assert (error.status_code, error.param) == (404, "previous_response_id")


class Amount(BaseModel):
    value: int


class Total(BaseModel):
    total: Amount


@pytest.mark.parametrize("name", ["program", "cot", "react", "plan", "tree", "reflexion"])
def test_an_answer_fits_the_requests_format(name, serve, start):
    replies = iter([{"total": "x"}, {"total": {"value": 42}}] * 2)
    endpoint = serve(lambda request: next(replies) if request.role == "output" else solver(request))
    client, total = start(build(name, endpoint.model())), Total(total=Amount(value=42))
    parsed = client.chat.completions.parse(model="m", messages=ASK, response_format=Total)
    assert parsed.choices[0].message.parsed == total
    assert client.responses.parse(model="m", input="?", text_format=Total).output_parsed == total


def test_json_mode_gives_bare_json(serve, start):
    client = start(react(serve('Here:\n```json\n{"a": 1}\n```').model()))
    reply = chat(client, response_format={"type": "json_object"})
    assert json.loads(reply.choices[0].message.content) == {"a": 1}


def test_what_cannot_be_honoured_is_named(serve, start):
    endpoint = serve("42")
    client = start(chain_of_thought(endpoint.model()))
    remote = {"name": "x", "schema": {"properties": {"a": {"$ref": "other.json"}}}}
    image = {"type": "image_url", "image_url": {"url": "file:///cat.png"}}
    for param, body in [
        *((key, {key: 2}) for key in ("n", "temperature", "seed", "logprobs", "made_up")),
        ("stop", {"stop": ["\n"]}),
        ("tool_choice", {"tool_choice": "required"}),
        ("max_tokens", {"max_tokens": -1}),
        ("namespace", {"namespace": "user:bob"}),
        ("tools", {"tools": TOOLS}),
        ("tools[0].type", {"tools": [{"type": "custom", "function": {"name": "a"}}]}),
        ("messages", {"messages": []}),
        ("messages", {"messages": [*ASK, {"role": "assistant", "content": "It is"}]}),
        ("messages[0].role", {"messages": [{"content": "Hi"}]}),
        ("messages[0].content[0].image_url.url", {"messages": [ASK[0] | {"content": [image]}]}),
        (
            "response_format.json_schema.schema",
            {"response_format": {"type": "json_schema", "json_schema": remote}},
        ),
    ]:
        error = refusal(chat, client, extra_body=body)
        assert (error.status_code, error.param) == (400, param), error
    for param, body in [
        ("background", {"background": True}),
        ("reasoning.effort", {"reasoning": {"effort": "high"}}),
        ("tools[0].type", {"tools": [{"type": "web_search"}]}),
        ("input[0]", {"input": [{"type": "item_reference", "id": "a"}]}),
    ]:
        error = refusal(client.responses.create, model="m", input="?", extra_body=body)
        assert (error.status_code, error.param) == (400, param), error
    assert refusal(chat, client, extra_body={"model": "x"}).code == "model_not_found"
    assert refusal(chat, client, [{"role": "user", "content": " "}]).status_code == 400
    assert endpoint.requests == []
    assert chat(client, n=1, temperature=1, stop=None, user="u", tools=[]).choices


@pytest.mark.parametrize("where", ["graph", "server", "part"])
def test_a_request_lowers_the_budget_and_never_raises_it(where, serve, start):
    endpoint, limit = serve(looping), {"max_model_calls": 4}
    own = None if where == "server" else Settings(**limit)
    graph = react(endpoint.model(), [calculator], settings=own)
    graph = cascade(graph) if where == "part" else graph
    client = start(graph, settings={"m": limit} if where == "server" else None)
    for body, calls in [({"max_model_calls": 99}, 4), ({"max_model_calls": 2}, 2)]:
        endpoint.requests.clear()
        assert refusal(chat, client, extra_body=body).status_code == 422
        assert len(endpoint.requests) == calls
    assert "max_tokens (1)" in refusal(chat, client, extra_body={"max_total_tokens": 1}).message


@pytest.mark.parametrize("nested", [False, True])
def test_openais_token_limits_count_only_output(nested, serve, start):
    endpoint = serve(
        lambda request: adding(request) if "How much?" in request.text else looping(request)
    )
    graph = react(endpoint.model(), [calculator])
    client, limit = start(cascade(graph) if nested else graph), 2 * OUTPUT_TOKENS
    assert limit < INPUT_TOKENS + OUTPUT_TOKENS
    for ask in (
        lambda text: chat(client, [ASK[0] | {"content": text}], max_tokens=limit),
        lambda text: chat(client, [ASK[0] | {"content": text}], max_completion_tokens=limit),
        lambda text: client.responses.create(model="m", input=text, max_output_tokens=limit),
    ):
        assert ask("How much?").usage.total_tokens > limit
        endpoint.requests.clear()
        assert f"max_output_tokens ({limit})" in refusal(ask, "Count on.").message
        assert len(endpoint.requests) == 2


@pytest.mark.parametrize("stream", [False, True])
def test_a_run_that_does_not_end_done_is_an_error(stream, serve, start):
    client = start(react(serve(looping).model(), [calculator], settings=Settings(max_steps=2)))
    for error in (
        refusal(chat, client, stream=stream),
        refusal(client.responses.create, model="m", input="?", stream=stream),
    ):
        assert error.code == "run_exhausted" and "max_steps" in error.message


def test_a_providers_error_holds_no_key_and_is_not_retried(serve, start):
    endpoint = serve(Error(401, "Incorrect API key: my-secret-value"))
    client = start(react(endpoint.model(api_key="my-secret-value")))
    error = refusal(chat, client.with_options(max_retries=2))
    assert (error.status_code, error.code, len(endpoint.requests)) == (502, "model_error", 1)
    assert "my-secret-value" not in error.response.text


def test_it_is_closed_by_default(serve, start):
    client = start(react(serve("42").model()), max_request_bytes=5000)
    key = {"authorization": f"Bearer {TOKENS['ann']}"}
    for status, path, headers, body in [
        (401, "responses", {}, b"{}"),
        (401, "../mcp", {"authorization": "Bearer wrong"}, b"{}"),
        (403, "responses", key | {"origin": "http://localhost"}, b"{}"),
        (413, "responses", key, b" " * 5001),
        (413, "responses", key, iter([b" " * 3000] * 2)),
        (400, "responses", key, b"\xff{"),
        (400, "responses", key, b"[]"),
        (400, "responses", key, b"[" * 200 + b"]" * 200),
        (404, "embeddings", key, b"{}"),
    ]:
        reply = httpx.post(client.base_url.join(path).__str__(), headers=headers, content=body)
        assert reply.status_code == status and reply.json()["error"]["message"]
        assert "access-control-allow-origin" not in reply.headers
    for tokens in ({}, {"ann": ""}, {"ann": "same", "bob": "same"}):
        with pytest.raises(ValueError, match="token"):
            create_app({"m": react()}, tokens=tokens)


@pytest.mark.parametrize("stream", [False, True])
def test_a_disconnect_stops_the_run_and_frees_its_place(stream, serve, start):
    endpoint = serve(Reply(ADD.message, "tool_calls", delay=0.8), "42")
    client = start(react(endpoint.model(), [calculator]), max_runs=1)
    with ThreadPoolExecutor() as pool:
        leaving = pool.submit(refusal, chat, client.with_options(timeout=0.5), stream=stream)
        until(lambda: endpoint.requests)
        assert refusal(chat, client, stream=stream).status_code == 429
        leaving.result()
    time.sleep(0.6)
    assert len(endpoint.requests) == 1
    assert chat(client).choices[0].message.content == "42"


def test_each_token_has_its_own_lessons(serve, start):
    endpoint = serve(lambda request: "Count twice." if request.role == "critic" else "41")
    settings = Settings(max_attempts=2, namespace="all")
    ann = start(reflexion(endpoint.model(), judge=lambda task, answer: 0, settings=settings))
    recalled = []
    for client in (ann, client_of(ann.base_url, "bob"), ann):
        endpoint.requests.clear()
        refusal(chat, client)
        recalled.append("Count twice." in endpoint.requests[0].text)
    assert recalled == [False, False, True]


def test_it_works_without_a_lifespan(serve):
    app = create_app({"m": react(serve("42").model())}, tokens=TOKENS)

    async def ask():
        key = {"authorization": f"Bearer {TOKENS['ann']}"}
        async with httpx.AsyncClient(transport=httpx.ASGITransport(app), headers=key) as client:
            body = {"model": "m", "messages": ASK, "tools": TOOLS}
            return await client.post("http://app/v1/chat/completions", json=body)

    assert asyncio.run(ask()).json()["choices"][0]["message"]["content"] == "42"
