"""What a result vouches for: `checked`, the judged answer, and an answer older than the tools."""

import json

import pytest
from langchain_core.runnables import RunnableLambda
from langgraph.checkpoint.memory import InMemorySaver
from pydantic import BaseModel

import mullover as m
from harness.endpoint import call
from harness.solver import add, solver

TASK = "What is 20 plus 22?"
RULES = m.Problem(
    str, lambda state, thought: thought, "42".__eq__, lambda state: ["42"], lambda state: 1
)


class Sum(BaseModel):
    value: int


def yes(task, answer):
    return True


def typed(request):
    return {"value": 7} if request.role == "output" else solver(request)


def wrapped(graph, suffix):
    def run(given):
        result = graph.invoke(given)
        return result | {"answer": result["answer"] + suffix}

    return RunnableLambda(run)


JUDGED = {
    "reflexion": m.reflexion,
    "plan": lambda model, **options: m.plan_execute_reflect(model, [add], **options),
    "deliberate": m.deliberate,
    "auto": m.auto,
    "nested": lambda model, judge=None, **options: m.reflexion(
        model, actor=m.plan_execute_reflect(model, [add], judge=judge), **options
    ),
}


@pytest.mark.parametrize("name", JUDGED)
def test_a_judge_passes_the_answer_that_is_returned(name, serve):
    model, seen = serve(typed).model(), []
    graph = JUDGED[name](model, judge=lambda _, answer: not seen.append(answer), output_type=Sum)
    result = graph.invoke({"task": TASK})
    assert (result["status"], result["checked"], result["output"]) == ("done", True, {"value": 7})
    assert seen == [result["answer"]] and json.loads(seen[0]) == {"value": 7}
    unjudged = JUDGED[name](model).invoke({"task": TASK})
    assert (unjudged["status"], unjudged["checked"]) == ("done", False)
    assert "not checked" in m.view(unjudged).html and "not checked" not in m.view(result).html


@pytest.mark.parametrize(
    ("build", "role"), [(m.reflexion, "grader"), (m.tree_of_thoughts, "evaluator")]
)
def test_a_model_grades_the_answer_that_is_returned(build, role, serve):
    endpoint = serve(typed)
    result = build(endpoint.model(), output_type=Sum).invoke({"task": TASK})
    assert (result["status"], result["checked"], result["output"]) == ("done", False, {"value": 7})
    assert endpoint.requests[-1].role == role and result["answer"] in endpoint.requests[-1].last


def test_checked_lasts_only_while_the_answer_is_unchanged(serve):
    model = serve(typed).model()
    tree = m.tree_of_thoughts(model, problem=RULES)
    for graph, checked in [
        (tree, True),
        (m.tree_of_thoughts(model, problem=RULES, output_type=Sum), False),
        (m.reflexion(model, actor=tree), True),
        (m.reflexion(model, actor=tree, output_type=Sum), False),
        (m.reflexion(model, actor=wrapped(tree, "")), True),
        (m.reflexion(model, actor=wrapped(tree, "!")), False),
    ]:
        result = graph.invoke({"task": TASK})
        assert (result["status"], result["checked"]) == ("done", checked)


@pytest.mark.parametrize(("output_type", "checked"), [(None, True), (Sum, False)])
def test_a_users_pattern_says_that_it_checked(output_type, checked, serve):
    async def end(state, run):
        return await run.finish("42", checked=True)

    pattern = m.Pattern("own", serve(typed).model(), output_type=output_type)
    graph = pattern.add_node("end", end).add_edge("__start__", "end").compile()
    assert graph.invoke({"task": TASK})["checked"] is checked


def test_a_paused_follow_up_is_not_checked(serve):
    model = serve("42", call("add", a=1, b=2)).model()
    graph = m.reflexion(model, [add], judge=yes, approve=["add"], checkpointer=InMemorySaver())
    thread = {"configurable": {"thread_id": "1"}}
    assert graph.invoke({"task": TASK}, thread)["checked"] is True
    result = graph.invoke({"task": "And 1 plus 2?"}, thread)
    assert (result["status"], result["checked"]) == ("running", False)


@pytest.mark.parametrize(
    ("scores", "settings", "answer", "outdated"),
    [
        ([0.7, 0.2, 0.1], {}, "wrote v0", True),
        ([0.7, 0.2, 0.1], {"max_model_calls": 6}, "wrote v0", True),
        ([0.1, 0.2, 0.7], {}, "wrote v2", False),
    ],
)
def test_the_result_says_when_tools_ran_after_the_best_attempt(
    scores, settings, answer, outdated, serve
):
    def write(text: str) -> str:
        """Write the file."""
        return f"saved {text}"

    actor = serve(*(r for n in range(3) for r in (call("write", text=f"v{n}"), f"wrote v{n}")))
    graph = m.reflexion(
        actor.model(),
        [write],
        critic=serve("Try again.").model(),
        judge=lambda _, text: scores[int(text[-1])],
    )
    result = graph.invoke({"task": "Go"}, context=settings)
    assert (result["status"], result["answer"], result["checked"]) == ("exhausted", answer, False)
    assert ("attempt 1, which was not the last" in result["reason"]) == outdated
    assert (result["steps"][-1]["kind"] == "warning") == outdated
    assert 'write(text="v0") -> saved v0' in actor.requests[2].last


def test_a_plan_says_when_a_repair_ran_tools_after_the_best_answer(serve):
    plans, scores = iter(range(99)), iter([0.7, 0.2, 0.1, 0, 0, 0])

    def model(request):
        if request.role == "planner":
            number = next(plans)
            return {"steps": [{"id": f"s{number}", "tool": "add", "args": {"a": number, "b": 1}}]}
        return solver(request)

    graph = m.plan_execute_reflect(serve(model).model(), [add], judge=lambda *_: next(scores))
    result = graph.invoke({"task": TASK})
    assert result["status"] == "exhausted" and "add ran later" in result["reason"]


def test_auto_tells_the_next_pattern_what_tools_did(serve):
    def model(request):
        stuck = request.get("tools") and "plan" not in request.run_path
        return call("add", a=1, b=1) if stuck else solver(request)

    endpoint = serve(model)
    result = m.auto(endpoint.model(), [add]).invoke({"task": TASK})
    assert "add(a=1, b=1) -> 2" in next(r for r in endpoint.requests if r.role == "planner").text
    assert any("are not undone" in step["text"] for step in result["steps"])
