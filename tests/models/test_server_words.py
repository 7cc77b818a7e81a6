"""A server gets its own fields back, and only its own word changes a user's option."""

import asyncio
import json

import pytest
from langchain_deepseek import ChatDeepSeek
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver

from harness.endpoint import Error, Reply, call, calls
from mullover import ModelError, load_model, react
from mullover.models.extra_fields import assembled

MODELS = {
    "spec": lambda endpoint: endpoint.model(),
    "plain": lambda endpoint: ChatOpenAI(model="m", base_url=endpoint.url, api_key="k"),
    "subclass": lambda endpoint: ChatDeepSeek(model="m", base_url=endpoint.url, api_key="k"),
}
TO_RESPONSES = Error(
    400,
    "Function tools with reasoning_effort are not supported in /v1/chat/completions. To use "
    "function tools, use /v1/responses or set reasoning_effort to 'none'.",
)


def page(number: int = 0) -> str:
    """Read a page."""
    return "word " * 1000


def run(model, streamed=False, asynchronous=False):
    graph, modes = react(model, [page]), ["values", *["messages"] * streamed]

    async def collect():
        return [chunk async for chunk in graph.astream({"task": "Go"}, stream_mode=modes)]

    chunks = (
        asyncio.run(collect()) if asynchronous else graph.stream({"task": "Go"}, stream_mode=modes)
    )
    return [value for mode, value in chunks if mode == "values"][-1]


def response(**fields):
    content = [{"type": "output_text", "text": "Hi", "annotations": []}]
    output = [{"type": "message", "id": "m", "role": "assistant", "content": content}]
    return {"id": "r", "status": "completed", "output": output} | fields


def signed(name="reasoning"):
    reply = calls(("page", {"number": 1}), ("page", {"number": 2}))
    reply.message |= {name: "Let me read.", "trace": {"cost": 0.5}}
    reply.message["tool_calls"][1]["extra_content"] = {"google": {"thought_signature": "sig"}}
    return reply


@pytest.mark.parametrize("asynchronous", [False, True])
@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize("kind", MODELS)
def test_extra_fields_go_back_as_they_came(kind, streamed, asynchronous, serve):
    name = "reasoning_content" if kind == "subclass" else "reasoning"
    endpoint = serve(signed(name), "Read")
    result = run(MODELS[kind](endpoint), streamed, asynchronous)
    assert (result["answer"], result["steps"][0]["text"]) == ("Read", "Let me read.")
    sent = endpoint.requests[1]["messages"][2]
    signatures = [made.get("extra_content") for made in sent.pop("tool_calls")]
    assert signatures == [None, {"google": {"thought_signature": "sig"}}]
    assert sent == {
        "role": "assistant",
        "content": None,
        name: "Let me read.",
        "trace": {"cost": 0.5},
    }


def test_extra_fields_go_back_from_a_stream_of_events(serve):
    endpoint = serve(signed(), "Read")
    list(react(endpoint.model(), [page]).stream_events({"task": "Go"}, version="v3"))
    assert endpoint.requests[1]["messages"][2]["reasoning"] == "Let me read."


def test_another_server_gets_none_of_them(serve, thread):
    first, second, saver = serve(signed()), serve("Read"), InMemorySaver()
    react(first.model(), [page], checkpointer=saver).invoke(
        {"task": "Go"}, thread, interrupt_after=["observe"]
    )
    react(second.model("deepseek:m", api_key="k"), [page], checkpointer=saver).invoke(None, thread)
    sent = json.dumps(second.requests[0]["messages"][2])
    assert "tool_calls" in sent
    assert not any(word in sent for word in ("Let me read", "signature", "trace"))


def test_a_field_that_its_own_server_refuses_is_left_out(serve):
    endpoint = serve(signed(), Error(400, "property 'trace' is unsupported"), "Read")
    assert run(endpoint.model())["answer"] == "Read"
    assert {"trace", "reasoning"} & endpoint.requests[2]["messages"][2].keys() == {"reasoning"}


def test_streamed_pieces_are_joined_and_labels_are_not():
    detail = {"type": "reasoning.text", "index": 0, "text": "ha"}
    delta = {"reasoning": "ha", "channel": "analysis", "details": [detail]}
    whole = delta | {"reasoning": "haha", "details": [detail | {"text": "haha"}], "tool_calls": []}
    assert assembled([delta, delta]) == whole


@pytest.mark.parametrize("kind", MODELS)
def test_an_error_body_that_is_a_list_is_shown(kind, serve):
    with pytest.raises(ModelError, match="lacks a thought_signature"):
        run(MODELS[kind](serve(Error(400, "The call lacks a thought_signature", listed=True))))


@pytest.mark.parametrize(("name", "effort"), [("gpt-5.6-luna", "high"), ("gpt-6-astra", None)])
def test_the_responses_api_is_used_where_the_server_says_so(name, effort, serve):
    endpoint = serve(TO_RESPONSES, json.dumps(response()).encode())
    assert (
        run(endpoint.model(f"openai:{name}", reasoning_effort=effort, temperature=0))["answer"]
        == "Hi"
    )
    first, second = endpoint.requests
    assert first.get("reasoning_effort") == second.get("reasoning", {}).get("effort") == effort
    assert (second.path, second["temperature"], len(second["tools"])) == ("/v1/responses", 0, 1)


def test_the_effort_stands_at_a_gateway_with_no_responses_api(serve):
    endpoint = serve(TO_RESPONSES, Error(404), TO_RESPONSES, {"answer": "Hi"})
    assert run(endpoint.model("openai:gpt-5.6-luna", reasoning_effort="high"))["answer"] == "Hi"
    assert endpoint.requests[-1]["reasoning_effort"] == "high"


def test_an_option_is_sent_until_it_is_refused_and_then_each_run_says_so(serve):
    refusal = Error(400, "Unsupported value: 'temperature' does not support 0")
    endpoint = serve(
        lambda r: refusal if "temperature" in r else "Hi" if r.observations else call("page")
    )
    model = endpoint.model("openai:gpt-5.4", temperature=0)
    for _ in range(2):
        assert [s["data"] for s in run(model)["steps"] if s["kind"] == "correction"] == [
            {"option": "temperature"}
        ]
    assert [r.get("temperature") for r in endpoint.requests] == [0, None, None, None, None]


@pytest.mark.parametrize(
    "error",
    [
        Error(400, "Your request exceeded model token limit: 8192"),
        Error(400, "The input (9000 tokens) is longer than the context length (8192 tokens)"),
        Error(500, "Context size has been exceeded."),
        Error(400, "The input token count (9) exceeds the maximum number allowed", listed=True),
    ],
)
def test_overflow_in_other_words(error, serve):
    endpoint = serve(call("page"), call("page", number=1), error, "Read")
    assert run(endpoint.model())["answer"] == "Read"
    assert len(endpoint.requests[3].text) < len(endpoint.requests[2].text)


def test_no_endpoint_with_tools_means_the_json_protocol(serve):
    endpoint = serve(Error(404, "No endpoints found that support tool use."), {"answer": "Hi"})
    assert run(endpoint.model())["answer"] == "Hi"


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize("code", ["invalid_prompt", "server_error", None])
def test_a_failed_response_is_a_model_error(code, streamed, serve):
    body = response(status="failed", error=code and {"code": code, "message": "No."})
    event = f"data: {json.dumps({'type': 'response.failed', 'response': body})}\n\n"
    endpoint = serve((event if streamed else json.dumps(body)).encode())
    with pytest.raises(ModelError, match=code or "failed"):
        run(endpoint.model(use_responses_api=True, max_retries=0), streamed)


def test_retry_after_ms_comes_before_retry_after(serve):
    endpoint = serve(Error(429, headers={"retry-after-ms": "90000", "retry-after": "0"}), Reply())
    with pytest.raises(ModelError, match="a wait of 90 s"):
        run(endpoint.model())


def test_a_provider_of_init_chat_model(serve, monkeypatch):
    message = {"id": "m", "type": "message", "role": "assistant", "stop_reason": "end_turn"}
    message |= {"content": [{"type": "text", "text": "Hi"}], "model": "claude"}
    endpoint = serve(
        json.dumps(message | {"usage": {"input_tokens": 1, "output_tokens": 1}}).encode()
    )
    monkeypatch.setenv("ANTHROPIC_BASE_URL", endpoint.url.removesuffix("/v1"))
    monkeypatch.delenv("ANTHROPIC_AUTH_TOKEN", raising=False)
    with pytest.raises(ModelError, match="set ANTHROPIC_API_KEY"):
        load_model("anthropic:claude")
    monkeypatch.setenv("ANTHROPIC_API_KEY", "secret")
    assert run("anthropic:claude")["answer"] == "Hi"
    assert endpoint.requests[0].path == "/v1/messages"
    assert "secret" in str(endpoint.requests[0].headers)
    with pytest.raises(ModelError, match="pip install langchain-upstage"):
        load_model("upstage:m")


def test_a_servers_keys_are_not_settings(serve, thread):
    graph, keys = react(serve("Hi").model()), thread["configurable"]
    assert graph.invoke({"task": "Go"}, thread, context=keys)["answer"] == "Hi"
    misspelt = keys | {"max_stepz": 1}
    with pytest.raises(ValueError, match="max_stepz"):
        graph.invoke({"task": "Go"}, {"configurable": misspelt}, context=misspelt)


def block(kind, **fields):
    return {"type": f"reasoning.{kind}", "index": 0, **fields}


SEALED = [block("encrypted", data="x"), block("encrypted", data="y")]


@pytest.mark.parametrize(
    ("pieces", "whole"),
    [
        (SEALED, SEALED),
        (
            [
                *(block("summary", summary=s) for s in "ab"),
                SEALED[0],
                block("summary", summary="c"),
            ],
            [block("summary", summary="ab"), SEALED[0], block("summary", summary="c")],
        ),
        (
            [block("text", **{"signature" if s.isupper() else "text": s}) for s in "abScT"],
            [block("text", text="ab", signature="S"), block("text", text="c", signature="T")],
        ),
        (
            [block("text", text=text, id=id_) for text, id_ in ("a1", "b1", "c2")],
            [block("text", text="ab", id="1"), block("text", text="c", id="2")],
        ),
        (
            [block("text", text=text, index=int(index)) for text, index in ("a0", "b1", "c0")],
            [block("text", text="ac"), block("text", text="b", index=1)],
        ),
    ],
)
def test_streamed_reasoning_blocks_stay_apart(pieces, whole):
    deltas = [{"reasoning_details": [piece]} for piece in pieces]
    assert assembled(deltas)["reasoning_details"] == whole
