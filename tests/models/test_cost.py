import json
import subprocess
import sys
from types import SimpleNamespace

import httpx2
import pytest
from genai_prices import Usage, calc_price
from langchain.agents import create_agent
from langchain_core.caches import InMemoryCache
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, StateGraph
from langgraph.types import Command

from harness.endpoint import Error, Reply, call
from mullover import (
    Limits,
    ModelError,
    Settings,
    as_tool,
    chain_of_thought,
    load_model,
    react,
    reflexion,
    view,
)
from mullover.graphs.served import served_by_name
from mullover.models import embedded

TASK, ANSWER = {"task": "What is 20 plus 22?"}, "Answer: 42"
PRICES = {"scripted": {"input": 1000, "output": 2000}}
CALL = 0.025  # Of 11 tokens in and 7 out.


@tool
def ping() -> str:
    """Ping."""
    return "pong"


def hosted(spec, url=None, reported=None):
    """The real client, answered in this process: 1,000 tokens in, 400 of them cached, 100 out."""

    def answer(request):
        usage = {"prompt_tokens": 1000, "completion_tokens": 100, "total_tokens": 1100}
        usage["prompt_tokens_details"] = {"cached_tokens": 400}
        choice = {"message": {"content": ANSWER}, "finish_reason": "stop"}
        name = reported or json.loads(request.content)["model"]
        return httpx2.Response(200, json={"model": name, "choices": [choice], "usage": usage})

    client = httpx2.Client(transport=httpx2.MockTransport(answer))
    return load_model(spec, base_url=url, api_key="key", http_client=client)


def passing(task, answer):
    return 1.0


def as_agent(model):
    return reflexion(model, actor=create_agent(model), judge=passing)


@pytest.mark.parametrize("build", [chain_of_thought, as_agent])
@pytest.mark.parametrize(
    ("spec", "url", "reported", "priced_as"),
    [
        ("openai:gpt-4o-mini", None, None, "gpt-4o-mini"),
        ("openai:gpt-4o-mini", None, "gpt-4o-2024-08-06", "gpt-4o"),
        ("openai:gpt-4o-mini", None, "internal", "gpt-4o-mini"),
        ("openai:unheard-of", None, None, None),
        ("openai:gpt-4o-mini", "https://gateway.example/v1", None, None),
        ("vllm:gpt-4o-mini", None, None, None),
        ("ollama:deepseek-chat", None, None, None),
    ],
)
def test_a_published_price_holds_only_at_its_provider(build, spec, url, reported, priced_as):
    graph = build(hosted(spec, url, reported))
    usage = graph.invoke(TASK, context={"max_context": 9000})["usage"]
    tokens = Usage(input_tokens=1000, cache_read_tokens=400, output_tokens=100)
    cost = priced_as and float(calc_price(tokens, priced_as, provider_id="openai").total_price)
    counts = {"model_calls": 1, "input_tokens": 1000, "output_tokens": 100, "cached_tokens": 400}
    assert usage["models"] == {spec.partition(":")[2]: counts | {"cost": cost}}
    assert (usage["cost"], usage["cached_tokens"]) == (cost, 400)
    assert json.loads(json.dumps(usage)) == usage


@pytest.mark.parametrize(
    ("asked", "prices", "cost"),
    [
        ("gpt-4o", {"gpt-4o": {"input": 1, "output": 10}}, 0.002),
        ("gpt-4o", {"gpt-4o": {"input": 1, "output": 10, "cached": 0}}, 0.0016),
        ("gpt-4o", {"gpt-4o": {"input": 0, "output": 0}}, 0),
        ("alias", {"real": {"input": 1, "output": 10}}, 0.002),
    ],
)
def test_the_users_prices_come_first(asked, prices, cost):
    graph = chain_of_thought(hosted(f"openai:{asked}", reported="real"))
    assert graph.invoke(TASK, context={"prices": prices, "samples": 3})["usage"]["cost"] == round(
        3 * cost, 9
    )


@pytest.mark.parametrize(
    "price",
    [{"input": 1}, 3, {"input": 1, "output": 1, "cache": 1}]
    + [{"input": bad, "output": 1} for bad in (-1, float("nan"), True, None)],
)
def test_a_bad_price_is_refused(price):
    with pytest.raises(ValueError, match=r"prices\.model"):
        Settings(prices={"model": price})


@pytest.mark.parametrize("build", [chain_of_thought, as_agent])
def test_the_embedded_model_is_free(serve, monkeypatch, build):
    endpoint = serve(ANSWER)
    server = SimpleNamespace(listening_address=endpoint.url.removesuffix("/v1"))
    monkeypatch.setitem(embedded._servers, "tiny", (server, "key"))
    usage = build(load_model("local:tiny")).invoke(TASK, context={"max_cost": 1})["usage"]
    assert (usage["model_calls"], usage["cost"]) == (1, 0)


def test_a_cached_reply_and_no_call_cost_nothing(serve):
    graph = chain_of_thought(serve(ANSWER).model(cache=InMemoryCache()))
    assert graph.invoke(TASK)["usage"]["cost"] is None
    for context in ({}, {"max_model_calls": 0}):
        usage = graph.invoke(TASK, context=context)["usage"]
        assert (usage["cost"], usage["models"]) == (0, {})


def test_a_server_that_reports_no_usage_is_not_free(serve):
    graph = chain_of_thought(serve(Reply({"content": ANSWER}, usage=False)).model())
    usage = graph.invoke(TASK, context={"prices": PRICES})["usage"]
    assert usage["cost"] == (usage["input_tokens"] + 2 * usage["output_tokens"]) / 1000 > 0


def test_a_fallback_is_charged_at_its_own_price(serve):
    spare = serve(ANSWER).model()
    model = serve(Error(400)).model("openai:first").with_fallbacks([spare])
    usage = chain_of_thought(model).invoke(TASK, context={"prices": PRICES})["usage"]
    assert (list(usage["models"]), usage["model_calls"], usage["cost"]) == (["scripted"], 1, CALL)


def test_a_judges_own_model_counts(serve, invoke):
    endpoint = serve(ANSWER)
    other = ChatOpenAI(model="gpt-4o", base_url=endpoint.url, api_key="key")
    graph = reflexion(endpoint.model(), judge=lambda task, answer: bool(other.invoke(answer)))
    usage = invoke(graph, TASK, prices=PRICES)["usage"]
    costs = {name: model["cost"] for name, model in usage["models"].items()}
    assert (costs, usage["cost"]) == ({"scripted": CALL, "gpt-4o": None}, None)
    with pytest.raises(ValueError, match="price of the model 'gpt-4o'"):
        invoke(graph, TASK, prices=PRICES, max_cost=1)


@pytest.mark.parametrize(("reported", "cost"), [({}, None), ({"cost": 0.5}, 0.5)])
def test_a_foreign_graph_that_reports_calls(serve, reported, cost):
    result = {"answer": "42", "status": "done", "usage": {"model_calls": 2, **reported}}
    actor = StateGraph(dict).add_node("work", lambda state: result).add_edge(START, "work")
    graph = reflexion(serve(ANSWER).model(), actor=actor.compile(), judge=passing)
    assert graph.invoke(TASK)["usage"]["cost"] == cost


@pytest.mark.parametrize("nested", [False, True])
def test_no_call_starts_once_max_cost_is_spent(serve, invoke, nested):
    endpoint = serve(call("ping"))
    graph = react(endpoint.model(), [ping])
    graph = reflexion(endpoint.model(), actor=graph, judge=passing) if nested else graph
    result = invoke(graph, TASK, prices=PRICES, max_cost=0.05)
    assert result["status"] == "exhausted" and "max_cost (0.05)" in result["reason"]
    assert (len(endpoint.requests), result["usage"]["cost"]) == (2, 0.05)


@pytest.mark.parametrize("build", [chain_of_thought, as_agent])
def test_max_cost_with_an_unknown_price_is_an_error_before_the_call(serve, invoke, build):
    endpoint = serve(ANSWER)
    with pytest.raises(ValueError, match="max_cost needs the price of the model 'scripted'"):
        invoke(build(endpoint.model()), TASK, max_cost=1)
    assert not endpoint.requests


def test_an_unknown_price_in_a_tool_is_no_observation(serve):
    inner = as_tool(chain_of_thought(serve(ANSWER).model("openai:other")), "think", "Think.")
    graph = react(serve(call("think", task="Add."), ANSWER).model(), [inner])
    with pytest.raises(ValueError, match="'other'"):
        graph.invoke(TASK, context={"prices": PRICES, "max_cost": 1})


def test_a_client_cannot_lift_the_operators_max_cost(serve, monkeypatch, thread):
    endpoint = serve(call("calculator", expression="1+1"))
    monkeypatch.setenv("MULLOVER_MODEL", "vllm:scripted")
    monkeypatch.setenv("VLLM_BASE_URL", endpoint.url)
    monkeypatch.setenv("MULLOVER_LIMITS", "max_cost=0.05")
    monkeypatch.setenv("MULLOVER_PRICES", json.dumps(PRICES))
    graph = served_by_name()["react"]
    assert graph.invoke(TASK, context={"max_cost": 9})["usage"]["cost"] == 0.05
    with pytest.raises(ValueError, match="cannot set `prices`"):
        graph.invoke(TASK, context={"prices": {"scripted": {"input": 0, "output": 0}}})


def test_cost_is_exact_across_a_pause_and_an_outage(serve, thread):
    model = serve(call("ping"), Error(400), ANSWER).model()
    graph = react(
        model,
        [ping],
        approve=["ping"],
        checkpointer=InMemorySaver(),
        settings=Limits(max_cost=1, prices=PRICES),
    )
    assert graph.invoke(TASK, thread)["usage"]["cost"] == CALL
    with pytest.raises(ModelError):
        graph.invoke(Command(resume={"decisions": [{"type": "approve"}]}), thread)
    usage = graph.invoke(None, thread)["usage"]
    assert (usage["cost"], usage["models"]["scripted"]["model_calls"]) == (2 * CALL, 2)


def test_the_page_shows_cost(serve):
    graph = chain_of_thought(serve(ANSWER).model())
    assert "cost unknown" in view(graph.invoke(TASK)).html
    page = view(graph.invoke(TASK, context={"prices": PRICES})).html
    assert "<span>$0.025</span>" in page and "<td>scripted<" in page


def test_the_published_prices_are_not_loaded_at_start():
    code = "import sys, mullover; mullover.react; sys.exit('genai_prices' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
