"""Replies that a provider stopped or a cache kept, and how many may be asked for at once."""

import itertools

import pytest
from langchain_core.caches import InMemoryCache
from langchain_core.globals import set_llm_cache
from langchain_core.language_models.fake_chat_models import (
    FakeListChatModel,
    FakeMessagesListChatModel,
)
from langchain_core.messages import AIMessage

from harness.endpoint import Reply
from mullover import (
    Pattern,
    Settings,
    chain_of_thought,
    plan_execute_reflect,
    react,
    reflexion,
    tree_of_thoughts,
)

FRAGMENT = "Final Answer: fragment"
GOOD = {
    "think": "Final Answer: 4",
    "reason": "4",
    "planner": {"steps": []},
    "answer": "4",
    "proposer": {"answer": "4"},
    "evaluator": {"score": 10},
    "grader": {"score": 10},
}
ROLES = [
    (chain_of_thought, "think"),
    (lambda model: react(model, []), "reason"),
    (lambda model: plan_execute_reflect(model, []), "planner"),
    (lambda model: plan_execute_reflect(model, []), "answer"),
    (tree_of_thoughts, "proposer"),
    (tree_of_thoughts, "evaluator"),
    (reflexion, "grader"),
]


@pytest.mark.parametrize(("build", "role"), ROLES)
@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (Reply({"content": FRAGMENT}, "content_filter"), "content_filter"),
        (Reply({"content": None, "refusal": "I will not."}), "refusal"),
        (Reply({"content": FRAGMENT}, "pause_turn"), "pause_turn"),
    ],
)
def test_a_stopped_reply_is_no_answer_in_any_role(build, role, reply, cause, serve):
    endpoint = serve(lambda r: reply if r.role == role else GOOD.get(r.role, "4"))
    result = build(endpoint.model()).invoke({"task": "Go"}, context={"max_attempts": 1})
    assert result["status"] in ("failed", "exhausted")
    assert cause in result["reason"]
    assert "token limit" not in result["reason"]
    assert "fragment" not in result["answer"]


@pytest.mark.parametrize(
    "metadata",
    [
        {"stop_reason": "refusal"},
        {"finish_reason": "SAFETY"},
        {"finish_reason": "RECITATION"},
        {"stopReason": "guardrail_intervened"},
        {"stop_reason": "model_context_window_exceeded"},
        {"finish_reason": "brand_new", "normalized_finish_reason": "content_filter"},
    ],
)
def test_the_reason_has_the_providers_word(metadata, invoke):
    model = FakeMessagesListChatModel(responses=[AIMessage(FRAGMENT, response_metadata=metadata)])
    result = invoke(react(model, []), "Go")
    assert (result["status"], result["answer"]) == ("exhausted", "")
    assert next(iter(metadata.values())) in result["reason"]


def test_a_streamed_refusal_is_one_too(serve):
    graph = react(serve(Reply({"content": FRAGMENT}, "refusal")).model(), [])
    *_, (_, result) = graph.stream({"task": "Go"}, stream_mode=["messages", "values"])
    assert (result["answer"], "refusal" in result["reason"]) == ("", True)


def test_a_paused_turn_goes_on_and_a_filter_is_tried_again(serve, invoke):
    filtered = Reply({"content": FRAGMENT}, "content_filter")
    endpoint = serve(filtered, Reply({"content": "It is"}, "pause_turn"), " Paris.")
    result = invoke(react(endpoint.model(), []), "Go")
    assert (result["status"], result["answer"]) == ("done", "It is Paris.")
    assert (endpoint.requests[2].last, result["usage"]["model_calls"]) == ("It is", 3)


@pytest.fixture
def cache():
    set_llm_cache(InMemoryCache())
    yield
    set_llm_cache(None)


def asking_alike(model):
    async def work(state, run):
        answers = [await run.ask("Pick", role="picker") for _ in range(3)]
        answers += await run.gather(run.ask("Pick", role="picker") for _ in range(2))
        return await run.finish(answers)

    pattern = Pattern("own", model=model)
    pattern.add_node("work", work)
    pattern.add_edge("__start__", "work")
    return pattern.compile()


@pytest.mark.parametrize(
    ("build", "settings"),
    [
        (chain_of_thought, {"samples": 5}),
        (tree_of_thoughts, {"score_samples": 4, "max_nodes": 3}),
        (lambda model: reflexion(model, judge=lambda task, answer: 0), {}),
        (asking_alike, {}),
    ],
)
def test_a_cached_run_is_the_same_run_for_nothing(build, settings, serve, invoke, cache):
    numbers = itertools.count()

    def reply(request):
        own = {"proposer": {"answer": "4"}, "evaluator": {"score": (n := next(numbers)) % 5 + 6}}
        return own.get(request.role, f"Final Answer: {n}") if n != 1 else ""

    endpoint = serve(reply)
    first = invoke(build(endpoint.model()), "Go", **settings)
    second = invoke(build(endpoint.model()), "Go", **settings)
    assert (first["answer"], first["steps"]) == (second["answer"], second["steps"])
    assert first["usage"]["model_calls"] == len(endpoint.requests) >= 5
    assert [second["usage"][key] for key in ("model_calls", "input_tokens")] == [0, 0]
    assert "mullover_draw" not in str(endpoint.requests)


def test_any_models_own_cache_keeps_samples_apart(invoke):
    graph = chain_of_thought(FakeListChatModel(responses=list("12345"), cache=InMemoryCache()))
    for calls in (5, 0):
        result = invoke(graph, "Go", samples=5, max_concurrency=1)
        assert result["steps"][-1]["data"]["agreement"] == 0.2
        assert result["usage"]["model_calls"] == calls


@pytest.mark.parametrize(("name", "limit"), [("samples", 10_000), ("score_samples", 1_000)])
def test_a_count_that_allocates_work_has_a_limit(name, limit, serve, invoke):
    Settings(**{name: limit})
    with pytest.raises(ValueError, match=rf"(?s){name}.*{limit}"):
        invoke(chain_of_thought(serve("4").model()), "Go", **{name: limit + 1})


@pytest.mark.parametrize("strategy", ["best_first", "beam", "depth_first", "mcts"])
def test_other_counts_allocate_nothing(strategy, serve):
    names = "branches beam_width lookahead max_concurrency max_depth max_nodes max_model_calls"
    endpoint = serve(lambda r: {"thoughts": ["a"]} if len(endpoint.requests) == 1 else GOOD[r.role])
    context = dict.fromkeys(names.split(), 10**15) | {"strategy": strategy}
    result = tree_of_thoughts(endpoint.model()).invoke({"task": "Go"}, context=context)
    assert result["answer"] == "4"
