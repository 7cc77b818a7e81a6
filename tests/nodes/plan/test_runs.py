import random
import threading

import pytest
from langchain_core.runnables import RunnableLambda
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

from harness.endpoint import call
from harness.plans import GOOD, fates, plan, review, step, worker
from mullover import Plan, Settings, Verdict, react

CHAIN = plan(
    step("a"), step("b", name="b", given="${a}"), step("c", name="c", given="${b}"), step("x")
)


def test_a_plan_of_tool_steps_costs_three_calls(make, invoke):
    graph, _, reflector, model = make([CHAIN], [GOOD], [worker()[0]])
    result = invoke(graph, "Go")
    assert (result["status"], result["answer"], result["usage"]["model_calls"]) == (
        "done",
        "The answer",
        3,
    )
    assert "c(b(a()))" in reflector.requests[0].last
    assert "c(b(a()))" in model.requests[0].last


def test_a_task_that_needs_no_steps_is_answered_directly(make):
    result = make([plan()], [], [])[0].invoke({"task": "Hi"})
    assert (result["status"], result["usage"]["model_calls"]) == ("done", 2)


def test_a_step_starts_when_its_own_dependencies_finish(make, invoke):
    reached = threading.Event()

    def work(name: str, given: object = None):
        if name == "c":
            reached.set()
        assert name != "x" or reached.wait(20)

    assert set(fates(invoke(make([CHAIN], [GOOD], [work])[0], "Go")).values()) == {"done"}


def test_max_concurrency_is_reached_and_kept(make, invoke):
    nine, lock, active, peak = threading.Barrier(9, timeout=20), threading.Lock(), set(), []

    def work(name: str):
        with lock:
            active.add(name)
            peak.append(len(active))
        nine.wait()
        active.remove(name)

    graph = make([plan(*[step(f"s{n}") for n in range(27)])], [GOOD], [work])[0]
    assert invoke(graph, "Go", max_concurrency=9)["status"] == "done"
    assert max(peak) == 9


def test_references(make):
    def order():
        return {"lines": [{"count": 3}], "note": "${a}", "zip": "0120"}

    def take(count: int, text: str, whole: dict, digits: str):
        return [count, text, whole, digits]

    args = {
        "count": "${a.lines[0].count}",
        "text": "${a.note} ${a.lines.0}",
        "whole": "${a.lines.0}",
    }
    ready = plan(
        {"id": "a", "tool": "order"},
        step("b", "take", **args, digits="${a.zip}"),
        step("c", "take", **args, digits="${a.city}"),
    )
    graph = make([], [GOOD], [order, take])[0]
    _, b, c = graph.invoke({"task": "Go", "plan": ready}, context={"max_replans": 0})["plan"][
        "steps"
    ]
    assert b["result"] == [3, '${a} {"count": 3}', {"count": 3}, "0120"]
    assert "no 'city'" in c["error"]


@pytest.mark.parametrize(
    ("bad", "fault"),
    [
        (plan(step("a", needs="b"), step("b", needs="a")), "a -> b -> a"),
        (plan(step("a", "fly")), "no tool 'fly'"),
        (plan(step("a", colour="red")), "no argument 'colour'"),
        (plan(step("a"), step("a")), "duplicate id"),
    ],
)
def test_an_invalid_plan_goes_back_and_a_ready_one_raises(bad, fault, make, thread):
    work, ran = worker()
    graph, planner, *_ = make([bad, plan(step("ok"))], [GOOD], [work], checkpointer=InMemorySaver())
    with pytest.raises(ValueError, match=fault):
        graph.invoke({"task": "Go", "plan": bad}, thread)
    assert graph.invoke({"task": "Go"}, thread)["status"] == "done"
    assert fault in planner.requests[1].last
    assert ran == ["ok"]


def test_a_planner_that_never_gives_a_plan_is_not_done(make):
    result = make(["No."], [], [])[0].invoke({"task": "Go"})
    assert (result["status"], result["answer"], result["usage"]["model_calls"]) == (
        "exhausted",
        "",
        3,
    )


def test_a_step_without_a_tool_sees_only_what_it_needs(make, serve, invoke):
    agent = serve("Pack a coat")
    ready = Plan.from_dict(
        plan(step("a"), step("x"), {"id": "t", "description": "Advise", "depends_on": ["a"]})
    )
    graph = make([], [GOOD], [worker()[0]], executor=react(agent.model()))[0]
    result = invoke(graph, {"task": "My trip", "plan": ready})
    assert result["plan"]["steps"][2]["result"] == "Pack a coat"
    assert [text in agent.requests[0].last for text in ("My trip", "Advise", "a()", "x()")] == [
        True
    ] * 3 + [False]


def test_an_executor_that_is_not_done_fails_its_step_and_the_tighter_budget_wins(make, serve):
    work, _ = worker()
    executor = react(
        serve(call("work", name="w")).model(), [work], settings=Settings(max_model_calls=2)
    )
    graph = make([plan({"id": "t", "description": "Think"})], [GOOD], [], executor=executor)[0]
    result = graph.invoke({"task": "Go"}, context={"max_replans": 0, "max_model_calls": 50})
    assert "max_model_calls (2)" in result["plan"]["steps"][0]["error"]
    assert (result["status"], result["usage"]["model_calls"]) == ("exhausted", 5)


@pytest.mark.parametrize("first", [review("execution", "b"), GOOD, review("execution")])
def test_an_execution_fault_runs_the_step_again(first, make, invoke):
    work, ran = worker(["b"])
    graph, planner, reflector, _ = make([CHAIN], [first, GOOD], [work])
    assert invoke(graph, "Go")["status"] == "done"
    assert (sorted(ran), planner.answered) == (["a", "b", "b", "c", "x"], 1)
    assert "b broke" in reflector.requests[0].last


def test_a_plan_fault_replaces_a_wrong_result_and_its_dependants(make, invoke):
    work, ran = worker()
    new = plan(step("b", name="B", given="${a}"), step("c", name="c", given="${b}"))
    graph, planner, *_ = make([CHAIN, new], [review("plan", "b"), GOOD], [work])
    result = invoke(graph, "Go")
    assert sorted(ran) == ["B", "a", "b", "c", "c", "x"]
    assert result["plan"]["steps"][-1]["result"] == "c(B(a()))"
    assert [old["id"] for old in result["plan"]["repairs"][0]["replaced"]] == ["b", "c"]
    assert "b(a())" in planner.requests[1].last and "It is plan" in planner.requests[1].last


@pytest.mark.parametrize("first", [review("decomposition"), {"score": 0.5, "fault": "none"}])
def test_a_new_plan_reuses_identical_calls(first, make):
    work, ran = worker()
    new = plan(step("n1", name="a"), step("n2", name="z", given="${n1}"))
    result = make([CHAIN, new], [first, GOOD], [work])[0].invoke({"task": "Go"})
    assert (sorted(ran), fates(result)) == (["a", "b", "c", "x", "z"], {"n1": "done", "n2": "done"})


def test_when_repairs_run_out_the_answer_is_partial(make):
    work, ran = worker("bbbb")
    graph, _, _, model = make([CHAIN], [GOOD], [work])
    result = graph.invoke({"task": "Go"}, context={"max_replans": 2})
    assert (result["status"], result["answer"], ran.count("b")) == ("exhausted", "The answer", 3)
    assert fates(result) == {"a": "done", "b": "failed", "c": "blocked", "x": "done"}
    assert "max_replans" in result["reason"] and "unfinished" in model.requests[0].last


@pytest.mark.parametrize(
    "reply", ["Looks good!", {"fault": "none"}, {"score": 7, "fault": "none"}, '{"score": 1, "fau']
)
def test_an_unreadable_review_is_no_pass(reply, make):
    result = make([CHAIN], [reply], [worker()[0]])[0].invoke({"task": "Go"})
    assert (result["status"], "unreadable" in result["reason"]) == ("exhausted", True)


def test_a_judges_score_replaces_the_models(make):
    def judge(task, answer):
        return answer == "right" or Verdict(0.1, "Too vague")

    reviews = [GOOD, review("decomposition")]
    graph, planner, *_ = make([CHAIN], reviews, [worker()[0]], ["wrong", "right"], judge=judge)
    result = graph.invoke({"task": "Go"})
    assert (result["status"], result["answer"]) == ("done", "right")
    assert "Too vague" in planner.requests[1].last


def test_once_outlasts_a_repair_and_parallel_twins(make, invoke):
    work, ran = worker()
    twins = plan(step("a"), step("b", name="a", given=None))
    graph = make([twins], [review("execution", "a", "b"), GOOD], [work], once=["work"])[0]
    assert (invoke(graph, "Go")["status"], ran) == ("done", ["a"])


def test_a_person_reviews_the_plan(make, invoke, thread):
    work, ran = worker()
    graph, planner, *_ = make(
        [CHAIN, plan(step("y"))], [GOOD], [work], review_plan=True, checkpointer=InMemorySaver()
    )

    def answer(result, **decision):
        return invoke(graph, Command(resume={result["__interrupt__"][0].id: decision}), thread)

    result = answer(invoke(graph, "Go", thread), decision="reject", feedback="Fewer steps")
    [pause] = result["__interrupt__"]
    assert pause.value.items() >= {"id": pause.id, "kind": "plan", "plan": plan(step("y"))}.items()
    assert "Fewer steps" in planner.requests[1].last
    with pytest.raises(ValueError, match="fly"):
        answer(result, decision="edit", plan=plan(step("z", "fly")))
    assert (answer(result, decision="edit", plan=plan(step("z")))["status"], ran) == ("done", ["z"])
    assert answer(invoke(graph, "Again", thread), decision="reject")["status"] == "failed"
    assert (answer(invoke(graph, "More", thread), decision="approve")["status"], ran) == (
        "done",
        ["z", "y"],
    )


def test_other_branches_go_on_while_a_step_waits_for_approval(make, invoke, thread):
    (work, ran), paid = worker(), []

    def pay(name: str):
        paid.append(name)

    ready = plan(step("p", "pay"), step("q", "pay", "c"), *CHAIN["steps"], step("r", needs="q"))
    graph = make([ready], [GOOD], [work, pay], approve=["pay"], checkpointer=InMemorySaver())[0]
    pauses = invoke(graph, "Go", thread, max_replans=0)["__interrupt__"]
    assert sorted(ran) == ["a", "b", "c", "x"]
    decisions = {
        p.id: {"decision": "approve" if p.value["args"]["name"] == "q" else "reject"}
        for p in pauses
    }
    result = invoke(graph, Command(resume=decisions), thread)
    assert (paid, sorted(ran), fates(result)["p"]) == (["q"], ["a", "b", "c", "r", "x"], "failed")
    assert result["usage"]["tool_calls"] == {"work": 5, "pay": 1}


@pytest.mark.parametrize(
    ("task", "revised", "again"),
    [
        ("Cheaper", plan(step("a"), step("b", name="B", given="${a}")), ["a", "B"]),
        ("Cheaper", plan(step("n", name="n", given="${b}")), ["n"]),
        ("And now?", plan(step("a") | {"fresh": True}), ["a"]),
        ("Go", plan(step("a")), ["a"]),
    ],
)
def test_a_follow_up_runs_every_step_that_it_lists(task, revised, again, make, thread):
    work, ran = worker()
    graph = make([CHAIN, revised], [GOOD], [work], checkpointer=InMemorySaver())[0]
    graph.invoke({"task": "Go"}, thread)
    ran.clear()
    assert (graph.invoke({"task": task}, thread)["status"], ran) == ("done", again)


@pytest.mark.parametrize("seed", range(12))
def test_random_plans_with_random_failures(seed, make, invoke):
    rng = random.Random(seed)
    ids = [f"s{n}" for n in range(rng.randint(2, 12))]
    needs = {id_: rng.sample(ids[:n], rng.randint(0, min(n, 2))) for n, id_ in enumerate(ids)}
    steps = [step(i, name=i, given="+".join(f"${{{n}}}" for n in needs[i])) for i in ids]
    rng.shuffle(steps)
    flaky, wrong = rng.sample(ids, rng.randint(0, 2)), rng.choice(ids)
    (work, ran), condemned = worker(flaky), []

    def reflect(request):
        if " broke" in request.last or condemned:
            return GOOD  # Praise, even while a step stands failed.
        condemned.append(wrong)
        return review("execution", wrong)

    result = invoke(
        make([plan(*steps)], [reflect], [work])[0], "Go", max_concurrency=rng.randint(1, 4)
    )
    expected, tainted = {}, set()
    for id_ in ids:
        expected[id_] = f"{id_}({'+'.join(expected[need] for need in needs[id_])})"
        tainted |= {id_} if id_ == wrong or tainted & set(needs[id_]) else set()
        assert ran.count(id_) == 1 + (id_ in flaky) + (id_ in tainted)
    assert result["status"] == "done"
    assert {step["id"]: step["result"] for step in result["plan"]["steps"]} == expected


def test_with_a_judge_the_best_answer_stands(make):
    scores = {"fair": 0.7, "poor": 0.1}
    graph = make([CHAIN], [GOOD], [worker()[0]], scores, judge=lambda _, answer: scores[answer])[0]
    result = graph.invoke({"task": "Go"}, context={"max_replans": 1})
    assert (result["status"], result["answer"]) == ("exhausted", "fair")


def test_an_executor_that_is_not_ours_does_not_start_once_the_budget_is_spent(make):
    own = RunnableLambda(lambda _: {"answer": "a", "status": "done", "usage": {"model_calls": 1}})
    chain = [
        {"id": n, "description": "Think", "depends_on": [n - 1] if n else []} for n in range(6)
    ]
    graph = make([plan(*chain)], [GOOD], [], executor=own)[0]
    assert graph.invoke({"task": "Go"}, context={"max_model_calls": 4})["usage"]["model_calls"] == 4
