"""Each role is told what it needs, once, and with nothing cut in silence."""

import re

import pytest
from langchain_core.runnables import RunnableLambda
from langgraph.checkpoint.memory import InMemorySaver

import mullover
from harness.endpoint import call
from harness.pages import facts_in, fetch, refused, windowed
from harness.plans import GOOD, plan, step, worker


def by_role(**replies):
    def play(request):
        reply = ({"reflector": GOOD} | replies).get(request.role, "Fine")
        return reply(request) if callable(reply) else reply

    return play


def asked(endpoint, role):
    return [request for request in endpoint.requests if request.role == role]


def agent_step(text, *needs):
    return {"id": "last", "description": text, "depends_on": list(needs)}


def recording(tasks):
    return RunnableLambda(lambda r: tasks.append(r["task"]) or {"status": "done", "answer": "ok"})


@pytest.mark.parametrize("size", [1, 300, 9000])
@pytest.mark.parametrize("text", ["Use ${b}", "Use it", "Use ${b} and ${a}"])
def test_an_executor_gets_each_dependency_once(size, text, serve):
    def get(name: str, after: str = "") -> str:
        return f"VALUE-{name} " + "filler " * size

    steps = [step("a", "get"), step("b", "get", name="b", after="${a}"), agent_step(text, "a", "b")]
    steps[1]["description"], tasks = "Go on from ${a}", []
    graph = mullover.plan_execute_reflect(
        serve(by_role()).model(), [get], executor=recording(tasks)
    )
    assert graph.invoke({"task": "Go", "plan": plan(*steps)})["status"] == "done"
    [task] = tasks
    assert (task.count("VALUE-a"), task.count("VALUE-b"), task.count("${")) == (1, 1, 0)
    assert task.count('id="') == (2 if size == 9000 else 0)


@pytest.mark.parametrize(("known", "foreign"), [(True, False), (False, False), (True, True)])
def test_dependencies_that_outgrow_the_window_lose_no_fact(known, foreign, serve):
    steps = [step(f"p{n}", "fetch", page=n) for n in range(70)]
    steps.append(agent_step("Sum up " + " ".join(f"${{p{n}}}" for n in range(70))))
    endpoint, tasks = serve(windowed(by_role(), 32_000)), []
    executor = recording(tasks) if foreign else None
    graph = mullover.plan_execute_reflect(endpoint.model(), [fetch], executor=executor)
    context = {"max_context": 32_000} if known else {}
    result = graph.invoke({"task": "Read", "plan": plan(*steps)}, context=context)
    assert (result["status"], refused(endpoint)) == ("done", 0 if known else 1)
    seen = tasks[0] if foreign else asked(endpoint, "reason")[-1].text
    assert len(facts_in(seen)) == 70
    assert len(seen) < 32_000 * 4


def test_the_reflector_sees_an_agents_calls_and_the_pass_mark(serve):
    endpoint = serve(by_role(reason=lambda r: "Ok" if r.observations else call("work", name="x")))
    graph = mullover.plan_execute_reflect(endpoint.model(), [worker()[0]])
    graph.invoke({"task": "Go", "plan": plan(agent_step("Do"))}, context={"pass_score": 0.85})
    [review] = asked(endpoint, "reflector")
    assert re.search(r'last called work\(.*"x".*\) -> x\(\)', review.text)
    assert "pass mark is 0.85" in review.text


@pytest.mark.parametrize("judge", [None, lambda task, answer: True])
@pytest.mark.parametrize("failures", [[], ["a"]])
def test_what_cannot_be_had_ends_in_a_partial_answer(judge, failures, serve):
    review = {"score": 1, "fault": "impossible", "feedback": "No 1890 prices exist"}
    endpoint = serve(by_role(reflector=review, answer="Only b"))
    graph = mullover.plan_execute_reflect(endpoint.model(), [worker(failures)[0]], judge=judge)
    result = graph.invoke({"task": "Go", "plan": plan(step("a"), step("b"))})
    assert (result["status"], result["answer"]) == ("exhausted", "Only b")
    assert [request.role for request in endpoint.requests] == ["reflector", "answer"]
    assert "No 1890 prices" in result["reason"]
    assert "No 1890 prices" in endpoint.requests[-1].text


def test_a_follow_up_shows_an_earlier_result_once_and_can_use_its_id(serve, thread):
    plans = iter([plan(step("a")), plan(step("b", name="b", given="${a}"))])
    endpoint, (work, ran) = serve(by_role(planner=lambda r: next(plans))), worker()
    graph = mullover.plan_execute_reflect(endpoint.model(), [work], checkpointer=InMemorySaver())
    graph.invoke({"task": "First"}, thread)
    result = graph.invoke({"task": "Second"}, thread)
    prompt = asked(endpoint, "planner")[-1].text
    assert (prompt.count("a()"), prompt.count("a: Do a")) == (1, 1)
    assert (ran, result["plan"]["steps"][-1]["result"]) == (["a", "b"], "b(a())")


@pytest.mark.parametrize("refine", [False, True])
def test_a_retry_gets_the_judges_feedback_beside_the_lesson(refine, serve):
    feedback, tasks = "so " * 600 + "the unit is wrong" + " so" * 400, []
    result = mullover.reflexion(
        serve(by_role(critic="Mind units. " * 60)).model(),
        actor=recording(tasks),
        judge=lambda task, answer: mullover.Verdict(len(tasks) - 1, feedback),
        refine=refine,
    ).invoke({"task": "Go"})
    assert tasks[1].count(feedback) == 1
    assert "Mind units." in tasks[1]
    assert any("lesson was cut" in each["text"] for each in result["steps"])


def test_an_answer_that_outgrows_the_window_still_gives_a_lesson_and_a_retry(serve):
    answers = iter(["FACT-1=7 " + "word " * 9000, "short"])
    endpoint = serve(windowed(by_role(reason=lambda r: next(answers)), 4000))
    graph = mullover.reflexion(
        endpoint.model(), [fetch], judge=lambda task, answer: answer == "short", refine=True
    )
    result = graph.invoke({"task": "Go"}, context={"max_context": 4000})
    assert (result["status"], refused(endpoint)) == ("done", 0)
    assert "FACT-1=7" in asked(endpoint, "critic")[0].text
    assert "FACT-1=7" in asked(endpoint, "reason")[-1].text
