"""Each provider's habits, and each trap of the client, against an endpoint that has them."""

import asyncio
import json
import sys

import pytest
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver

from harness.endpoint import Error, Reply, call
from mullover import ModelError, chain_of_thought, load_model, react

KEYS = {
    "openai": "OPENAI",
    "deepseek": "DEEPSEEK",
    "qwen": "DASHSCOPE",
    "ollama": "OLLAMA",
    "vllm": "VLLM",
    "llamacpp": "LLAMACPP",
}
NOW = {"Retry-After": "0"}


def page(number: int = 0) -> str:
    return "x" * 5000


def run(model, streamed=False, **options):
    graph = react(model, [page], **options)
    modes = ["values", "messages"] if streamed else ["values"]
    return [v for mode, v in graph.stream({"task": "Go"}, stream_mode=modes) if mode == "values"][
        -1
    ]


@pytest.mark.parametrize("provider", KEYS)
def test_each_key_goes_only_to_its_own_provider(provider, serve, monkeypatch):
    endpoint = serve("Hi")
    for prefix in KEYS.values():
        monkeypatch.setenv(f"{prefix}_API_KEY", f"key-of-{prefix}")
    monkeypatch.setenv("OPENAI_ORG_ID", "key-of-OPENAI")
    monkeypatch.setenv(f"{KEYS[provider]}_BASE_URL", endpoint.url)
    run(f"{provider}:m")
    monkeypatch.delenv(f"{KEYS[provider]}_API_KEY")
    asyncio.run(react(f"{provider}:m").ainvoke({"task": "Go"}))
    keys = [request.headers["authorization"] for request in endpoint.requests]
    assert keys == [f"Bearer key-of-{KEYS[provider]}", "Bearer no-key"]
    assert all(("OPENAI" in str(r.headers)) == (provider == "openai") for r in endpoint.requests)


def test_openais_key_does_not_go_to_another_server(serve, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-secret")
    endpoint = serve("Hi")
    run(endpoint.model())
    assert "sk-secret" not in str(endpoint.requests[0].headers)


def test_a_key_reaches_no_error_or_checkpoint(serve, thread):
    saver, endpoint = InMemorySaver(), serve(call("page"), Error(401, "Bad key: sk-secret"))
    model = endpoint.model(api_key="sk-secret")
    with pytest.raises(ModelError) as raised:
        react(model, [page], checkpointer=saver).invoke({"task": "Go"}, thread)
    assert raised.value.__cause__ is None
    assert "sk-secret" not in f"{raised.value}{saver.storage}{saver.writes}{saver.blobs}{model!r}"


def test_the_default_model(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "xllamacpp", None)
        with pytest.raises(ModelError, match=r"\[local\].*DEEPSEEK_API_KEY"):
            load_model()
    monkeypatch.setenv("DEEPSEEK_API_KEY", "k")
    assert load_model().model_name == "deepseek-flash"
    monkeypatch.setenv("MULLOVER_MODEL", "ollama:qwen3:8b")
    assert load_model().model_name == "qwen3:8b"
    with pytest.raises(ModelError, match="DASHSCOPE_API_KEY"):
        load_model("qwen:qwen3.8-max")
    with pytest.raises(ValueError, match="PROVIDER:NAME"):
        react("gpt-6-luna")


@pytest.mark.parametrize(
    ("spec", "error", "advice"),
    [
        ("openai:m", Error(401), "API key"),
        ("openai:m", Error(404), "name"),
        ("openai:m", Error(400, "bad temperature value"), "rejected"),
        ("openai:m", Error(429, type="insufficient_quota"), "credit"),
        ("openai:m", Error(429, headers={"Retry-After": "3600"}), "3600 s"),
        ("deepseek:m", Error(402, "Insufficient Balance"), "credit"),
        ("qwen:m", Error(400, code="Arrearage"), "credit"),
        ("qwen:m", Error(403, code="AllocationQuota.FreeTierOnly"), "credit"),
    ],
)
def test_a_final_error_is_not_retried(spec, error, advice, serve):
    endpoint = serve(error)
    with pytest.raises(ModelError, match=advice):
        run(endpoint.model(spec))
    assert len(endpoint.requests) == 1


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize(
    ("spec", "fault"),
    [
        ("openai:m", Error(429, code="rate_limit_exceeded", headers=NOW)),
        (
            "openai:m",
            Error(429, code="slow_down", headers={"Retry-After": "Sun, 06 Nov 1994 08:49:37 GMT"}),
        ),
        ("qwen:m", Error(429, code="insufficient_quota", headers=NOW)),
        ("ollama:m", Error(503, "server busy", headers=NOW)),
        ("openai:m", Error(500, "unknown error while parsing tool call", headers=NOW)),
        ("openai:m", b'{"choices": [null]}'),
        ("openai:m", Reply(fault="drop")),
        ("openai:m", Reply({"content": "A wrong answer, cut short"}, fault="cut")),
        ("openai:m", Reply(delay=600)),
        ("openai:m", b"<html>Gateway</html>"),
        ("openai:m", b'{"error": {"message": "upstream"}}'),
    ],
)
def test_a_passing_fault_is_retried_and_not_counted(spec, fault, streamed, serve):
    timeout = 0.5 if isinstance(fault, Reply) and fault.delay else 60
    result = run(serve(fault, "Hi").model(spec, timeout=timeout), streamed)
    assert (result["answer"], result["usage"]["model_calls"]) == ("Hi", 1)


def test_retries_wait_for_retry_after_and_end(serve):
    endpoint = serve(Error(429, headers={"Retry-After": "0.7"}), Error(500, headers=NOW))
    with pytest.raises(ModelError, match="server is up"):
        run(endpoint.model(max_retries=2))
    first, second, _ = endpoint.requests
    assert second.at - first.at >= 0.7


@pytest.mark.parametrize(
    "error",
    [
        Error(400, "Too long", code="context_length_exceeded"),
        Error(400, "Input tokens exceed the configured limit"),
        Error(400, "This model's maximum context length is 8 tokens"),
        Error(400, "Range of input length should be [1, 8]"),
        Error(400, "Too long", type="exceed_context_size_error"),
    ],
)
def test_every_providers_overflow_is_known(error, serve):
    endpoint = serve(call("page"), call("page", number=1), error, "Read")
    assert run(endpoint.model())["answer"] == "Read"
    assert len(endpoint.requests[-1].text) < len(endpoint.requests[2].text)
    assert endpoint.requests[-1].role == "reason"


def test_ollama_is_not_sent_more_than_it_would_silently_cut(serve):
    replies = [*[call("page", number=n) for n in range(5)], "Read"]
    endpoint = serve(lambda request: "Notes" if request.role == "summarizer" else replies.pop(0))
    result = run(endpoint.model("ollama:m"))
    assert (result["answer"], result["usage"]["tool_calls"]) == ("Read", {"page": 5})
    assert max(len(request.text) for request in endpoint.requests) < 4096 * 3


@pytest.mark.parametrize(
    "error",
    [
        Error(400, "m does not support tools"),
        Error(400, '"auto" tool choice requires --enable-auto-tool-choice'),
        Error(500, "tools param requires --jinja flag"),
        Error(400, "The tool call is not supported."),
    ],
)
def test_every_providers_refusal_of_tools_is_known(error, serve):
    endpoint = serve(error, {"answer": "Hi"})
    assert run(endpoint.model())["answer"] == "Hi"
    assert "tools" not in endpoint.requests[1]


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize("spec", ["deepseek:deepseek-flash", "openai:behind-a-proxy"])
def test_reasoning_is_sent_back_even_when_empty(spec, streamed, serve):
    def deepseek(request):
        earlier = [m for m in request["messages"] if m["role"] == "assistant"]
        if any("reasoning_content" not in message for message in earlier):
            return Error(400, "The `reasoning_content` in the thinking mode must be passed back")
        reply = call("page", number=len(earlier))
        reply.message["reasoning_content"] = "" if earlier else "Let me read."
        return reply if len(earlier) < 2 else "Read"

    endpoint = serve(deepseek)
    result = run(endpoint.model(spec), streamed)
    sent = [
        m["reasoning_content"]
        for m in endpoint.requests[-1]["messages"]
        if m["role"] == "assistant"
    ]
    assert sent == ["Let me read.", ""]
    assert result["steps"][0]["text"] == "Let me read."
    assert not any("tool_choice" in request or "n" in request for request in endpoint.requests)


@pytest.mark.parametrize(
    ("spec", "kind"),
    [
        ("openai:m", "json_schema"),
        ("ollama:m", "json_schema"),
        ("qwen:qwen3.8-max", "json_schema"),
        ("qwen:qwen-plus", "json_object"),
        ("deepseek:m", "json_object"),
    ],
)
def test_json_is_asked_for_in_the_way_that_the_provider_offers(spec, kind, serve):
    endpoint = serve(Reply({"content": '{"answer": "H'}, "length"), "", {"answer": "Hi"})
    assert run(endpoint.model(spec), protocol="json")["answer"] == "Hi"
    assert endpoint.requests[0]["response_format"]["type"] == kind
    assert "json" in endpoint.requests[0].text.lower()
    assert "response_format" not in endpoint.requests[2]  # JSON mode gave an empty reply.


def test_a_refused_json_mode_is_stepped_down(serve):
    refusal = Error(400, "This response_format type is unavailable now")
    endpoint = serve(lambda r: refusal if "response_format" in r else {"answer": "Hi"})
    assert run(endpoint.model(), protocol="json")["answer"] == "Hi"
    kinds = [request.get("response_format", {}).get("type") for request in endpoint.requests]
    assert kinds == ["json_schema", "json_object", None]


@pytest.mark.parametrize(("name", "requests"), [("gpt-6-luna", 2), ("renamed", 4)])
def test_refused_parameters_are_left_out(name, requests, serve):
    def picky(request):
        for key in request.keys() & {"stop", "temperature", "max_tokens"}:
            return Error(400, f"Unsupported parameter: '{key}'", code="unsupported_parameter")
        return "Final Answer: Hi"

    endpoint = serve(picky)
    model = endpoint.model(f"openai:{name}", temperature=0, max_tokens=9)
    assert run(model, protocol="text")["answer"] == "Hi"
    assert (len(endpoint.requests), endpoint.requests[-1]["max_completion_tokens"]) == (requests, 9)


@pytest.mark.parametrize("spec", ["deepseek:m", "ollama:m"])
def test_max_tokens_goes_out_under_the_name_that_is_obeyed(spec, serve):
    endpoint = serve("Hi")
    run(endpoint.model(spec, max_tokens=9, extra_body={"thinking": {"type": "disabled"}}))
    [request] = endpoint.requests
    assert (request["max_tokens"], request["thinking"]) == (9, {"type": "disabled"})


@pytest.mark.parametrize("name", ["gpt-6-luna", "gpt-5.6-luna", "my-codex"])
def test_other_hosts_get_chat_completions(name, serve):
    endpoint = serve("Hi")
    run(endpoint.model(f"openai:{name}"))
    [request] = endpoint.requests
    assert request.path == "/v1/chat/completions"
    assert request.get("reasoning_effort") == ("none" if name == "gpt-5.6-luna" else None)


def test_the_responses_api_which_openai_itself_gets(serve):
    def respond(request):
        item = {
            "type": "function_call",
            "id": "f",
            "call_id": "c",
            "name": "page",
            "arguments": "{}",
        }
        if request["input"][-1].get("type") == "function_call_output":
            content = [{"type": "output_text", "text": "Read", "annotations": []}]
            item = {"type": "message", "id": "m", "role": "assistant", "content": content}
        return json.dumps(
            {"id": f"r{len(request['input'])}", "status": "completed", "output": [item]}
        ).encode()

    endpoint = serve(respond)
    result = run(endpoint.model("openai:gpt-6-luna", use_responses_api=True))
    assert (result["answer"], result["usage"]["tool_calls"]) == ("Read", {"page": 1})
    assert [item.get("call_id") for item in endpoint.requests[1]["input"][2:]] == ["c", "c"]


def test_a_model_that_must_stream_is_streamed(serve):
    refusal = Error(400, "This model only support stream mode")
    assert run(serve(lambda r: "Hi" if r["stream"] else refusal).model("qwen:m"))["answer"] == "Hi"


def test_tokens_are_estimated_when_the_server_reports_none(serve):
    graph = chain_of_thought(serve(Reply({"content": "Final Answer: 1"}, usage=False)).model())
    usage = graph.invoke({"task": "Go"})["usage"]
    assert usage["input_tokens"] > usage["output_tokens"] > 0


def test_a_plain_chat_openai_gets_the_same_corrections(serve):
    odd = Reply({"tool_calls": [{"function": {"name": "page", "arguments": {"number": 1}}}]})
    endpoint = serve(lambda request: "Read" if request.observations else odd)
    graph = react(ChatOpenAI(model="m", base_url=endpoint.url, api_key="k"), [page])
    for _ in range(2):
        assert asyncio.run(graph.ainvoke({"task": "Go"}))["usage"]["tool_calls"] == {"page": 1}


def test_the_model_setting_is_one_of_the_operators(serve, monkeypatch):
    endpoint = serve("Hi")
    monkeypatch.setenv("OPENAI_BASE_URL", endpoint.url)
    monkeypatch.setenv("MULLOVER_MODELS", "openai:a, openai:b")
    graph = react("openai:a")
    graph.invoke({"task": "Go"}, context={"model": "openai:b"})
    with pytest.raises(ValueError, match="MULLOVER_MODELS"):
        graph.invoke({"task": "Go"}, context={"model": "local:other.gguf"})
    assert [request["model"] for request in endpoint.requests] == ["b"]


@pytest.mark.parametrize(("name", "words"), [("bad.gguf", "not a GGUF"), ("a/b.gguf", "neither")])
def test_a_local_model_that_is_not_one(name, words, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "bad.gguf").write_text("text")
    with pytest.raises(ModelError, match=words):
        load_model(f"local:{name}")


def test_a_bound_model_keeps_its_options_and_retries(serve):
    endpoint = serve(Error(503, headers=NOW), "Hi")
    assert run(endpoint.model().bind(seed=7))["answer"] == "Hi"
    assert endpoint.requests[1]["seed"] == 7
