"""Providers whose replies are lists of blocks, through their real clients."""

import json

import pytest
from langchain_anthropic import ChatAnthropic
from langchain_core.language_models import FakeMessagesListChatModel
from langchain_core.messages import AIMessage
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

import mullover
from harness.solver import add

pytestmark = pytest.mark.filterwarnings("ignore:.*v3")

ARGS, EDITED = {"a": 20, "b": 22}, {"a": 1, "b": 2}
THOUGHT, ANSWER = "Let me add.", "Final Answer: 3"


def events(listed):
    return "".join(f"event: {e['type']}\ndata: {json.dumps(e)}\n\n" for e in listed).encode()


def anthropic(request):
    thinking = {"type": "thinking", "thinking": THOUGHT, "signature": "signed"}
    use = {"type": "tool_use", "id": "toolu_1", "name": "add", "input": ARGS}
    calls = request.get("tools") and len(request["messages"]) == 1
    blocks = [thinking, use | {"caller": {"type": "direct"}}]
    blocks = blocks if calls else [thinking, {"type": "text", "text": ANSWER}]
    stop = {"stop_reason": "tool_use" if calls else "end_turn"}
    usage = {"input_tokens": 1, "output_tokens": 1}
    message = {"id": f"msg_{request.at}", "type": "message", "role": "assistant", "usage": usage}
    message |= {"model": "claude", "content": []}
    if not request.get("stream"):
        return json.dumps(message | stop | {"content": blocks}).encode()
    listed = [{"type": "message_start", "message": message}]
    for index, block in enumerate(blocks):
        start, deltas = block | {"text": ""}, [{"type": "text_delta", "text": ANSWER}]
        if block is thinking:
            start = block | {"thinking": "", "signature": ""}
            deltas = [{"type": "thinking_delta", "thinking": THOUGHT}]
            deltas.append({"type": "signature_delta", "signature": "signed"})
        elif calls:
            start = block | {"input": {}}
            deltas = [{"type": "input_json_delta", "partial_json": json.dumps(ARGS)}]
        listed.append({"type": "content_block_start", "index": index, "content_block": start})
        listed += [{"type": "content_block_delta", "index": index, "delta": d} for d in deltas]
        listed.append({"type": "content_block_stop", "index": index})
    return events(
        [
            *listed,
            {"type": "message_delta", "delta": stop, "usage": usage},
            {"type": "message_stop"},
        ]
    )


def responses(request):
    summary = {"type": "summary_text", "text": THOUGHT}
    thinking = {"type": "reasoning", "id": "rs_1", "summary": [summary]}
    if request.get("tools") and not any(i.get("call_id") for i in request["input"]):
        item = {"type": "function_call", "id": "fc_1", "call_id": "call_1", "name": "add"}
        empty, item = item | {"arguments": ""}, item | {"arguments": json.dumps(ARGS)}
        delta = {"type": "response.function_call_arguments.delta", "delta": item["arguments"]}
    else:
        empty = {"type": "message", "id": "msg_1", "role": "assistant", "content": []}
        item = empty | {"content": [{"type": "output_text", "text": ANSWER, "annotations": []}]}
        delta = {"type": "response.output_text.delta", "delta": ANSWER, "content_index": 0}
    whole = {"id": f"resp_{request.at}", "object": "response", "model": "gpt", "created_at": 1}
    whole |= {"status": "completed", "output": [thinking, item]}
    if not request.get("stream"):
        return json.dumps(whole).encode()
    added, first = "response.output_item.added", {"output_index": 0, "item_id": "rs_1"}
    first["summary_index"] = 0
    return events(
        [
            {"type": "response.created", "response": whole | {"output": []}},
            {"type": added, "output_index": 0, "item": thinking | {"summary": []}},
            {"type": "response.reasoning_summary_text.delta", "delta": THOUGHT, **first},
            {"type": added, "output_index": 1, "item": empty},
            delta | {"output_index": 1, "item_id": item["id"]},
            {"type": "response.completed", "response": whole},
        ]
    )


@pytest.fixture(params=["anthropic", "anthropic v1", "responses", "responses v1"])
def provider(request, serve):
    name, *version = request.param.split()
    options = {"api_key": "none"} | ({"output_version": "v1"} if version else {})
    if name == "anthropic":
        endpoint = serve(anthropic)
        url = endpoint.url.removesuffix("/v1")
        options["thinking"] = {"type": "enabled", "budget_tokens": 1024}
        return endpoint, ChatAnthropic(model="claude", base_url=url, max_tokens=2000, **options)
    endpoint = serve(responses)
    model = ChatOpenAI(model="gpt", base_url=endpoint.url, use_responses_api=True, **options)
    return endpoint, model


def streamed_ids(graph, given, config, how):
    if how == "invoke":
        graph.invoke(given, config)
        return []
    if how == "messages":
        return [message.id for message, _ in graph.stream(given, config, stream_mode="messages")]
    run = graph.stream_events(given, config, version="v3")
    return [message.message_id for message in run.messages]


def thoughts(result):
    return [step["text"] for step in result["steps"] if step["kind"] == "thought"]


@pytest.mark.parametrize("how", ["invoke", "messages", "events"])
def test_an_edited_call_goes_back_in_valid_blocks(provider, thread, how):
    endpoint, model = provider
    graph = mullover.react(model, [add], approve=["add"], checkpointer=InMemorySaver())
    edit = {"type": "edit", "edited_action": {"name": "add", "args": EDITED}}
    for given in ({"task": "Add."}, Command(resume={"decisions": [edit]})):
        assert not any(i.startswith("do-not") for i in streamed_ids(graph, given, thread, how))
    result, last = graph.get_state(thread).values, endpoint.requests[-1]
    assert (result["status"], thoughts(result)) == ("done", [THOUGHT] * 2)
    if "messages" in last:
        thinking, use = last["messages"][1]["content"]
        assert thinking == {"type": "thinking", "thinking": THOUGHT, "signature": "signed"}
        assert (use["type"], use["input"]) == ("tool_use", EDITED)
    else:
        thinking, use, _ = last["input"][-3:]
        assert thinking["summary"] == [{"type": "summary_text", "text": THOUGHT}]
        assert (use["type"], json.loads(use["arguments"])) == ("function_call", EDITED)


@pytest.mark.parametrize("how", ["messages", "events"])
def test_a_providers_own_ids_are_hidden_and_its_thinking_is_a_step(provider, thread, how):
    graph = mullover.chain_of_thought(provider[1], checkpointer=InMemorySaver())
    *drafts, answer = streamed_ids(graph, {"task": "Add."}, thread, how)
    assert drafts and all(id_.startswith("do-not-render-") for id_ in drafts)
    result = graph.get_state(thread).values
    assert answer == result["messages"][-1].id and not answer.startswith("do-not")
    assert thoughts(result) == [THOUGHT]


def test_thinking_beside_a_bare_string_as_gemini_gives_it():
    reply = AIMessage([{"type": "thinking", "thinking": THOUGHT}, "42"])
    result = mullover.react(FakeMessagesListChatModel(responses=[reply])).invoke({"task": "Add."})
    assert (result["answer"], thoughts(result)) == ("42", [THOUGHT])
