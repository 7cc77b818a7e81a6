"""How a `local:` model is steered, with a scripted one in the place of llama.cpp."""

import pytest

from mullover import plan_execute_reflect, react
from mullover.models import embedded
from mullover.tools import calculator
from tests.plan.scripts import GOOD, plan, step
from tests.solver import add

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


def test_a_plans_schema_lets_a_reference_stand_for_a_number(local):
    endpoint = local(plan(step("s1", "add", a=20, b=22)), GOOD, "42")
    assert plan_execute_reflect("local:m", [add]).invoke({"task": "Sum?"})["status"] == "done"
    steps = endpoint.requests[0]["response_format"]["json_schema"]["schema"]["properties"]["steps"]
    options = steps["items"]["anyOf"][0]["properties"]["args"]["properties"]["a"]["anyOf"]
    assert [option["type"] for option in options] == ["integer", "string"]
