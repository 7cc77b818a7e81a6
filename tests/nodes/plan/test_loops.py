"""Loops and conditions: each item is a unit of work, and a skip is no failure."""

import asyncio
import threading
import time

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

from harness.plans import GOOD, fates, plan, review, step, worker
from mullover import Plan
from mullover.tools import sequential


def names(n: int) -> list[dict]:
    return [{"id": f"c{i}", "owed": i} for i in range(n)]


def echo(value: object = None):
    return value


def top(n):
    return step("top", "names", n=n)


def given(id_, value):
    return step(id_, "echo", value=value)


DEBT = step("debt", name="${item.id}") | {"for_each": "${top}"}


def record(result, id_):
    return next(each for each in result["plan"]["steps"] if each["id"] == id_)


@pytest.fixture
def run(make):
    """The result of a ready plan, which is praised and never repaired."""

    def ready(*steps, tools=(), **options):
        graph = make([], [GOOD], [names, echo, *tools], settings={"max_replans": 0}, **options)[0]
        return graph.invoke({"task": "Go", "plan": plan(*steps)})

    return ready


@pytest.mark.parametrize("in_loop", [False, True])
def test_a_loop_with_a_condition_takes_three_model_calls(in_loop, make):
    big = given("big", "${item}") | {"for_each": "${top}", "when": "${item.owed} > 1"}
    graph = make([plan(top(4), big, given("ids", "${big[*].id}"))], [GOOD], [names, echo])[0]
    task = {"task": "Go"}
    result = asyncio.run(graph.ainvoke(task)) if in_loop else graph.invoke(task)
    assert (result["status"], result["usage"]["model_calls"]) == ("done", 3)
    assert record(result, "ids")["result"] == ["c2", "c3"]
    items = record(result, "big")["items"]
    assert [item["status"] for item in items] == ["skipped", "skipped", "done", "done"]
    action = next(s for s in result["steps"] if s["kind"] == "action" and "item" in s["data"])
    assert action["data"]["id"] == f"{action['data']['step']}[{action['data']['item']}]"
    assert Plan.from_dict(result["plan"]).steps["big"].when == big["when"]


@pytest.mark.parametrize(
    ("value", "condition", "status"),
    [
        ("1 or True", "${a} == 1", "failed"),
        ("1 or True", "${a} > 0", "failed"),
        ("x' or 'x", "'${a}' == 'x'", "skipped"),
        ("Bob", "\"Mr ${a}\" == 'Mr Bob' and lower(${a}) in ['bob']", "done"),
        ("443", "${a} > 99 and ${a} == 443", "done"),
        ([], "len(${a}) > 0 and ${a[0]} > 1", "skipped"),
        ({"ok": True, "x": None}, "${a.ok} == true and ${a.x} is null", "done"),
        ([{"v": [1, 2]}, {"v": [3]}], "${a[*].v[*]} == [1, 2, 3]", "done"),
        ([{"v": 1}, {}], "sum(${a[*].v})", "failed"),
        ("x", "${a} * 999999999999", "failed"),
        (1, False, "skipped"),
        ("false", "${a}", "skipped"),
        ("No.", "not ${a} and ${a} == false and ${a} == 'No.'", "done"),
        (["0", "False"], "any(${a}) or ${a[0]}", "skipped"),
        ("007", "${a} and ${a} != '7'", "done"),
        ("No, the backup failed", "${a}", "failed"),
        ("No, it failed", "not ${a}", "failed"),
        ("No, it failed", "lower(${a}) and true", "failed"),
        ("No, it failed", "${a} != true", "failed"),
        (["No, it failed"], "all(${a})", "failed"),
        (["No, it failed"], "true if ${a}[0] else false", "failed"),
        ({"ok": False}, "${a}", "failed"),
        ("否", "${a}", "skipped"),
        ("443", "${a} not in [443]", "skipped"),
        (443, "${a} in ['443'] and ${a} in {'443': 1} and [${a}] == ['443']", "done"),
        ("port 443", "${a} not in [443]", "failed"),
        ("port 443", "${a} != 443", "failed"),
        ("N/A", "${a} > '5'", "failed"),
        ("none", "${a} in [443, 'none'] and 'on' in ${a}", "done"),
        ("true", "${a} is true", "done"),
        ("443", "max(${a}) == 4", "failed"),
        ("[443]", "len(${a}) == 1 and 443 in ${a} and '44' not in ${a}", "done"),
    ],
)
def test_conditions(value, condition, status, run):
    assert fates(run(given("a", value), given("b", 1) | {"when": condition}))["b"] == status


@pytest.mark.parametrize(
    ("said", "condition", "asked", "status"),
    [
        ("false", "${a}", True, "skipped"),
        ("True.", "1 < 2 and ${a} == true", True, "done"),
        ("No, the backup failed", "${a}", True, "failed"),
        ("It is ok", "'ok' in ${a}", False, "done"),
    ],
)
def test_an_agent_is_asked_for_the_truth_value_that_a_condition_needs(
    said, condition, asked, status, make
):
    graph, *_, model = make([], [GOOD], [echo], [said], settings={"max_replans": 0})
    steps = plan({"id": "a", "description": "Did it work?"}, given("b", 1) | {"when": condition})
    ended = record(graph.invoke({"task": "Go", "plan": steps}), "b")
    assert (ended["status"], "true or false" in model.requests[0].text) == (status, asked)
    assert status != "failed" or "neither true nor false" in ended["error"]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"when": "${a} >"}, "not a Python expression"),
        ({"when": "${a}.real"}, "inside the braces"),
        ({"when": "open('x')"}, "may call only"),
        ({"when": "9 ** 9 ** 9"}, "Pow is not allowed"),
        ({"when": "[x for x in ${a}]"}, "ListComp is not allowed"),
        ({"when": "a > 1"}, r"write \$\{a\}"),
        ({"when": "${nope}"}, "unknown step"),
        ({"when": "${item} > 1"}, "for_each"),
        ({"for_each": "a"}, "one reference to a list"),
        ({"for_each": [1]}, "one reference to a list"),
        ({"foreach": "${a}"}, 'a loop in its "for_each"'),
    ],
)
def test_a_bad_plan_is_refused_when_read(keys, message):
    with pytest.raises(ValueError, match=message):
        Plan.from_dict(plan(step("a"), step("b") | keys))


def test_references_in_another_syntax_are_read_in_a_loop(make):
    loop = given("b", "{{item.id}}") | {"for_each": "$top"}
    graph = make([plan(top(2), loop, given("c", "$top[*].owed"))], [GOOD], [names, echo])[0]
    result = graph.invoke({"task": "Go"})
    assert [record(result, id_)["result"] for id_ in "bc"] == [["c0", "c1"], [0, 1]]


def test_an_edit_can_add_a_loop(make, thread):
    work, ran = worker()
    options = {"review_plan": True, "checkpointer": InMemorySaver()}
    graph = make([plan(top(3))], [GOOD], [names, work], **options)[0]
    graph.invoke({"task": "Go"}, thread)
    edited = plan(top(3), DEBT | {"when": "${item.owed} == 1"})
    result = graph.invoke(Command(resume={"decision": "edit", "plan": edited}), thread)
    assert (result["status"], ran) == ("done", ["c1"])


def test_a_skip_does_not_spread_through_a_condition_or_after(run):
    result = run(
        given("a", [1]) | {"when": "false"},
        given("args", "${a.x}"),
        given("loop", 1) | {"for_each": "${args}"},
        given("when", 1) | {"when": "${a.x} == null"},
        given("after", 1) | {"after": ["a"]},
    )
    assert list(fates(result).values()) == ["skipped"] * 3 + ["done"] * 2
    assert (result["status"], record(result, "args")["result"]) == ("done", None)


@pytest.mark.parametrize(
    ("value", "outcome"),
    [([], []), ('["a"]', ["a"]), ({"a": 1}, "needs a list"), ([0] * 4999, "at most 5000")],
)
def test_what_a_loop_runs_over(value, outcome, run):
    loop = record(run(given("a", value), given("b", "${item}") | {"for_each": "${a}"}), "b")
    assert outcome in loop["error"] if isinstance(outcome, str) else loop["result"] == outcome


@pytest.mark.parametrize(
    ("failures", "verdict", "plans", "again"),
    [
        (["c3"], GOOD, [], ["c3"]),
        (["c3"], review("execution", "debt"), [], ["c3"]),
        ([], review("execution", "debt[3]"), [], ["c3"]),
        (["c3"], review("plan", "debt"), [plan(DEBT)], ["c3"]),
        ([], review("plan", "debt[3]"), [plan(DEBT)], ["c3"]),
        (["c3"], review("decomposition"), [plan(top(30), DEBT)], ["c3"]),
        (["c3"], review("execution", "top"), [], [f"c{i}" for i in range(30)]),
        ([], review("plan", "debt"), [plan(DEBT)], [f"c{i}" for i in range(30)]),
    ],
)
def test_a_repair_repeats_only_what_it_must(failures, verdict, plans, again, make):
    work, ran = worker(failures)
    graph, _, reflector, model = make([plan(top(30), DEBT), *plans], [verdict, GOOD], [names, work])
    result = graph.invoke({"task": "Go"})
    assert (result["status"], sorted(ran[30:])) == ("done", sorted(again))
    assert record(result, "debt")["result"] == [f"c{i}()" for i in range(30)]
    assert "c20()" not in reflector.requests[0].text and "c20()" in model.requests[0].text
    assert ("c3 broke" in reflector.requests[0].text) == bool(failures)


def test_each_item_is_approved_on_its_own(make, thread):
    work, ran = worker()
    options = {"approve": ["work"], "checkpointer": InMemorySaver()}
    graph, _, _, model = make(
        [plan(top(3), DEBT)], [review("impossible")], [names, work], **options
    )
    pauses = graph.invoke({"task": "Go"}, thread)["__interrupt__"]
    graph.invoke(Command(resume={pauses[0].id: {"decision": "approve"}}), thread)
    rest = {pauses[1].id: {"decision": "reject"}, pauses[2].id: {"decision": "approve"}}
    result = graph.invoke(Command(resume=rest), thread)
    assert (ran, result["status"]) == (["c0", "c2"], "exhausted")
    assert [i["status"] for i in record(result, "debt")["items"]] == ["done", "failed", "done"]
    assert "rejected" in model.requests[0].text


def test_items_run_side_by_side_under_one_limit(make):
    barrier, now, counts = threading.Barrier(4, timeout=10), [], []

    def work(name: str):
        now.append(name)
        counts.append(len(now))
        barrier.wait()
        now.remove(name)

    steps = plan(top(6), DEBT, DEBT | {"id": "twin"})
    graph = make([steps], [GOOD], [names, work], settings={"max_concurrency": 4})[0]
    assert (graph.invoke({"task": "Go"})["status"], max(counts)) == ("done", 4)


def test_a_sequential_tool_keeps_its_order(run):
    ran = []

    def work(name: str):
        time.sleep(0.02 * (name == "c0"))
        ran.append(name)

    run(top(3), DEBT, step("last"), tools=[sequential(work)])
    assert ran == ["c0", "c1", "c2", "last"]


@pytest.mark.parametrize("keys", ["plan", ["plan"]])
def test_long_results_are_whole_under_output_keys(keys, make):
    graph = make([plan(given("a", "x" * 20000))], [GOOD], [echo])[0]
    found = graph.invoke({"task": "Go"}, output_keys=keys)
    result = {"plan": found} if keys == "plan" else found
    assert list(result) == ["plan"] and record(result, "a")["result"] == "x" * 20000


def test_an_agent_gets_only_its_own_item(make):
    each = {"id": "each", "description": "Greet ${item.id}", "for_each": "${top}"}
    graph, _, _, model = make([plan(top(3), each)], [GOOD], [names], answers=["Hi"])
    assert record(graph.invoke({"task": "Go"}), "each")["result"] == ["Hi"] * 3
    assert [sum(f"c{i}" in r.last for i in range(3)) for r in model.requests[:3]] == [1, 1, 1]


def test_long_results_reach_the_next_step_and_a_follow_up(make, thread):
    def work(name: str):
        return {"text": name * 20000}

    plans = [
        plan(top(2), DEBT | {"when": "${item.owed} >= 0"}),
        plan(given("b", "${debt[1].text}")),
    ]
    graph = make(plans, [GOOD], [names, work, echo], checkpointer=InMemorySaver())[0]
    assert record(graph.invoke({"task": "Go"}, thread), "debt")["result"][0]["text"] == "c0" * 20000
    assert record(graph.invoke({"task": "More"}, thread), "b")["result"] == "c1" * 20000
