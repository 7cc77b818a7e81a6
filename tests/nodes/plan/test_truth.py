"""No stale result is reused, no key is dropped unsaid, and no failure is hidden."""

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

from harness.plans import GOOD, plan, review, step, worker
from mullover import Plan

AGAIN = review("decomposition")
A, B, T = step("a"), step("b"), step("t", "check")
AFTER_A = T | {"depends_on": ["a"]}


def resume(graph, thread, result, **decision):
    return graph.invoke(Command(resume={result["__interrupt__"][0].id: decision}), thread)


@pytest.mark.parametrize(
    ("plans", "calls"),
    [
        ([[A, AFTER_A], [A, AFTER_A]], "at"),
        ([[A, AFTER_A], [step("a", name="b"), AFTER_A]], "atbt"),
        ([[A, AFTER_A], [A | {"fresh": True}, AFTER_A]], "atat"),
        ([[A, AFTER_A], [A, AFTER_A | {"fresh": True}]], "att"),
        ([[T, step("a", needs="t")], [A, AFTER_A]], "tat"),
        ([[A], [A, step("twin", name="a")]], "aa"),
        ([[A, AFTER_A], [step("a", name="b"), AFTER_A], [A, AFTER_A]], "atbtat"),
        ([[A], [T], [A]], "at"),
        ([[A, step("b", needs="a"), step("t", "check", n)] for n in ("b", "ab")], "abt"),
    ],
)
def test_what_a_new_plan_runs(plans, calls, make):
    work, ran = worker()

    def check(name: str):
        ran.append(name)

    reviews = [AGAIN] * (len(plans) - 1) + [GOOD]
    result = make([plan(*p) for p in plans], reviews, [work, check])[0].invoke({"task": "Go"})
    reused = [s for s in result["steps"] if s["data"].get("reused") is True]
    assert (result["status"], "".join(ran)) == ("done", calls)
    assert len(reused) == sum(map(len, plans)) - len(calls)


@pytest.mark.parametrize(
    ("again", "runs"), [(A, 1), (A | {"fresh": True}, 2), (step("a", needs="c"), 2)]
)
def test_a_step_that_stays_runs_again_only_if_asked(again, runs, make):
    work, ran = worker()
    graph = make([plan(A, B), plan(step("c"), again)], [review("plan", "b"), GOOD], [work])[0]
    assert (graph.invoke({"task": "Go"})["status"], ran.count("a")) == ("done", runs)


def test_a_follow_up_pays_again(make, thread):
    work, ran = worker()
    graph, planner, *_ = make([plan(A)], [GOOD], [work], checkpointer=InMemorySaver())
    for month in ("March", "April"):
        graph.invoke({"task": f"Pay the rent for {month}"}, thread)
    assert ran == ["a", "a"]
    assert planner.requests[1].text.count("a()") == 1 and "will run" in planner.requests[1].last


@pytest.mark.parametrize("verdict", [GOOD, AGAIN, review("execution", "b")])
def test_an_older_result_is_used_and_never_run(verdict, make, thread):
    work, ran = worker()
    first = plan(A, step("b", name="b", given="${a}"))
    last = plan(step("a", name="new"), step("c", name="c", given="${b}"))
    plans = [first, plan(), last, plan(last["steps"][1])]
    graph = make(plans, [GOOD, verdict, GOOD], [work], checkpointer=InMemorySaver())[0]
    for task in ("One", "Thanks", "Three"):
        result = graph.invoke({"task": task}, thread)
    assert (result["plan"]["steps"][-1]["result"], ran.count("b")) == ("c(b(a()))", 1)


@pytest.mark.parametrize(
    "extra",
    [{key: "${a}"} for key in ("if", "unless", "foreach", "inputs")]
    + [{"only_if": False}, {"runIf": "x"}, {"forEach": []}, {"more": True}, {"x": ["${a}"]}],
)
def test_a_key_that_would_change_what_runs_is_refused(extra, make, thread):
    (work, ran), bad, [key] = worker(), plan(A, B | extra), extra
    options = {"review_plan": True, "checkpointer": InMemorySaver()}
    graph, planner, *_ = make([bad, plan(A)], [GOOD], [work], **options)
    with pytest.raises(ValueError, match=f"'{key}'"):
        Plan.from_dict(bad)
    with pytest.raises(ValueError, match=f"'{key}'"):
        graph.invoke({"task": "Go", "plan": bad}, thread)
    paused = graph.invoke({"task": "Go"}, thread)
    with pytest.raises(ValueError, match=f"'{key}'"):
        resume(graph, thread, paused, decision="edit", plan=bad)
    assert (f"'{key}'" in planner.requests[1].last, ran) == (True, [])


@pytest.mark.parametrize(("key", "asked"), [("title", 1), ("reason", 1), ("retries", 2)])
def test_a_model_may_add_only_remarks(key, asked, make):
    graph, planner, *_ = make([plan(A | {key: "x"}), plan(A)], [GOOD], [worker()[0]])
    assert (graph.invoke({"task": "Go"})["status"], planner.answered) == ("done", asked)


@pytest.mark.parametrize("form", ["dict", "Plan", "edit"])
def test_a_persons_other_keys_are_ignored_and_reported(form, make, thread):
    (work, ran), given = worker(), plan(A | {"owner": "Ida"})
    graph = make([], [GOOD], [work], review_plan=True, checkpointer=InMemorySaver())[0]
    ready = {"dict": given, "Plan": Plan.from_dict(given), "edit": plan(B)}[form]
    decision = {"decision": "edit", "plan": given} if form == "edit" else {"decision": "approve"}
    result = resume(graph, thread, graph.invoke({"task": "Go", "plan": ready}, thread), **decision)
    [warning] = [s["text"] for s in result["steps"] if s["kind"] == "warning"]
    assert ("'owner'" in warning, ran) == (True, ["a"])


@pytest.mark.parametrize("first", [review("plan", "b"), AGAIN])
@pytest.mark.parametrize(("others", "status"), [([A], "done"), ([], "exhausted")])
def test_what_was_removed_reaches_the_review_and_the_answer(first, others, status, make):
    plans = [plan(*others, B, step("c", needs="b")), plan()]
    graph, _, reflector, model = make(plans, [first, GOOD], [worker("b")[0]])
    assert graph.invoke({"task": "Go"})["status"] == status
    for told in (reflector.requests[1].last, model.requests[0].last):
        assert "b broke" in told and "NOT RUN" in told and ("a()" in told) == bool(others)


def test_an_objection_repeats_no_call_and_hides_nothing(make, thread):
    work, ran = worker()
    plans = [plan(A, B), plan(step("c")), plan(A)]
    options = {"review_plan": True, "checkpointer": InMemorySaver()}
    graph, _, _, model = make(plans, [review("plan", "b"), GOOD], [work], **options)
    result = resume(graph, thread, graph.invoke({"task": "Go"}, thread), decision="approve")
    result = resume(graph, thread, result, decision="reject", feedback="Leave c out")
    resume(graph, thread, result, decision="approve")
    assert (sorted(ran), "Leave c out" in model.requests[0].last) == (["a", "b"], True)


@pytest.mark.parametrize("verdict", [GOOD, review("execution", "b")])
@pytest.mark.parametrize("loop", [{}, {"for_each": "${names}", "args": {"name": "${item}"}}])
def test_a_rejected_call_goes_to_the_planner_and_is_not_asked_again(verdict, loop, make, thread):
    work, ran = worker()

    def names():
        return ["b"]

    first = plan({"id": "names", "tool": "names"}, B | loop)
    options = {"approve": ["work"], "checkpointer": InMemorySaver()}
    graph, planner, *_ = make([first, plan()], [verdict, GOOD], [work, names], **options)
    paused = graph.invoke({"task": "Go"}, thread)
    result = resume(graph, thread, paused, decision="reject", feedback="Too much.")
    assert ("__interrupt__" in result, ran) == (False, [])
    assert "Too much." in planner.requests[1].text
    (warning,) = (s["text"] for s in result["steps"] if s["kind"] == "warning")
    assert warning.startswith("Step b failed, and no step took its place")
