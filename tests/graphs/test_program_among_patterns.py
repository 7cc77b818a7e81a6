"""`program` as an actor, an executor and a rung of `auto`, with its extra and without."""

import runpy
import sys

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

from harness.endpoint import call
from harness.solver import add, solver
from mullover import auto, plan_execute_reflect, program, reflexion
from tests.graphs.test_combined import TASK, choices

HINT = r"mullover\[program\]"


def choosing_program(request):
    return {"pattern": "program"} if request.role == "router" else solver(request)


@pytest.fixture
def uninstall(monkeypatch):
    return lambda: monkeypatch.setitem(sys.modules, "wasmtime", None)


@pytest.mark.parametrize(
    "around",
    [
        lambda model, inner: reflexion(model, actor=inner),
        lambda model, inner: plan_execute_reflect(model, [add], executor=inner),
        lambda model, inner: auto(model, [add]),
    ],
    ids=["actor", "executor", "auto"],
)
def test_nested(around, serve, invoke):
    model = serve(choosing_program).model()
    result = invoke(around(model, program(model, [add])), TASK)
    assert (result["status"], result["answer"]) == ("done", "42")
    [code] = [step for step in result["steps"] if step["kind"] == "code"]
    assert code["path"] and "add(a=20, b=22)" in code["text"]


@pytest.mark.parametrize(("installed", "third"), [(True, "program"), (False, "deliberate")])
def test_auto_climbs_to_program_only_if_it_is_installed(installed, third, serve, uninstall):
    def model(request):
        if request.run_path == ["react"]:
            return call("add", a=1, b=1)
        return "No plan." if request.role == "planner" else solver(request)

    if not installed:
        uninstall()
    endpoint = serve(model)
    result = auto(endpoint.model(), [add]).invoke({"task": TASK})
    assert (result["answer"], choices(result)) == ("42", ["react", "plan", third])
    assert ("program" in endpoint.requests[0].fields["pattern"]["enum"]) == installed


def test_a_run_that_paused_in_program_needs_the_extra(serve, invoke, thread, uninstall):
    model, saver = serve(choosing_program).model(), InMemorySaver()
    with_extra = auto(model, [add], approve=["add"], checkpointer=saver)
    [pause] = invoke(with_extra, TASK, thread)["__interrupt__"]
    approval = Command(resume={pause.id: {"decision": "approve"}})
    uninstall()
    with pytest.raises(ImportError, match=HINT):
        invoke(auto(model, [add], approve=["add"], checkpointer=saver), approval, thread)
    del sys.modules["wasmtime"]
    assert invoke(with_extra, approval, thread)["answer"] == "42"


def test_serving_needs_no_extra(serve, monkeypatch, uninstall):
    endpoint = serve(solver)
    monkeypatch.setenv("MULLOVER_MODEL", "openai:x")
    monkeypatch.setenv("OPENAI_BASE_URL", endpoint.url)
    uninstall()
    served = runpy.run_module("mullover.graphs.served")
    with pytest.raises(ImportError, match=HINT):
        served["program"].invoke({"task": TASK})
    assert not endpoint.requests
