import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

from harness.plans import GOOD, fates, plan, review, step, worker
from mullover import Plan

MORE = {"more": True}
LOOK, REST = plan(step("a")) | MORE, plan(step("b", name="b", given="${a}"))
THREAD = {"configurable": {"thread_id": "t"}}


@pytest.mark.parametrize("ready", [None, LOOK, Plan.from_dict(LOOK), plan() | MORE])
def test_the_planner_goes_on_from_results(make, invoke, ready):
    work, ran = worker()
    plans = [REST] if ready and ready != plan() | MORE else [LOOK, REST]
    graph, planner, reflector, _ = make(plans, [GOOD], [work])
    result = invoke(graph, {"task": "Go", "plan": ready}, max_replans=0)
    assert (result["status"], ran, result["plan"]["repairs"]) == ("done", ["a", "b"], [])
    assert "-> a()" in planner.requests[-1].last and "b(a())" in reflector.requests[0].last
    assert result["usage"]["model_calls"] == len(plans) + 2


@pytest.mark.parametrize(
    ("plans", "reviews", "calls"),
    [
        ([plan(step("a"))], [], ["a", "a"]),
        ([plan(step("a", name="z"))], [], ["a", "z"]),
        ([REST], [review("execution", "a")], ["a", "a", "b"]),
    ],
)
def test_a_failure_in_a_stage(make, plans, reviews, calls):
    work, ran = worker(["a"])
    graph, planner, _, _ = make([LOOK, *plans], [*reviews, GOOD], [work])
    result = graph.invoke({"task": "Go"})
    assert (result["status"], ran, set(fates(result).values())) == ("done", calls, {"done"})
    assert "a broke" in planner.requests[1].last


def test_a_stage_with_no_steps(make):
    graph, planner, _, _ = make([plan() | MORE, LOOK, plan()], [GOOD], [worker()[0]])
    assert graph.invoke({"task": "Go"})["status"] == "done"
    assert "no new step" in planner.requests[1].last


@pytest.mark.parametrize("limit", [{"max_stages": 2}, {"max_model_calls": 3}])
def test_a_limit_leaves_a_partial_answer(make, limit):
    graph, planner, _, model = make([LOOK, REST | MORE], [], [worker()[0]])
    result = graph.invoke({"task": "Go"}, context=limit)
    assert (result["status"], result["answer"]) == ("exhausted", "The answer")
    assert next(iter(limit)) in result["reason"] and "b(a())" in model.requests[0].last
    assert ("last stage" in planner.requests[1].last) == ("max_stages" in limit)


def test_each_stage_is_reviewed_and_a_follow_up_starts_afresh(make):
    work, ran = worker()
    plans = [LOOK, plan(step("x")), REST, plan(step("c", name="c", given="${b}")) | MORE, plan()]
    options = {"review_plan": True, "checkpointer": InMemorySaver(), "settings": {"max_stages": 2}}
    graph = make(plans, [GOOD, GOOD], [work], ["One", "Two"], **options)[0]

    def decide(decision, **more):
        return graph.invoke(Command(resume={"decision": decision, **more}), THREAD)

    assert graph.invoke({"task": "Go"}, THREAD)["__interrupt__"][0].value["plan"]["more"]
    assert "more" not in decide("approve")["__interrupt__"][0].value["plan"]
    shown = decide("reject", feedback="Not x")["__interrupt__"][0].value["plan"]
    assert [each["id"] for each in shown["steps"]] == ["a", "b"]
    assert decide("approve")["status"] == "done"
    graph.invoke({"task": "And then?"}, THREAD)
    assert (decide("approve")["status"], ran) == ("done", ["a", "b", "c"])


def test_a_pause_within_a_stage_resumes(make):
    work, ran = worker()
    graph = make([LOOK, REST], [GOOD], [work], approve=["work"], checkpointer=InMemorySaver())[0]
    graph.invoke({"task": "Go"}, THREAD)
    for _ in "ab":
        result = graph.invoke(Command(resume={"decision": "approve"}), THREAD)
    assert (result["status"], ran, result["usage"]["model_calls"]) == ("done", ["a", "b"], 4)


def test_a_loop_that_is_listed_again_repeats_only_its_failed_items(make):
    def names() -> list[str]:
        return ["p", "q"]

    work, ran = worker(["q"])
    loop = step("each", name="${item}") | {"for_each": "${a}"}
    plans = [
        plan({"id": "a", "tool": "names"}) | MORE,
        plan(loop) | MORE,
        plan(loop) | MORE,
        plan(),
    ]
    result = make(plans, [GOOD], [names, work])[0].invoke({"task": "Go"})
    assert (result["status"], sorted(ran)) == ("done", ["p", "q", "q"])
    assert result["plan"]["steps"][1]["result"] == ["p()", "q()"]


def test_a_later_stage_is_checked_against_real_results(make):
    def schema():
        return {"tables": ["orders"]}

    work, ran = worker()
    plans = [plan(step("b", name=f"${{a.{key}[0]}}")) for key in ("names", "tables")]
    graph, planner, _, _ = make(
        [plan({"id": "a", "tool": "schema"}) | MORE, *plans], [GOOD], [schema, work]
    )
    assert (graph.invoke({"task": "Go"})["status"], ran) == ("done", ["orders"])
    assert "no 'names' in {tables: list[str]}" in planner.requests[2].last


def test_stages_that_repeat_themselves_are_a_loop(make):
    work, ran = worker()
    graph, *_ = make([plan(step(id_, name="a")) | MORE for id_ in "abcde"], [], [work])
    result = graph.invoke({"task": "Go"})
    assert (result["status"], ran) == ("exhausted", ["a"] * 3) and "a loop" in result["reason"]
