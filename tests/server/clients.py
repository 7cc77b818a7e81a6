"""The real OpenAI SDK, validating strictly, against a served application."""

import json
import time
from contextlib import ExitStack

import openai
import pytest

from harness.http_server import listening
from mullover import create_app

TOKENS = {"ann": "ann-0123456789abcdef", "bob": "bob-0123456789abcdef"}
ITEM = {"type": "object", "properties": {"item": {"type": "string"}}, "required": ["item"]}
PRICE = {"name": "price", "description": "An item's price.", "parameters": ITEM}
TOOLS = [{"type": "function", "function": PRICE}]
PRICES = {"pen": "2", "ink": "5", "pad": "3"}
ASK = [{"role": "user", "content": "How much?"}]


def client_of(url, user="ann"):
    options = {"max_retries": 0, "_strict_response_validation": True}
    return openai.OpenAI(base_url=url, api_key=TOKENS[user], **options)


@pytest.fixture
def start():
    """`start(graph, **options)` serves it as the model "m", and gives a client."""
    with ExitStack() as stack:

        def started(graph, **options):
            url = stack.enter_context(listening(create_app({"m": graph}, tokens=TOKENS, **options)))
            return stack.enter_context(client_of(f"{url}/v1"))

        yield started


def chat(client, messages=ASK, **parameters):
    return client.chat.completions.create(model="m", messages=messages, **parameters)


def refusal(work, *args, **kwargs):
    with pytest.raises(openai.APIError) as raised:
        reply = work(*args, **kwargs)
        assert isinstance(reply, openai.Stream), reply
        list(reply)
    return raised.value


def with_results(messages, completion):
    message = completion.choices[0].message
    results = [
        {"role": "tool", "tool_call_id": call.id, "content": PRICES[item_of(call.function)]}
        for call in message.tool_calls
    ]
    return [*messages, message.model_dump(), *results]


def item_of(call):
    return json.loads(call.arguments)["item"]


def until(condition):
    deadline = time.monotonic() + 10
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)
