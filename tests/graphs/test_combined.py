"""`deliberate` and `auto`."""

import pytest

from harness.endpoint import call
from harness.solver import add, solver
from mullover import auto, deliberate

TASK = "What is 20 plus 22?"


def choices(result):
    return [step["data"]["pattern"] for step in result["steps"] if "pattern" in step["data"]]


def test_deliberate_carries_out_the_best_strategy_and_learns(serve, invoke):
    def model(request):
        if request.role == "evaluator":
            return "9" if "1. Count by hand" in request.last else "3"
        return solver(request)

    endpoint, verdicts = serve(model), iter([False, True])
    result = invoke(deliberate(endpoint.model(), [add], judge=lambda *_: next(verdicts)), TASK)
    assert result["status"] == "done"
    last_task = endpoint.requests[-1]["messages"][1]["content"]
    assert "Count by hand" in last_task and "Add more carefully." in last_task
    assert "Use the tool" not in last_task


@pytest.mark.parametrize(
    ("options", "settings", "reply", "chosen", "asked"),
    [
        ({"tools": [add]}, {}, {"pattern": "plan"}, "plan", 1),
        ({"tools": [add]}, {}, "No idea", "react", 1),
        ({"tools": [add]}, {"max_model_calls": 4}, "plan", "react", 0),
        ({}, {}, "tree", "tree", 1),
        ({}, {"max_model_calls": 1}, "tree", "cot", 0),
        ({"judge": lambda *_: True}, {}, "tree", "reflexion", 0),
    ],
)
def test_auto_chooses(options, settings, reply, chosen, asked, serve):
    endpoint = serve(lambda request: reply if request.role == "router" else solver(request))
    result = auto(endpoint.model(), **options).invoke({"task": TASK}, context=settings)
    assert (result["status"], choices(result)) == ("done", [chosen])
    assert sum(request.role == "router" for request in endpoint.requests) == asked


def test_auto_moves_up_when_a_cheap_pattern_fails(serve, invoke):
    def model(request):
        stuck = request.get("tools") and "plan" not in request.run_path
        return call("add", a=1, b=1) if stuck else solver(request)

    result = invoke(auto(serve(model).model(), [add]), TASK)
    assert (result["status"], choices(result)) == ("done", ["react", "plan"])
    assert result["plan"]["steps"]
