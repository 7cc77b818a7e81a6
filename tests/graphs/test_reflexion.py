"""Reflexion, its memory and its judges."""

import pytest
from langgraph.store.memory import InMemoryStore

from harness.endpoint import call
from harness.solver import add
from mullover import (
    Memory,
    Verdict,
    chain_of_thought,
    match_judge,
    react,
    reflexion,
    rubric_judge,
    tree_of_thoughts,
)
from mullover.tools import time_travel

SHARED = {"namespace": "default"}
TRIP = "A traveller jumps back 100 years from 2025. Which year does she reach?"


def never(task, answer):
    return False


@pytest.fixture
def make(serve):
    """A graph whose actor and critic follow scripts, and their endpoints."""

    def build(answers, critiques=("Count again.",), **options):
        actor, critic = serve(*answers), serve(*critiques)
        return reflexion(actor.model(), critic=critic.model(), **options), actor, critic

    return build


def test_the_first_failure_yields_a_lesson(make, invoke):
    async def judge(task, answer):
        assert task == "Sum?"
        return answer == "42" or Verdict(0.1, "One too few")

    graph, actor, critic = make(["1. I guess.\nFinal Answer: 41", "42"], judge=judge)
    result = invoke(graph, "Sum?")
    assert (result["status"], result["answer"], result["usage"]["model_calls"]) == ("done", "42", 3)
    assert all(text in critic.requests[0].last for text in ("I guess.", "41", "One too few"))
    assert "Count again." in actor.requests[1].last
    assert "41" not in actor.requests[1].text


def test_the_best_attempt_stands_not_the_last(make):
    scores = {"a": 0.2, "b": 0.7, "c": 0.1}
    result = make("abc", judge=lambda task, answer: scores[answer])[0].invoke({"task": "Go"})
    assert (result["status"], result["answer"]) == ("exhausted", "b")
    assert "max_attempts" in result["reason"]


def test_lessons_are_bounded(make):
    graph, actor, _ = make(["a"], [f"{n} " * 5000 for n in range(12)], judge=never)
    graph.invoke({"task": "Go"}, context={"max_attempts": 12})
    assert len(actor.requests[-1].last) < 4000


@pytest.mark.parametrize(
    "judge", [lambda *_: 1 / 0, lambda *_: 7, lambda *_: "yes", lambda *_: None]
)
def test_a_judges_bug_surfaces(judge, make, invoke):
    with pytest.raises((ZeroDivisionError, ValueError), match=r"zero|from 0 to 1"):
        invoke(make(["a"], judge=judge)[0], "Go")


@pytest.mark.parametrize(
    "grade",
    [
        "The correct answer is 42, not 41.",
        "正确答案是42。",
        "1. The sum is wrong.\nIt should be 42.",
        "1: it is off by one",
        "Wrong: the correct value is 1.",
        "I am certain that it misses the point.",
        "A promising start but it stops short.",
    ],
)
def test_prose_that_turns_an_answer_down_is_no_pass(grade, make):
    result = make(["41"], [grade])[0].invoke({"task": "Go"}, context={"max_attempts": 1})
    assert result["status"] == "exhausted"


def test_the_reason_names_a_budget_that_ended_the_last_attempt(make):
    graph = make([call("add", a=1, b=1)], tools=[add], judge=never)[0]
    result = graph.invoke({"task": "Go"}, context={"max_attempts": 1, "max_tokens": 1})
    assert "max_tokens" in result["reason"]


@pytest.mark.parametrize(
    ("grade", "status"),
    [({"score": 0.9}, "done"), ("Score: 9/10", "done"), ("Fine, I think", "exhausted")],
)
def test_without_a_judge_the_critic_grades(grade, status, make):
    assert (
        make(["a"], [grade])[0].invoke({"task": "Go"}, context={"pass_score": 0})["status"]
        == status
    )


def test_the_critic_may_use_a_verifier(make, invoke):
    result = invoke(make(["42"], [call("add", a=20, b=22), {"score": 1}], verifier=add)[0], "Sum?")
    assert (result["status"], result["usage"]["tool_calls"]) == ("done", {"add": 1})


def test_refine_improves_the_draft(make):
    graph, actor, _ = make(
        ["Rough draft", "Fair copy"],
        [{"score": 0.3, "feedback": "Dull"}, "Add life.", "1"],
        refine=True,
    )
    assert graph.invoke({"task": "Write"})["answer"] == "Fair copy"
    assert "Draft: Rough draft\nReview: Dull" in actor.requests[1].last


def test_a_problem_reads_the_task_without_the_lessons(make):
    verdicts = iter([False, True])
    graph = make(
        [],
        ["Try 7 or 8 jumps."],
        actor=tree_of_thoughts(problem=time_travel()),
        judge=lambda *_: next(verdicts),
    )[0]
    result = graph.invoke({"task": "Travel from 2025 to exactly 1805 by jumps of -100 and -30"})
    assert (result["status"], bool(result["tree"]["nodes"])) == ("done", True)


def test_ready_judges(make, serve, invoke):
    assert [match_judge(1250)("", answer).score for answer in ("It is $1,250.00", "12501")] == [
        1,
        0,
    ]
    grader = serve({"score": 0.2, "feedback": "No rhyme"}, "Hmm", "Hmm", {"score": 1})
    result = invoke(make("abc", judge=rubric_judge(grader.model(), "It must rhyme"))[0], "Write")
    assert (result["status"], result["answer"], result["usage"]["model_calls"]) == ("done", "c", 9)
    assert "It must rhyme" in grader.requests[0].system


@pytest.mark.parametrize(
    ("first", "later", "recalled"),
    [
        (TRIP, "Which year does a traveller reach by jumping 30 years back from 1900?", True),
        (TRIP, "Which is the capital of Peru, and how does one get there?", False),
        (
            "时间旅行者从2025年回到100年前，到达哪一年？",
            "一位时间旅行者从1990年前往30年后，是哪一年？",
            True,
        ),
        ("时间旅行者从2025年回到100年前，到达哪一年？", "北京今天的天气是什么样的？", False),
    ],
)
def test_a_lesson_reaches_similar_tasks_in_its_namespace(first, later, recalled, make, invoke):
    graph, actor, _ = make(["a"], judge=never, store=InMemoryStore())
    invoke(graph, first, max_attempts=1, namespace="ann@a.b")
    invoke(graph, later, max_attempts=1, namespace="ann@a.b")
    invoke(graph, first, max_attempts=1, namespace="ann")
    assert ["Count again." in request.last for request in actor.requests] == [
        False,
        recalled,
        False,
    ]


@pytest.mark.parametrize(
    ("first", "later", "namespace", "recalled"),
    [
        ("ann", "ann", None, True),
        ("ann", "bob", None, False),
        ("ann", None, None, False),
        (None, None, None, False),
        ("ann", "bob", "shop", True),
        (None, None, "shop", True),
    ],
)
def test_a_lesson_stays_with_its_thread(first, later, namespace, recalled, make, invoke):
    graph, actor, _ = make(["a"], judge=never, store=(store := InMemoryStore()))
    for thread in (first, later):
        config = thread and {"configurable": {"thread_id": thread}}
        result = invoke(graph, "Go", config, max_attempts=1, namespace=namespace)
    assert ("Count again." in actor.requests[-1].text) == recalled
    warnings = [step for step in result["steps"] if "no `namespace`" in step["text"]]
    assert len(warnings) == (not later and not namespace)
    assert Memory(store).lessons() == []
    assert bool(Memory(store, "thread:ann").lessons()) == bool(first and not namespace)


def test_a_semantic_index_is_used_where_there_is_one(make):
    def embed(texts):
        return [[1.0, 0.0] if "cat" in text or "kitten" in text else [0.0, 1.0] for text in texts]

    graph, actor, _ = make(
        ["a"], judge=never, store=InMemoryStore(index={"embed": embed, "dims": 2})
    )
    for task in ("Feed the cat", "Nourish a kitten", "Feed the meter"):
        graph.invoke({"task": task}, context={"max_attempts": 1} | SHARED)
    assert ["Count again." in request.last for request in actor.requests] == [False, True, False]


def test_duplicates_merge_and_the_store_is_bounded(make):
    store = InMemoryStore()
    make(["a"], ["Count again.", "count again!"], judge=never, store=store)[0].invoke(
        {"task": "Go"}, context=SHARED
    )
    [lesson] = Memory(store).lessons()
    graph = make(["a"], [f"Mind rule {n}" for n in range(205)], judge=never, store=store)[0]
    graph.invoke({"task": "Go"}, context={"max_attempts": 205} | SHARED)
    lessons = Memory(store).lessons()
    assert (len(lessons), lessons[0]["lesson"], lesson in lessons) == (200, "Mind rule 204", False)
    assert [Memory(store).forget(lessons[0]["id"]), Memory(store).forget()] == [1, 199]


def test_a_passed_run_becomes_a_worked_example(make, serve):
    store = InMemoryStore()
    make([call("add", a=2025, b=-100), "1925"], tools=[add], judge=match_judge(1925), store=store)[
        0
    ].invoke({"task": TRIP}, context=SHARED)
    examples, endpoint = (
        Memory(store).examples("A traveller jumps 5 years"),
        serve("Final Answer: ok"),
    )
    react(endpoint.model(), [add], protocol="text", examples=examples).invoke({"task": "Go"})
    chain_of_thought(endpoint.model(), examples=examples).invoke({"task": "Go"})
    assert '{"a": 2025, "b": -100}\nObservation: 1925' in endpoint.requests[0].system
    assert f"Task: {TRIP}\nFinal Answer: 1925" in endpoint.requests[1].system
