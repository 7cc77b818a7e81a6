"""A model from `load_model` is an ordinary LangChain model outside mullover's graphs."""

import asyncio

import openai
import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import LLMToolSelectorMiddleware
from langchain_core import exceptions
from pydantic import BaseModel

from harness.endpoint import Error, Reply, call


class City(BaseModel):
    name: str


def double(number: int) -> int:
    """Double a number."""
    return number * 2


def halve(number: int) -> float:
    """Halve a number."""
    return number / 2


@pytest.fixture(params=["sync", "async"])
def ask(request):
    if request.param == "sync":
        return lambda runnable, given: runnable.invoke(given)
    return lambda runnable, given: asyncio.run(runnable.ainvoke(given))


@pytest.mark.parametrize("streaming", [False, True])
def test_bind_tools(streaming, serve, ask):
    endpoint = serve(call("double", number=4))
    model = endpoint.model(streaming=streaming).bind_tools([double], tool_choice="double")
    [made], [sent] = ask(model, "Go").tool_calls, endpoint.requests
    assert (made["name"], made["args"]) == ("double", {"number": 4})
    assert sent["tools"][0]["function"]["name"] == sent["tool_choice"]["function"]["name"]


@pytest.mark.parametrize("streaming", [False, True])
@pytest.mark.parametrize(
    ("schema", "expected"),
    [(City, City(name="Oslo")), (City.model_json_schema(), {"name": "Oslo"})],
)
@pytest.mark.parametrize(
    ("spec", "mode"), [("vllm:m", "json_schema"), ("deepseek:m", "json_object")]
)
def test_structured_output(spec, mode, schema, expected, streaming, serve, ask):
    endpoint = serve({"name": "Oslo"})
    model = endpoint.model(spec, max_tokens=9, streaming=streaming)
    assert ask(model.with_structured_output(schema), "Go") == expected
    [sent] = endpoint.requests
    assert (sent["response_format"]["type"], sent["max_tokens"]) == (mode, 9)
    assert sent["messages"][0]["content"] == "Go"
    assert ('"required":["name"]' in sent.text) == (mode == "json_object")


def test_create_agent_with_a_tool_selector(serve, ask):
    def script(request):
        if "response_format" in request:
            return {"tools": ["double"]}
        if request.observations:
            return f"It is {request.last}"
        reply = call("double", number=4)
        reply.message["tool_calls"][0]["id"] = "call_1"
        return reply

    endpoint = serve(script)
    agent = create_agent(
        endpoint.model(), [double, halve], middleware=[LLMToolSelectorMiddleware()]
    )
    assert ask(agent, {"messages": ["Go"]})["messages"][-1].text == "It is 8"
    assert [tool["function"]["name"] for tool in endpoint.requests[-1]["tools"]] == ["double"]


@pytest.mark.parametrize(
    ("reply", "error"),
    [
        (Error(400, "prompt is too long"), exceptions.ContextOverflowError),
        (Error(401), exceptions.ModelAuthenticationError),
        (Error(429), exceptions.ModelRateLimitError),
        (Error(503), exceptions.ModelAPIError),
        (Reply(fault="drop"), exceptions.ModelConnectionError),
        (Reply({"content": "Hello"}, fault="cut"), exceptions.ModelConnectionError),
        (Reply(delay=600), exceptions.ModelTimeoutError),
    ],
)
def test_errors_are_langchains_and_the_sdks(reply, error, serve, ask):
    model = serve(reply).model(timeout=0.2 if error is exceptions.ModelTimeoutError else 60)
    with pytest.raises(error) as raised:
        ask(model, "Go")
    assert isinstance(raised.value, openai.APIError)
