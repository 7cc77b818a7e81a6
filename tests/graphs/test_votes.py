"""Adaptive votes, votes over graphs, and cascades."""

import random
from fractions import Fraction
from itertools import count
from math import comb

import pytest
from langchain.agents import create_agent
from langchain_core.caches import InMemoryCache
from langchain_core.messages import AIMessage
from langchain_core.runnables import RunnableLambda
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command
from pydantic import BaseModel

import mullover as m
from mullover.state.tally import Tally
from mullover.testing import scripted_model

TASK = {"task": "Which?"}
IN_ORDER = {"max_concurrency": 1}


class Sum(BaseModel):
    value: int


class Other(BaseModel):
    value: str | int
    unit: str = "pens"


def says(*answers):
    return scripted_model(*(f"Final Answer: {answer}" for answer in answers))


def cot(*answers, **settings):
    return m.chain_of_thought(says(*answers), settings=m.Settings(**settings))


def ends(status, answer=""):
    return RunnableLambda(lambda _: {"status": status, "answer": answer, "reason": "stuck"})


def data(result, kind):
    return [step["data"] for step in result["steps"] if step["kind"] == kind]


def beta(first, second):
    tosses = first + second + 1
    return Fraction(sum(comb(tosses, heads) for heads in range(first + 1)), 2**tosses)


def payer(paid):
    def pay(amount: int) -> str:
        """Pay."""
        paid.append(amount)
        return "paid"

    def reply(messages):
        call = {"name": "pay", "args": {"amount": 5}, "id": None}
        return "done" if messages[-1].type == "tool" else AIMessage("", tool_calls=[call])

    return m.react(scripted_model(reply), [pay])


@pytest.mark.parametrize("over_graphs", [False, True])
@pytest.mark.parametrize(
    ("answers", "settings", "status", "calls", "rounds", "confidence", "reason"),
    [
        ("1", {"confidence": 0.95}, "done", 4, 1, 31 / 32, ""),
        ("1", {"confidence": 31 / 32}, "done", 4, 1, 31 / 32, ""),
        ("1", {"confidence": 0.95, "samples": 4}, "done", 4, 1, 31 / 32, ""),
        ("1", {"confidence": 0.3}, "done", 1, 1, 3 / 4, ""),
        ("121", {"confidence": 0.95}, "done", 7, 2, 247 / 256, ""),
        ("12" * 20, {"confidence": 0.999999}, "exhausted", 40, 2, 1 / 2, "samples (40)"),
        ("1", {"confidence": 1, "samples": 3}, "exhausted", 3, 1, 15 / 16, "samples (3)"),
        ("121", {"confidence": 0.95, "max_model_calls": 5}, "exhausted", 5, 2, 57 / 64, "max_"),
        ("121", {"samples": 3}, "done", 3, 1, 11 / 16, ""),
        ("1", {"samples": 5, "max_model_calls": 2}, "exhausted", 2, 1, 7 / 8, "max_model_calls"),
    ],
)
def test_a_vote(over_graphs, answers, settings, status, calls, rounds, confidence, reason):
    graph = m.vote(cot(*answers)) if over_graphs else cot(*answers)
    result = graph.invoke(TASK, context=settings | IN_ORDER)
    assert (result["answer"], result["status"], result["confidence"]) == ("1", status, confidence)
    assert result["usage"]["model_calls"] == calls and result["reason"].startswith(reason)
    [shown] = data(result, "vote")
    assert (shown["rounds"], shown["confidence"]) == (rounds, confidence)


def test_a_round_is_the_fewest_samples_that_could_settle_the_vote():
    chance = random.Random(0)
    for _ in range(100):
        second, wanted = chance.randrange(20), chance.random()
        first = second + chance.randrange(1, 9)
        tally = Tally("a" * first + "b" * second + "c")
        second = max(second, 1)
        assert tally.confidence == float(beta(first, second))
        assert tally.needed(wanted, 999) == next(
            more for more in count() if beta(first + more, second) >= wanted
        )
    assert Tally("ab" * 5000).confidence == 0.5
    assert Tally("ab" * 4900).needed(0.95, 999) == 165


def test_limits_bound_the_ceiling_and_not_the_confidence():
    limits = m.Limits(samples=6, confidence=0.6)
    result = m.vote(cot(1), cot(2), settings=limits).invoke(TASK, context={"confidence": 0.99})
    assert (result["status"], result["usage"]["model_calls"]) == ("exhausted", 6)


class Three(m.Settings):
    samples: int = 3
    owner: str = "ann"


@pytest.mark.parametrize(
    ("settings", "context"), [(m.Settings(samples=3), {}), (None, {"samples": 3}), (Three, {})]
)
def test_the_graphs_in_a_vote_keep_their_own_samples(settings, context, invoke):
    graph = m.vote(m.cascade(cot(1)), cot(2, samples=2), settings=settings)
    result = invoke(graph, "Which?", **context)
    assert {part: used["model_calls"] for part, used in result["usage"]["parts"].items()} == {
        "sample 1 / cot / think": 1,
        "sample 2 / think": 2,
        "sample 3 / cot / think": 1,
    }


def test_a_sample_that_is_not_done_is_no_vote():
    result = m.vote(ends("exhausted", "2"), ends("failed", "2"), cot(1)).invoke(TASK)
    assert (result["answer"], result["status"]) == ("1", "done")
    assert [shown["sample"] for shown in data(result, "warning")] == [1, 2]
    result = m.vote(ends("failed"), ends("failed")).invoke(TASK)
    assert (result["status"], result["confidence"]) == ("failed", None)
    assert "stuck" in result["reason"]


@pytest.mark.parametrize(
    ("around", "confidence"),
    [
        (m.cascade, 7 / 8),
        (lambda inner: m.cascade(RunnableLambda(lambda given: inner.invoke(given))), 7 / 8),
        (lambda inner: m.cascade(inner, ends("failed"), judge=lambda *_: False), 7 / 8),
        (lambda inner: m.cascade(inner, cot(1), judge=lambda *_: False), None),
        (lambda inner: m.reflexion(says(0), actor=inner, judge=lambda *_: True), 7 / 8),
        (lambda inner: m.reflexion(says(0), actor=inner, judge=lambda *_: False), 7 / 8),
        (lambda inner: cot(1), None),
    ],
)
def test_confidence_goes_with_the_answer(around, confidence):
    result = around(m.vote(cot(1), cot(1))).invoke(TASK)
    assert (result["answer"], result["confidence"]) == ("1", confidence)


def test_a_follow_up_has_its_own_confidence(thread):
    graph = m.chain_of_thought(says(1), checkpointer=InMemorySaver())
    assert graph.invoke(TASK, thread, context={"samples": 2})["confidence"] == 7 / 8
    assert graph.invoke(TASK, thread)["confidence"] is None


@pytest.mark.parametrize(
    "build", [m.vote, lambda inner, **shared: m.cascade(m.vote(inner), **shared), None]
)
def test_a_resume_repeats_no_finished_call(build, thread):
    def outage(messages):
        raise ConnectionError("down")

    model = scripted_model(*(f"Final Answer: {n}" for n in "12111"), outage, "Final Answer: 1")
    shared = {"checkpointer": InMemorySaver(), "settings": m.Settings(confidence=0.95, **IN_ORDER)}
    inner = m.chain_of_thought(model)
    graph = build(inner, **shared) if build else m.chain_of_thought(model, **shared)
    with pytest.raises(Exception, match="down"):
        graph.invoke(TASK, thread)
    result = graph.invoke(None, thread)
    assert (result["status"], len(model.requests)) == ("done", 8)
    assert data(result, "vote")[0]["answers"] == list("1211111")


def test_once_and_approve_hold_across_samples(thread):
    paid = []
    graph = m.vote(payer(paid), once=["pay"], approve=["pay"], checkpointer=InMemorySaver())
    asked = graph.invoke(TASK, thread, context={"samples": 3})["__interrupt__"]
    assert not paid
    result = graph.invoke(
        Command(resume={each.id: {"decision": "approve"} for each in asked}), thread
    )
    assert (result["status"], paid, result["usage"]["model_calls"]) == ("done", [5], 6)
    with pytest.raises(ValueError, match="refund"):
        m.vote(cot(1), payer(paid), approve=["refund"])


def test_a_pause_shows_the_samples_that_have_ended(thread):
    paid = []
    graph = m.vote(payer(paid), payer(paid), approve=["pay"], checkpointer=InMemorySaver())
    _, second = graph.invoke(TASK, thread)["__interrupt__"]
    result = graph.invoke(Command(resume={second.id: {"decision": "approve"}}), thread)
    assert paid == [5] and len(data(result, "observation")) == len(result["__interrupt__"]) == 1


def test_equal_objects_are_one_answer():
    answers = "7", '{"a": 1, "b": 2}', '```json\n{"b":2,"a":1}\n```'
    assert m.vote(*(ends("done", each) for each in answers)).invoke(TASK)["answer"] == answers[1]


@pytest.mark.parametrize("build", [m.chain_of_thought, create_agent])
def test_samples_are_apart_in_a_cache(build):
    model = says(1, 2, 3)
    model.cache = InMemoryCache()
    graph = m.vote(build(model), settings=m.Settings(samples=3, **IN_ORDER))
    for _ in range(2):
        assert len(set(data(graph.invoke(TASK), "vote")[0]["answers"])) == 3
    assert len(model.requests) == 3


@pytest.mark.parametrize(
    ("rungs", "judge", "ending", "moves"),
    [
        ([("done", "a"), ("done", "b")], None, ("done", "a", False), 0),
        ([("failed", "a"), ("done", "b")], None, ("done", "b", False), 1),
        ([("exhausted", "a"), ("failed", "b"), ("failed",)], None, ("failed", "b", False), 2),
        ([("done", "a"), ("done", "b")], lambda _, answer: answer == "b", ("done", "b", True), 1),
        ([("done", "a"), ("done", "b")], lambda *_: 0.5, ("exhausted", "b", False), 1),
    ],
)
def test_a_cascade(rungs, judge, ending, moves, invoke):
    result = invoke(m.cascade(*(ends(*rung) for rung in rungs), judge=judge), "Which?")
    assert (result["status"], result["answer"], result["checked"]) == ending
    assert len(data(result, "choice")) == moves


def test_a_cascade_stops_with_its_budget():
    graph = m.cascade(cot(1), cot(2), judge=lambda *_: False)
    result = graph.invoke(TASK, context={"max_model_calls": 1})
    assert (result["status"], result["answer"]) == ("exhausted", "1")
    assert "max_model_calls (1) was reached before cot 2" in result["reason"]


def test_a_judge_that_fails_repeats_no_rung(thread):
    verdicts, paid, strong = [None, False, True], [], says(2)
    rungs = payer(paid), m.chain_of_thought(strong)
    graph = m.cascade(*rungs, judge=lambda *_: verdicts.pop(0), checkpointer=InMemorySaver())
    with pytest.raises(ValueError, match="judge"):
        graph.invoke(TASK, thread)
    result = graph.invoke(None, thread)
    assert (result["answer"], paid, result["usage"]["model_calls"]) == ("2", [5], 3)
    assert "pay" in strong.requests[0][-1].text


@pytest.mark.parametrize(
    "build", [m.vote, m.cascade, lambda *a, **k: m.cascade(*a, judge=lambda *_: True, **k)]
)
def test_output_type(build):
    unused = ends("failed"), m.cascade(ends("failed"), model=says("never"))
    model = scripted_model("Final Answer: seven", '{"value": 7}')
    result = build(*unused, m.chain_of_thought(model), output_type=Sum).invoke(TASK)
    assert result["output"] == {"value": 7}
    typed = m.chain_of_thought(says('{"value": 7}'), output_type=Other)
    assert build(typed, output_type=Sum).invoke(TASK)["output"] == {"value": 7}
    assert build(typed).invoke(TASK)["output"] == {"value": 7, "unit": "pens"}


@pytest.mark.parametrize("build", [m.vote, m.cascade])
@pytest.mark.parametrize("graphs", [(), ([cot(1)],), (m.react,), (says(1),)])
def test_what_is_no_graph_is_refused(build, graphs):
    with pytest.raises((TypeError, ValueError), match="graph"):
        build(*graphs)


def test_a_small_model_samples_with_a_temperature(serve, monkeypatch):
    endpoint = serve({"steps": ["Count."], "answer": "1"})
    monkeypatch.setattr("mullover.models.embedded.serve", lambda name: (endpoint.url, "key"))
    small = m.chain_of_thought("local:small")
    small.invoke(TASK)
    m.vote(small, small).invoke(TASK)
    assert [request.get("temperature") for request in endpoint.requests][1:] == [0.7, 0.7]
    assert not endpoint.requests[0].get("temperature")
