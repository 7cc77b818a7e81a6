"""Prompts repeat what a provider has cached, and are marked where it needs that."""

import json

import pytest
from langchain.agents.middleware import ModelFallbackMiddleware
from langchain_anthropic import ChatAnthropic
from langchain_anthropic.middleware import AnthropicPromptCachingMiddleware
from langchain_core.messages import HumanMessage
from langchain_core.tools import StructuredTool
from langgraph.checkpoint.memory import InMemorySaver

import mullover
from harness.endpoint import Error, call
from harness.pages import FILLER, facts_in, fetch, refused, repeated, tokens, windowed
from harness.solver import add

MARK = {"cache_control": {"type": "ephemeral", "ttl": "1h"}}
TEXT = {"type": "text", "text": "Answer: 3"}
USE = {"type": "tool_use", "name": "add", "input": {"a": 1, "b": 2}}


def said(block):
    reply = {"id": block.get("id", "m"), "role": "assistant", "content": [block]}
    return json.dumps(reply | {"usage": {"input_tokens": 1}}).encode()


def claude(endpoint, name="claude-sonnet-5", **options):
    return ChatAnthropic(model=name, api_key="key", base_url=endpoint.url, **options)


def marks(value):
    return json.dumps(value).count('"cache_control"')


def marked(request):
    return [at for at, message in enumerate(request["messages"]) if marks(message)]


def test_claude_gets_marks_and_the_checkpoint_none(serve, invoke, thread):
    endpoint = serve(*(said(USE | {"id": f"t{n}"}) for n in range(3)), said(TEXT))
    saver = InMemorySaver()
    result = invoke(mullover.react(claude(endpoint), [add], checkpointer=saver), "Add", thread)
    assert list(map(marked, endpoint.requests)) == [[0], [0, 2], [2, 4], [4, 6]]
    assert all(marks(request["system"]) == 1 for request in endpoint.requests)
    assert "cache_control" not in repr([result, list(saver.list(thread))])


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("openai:anthropic/claude-sonnet-5", [0, 1, 3]),
        ("openai:openai/gpt-6", []),
        ("deepseek:deepseek-flash", []),
        ("qwen:qwen3.8-flash", []),
    ],
)
def test_through_a_gateway_only_claude_gets_marks(serve, name, expected):
    endpoint = serve(call("add", a=1, b=2), "3")
    mullover.react(endpoint.model(name), [add]).invoke({"task": "Add"})
    assert marked(endpoint.requests[-1]) == expected


def test_another_model_behind_anthropics_api_gets_none(serve):
    endpoint = serve(said(TEXT))
    mullover.react(claude(endpoint, "deepseek-flash"), [add]).invoke({"task": "Add"})
    assert not marks(endpoint.requests)


def test_a_fallback_gets_none(serve):
    first, second = serve(Error(401)), serve("3")
    fallback = ModelFallbackMiddleware(second.model())
    mullover.react(claude(first), [add], middleware=[fallback]).invoke({"task": "Add"})
    assert (marks(first.requests), marks(second.requests)) == (2, 0)


def test_a_server_that_refuses_marks_is_sent_no_more(serve):
    endpoint = serve(lambda r: Error(400, "Unknown field cache_control") if marks(r) else "3")
    graph = mullover.react(endpoint.model("openai:anthropic/claude-sonnet-5"), [add])
    assert [graph.invoke({"task": "Add"})["answer"] for _ in range(2)] == ["3", "3"]
    assert list(map(marks, endpoint.requests)) == [2, 0, 0]


@pytest.mark.parametrize("where", ["middleware", "message", "tool", "bound", "model"])
def test_a_users_own_marks_are_the_only_ones(serve, where):
    endpoint = serve(said(USE | {"id": "t"}), said(TEXT))
    model = claude(endpoint, model_kwargs=MARK if where == "model" else {})
    graph = mullover.react(
        model.bind(**MARK) if where == "bound" else model,
        [StructuredTool.from_function(add, None, "add", "Add.", extras=MARK)]
        if where == "tool"
        else [add],
        middleware=[AnthropicPromptCachingMiddleware(ttl="1h")] * (where == "middleware"),
    )
    earlier = HumanMessage([TEXT | (MARK if where == "message" else {})])
    graph.invoke({"messages": [earlier, ("ai", "I see"), ("user", "Add")]})
    for request in endpoint.requests:
        assert 1 <= marks(request) == json.dumps(request).count('"1h"') <= 4


@pytest.mark.parametrize(("role", "count"), [("think", 2), ("think", 300), ("reason", 300)])
def test_the_examples_that_all_tasks_share_end_at_a_mark(serve, role, count):
    def example(task):
        turns = [{"request": task, "reply": "Answer: 1"}]
        return {"task": task, "roles": {role: {"turns": turns}}}

    endpoint = serve(said(TEXT))
    build = mullover.chain_of_thought if role == "think" else mullover.react
    learned = mullover.Learned([example(f"Count shelf{n}. {FILLER}") for n in range(count)])
    for task in ("Count shelf200", "Count shelf250"):
        build(claude(endpoint)).with_learned(learned).invoke({"task": task})
    first, second = endpoint.requests
    end = marked(first)[0] + 1
    assert end >= min(2 * count, 40)
    assert first["messages"][:end] == second["messages"][:end]
    assert marks(first) <= 4
    # A prompt that nothing will follow is not worth the price of writing it.
    assert bool(marks(first["messages"][-1])) == (role == "reason")


def reading(pages):
    replies = iter([*(call("fetch", page=page) for page in range(pages)), "Read"])
    return lambda request: next(replies)


def test_notes_continue_the_cached_conversation(serve, invoke):
    endpoint = serve(windowed(reading(25), 32_000))
    result = invoke(
        mullover.react(endpoint.model(), [fetch]), "Read", max_context=32_000, max_steps=40
    )
    sent = endpoint.requests
    assert (result["answer"], len(facts_in(sent[-1].text)), refused(endpoint)) == ("Read", 25, 0)
    at = [request.role for request in sent].index("summarizer")
    start = sent[at]["messages"][:-1]
    assert (start, sent[at]["tools"]) == (sent[at - 1]["messages"][: len(start)], sent[-1]["tools"])
    assert repeated(sent) / sum(map(tokens, sent)) > 0.75


def test_the_part_of_a_result_that_was_cut_reaches_the_notes(serve):
    def fetch(page: int) -> str:
        """Get a page."""
        return "".join(f"FACT-{page}{n:03}=1. {FILLER}" for n in range(40)) + FILLER * 80

    endpoint = serve(windowed(reading(30), 32_000))
    graph = mullover.react(endpoint.model(), [fetch])
    result = graph.invoke(
        {"task": "Read"}, context={"max_context": 8000, "max_observation": 1500, "max_steps": 40}
    )
    first = next(step["data"] for step in result["steps"] if step["kind"] == "compaction")
    assert len(facts_in(first["notes"])) == 40 * len(first["ids"])


@pytest.mark.parametrize("why", ["it goes on with the task", "the user gave a prompt"])
def test_otherwise_the_summarizer_has_a_prompt_of_its_own(serve, why):
    script, prompts = windowed(reading(12), 12_000), {"summarizer": "Mine"} if "user" in why else {}

    def play(request):
        goes_on = request.role == "summarizer" and request.get("tools")
        return call("fetch", page=99) if goes_on else script(request)

    endpoint = serve(play)
    graph = mullover.react(endpoint.model(), [fetch])
    result = graph.invoke({"task": "Read"}, context={"max_context": 12_000, "prompts": prompts})
    assert len(facts_in(endpoint.requests[-1].text)) == result["usage"]["tool_calls"]["fetch"] == 12
    in_place = [r for r in endpoint.requests if r.role == "summarizer" and r.get("tools")]
    assert len(in_place) == (0 if prompts else 1)
