"""Other frameworks as clients, with tools of their own."""

import asyncio
import json

import agents
import pytest
from langchain.agents import create_agent
from langchain_openai import ChatOpenAI
from llm.default_plugins.openai_models import Chat
from openai import AsyncOpenAI

from mullover import program
from tests.project.test_docs import ROOT, blocks
from tests.server.clients import ASK, PRICES

LOOP = "```python\nfinal_answer(sum(int(price(item=item)) for item in ['pen', 'ink', 'pad']))\n```"


def price(item: str) -> str:
    """An item's price."""
    return PRICES[item]


@pytest.fixture
def client(serve, start):
    endpoint = serve(LOOP)
    yield start(program(endpoint.model()))
    assert len(endpoint.requests) == 1


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("api", [agents.OpenAIChatCompletionsModel, agents.OpenAIResponsesModel])
def test_openai_agents(api, stream, client):
    agents.set_tracing_disabled(True)

    async def run():
        async with AsyncOpenAI(base_url=client.base_url, api_key=client.api_key) as sdk:
            tools = [agents.function_tool(price)]
            agent = agents.Agent("shop", instructions="Add.", model=api("m", sdk), tools=tools)
            if not stream:
                return await agents.Runner.run(agent, "How much?")
            result = agents.Runner.run_streamed(agent, "How much?")
            assert [event async for event in result.stream_events()]
            return result

    assert asyncio.run(run()).final_output == "10"


@pytest.mark.parametrize(("responses", "stream"), [(False, True), (True, False), (True, True)])
def test_langchain(responses, stream, client):
    place = {"base_url": str(client.base_url), "api_key": client.api_key}
    model = ChatOpenAI(model="m", use_responses_api=responses, streaming=stream, **place)
    assert create_agent(model, [price]).invoke({"messages": ASK})["messages"][-1].text == "10"


@pytest.mark.parametrize("stream", [False, True])
def test_llm(stream, client, monkeypatch, tmp_path):
    monkeypatch.setenv("LLM_USER_PATH", str(tmp_path))
    model = Chat("m", api_base=str(client.base_url), supports_tools=True)
    chain = model.chain("How much?", tools=[price], stream=stream, key=client.api_key)
    assert json.loads(chain.text()) == 10


def test_the_guide(client, capsys):
    [code] = blocks(ROOT / "docs/guides/serving.md")
    code = code.replace("http://127.0.0.1:8000/v1", str(client.base_url)).replace('"coder"', '"m"')
    exec(code.replace("a-long-random-token", client.api_key), {})
    assert capsys.readouterr().out == "10\n"
