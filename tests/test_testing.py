"""`scripted_model`, as a user's tests use it."""

import asyncio
import threading

import pytest
from langchain.agents import create_agent
from langchain_core.caches import InMemoryCache
from langchain_core.globals import set_llm_cache
from langchain_core.messages import AIMessage
from pydantic import BaseModel

from harness.solver import add
from mullover import chain_of_thought, react
from mullover.testing import scripted_model

ADD = AIMessage("", id="m", tool_calls=[{"name": "add", "args": {"a": 20, "b": 22}, "id": "1"}])


class Sum(BaseModel):
    value: int


@pytest.fixture(params=["invoke", "ainvoke", "stream", "astream"])
def ask(request):
    async def chunks(model, text):
        return [chunk async for chunk in model.astream(text)]

    def joined(pieces):
        return sum(pieces[1:], pieces[0]) if isinstance(pieces[0], AIMessage) else pieces[-1]

    return {
        "invoke": lambda model, text: model.invoke(text),
        "ainvoke": lambda model, text: asyncio.run(model.ainvoke(text)),
        "stream": lambda model, text: joined(list(model.stream(text))),
        "astream": lambda model, text: joined(asyncio.run(chunks(model, text))),
    }[request.param]


def test_replies_come_in_order_and_the_last_repeats(ask):
    blocks = AIMessage([{"type": "text", "text": "a block"}])
    model = scripted_model(" two  words\n", "", blocks, lambda messages: messages[-1].text.upper())
    replies = [ask(model, text) for text in "abcde"]
    assert [reply.text for reply in replies] == [" two  words\n", "", "a block", "D", "E"]
    assert [[message.text for message in sent] for sent in model.requests] == [[t] for t in "abcde"]
    assert len({reply.id for reply in replies}) == 5


def test_a_repeated_message_arrives_whole_under_new_ids(ask):
    usage = {"input_tokens": 3, "output_tokens": 4, "total_tokens": 7}
    given = ADD.model_copy(update={"content": "Let me add.", "usage_metadata": usage})
    model = scripted_model(given).bind_tools([add])
    first, second = ask(model, "Go"), ask(model, "Go")
    assert first.tool_calls == ADD.tool_calls and second.tool_calls[0]["args"] == {"a": 20, "b": 22}
    assert second.tool_calls[0]["id"] not in ("1", None) and first.id != second.id
    assert (second.text, second.usage_metadata) == ("Let me add.", usage)
    assert (given.id, given.tool_calls[0]["id"]) == ("m", "1")


@pytest.mark.parametrize(
    "reply",
    ['{"value": 42}', AIMessage("", tool_calls=[{"name": "Sum", "args": {"value": 42}, "id": ""}])],
)
def test_structured_output(reply, ask):
    assert ask(scripted_model(reply).with_structured_output(Sum), "Go") == Sum(value=42)
    schema = Sum.model_json_schema()
    assert ask(scripted_model(reply).with_structured_output(schema), "Go") == {"value": 42}


def test_react_calls_tools_natively(invoke):
    model = scripted_model(ADD, lambda messages: f"It is {messages[-1].text}")
    result = invoke(react(model, [add], protocol="native"), "Go")
    assert (result["answer"], result["usage"]["tool_calls"]) == ("It is 42", {"add": 1})
    assert [sent[-1].type for sent in model.requests] == ["human", "tool"]


def test_create_agent_keeps_each_repeat():
    agent = create_agent(scripted_model(ADD, ADD, "Done"), [add])
    messages = agent.invoke({"messages": ["Go"]})["messages"]
    assert [message.text for message in messages] == ["Go", "", "42", "", "42", "Done"]


def test_a_graph_streams_it_word_by_word():
    events = react(scripted_model("It is 42")).stream({"task": "Go"}, stream_mode="messages")
    assert [chunk.text for chunk, _ in events if chunk.text] == ["It ", "is ", "42"]


def test_parallel_calls_take_one_reply_each():
    model = scripted_model(*map(str, range(200)))
    replies = model.batch(["Go"] * 200, {"max_concurrency": 16})
    assert sorted(int(reply.text) for reply in replies) == list(range(200))
    assert len(model.requests) == 200


def test_reply_functions_run_at_once(invoke):
    together = threading.Barrier(3, timeout=20)

    def reply(messages):
        together.wait()
        return "1. Add.\nFinal Answer: 42"

    assert invoke(chain_of_thought(scripted_model(reply)), "Go", samples=3)["answer"] == "42"


def test_a_global_cache_does_not_answer_for_it(request):
    request.addfinalizer(lambda: set_llm_cache(None))
    set_llm_cache(InMemoryCache())
    model = scripted_model("a", "b")
    assert [model.invoke("Go").text for _ in range(2)] == ["a", "b"]


@pytest.mark.parametrize(
    ("use", "error", "cause"),
    [
        (scripted_model, ValueError, "at least one reply"),
        (lambda: scripted_model(["a", "b"]), TypeError, "not list"),
        (lambda: scripted_model(lambda _: None).invoke("Go"), TypeError, "not NoneType"),
        (lambda: scripted_model(lambda _: 1 / 0).invoke("Go"), ZeroDivisionError, "zero"),
        (lambda: scripted_model("Hi").with_structured_output(Sum).invoke("Go"), ValueError, "'Hi'"),
        (lambda: scripted_model("42").with_structured_output(Sum).invoke("Go"), ValueError, "JSON"),
    ],
)
def test_a_bad_script_names_its_fault(use, error, cause):
    with pytest.raises(error, match=cause):
        use()
