"""`learn`, `with_learned`, and their commands."""

import json
import re
from typing import TypedDict

import pytest
from langchain.agents.middleware import PIIMiddleware
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, StateGraph
from langgraph.types import Command
from typer.testing import CliRunner

import mullover
from harness.endpoint import call
from mullover import Environment, Learned, Settings, compare, learn
from mullover.cli.main import app
from mullover.tools import read_only

TASKS = [(f"What is the stock of item{n}?", str(n * 11)) for n in range(1, 11)]
QUIET = {"holdout": 0, "progress": False}


@read_only
def stock(item: str) -> int:
    """How many are in stock."""
    return int(item.removeprefix("item")) * 11


def item(request):
    return re.findall(r"stock of (item\d+)", request.text)[-1]


def is_taught(request):
    return "worked examples" in request.system


def python(code):
    return f"```python\n{code}\n```"


def programmer(request):
    """It gets item1 right after a dead end, and the others only once it has seen an example."""
    if "ValueError" in request.last or is_taught(request):
        return python(f"final_answer(stock({item(request)!r}))")
    return python("stock('DEAD END')" if item(request) == "item1" else "final_answer(-1)")


def reasoner(request):
    if request["messages"][-1]["role"] != "tool":
        return call("stock", item=item(request) if is_taught(request) else "DEAD END")
    return call("stock", item=item(request)) if "Error" in request.last else request.last


def planner(request):
    if request.role == "planner":
        step = {"id": "s1", "tool": "stock", "args": {"item": item(request)}}
        return json.dumps({"steps": [step]})
    if request.role == "reflector":
        return '{"score": 1, "fault": "none", "failed_steps": [], "feedback": "DEAD END"}'
    return str(stock.invoke(item(request)) if hasattr(stock, "invoke") else stock(item(request)))


def thinker(request):
    return f"It is counted.\nAnswer: {int(item(request)[4:]) * 11}"


def own(model):
    async def solve(state, run):
        return await run.finish((await run.ask(run.task, role="counter")).split()[-1])

    return (
        mullover.Pattern("own", model).add_node("solve", solve).add_edge(START, "solve").compile()
    )


@pytest.mark.parametrize(
    ("script", "build", "roles"),
    [
        (programmer, lambda m: mullover.program(m, [stock]), {"programmer"}),
        (reasoner, lambda m: mullover.react(m, [stock]), {"reason"}),
        (reasoner, lambda m: mullover.vote(mullover.react(m, [stock])), {"reason"}),
        (planner, lambda m: mullover.plan_execute_reflect(m, [stock]), {"planner", "answer"}),
        (thinker, mullover.chain_of_thought, {"think"}),
        (thinker, own, {"counter"}),
    ],
)
def test_each_role_is_shown_its_own_right_work(serve, tmp_path, script, build, roles):
    endpoint = serve(script)
    graph = build(endpoint.model())
    learned = learn(graph, TASKS[:3], **QUIET)
    assert [example["task"] for example in learned.examples] == [task for task, _ in TASKS[:3]]
    assert all(example["roles"].keys() == roles for example in learned.examples)
    path = learned.save(tmp_path / "learned.json")
    assert "DEAD END" not in path.read_text()

    endpoint.requests.clear()
    for number in (7, 8):
        result = graph.with_learned(path).invoke({"task": TASKS[number][0]})
        assert (result["answer"], result["status"]) == (TASKS[number][1], "done")
        assert "practice" not in {step["kind"] for step in result["steps"]}
    first, *_, last = [r for r in endpoint.requests if r.role == endpoint.requests[0].role]
    assert "item1?" in first.text
    assert first["messages"][:-1] == last["messages"][: len(first["messages"]) - 1]


def test_the_gain_is_measured_on_tasks_that_were_held_back(serve, capsys):
    tasks = [*TASKS[1:], *[(f"{n}. {TASKS[0][0]}", "11") for n in range(5)]]
    learned = learn(mullover.program(serve(programmer).model(), [stock]), tasks)
    held = {trial.task.task for trial in learned.comparison.trials}
    assert len(held) == 4
    assert held.isdisjoint(example["task"] for example in learned.examples)
    assert len(learned.examples) == 10
    before, after = (learned.comparison.patterns[label] for label in ("before", "after"))
    assert before["correct"] < after["correct"] == 4
    assert re.search(
        r"after: 4 of 4 right \(95% interval.*within noise", capsys.readouterr().err, re.S
    )


def test_examples_that_do_harm_are_not_kept(serve):
    model = serve(lambda request: "Answer: 0" if is_taught(request) else thinker(request)).model()
    learned = learn(mullover.chain_of_thought(model), TASKS, progress=False)
    assert learned.examples == []
    assert "made the held-back tasks worse" in repr(learned)


def test_a_run_that_copies_from_a_dead_end_is_no_example(serve):
    endpoint = serve(python("print(stock('item1')); 1 / 0"), python("final_answer(11)"))
    learned = learn(mullover.program(endpoint.model(), [stock]), TASKS[:1], rounds=1, **QUIET)
    assert learned.examples == []
    assert "relied on a dead end: 1" in repr(learned)


def test_a_repaired_plan_is_kept_without_its_dead_end(serve):
    wrong = {"steps": [{"id": "s1", "tool": "stock", "args": {"item": "DEAD END"}}]}
    review = {"score": 0, "fault": "plan", "failed_steps": ["s1"], "feedback": "No such item"}
    graph = mullover.plan_execute_reflect(serve(wrong, review, planner).model(), [stock])
    [example] = learn(graph, TASKS[:1], **QUIET).examples
    assert example["roles"]["planner"]["plan"]["steps"][0]["args"] == {"item": "item1"}
    assert "DEAD END" not in json.dumps(example)


@pytest.mark.parametrize("second_try", [["11"], [call("stock", item="item01"), "11"]])
def test_a_try_that_copies_from_an_earlier_one_is_no_example(serve, second_try):
    endpoint = serve("No idea", "It is item01, and there are 11.", *second_try)
    graph = mullover.reflexion(endpoint.model(), [stock], judge=lambda task, answer: answer == "11")
    learned = learn(graph, TASKS[:1], rounds=1, **QUIET)
    assert learned.examples == []
    assert "relied on a dead end: 1" in repr(learned)


def test_a_spent_budget_is_named(serve):
    graph = mullover.program(serve(python("print(1)")).model(), [stock])
    learned = learn(graph, TASKS[:1], rounds=1, settings={"max_model_calls": 1}, **QUIET)
    assert re.search("1 ended exhausted: .*max_model_calls", repr(learned))


def test_a_pattern_in_a_users_graph_learns_by_itself(serve):
    def around(pattern):
        graph = StateGraph(TypedDict("State", {"task": str, "answer": str}))
        return graph.add_node("inner", pattern).add_edge(START, "inner").compile()

    endpoint = serve(thinker)
    pattern = mullover.chain_of_thought(endpoint.model())
    with pytest.raises(ValueError, match="Learn from the pattern inside it"):
        learn(around(pattern), TASKS[:1], **QUIET)
    around(pattern.with_learned(learn(pattern, TASKS[:1], **QUIET))).invoke({"task": TASKS[1][0]})
    assert is_taught(endpoint.requests[-1])


def test_examples_outlast_a_pause_and_stay_out_of_checkpoints(serve, invoke, thread):
    endpoint, saver = serve(reasoner), InMemorySaver()
    learned = learn(mullover.react(endpoint.model(), [stock]), TASKS[:1], **QUIET)
    graph = mullover.react(endpoint.model(), [stock], approve=["stock"], checkpointer=saver)
    [pause] = invoke(graph.with_learned(learned), TASKS[4][0], thread)["__interrupt__"]
    resume = Command(resume={pause.id: {"decision": "approve"}})
    assert invoke(graph.with_learned(learned), resume, thread)["answer"] == "55"
    assert is_taught(endpoint.requests[-1])
    assert "item1" not in repr(list(saver.list(thread)))


def test_a_measured_task_is_not_its_own_example(serve):
    endpoint = serve(thinker)
    graph = mullover.chain_of_thought(endpoint.model())
    better = graph.with_learned(learn(graph, TASKS[:2], **QUIET))
    compare(TASKS[:1], {"better": better}, progress=False)
    assert [endpoint.requests[-1].text.count(task) for task, _ in TASKS[:2]] == [1, 1]


def test_an_example_whose_tool_has_changed_is_left_out(serve):
    endpoint = serve(reasoner)
    learned = learn(mullover.react(endpoint.model(), [stock]), TASKS[:1], **QUIET)

    def changed(item: str, depot: int = 1) -> int:
        """How many are in stock."""
        return 5

    changed.__name__ = "stock"
    graph = mullover.react(serve("5").model(), [changed]).with_learned(learned)
    [warning] = [s for s in graph.invoke({"task": "Hello"})["steps"] if s["kind"] == "warning"]
    assert "stock has gone or changed" in warning["text"]


def examples(*tasks):
    turns = ([{"request": task, "reply": "Answer: 1"}] for task in tasks)
    return Learned([{"task": t[0]["request"], "roles": {"think": {"turns": t}}} for t in turns])


def test_of_too_many_examples_the_nearest_are_shown(serve):
    endpoint = serve("Answer: 1")
    many = examples(
        *(f"Add up column {n} of the sheet. " * 5 for n in range(200)), "仓库里有多少苹果？"
    )
    graph = mullover.chain_of_thought(endpoint.model()).with_learned(many)
    graph.invoke({"task": "仓库里有多少香蕉？"}, context=Settings(max_context=4000))
    [request] = endpoint.requests
    assert "苹果" in request["messages"][-3]["content"]
    assert 10 < len(request["messages"]) < 60


def test_examples_pass_through_middleware(serve):
    endpoint = serve("Answer: 1")
    graph = mullover.chain_of_thought(endpoint.model(), middleware=[PIIMiddleware("email")])
    graph.with_learned(examples("Write to ann@example.com", "Count.")).invoke({"task": "Hi"})
    assert "Write to" in endpoint.requests[0].text
    assert "ann@example.com" not in endpoint.requests[0].text


def test_a_result_that_repeats_an_examples_task_is_redacted_too(serve):
    endpoint, work = serve("5"), {"steps": [{"tool": "stock", "observation": "ann@example.com"}]}
    learned = Learned([{"task": "I am ann@example.com", "roles": {"reason": work}}])
    graph = mullover.react(endpoint.model(), [stock], middleware=[PIIMiddleware("email")])
    graph.with_learned(learned).invoke({"task": "Hi"})
    assert endpoint.requests[0].observations == ["[REDACTED_EMAIL]"]


def test_writes_need_a_setup_or_an_environment(serve):
    cart = []

    def buy(item: str) -> int:
        """Buy an item, and count the cart."""
        cart.append(item)
        return len(cart)

    def buyer(request):
        done = request["messages"][-1]["role"] == "tool"
        return request.last if done else call("buy", item="tea")

    model, tasks = serve(buyer).model(), [("Buy tea", "1"), ("Buy more", "1")]
    with pytest.raises(ValueError, match="may write: buy"):
        learn(mullover.vote(mullover.react(model, [buy])), tasks, **QUIET)
    shop = Environment([buy], lambda: cart, lambda items: cart.__setitem__(slice(None), items))
    assert len(learn(mullover.react(model, [shop]), tasks, rounds=1, **QUIET).examples) == 2
    assert cart == []
    made = learn(mullover.react(model), tasks[:1], setup=lambda row: [buy], **QUIET)
    assert len(made.examples) == 1


def file_of(role, **work):
    example = {"task": "An example", "answer": "1", "roles": {role: work}}
    return json.dumps({"format": 1, "examples": [example]})


@pytest.mark.parametrize("nested", [False, True])
@pytest.mark.parametrize(
    ("content", "warning"),
    [
        (file_of("reason", steps=[{"tool": "stock", "args": {"item": "item1"}}]), None),
        (file_of("reason", steps=[{"tool": "gone"}]), "gone has gone"),
        (file_of("reason"), "no work in a form"),
        (file_of("resaon", steps=[]), "examples for 'resaon'"),
        (file_of("programmer", turns=[{"request": "a", "reply": "b"}]), "for 'programmer'"),
    ],
)
def test_an_edited_example_is_shown_or_warned_of(serve, tmp_path, content, warning, nested):
    (path := tmp_path / "learned.json").write_text(content, "utf-8-sig")
    endpoint = serve(lambda request: {"score": 1} if request.role == "grader" else "5")
    graph = mullover.react(endpoint.model(), [stock]).with_learned(path)
    graph = mullover.reflexion(endpoint.model(), actor=graph) if nested else graph
    warned = [s["text"] for s in graph.invoke({"task": "Hi"})["steps"] if s["kind"] == "warning"]
    assert [warning in text for text in warned] == ([True] if warning else [])
    assert ("An example" in endpoint.requests[0].text) == (not warning)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("{", "cannot be read as JSON"),
        ("[]", "is not from `learn`"),
        ('{"format": 2, "examples": []}', "newer mullover"),
        ('{"format": 1, "examples": [{"task": "a"}]}', "example 1, at roles"),
        (file_of("reason", steps=[{"tool": 5}]), "example 1, at roles.reason.steps.0.tool"),
        (file_of("reason", steps=[{"tool": "stock", "args": [1]}]), "steps.0.args"),
        (file_of("reason", steps=[{"tol": "stock"}]), "steps.0.tol"),
    ],
)
def test_a_bad_file_is_refused(serve, tmp_path, content, cause):
    (path := tmp_path / "learned.json").write_text(content)
    with pytest.raises(ValueError, match=cause):
        mullover.chain_of_thought(serve().model()).with_learned(path)


def test_the_commands(serve, tmp_path, monkeypatch):
    endpoint = serve(thinker)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OPENAI_BASE_URL", endpoint.url)
    monkeypatch.setenv("OPENAI_API_KEY", "key")
    (tmp_path / "tasks.csv").write_text("task,answer\n" + "\n".join(map(",".join, TASKS)))

    def command(*words):
        endpoint.requests.clear()
        result = CliRunner().invoke(app, [*words, "--model", "openai:scripted"])
        assert result.exit_code == 0, result.output
        return [is_taught(request) for request in endpoint.requests]

    words = "learn", "tasks.csv", "--pattern", "cot", "-o", "cot.json"
    assert sorted(command(*words)) == [False] * 10 + [True] * 3
    assert command(*words) == []  # It resumes.
    assert command("run", TASKS[0][0], "--pattern", "cot", "--learned", "cot.json") == [True]
    assert command("run", TASKS[0][0], "--pattern", "cot:learned=cot.json") == [True]
    assert command("run", TASKS[0][0], "--pattern", "cascade(cot:learned=cot.json, cot)")[0]
    assert command("compare", "tasks.csv", "--limit=1", "--pattern=cot,learned=cot.json") == [True]
