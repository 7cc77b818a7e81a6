from pathlib import Path

import pytest
from langchain_core.runnables import RunnableLambda
from langgraph.checkpoint.memory import InMemorySaver

import mullover
from harness.solver import PATTERNS, add, build, solver
from mullover import view
from tests.cli.command import ADD
from tests.cli.conftest import cli as cli


@pytest.mark.parametrize("name", PATTERNS)
@pytest.mark.parametrize("calls", [0, 1, 500])
def test_every_result_has_a_page(serve, name, calls):
    graph = build(name, serve(solver).model())
    result = graph.invoke({"task": "20 plus 22?"}, context={"max_model_calls": calls})
    html = view(result).html
    assert "20 plus 22?</h1>" in html
    assert f'is-{result["status"]}">' in html
    assert all(f"<td>{part}<" in html for part in result["usage"]["parts"])


def test_a_paused_run_says_what_it_waits_for(serve, thread):
    graph = build(
        "plan", serve(solver).model(), [add], approve=["add"], checkpointer=InMemorySaver()
    )
    assert "Waiting for a decision" in view(graph.invoke({"task": "20 plus 22?"}, thread)).html


def test_a_comparison_with_no_grade_and_no_cost():
    own = {"own": RunnableLambda(lambda given: {"answer": "1"})}
    assert "<svg" not in view(mullover.compare(["?"], own)).html
    assert "<circle" in view(mullover.compare([("?", 1)], own)).html


def test_costs_far_apart_get_a_log_scale(serve):
    patterns = ["direct", "cot,samples=11"]
    found = mullover.compare([("20 plus 1?", 21)], patterns, model=serve(solver).model())
    assert "(log scale)" in view(found).html


def test_only_results_can_be_viewed():
    with pytest.raises(TypeError, match="result or a comparison"):
        view("42")


def test_show_writes_a_saved_run(cli):
    cli.model(solver)
    run_id = cli.json("run", "二十 plus 22?", "--pattern", "plan", "--tool", ADD)["run_id"]
    html = Path(cli("show", run_id).stdout.strip()).read_text("utf-8")
    assert "二十 plus 22?</h1>" in html and 'class="plan"' in html
    cli("show", run_id, "--output", "mine.html")
    assert Path("mine.html").read_text("utf-8") == html
    assert "no saved run" in cli.error("show", "nothing")
