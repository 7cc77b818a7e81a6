"""How a `local:` model is steered, with a scripted one in the place of llama.cpp."""

import pytest

from harness.plans import GOOD, plan, step
from harness.solver import add
from mullover import plan_execute_reflect, react, tree_of_thoughts
from mullover.models import embedded
from mullover.tools import calculator

SUM = {"thought": "Add.", "tool": "add", "args": {"a": 20, "b": 22}}


@pytest.fixture
def local(serve, monkeypatch):
    def start(*script):
        endpoint = serve(*script)
        monkeypatch.setattr(embedded, "serve", lambda name: (endpoint.url, "key"))
        return endpoint

    return start


def offered(request):
    options = request["response_format"]["json_schema"]["schema"]["anyOf"]
    return [option["properties"].get("tool", {"const": "answer"})["const"] for option in options]


def test_a_repeated_tool_is_left_out_and_the_task_is_restated(local):
    endpoint = local(SUM, SUM, {"answer": "42"})
    assert react("local:m", [add, calculator]).invoke({"task": "20 plus 22?"})["answer"] == "42"
    assert "tools" not in endpoint.requests[0]
    assert endpoint.requests[1].last == "add(20, 22) = 42\nTask: 20 plus 22?"
    assert offered(endpoint.requests[1]) == ["add", "calculator", "answer"]
    assert offered(endpoint.requests[2]) == ["calculator", "answer"]


def test_a_number_from_nowhere_is_doubted_once(local):
    endpoint = local({"answer": "43"}, SUM, {"answer": "About 40"})
    assert react("local:m", [add]).invoke({"task": "20 plus 22?"})["answer"] == "About 40"
    assert offered(endpoint.requests[1]) == ["add"]
    assert endpoint.requests[1]["messages"] == endpoint.requests[0]["messages"]


def test_a_doubted_number_is_explained_where_no_schema_forces_a_call(local):
    endpoint = local("Final Answer: 43")
    react("local:m", [add], protocol="text").invoke({"task": "20 plus 22?"})
    assert "no tool gave the number" in endpoint.requests[1].last


@pytest.mark.parametrize(("task", "shown"), [("李娜在哪里？", True), ("Where is Li Na?", False)])
def test_a_chinese_task_is_shown_a_chinese_example(task, shown, local):
    endpoint = local({"answer": "Here"})
    react("local:m", [add]).invoke({"task": task})
    assert any(not m["content"].isascii() for m in endpoint.requests[0]["messages"][:-1]) == shown


def test_a_plans_schema_lets_a_reference_stand_for_a_number(local):
    endpoint = local(plan(step("s1", "add", a=20, b=22)), GOOD, "42")
    assert plan_execute_reflect("local:m", [add]).invoke({"task": "Sum?"})["status"] == "done"
    steps = endpoint.requests[0]["response_format"]["json_schema"]["schema"]["properties"]["steps"]
    options = steps["items"]["anyOf"][0]["properties"]["args"]["properties"]["a"]["anyOf"]
    assert [option["type"] for option in options] == ["integer", "string"]


@pytest.mark.parametrize(("expression", "offered"), [("1 / 2", False), ("1 / 0", True)])
def test_only_a_step_that_failed_can_be_run_again(expression, offered, local):
    endpoint = local(plan(step("s1", "calculator", expression=expression)), GOOD)
    plan_execute_reflect("local:m", [calculator]).invoke({"task": "Go"}, context={"max_replans": 0})
    fields = endpoint.requests[1]["response_format"]["json_schema"]["schema"]["properties"]
    assert ("execution" in fields["fault"]["enum"]) == offered


def test_a_reviews_guess_does_not_reach_the_answer(local):
    review = {"score": 0, "fault": "plan", "failed_steps": ["s1"], "feedback": "It is 192."}
    endpoint = local(plan(step("s1", "add", a=96, b=100)), review, "196")
    graph = plan_execute_reflect("local:m", [add])
    assert "192" in graph.invoke({"task": "Sum?"}, context={"max_replans": 0})["reason"]
    assert "192" not in endpoint.requests[2].text


def test_an_open_search_asks_for_the_answer_after_two_thoughts(local):
    def stuck(request):
        if request.role == "evaluator":
            return {"score": 10}
        return {"thoughts": ["It is Paris."]} if "response_format" in request else "Paris"

    local(stuck)
    result = tree_of_thoughts("local:m").invoke({"task": "Capital?"})
    assert (result["status"], result["answer"]) == ("done", "Paris")
    assert len(result["tree"]["nodes"]) == 4
