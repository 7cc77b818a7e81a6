import _thread
import csv
import io
import json
import threading
from contextlib import contextmanager

import pytest
from langchain_core.runnables import RunnableLambda
from langchain_core.tools import StructuredTool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.store.memory import InMemoryStore

import mullover
from harness.endpoint import INPUT_TOKENS, Error
from harness.solver import add, solver
from mullover import ModelError, Settings, Verdict, compare
from mullover.tools import time_travel
from mullover.tools.catalog import load_tools

TASKS = [("20 plus 1?", 21), ("20 plus 2?", "22"), ("20 plus 3?", 987654)]


def test_every_pattern_is_graded_and_costed(serve):
    server = serve(solver)
    names = ["direct", "act", "cot", "react", "plan", "tree", "reflexion", "deliberate", "auto"]
    names.append("program")
    found = compare(TASKS, names, model=server.model(), tools=[add])
    assert list(found.patterns) == names
    for figures in found.patterns.values():
        assert (figures["total"], figures["correct"], figures["wrong"]) == (3, 2, 1)
        assert figures["interval"][0] < figures["accuracy"] == 2 / 3 < figures["interval"][1]
        assert figures["statuses"] == {"done": 3}
        assert figures["input_tokens"] == figures["model_calls"] * INPUT_TOKENS
    assert sum(figures["model_calls"] for figures in found.patterns.values()) == server.answered
    assert found.patterns["react"]["tool_calls"] == {"add": 3}
    assert found.patterns["cot"]["tool_calls"] == {}
    assert not any("987654" in request.text for request in server.requests)
    assert json.loads(json.dumps(found.to_dict())) == found.to_dict()


def test_differences_are_paired_with_the_first_pattern(serve):
    server = serve(
        lambda request: solver(request) if request["model"] == "good" else "Final Answer: 0"
    )
    graphs = {name: mullover.react(server.model(f"openai:{name}"), []) for name in ("bad", "good")}
    tasks = [(f"20 plus {n}?", 20 + n) for n in range(8)]
    found = compare(tasks, graphs)
    assert found.patterns["bad"]["difference"] is None
    assert found.patterns["good"]["difference"]["difference"] == 1
    assert "100.0 points above bad on 8 tasks: more than noise" in found.findings[0]
    assert "within noise" in compare(tasks, graphs, limit=3).findings[0]


def test_a_spec_sets_label_settings_and_model(serve, monkeypatch):
    server = serve(solver)
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    specs = ["cot,samples=3", "b=cot,model=openai:b,instructions=Be brief, and x"]
    found = compare(TASKS[:1], specs, model="openai:a", settings=Settings(samples=2))
    assert {k: v["model_calls"] for k, v in found.patterns.items()} == {"cot,samples=3": 3, "b": 2}
    briefed = {(r["model"], "Be brief, and x" in r.system) for r in server.requests}
    assert briefed == {("a", False), ("b", True)}


def test_one_budget_binds_specs_and_own_graphs(serve):
    model = serve(solver).model()
    patterns = {"spec": "react", "own": mullover.react(model, [add])}
    found = compare(TASKS, patterns, model=model, tools=[add], settings=Settings(max_model_calls=1))
    assert [figures["model_calls"] for figures in found.patterns.values()] == [3, 3]


@pytest.mark.parametrize(
    ("specs", "message"),
    [
        (["nope"], "no pattern 'nope'"),
        (["cot,samples"], r"\[LABEL=\]PATTERN"),
        (["cot,smaples=2"], "no key 'smaples'"),
        (["cot,samples=0"], "samples: .*greater"),
        (["cot,samples=2,samples=3"], "one value"),
        (["cot,prompts=x"], "JSON"),
        (["cot,model=gpt"], "PROVIDER:NAME"),
        (["cot,judge=expected"], "takes no judge"),
        (["reflexion,judge=grader"], "no judge was given"),
        (["reflexion,judge=expected"], "task 4 has none"),
        (["direct"], "Two patterns are labelled"),
    ],
)
def test_a_bad_spec_fails_before_any_call(serve, specs, message):
    server = serve(solver)
    with pytest.raises(ValueError, match=message):
        compare([*TASKS, "No answer?"], ["direct", *specs], model=server.model())
    assert not server.requests


@pytest.mark.parametrize("tasks", [[], [" "], [3], [{"task": "a", "expected": 1}]])
def test_bad_tasks_are_refused(serve, tasks):
    with pytest.raises(ValueError, match=r"no tasks|Task 1 must be"):
        compare(tasks, ["direct"], model=serve(solver).model())


def test_a_missing_key_stops_the_start(serve):
    server = serve(solver)
    with pytest.raises(ModelError, match="needs a key"):
        compare(TASKS, ["direct", "cot,model=deepseek:x"], model=server.model())
    assert not server.requests


def test_errors_stand_apart_and_are_tried_again(serve):
    down = [True]
    server = serve(lambda r: Error(401) if down and "plus 2" in r.text else solver(r))
    tasks = [*TASKS, {"task": "20 plus 4?"}]
    first = compare(tasks, ["direct"], model=server.model())
    figures = first.patterns["direct"]
    assert [figures[key] for key in ("correct", "wrong", "errors", "ungraded")] == [1, 1, 1, 1]
    assert figures["accuracy"] == 0.5
    assert "Check the API key" in first.findings[0]
    down.clear()
    second = compare(tasks, ["direct"], model=server.model())
    assert (second.reused, second.patterns["direct"]["correct"], len(server.requests)) == (3, 2, 5)


def test_results_are_reused_only_while_nothing_changes(serve):
    server = serve(solver)

    def adder(offset):
        def add(a: int, b: int) -> int:
            return a + b + offset

        return add

    def reused(task="20 plus 1?", spec="react", **changes):
        options = {"model": server.model(), "tools": [adder(0)]} | changes
        return compare([task], [spec], **options).reused

    assert [reused(), reused(), reused(spec="renamed=react")] == [0, 1, 1]
    assert not any(
        reused(**change)
        for change in [
            {"task": "20 plus 2?"},
            {"spec": "act"},
            {"spec": "react,max_steps=3"},
            {"settings": Settings(instructions="Hurry.")},
            {"model": server.model("openai:other")},
            {"model": server.model(temperature=0.5)},
            {"model": serve(solver).model()},
            {"tools": [add]},
            {"tools": [adder(1)]},
            {"revision": "2"},
            {"fresh": True},
        ]
    )


def test_a_torn_result_is_run_again(serve, tmp_path):
    model = serve(solver).model()
    compare(TASKS, ["direct"], model=model)
    torn = next((tmp_path / "home" / "comparisons").iterdir())
    torn.write_bytes(torn.read_bytes()[:20])
    found = compare(TASKS, ["direct"], model=model)
    assert (found.reused, found.patterns["direct"]["correct"]) == (2, 2)


def test_duplicates_count_separately(serve):
    server = serve("21", "0", "21", "0")
    for reused in (0, 4):
        found = compare(TASKS[:1] * 2, ["a=direct", "b=direct"], model=server.model(), workers=1)
        assert [figures["correct"] for figures in found.patterns.values()] == [2, 0]
        assert (found.reused, len(server.requests)) == (reused, 4)


def test_own_graphs_are_counted_and_saved_only_under_a_revision(serve):
    model = serve(solver).model()
    own = {"own": RunnableLambda(lambda given: {"answer": model.invoke(given["task"]).text})}
    assert compare(TASKS, own).patterns["own"]["input_tokens"] == 3 * INPUT_TOKENS
    assert [compare(TASKS, own, revision=r).reused for r in (None, "1", "1")] == [0, 0, 3]


def test_a_graph_that_breaks_the_contract_is_reported():
    found = compare(TASKS, {"own": RunnableLambda(lambda given: "21")})
    assert (found.patterns["own"]["errors"], found.patterns["own"]["accuracy"]) == (3, None)
    assert "TypeError: The graph must return a dict" in found.findings[0]


def test_runs_share_no_memory(serve):
    server = serve(solver)
    graph = mullover.reflexion(
        server.model(),
        judge=lambda task, answer: False,
        store=InMemoryStore(),
        checkpointer=InMemorySaver(),
    )
    compare(TASKS[:1] * 2, {"own": graph}, settings=Settings(max_attempts=1), workers=1)
    assert len(server.requests) == 4
    assert server.requests[2].text == server.requests[0].text


def test_the_expected_answer_judges_only_on_request_and_is_owned_up_to(serve):
    server = serve(solver)
    found = compare(TASKS[2:], ["reflexion", "told=reflexion,judge=expected"], model=server.model())
    assert [f["statuses"] for f in found.patterns.values()] == [{"done": 1}, {"exhausted": 1}]
    assert "told was told whether its answers matched" in found.findings[-1]
    assert not any("987654" in request.text for request in server.requests)


def test_a_judge_grades_and_its_failure_is_no_wrong_answer(serve):
    async def judge(task, answer):
        return {"21": Verdict(0.5, "Meh."), "23": True}[answer]

    model = serve(solver).model()
    trials = compare(TASKS, ["direct"], model=model, judge=judge).trials
    assert [trial.grade for trial in trials] == ["wrong", "ungraded", "correct"]
    assert [trial.remark for trial in trials[:2]] == ["Meh.", "The judge raised KeyError: '22'"]
    mumbling = mullover.rubric_judge(serve("Hmm.").model(), "Be right.")
    assert (
        compare(TASKS, ["direct"], model=model, judge=mumbling).patterns["direct"]["ungraded"] == 3
    )


def test_workers_run_at_once(serve):
    together = threading.Barrier(3, timeout=60)
    server = serve(lambda request: (together.wait(), solver(request))[1])
    assert (
        compare(TASKS, ["direct"], model=server.model(), workers=3).patterns["direct"]["graded"]
        == 3
    )


@pytest.mark.parametrize("text", ["=1+1", "+1+1", "-1+1", "@SUM(A1)", "\t=1", " =1"])
def test_csv_cells_that_look_like_formulas_stay_text(text):
    echo = RunnableLambda(lambda given: {"answer": given["task"]})
    [row] = csv.DictReader(io.StringIO(compare([(text, -5)], {text: echo}).to_csv()))
    assert row["task"] == row["answer"] == row["pattern"] == f"'{text}"
    assert row["expected"] == "-5"


def test_the_ready_tools_and_problems_are_recognised_again(serve):
    def reused():
        options = {"tools": load_tools(["calculator", "now"]), "problem": time_travel()}
        task = "Travel from 2025 to 2005 by jumps of -10"
        found = compare([task], ["tree", "act"], model=server.model(), **options)
        assert found.patterns["tree"]["model_calls"] == 0
        return found.reused

    server = serve("Final Answer: twice")
    assert [reused(), reused()] == [0, 2]


def test_after_ctrl_c_no_run_goes_on_in_the_background(serve):
    caught, workers = threading.Event(), []

    def interrupting(given, config):
        workers.append(threading.current_thread())
        _thread.interrupt_main()
        caught.wait(60)
        return mullover.react(server.model(), [add]).invoke(given, config)

    server = serve(solver)
    with pytest.raises(KeyboardInterrupt):
        compare(TASKS, {"own": RunnableLambda(interrupting)}, workers=1)
    caught.set()
    workers[0].join(60)
    assert (len(workers), workers[0].is_alive(), server.requests) == (1, False, [])


def test_a_local_model_is_the_same_on_another_port(serve, monkeypatch):
    monkeypatch.setattr("mullover.models.embedded.serve", lambda name: (serve("21").url, "key"))
    specs = ["local:a/b", "local:a/b", "local:a/c"]
    assert [compare(TASKS, ["direct"], model=spec).reused for spec in specs] == [0, 3, 0]


def test_tools_behind_a_connection_are_known_by_what_they_offer(serve):
    class Source:
        @contextmanager
        def connect(self):
            yield [StructuredTool.from_function(add, description=described)]

    model, reused = serve(solver).model(), []
    for described in ("Adds.", "Adds.", "Sums."):  # noqa: B007
        reused.append(compare(TASKS, ["react"], model=model, tools=[Source()]).reused)
    assert reused == [0, 3, 0]
