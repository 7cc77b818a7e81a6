"""A 20-step tool loop against an instant endpoint, beside create_agent and the bare SDK."""

import json
from unittest.mock import patch

import openai
from langchain.agents import create_agent
from langchain_core.utils.function_calling import convert_to_openai_tool
from langchain_openai import ChatOpenAI

import mullover
from harness.endpoint import Reply, call
from harness.loopback import loopback, medians

STEPS = 20


def increment(number: int) -> int:
    """Add one."""
    return number + 1


def counting(steps, delay=0):
    """A script that calls `increment` `steps` times, and then answers."""

    def script(request):
        if (done := len(request.observations)) == steps:
            return Reply({"content": request.last}, delay=delay)
        reply = call("increment", number=done)
        reply.message["tool_calls"][0]["id"], reply.delay = f"call_{done}", delay
        return reply

    return script


def agents(url):
    ours = mullover.react(mullover.load_model("openai:m", base_url=url), [increment])
    return ours, create_agent(ChatOpenAI(model="m", base_url=url, api_key="none"), [increment])


def bare_loop(client, tools):
    messages = [{"role": "user", "content": "Count"}]
    while True:
        reply = client.chat.completions.create(model="m", messages=messages, tools=tools)
        if not (message := reply.choices[0].message).tool_calls:
            return message.content
        messages.append(message.model_dump())
        for made in message.tool_calls:
            result = increment(**json.loads(made.function.arguments))
            messages.append({"role": "tool", "tool_call_id": made.id, "content": str(result)})


def with_wrapped_sdk(graph):
    """As under a tracer, when requests go through the SDK's typed layer."""
    request = openai.OpenAI.request
    with patch.object(openai.OpenAI, "request", lambda *args, **kwargs: request(*args, **kwargs)):
        return graph.invoke({"task": "Count"})["answer"]


def main():
    with loopback(counting(STEPS)) as url:
        ours, theirs = agents(url)
        client, tools = (
            openai.OpenAI(base_url=url, api_key="none"),
            [convert_to_openai_tool(increment)],
        )
        own = mullover.react(ChatOpenAI(model="m", base_url=url, api_key="none"), [increment])
        contenders = {
            "mullover": lambda: ours.invoke({"task": "Count"})["answer"],
            "mullover, with a ChatOpenAI": lambda: own.invoke({"task": "Count"})["answer"],
            "mullover, with the SDK wrapped": lambda: with_wrapped_sdk(ours),
            "create_agent": lambda: theirs.invoke({"messages": ["Count"]})["messages"][-1].text,
            "OpenAI SDK": lambda: bare_loop(client, tools),
        }
        assert {work() for work in contenders.values()} == {str(STEPS)}
        times = medians(contenders, 61)
    for name, seconds in times.items():
        ratio = seconds / times["create_agent"]
        print(f"{name}: {seconds / STEPS * 1000:.1f} ms a step, {ratio:.2f} of create_agent")


if __name__ == "__main__":
    main()
