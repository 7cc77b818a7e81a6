"""Usage as servers really report it, through the real clients."""

import asyncio
import json

import httpx2
import pytest
from genai_prices import Usage, calc_price
from langchain_anthropic import ChatAnthropic
from langchain_core.messages import AIMessage
from langchain_openai import AzureChatOpenAI, ChatOpenAI, OpenAI

from harness.endpoint import Error, call
from mullover import ModelError, as_tool, chain_of_thought, load_model, react
from mullover.models.prices import Offer
from mullover.models.usage import Tokens, tokens_reported

TASK, ANSWER = {"task": "What is 20 plus 22?"}, "Answer: 42"
CONTEXT = {"max_context": 9000}
COUNTS = {"prompt_tokens": 1000, "completion_tokens": 100, "total_tokens": 1100}
THOUGHT = {"completion_tokens_details": {"reasoning_tokens": 50}}


def completion(usage, stream, **fields):
    """A stream repeats its running usage in every chunk."""
    if not stream:
        choice = {"message": {"role": "assistant", "content": ANSWER}, "finish_reason": "stop"}
        return json.dumps({"choices": [choice], "usage": usage, **fields}).encode()
    early = {"prompt_tokens": usage["prompt_tokens"], "completion_tokens": 1}
    deltas = [{"role": "assistant", "content": letter} for letter in ANSWER]
    chunks = [{"choices": [{"delta": delta}], "usage": early} for delta in deltas]
    chunks.append({"choices": [{"delta": {}, "finish_reason": "stop"}], "usage": usage})
    chunks.append({"choices": [], "usage": usage})
    return "".join(f"data: {json.dumps(chunk | fields)}\n\n" for chunk in chunks).encode()


def hosted(spec, url, usage, **fields):
    def answer(request):
        body = json.loads(request.content)
        content = completion(usage, body["stream"], model=body["model"], **fields)
        return httpx2.Response(200, content=content, headers={"content-type": "application/json"})

    client = httpx2.Client(transport=httpx2.MockTransport(answer))
    return load_model(spec, base_url=url, api_key="key", http_client=client)


def usage_of(graph, streamed):
    modes = ["values", *["messages"] * streamed]
    chunks = graph.stream(TASK, context=CONTEXT, stream_mode=modes)
    return [value for mode, value in chunks if mode == "values"][-1]["usage"]


def price(name, provider, tier=None, **units):
    usage = Usage(**{"input_tokens": 1000, "output_tokens": 100} | units)
    cost = calc_price(usage, name, provider_id=provider, price_context=tier).total_price
    return pytest.approx(float(cost), abs=1e-9)


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize(
    ("provider", "name", "said", "tier", "units"),
    [
        ("openai", "gpt-5", THOUGHT, None, {}),
        ("openai", "gpt-5", {}, "flex", {}),
        ("openai", "gpt-5", {}, "priority", {}),
        ("openai", "gpt-5", {"total_tokens": 1500}, None, {"output_tokens": 500}),
        ("x-ai", "grok-4", THOUGHT | {"total_tokens": 1150}, None, {"output_tokens": 150}),
        ("x-ai", "grok-4", THOUGHT | {"total_tokens": None}, None, {"output_tokens": 150}),
        (
            *("deepseek", "deepseek-flash", {"prompt_cache_hit_tokens": 900}, None),
            {"cache_read_tokens": 900},
        ),
        (
            *("openai", "gpt-4o-audio-preview", {"prompt_tokens_details": {"audio_tokens": 600}}),
            *(None, {"input_audio_tokens": 600}),
        ),
    ],
)
def test_a_reply_costs_what_its_provider_bills(provider, name, said, tier, units, streamed):
    url = {"x-ai": "https://api.x.ai/v1", "deepseek": "https://api.deepseek.com"}.get(provider)
    model = hosted(f"openai:{name}", url, COUNTS | said, service_tier=tier)
    usage = usage_of(chain_of_thought(model), streamed)
    assert usage["cost"] == price(name, provider, {"service_tier": tier}, **units)
    counts = 1000, units.get("output_tokens", 100), units.get("cache_read_tokens", 0)
    assert (usage["input_tokens"], usage["output_tokens"], usage["cached_tokens"]) == counts


def test_anthropics_cache_writes_and_searches_are_priced(serve, monkeypatch):
    said = {"input_tokens": 100, "output_tokens": 100, "cache_read_input_tokens": 200}
    said["cache_creation_input_tokens"] = 700
    said["cache_creation"] = {"ephemeral_5m_input_tokens": 300, "ephemeral_1h_input_tokens": 400}
    said["server_tool_use"] = {"web_search_requests": 2, "web_fetch_requests": 0}
    name, content = "claude-sonnet-4-5", [{"type": "text", "text": ANSWER}]
    reply = {"id": "m", "role": "assistant", "model": name, "content": content, "usage": said}
    endpoint = serve(json.dumps(reply | {"stop_reason": "end_turn"}).encode())
    model = ChatAnthropic(model=name, api_key="key", base_url=endpoint.url, max_tokens=200)
    assert model._client  # It keeps the loopback address, while the model has Anthropic's.
    monkeypatch.setattr(model, "anthropic_api_url", "https://api.anthropic.com")
    units = {"cache_read_tokens": 200, "cache_write_tokens": 700, "cache_write_1h_tokens": 400}
    cost = usage_of(chain_of_thought(model), False)["cost"]
    assert cost == price(name, "anthropic", **units, web_searches=2)


@pytest.mark.parametrize(
    ("details", "total", "tokens"),
    [
        ({"cache_creation": 0, "ephemeral_5m_input_tokens": 7}, 15, (10, 5, 0, 7)),
        ({"flex_cache_creation": 7, "flex_cache_read": 2}, 15, (10, 5, 2, 7)),
        ({"cache_read": 90}, 105, (100, 5, 90, 0)),
        ({"cache_read": 90}, 0, (10, 5, 10, 0)),
    ],
)
def test_langchains_counts_are_enough_without_the_servers_own(details, total, tokens):
    usage = {"input_tokens": 10, "output_tokens": 5, "total_tokens": total}
    reply = AIMessage("", usage_metadata=usage | {"input_token_details": details})
    assert tokens_reported(reply)[:4] == tokens


def test_details_that_contradict_the_totals_do_not_lose_a_reply(caplog):
    tokens = Tokens(1000, 100, units={"cache_write_1h_tokens": 5000})
    cost = Offer("claude-sonnet-4-5", provider="anthropic").cost({}, tokens)
    assert cost == price("claude-sonnet-4-5", "anthropic") and "totals alone" in caplog.text


@pytest.mark.parametrize("kind", ["own", "fallback", "tool"])
def test_a_running_total_counts_once(kind, serve, invoke):
    url = serve(completion(COUNTS, stream=True)).url
    model = ChatOpenAI(model="m", base_url=url, api_key="key", streaming=True)

    def ask() -> str:
        return model.invoke("Hi").text

    if kind == "tool":
        graph = react(serve(call("ask"), ANSWER).model(), [ask])
    else:
        graph = chain_of_thought(model if kind == "own" else model.with_fallbacks([model]))
    used = invoke(graph, TASK)["usage"]["models"]["m"]
    assert (used["model_calls"], used["input_tokens"], used["output_tokens"]) == (1, 1000, 100)


def asking(kind, model):
    def sync() -> str:
        return model.invoke("Hi").text

    async def awaited() -> str:
        return (await model.ainvoke("Hi")).text

    def own_loop() -> str:
        return asyncio.run(awaited())

    def streamed() -> str:
        return "".join(chunk.text for chunk in model.stream("Hi"))

    def nested() -> str:
        return chain_of_thought(model).invoke(TASK)["answer"]

    if kind == "graph":
        return as_tool(chain_of_thought(model), "graph", "Think."), {"task": "Add."}
    return locals()[kind], {}


@pytest.mark.parametrize("kind", ["sync", "awaited", "own_loop", "streamed", "nested", "graph"])
def test_a_tools_model_counts_once_and_is_bound_by_the_budget(kind, serve, invoke):
    inner = serve(ANSWER)
    tool, args = asking(kind, inner.model("openai:inner"))
    usage = invoke(react(serve(call(kind, **args), ANSWER).model(), [tool]), TASK)["usage"]
    assert (usage["model_calls"], usage["input_tokens"], usage["tool_calls"]) == (3, 33, {kind: 1})
    graph = react(serve(call(kind, **args), ANSWER).model(), [tool])
    assert invoke(graph, TASK, max_tokens=10)["status"] == "exhausted"
    assert len(inner.requests) == 1


def test_a_tool_cannot_spend_past_the_budget_by_catching_errors(serve, invoke):
    inner = serve(ANSWER)
    model = inner.model().with_retry(stop_after_attempt=2, wait_exponential_jitter=False)

    def ask() -> str:
        return str([model.invoke("Hi") for _ in range(20)])

    result = invoke(react(serve(call("ask")).model(), [ask]), TASK, max_model_calls=5)
    assert result["status"] == "exhausted" and result["usage"]["model_calls"] == 5
    assert 0 < len(inner.requests) < 5


def test_a_tools_completion_model_counts(serve, invoke):
    reply = {"choices": [{"text": "Hello", "finish_reason": "stop"}], "usage": COUNTS}
    model = OpenAI(model="m", base_url=serve(json.dumps(reply).encode()).url, api_key="key")

    def ask() -> str:
        return model.invoke("Hi")

    usage = invoke(react(serve(call("ask"), ANSWER).model(), [ask]), TASK)["usage"]
    assert (usage["model_calls"], usage["models"]["m"]["input_tokens"]) == (3, 1000)


def test_an_azure_model_goes_by_its_deployment(serve, invoke):
    endpoint = serve(ANSWER, Error(400))
    model = AzureChatOpenAI(
        azure_endpoint=endpoint.url, azure_deployment="prod", api_version="1", api_key="key"
    )
    prices = {"prod": {"input": 1000, "output": 2000}}
    result = invoke(chain_of_thought(model), "Add. " * 1000, prices=prices, max_cost=99)
    assert (result["answer"], result["usage"]["models"]["prod"]["cost"]) == ("42", 0.025)
    assert "/deployments/prod/" in endpoint.requests[0].path
    with pytest.raises(ModelError, match="prod failed"):
        invoke(chain_of_thought(model), TASK)
