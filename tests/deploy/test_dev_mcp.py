"""The MCP route of `langgraph dev`, with the MCP SDK's client."""

import asyncio

from mcp import Client

from harness.endpoint import call
from mullover.graphs.catalog import SERVED
from mullover.graphs.descriptions import DESCRIPTIONS


def test_each_graph_has_its_description_and_gives_its_answer_alone(open_dev, endpoint):
    async def use():
        async with Client(f"{open_dev}/mcp", mode="legacy") as client:
            found = {tool.name: tool.description for tool in (await client.list_tools()).tools}
            assert found.items() >= {name: DESCRIPTIONS[name] for name in SERVED}.items()
            for reply, is_error, text in [
                ("It's 四十二\n'42'", False, "It's 四十二\n'42'"),
                (call("pay", amount=5), True, "The run paused"),
                (call("no_such_tool"), True, "The run ended"),
            ]:
                endpoint.script = [lambda request, reply=reply: reply]
                result = await client.call_tool("react", {"task": "What is 20 plus 22?"})
                (part,) = result.content
                assert result.is_error == is_error, part.text
                assert part.text.startswith(text) if is_error else part.text == text, part.text

    asyncio.run(use())
