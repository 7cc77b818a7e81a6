"""A small model writes its plan as a program: the calls are the steps, and the rest is computed."""

import time
from typing import TypedDict

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

from harness.plans import GOOD
from mullover import Profile, Verdict, learn, plan_execute_reflect, program, with_profile
from mullover.tools import read_only

TASK = {"task": "Look it up."}
TOTAL = 'final_answer(sum(get_order(id)["total"] for id in list_orders("C1")))'
LARGEST = """orders = [get_order(id) for id in list_orders("C1")]
largest = max(orders, key=lambda order: order["total"])
final_answer(len(describe(largest["note"])))"""
NO_FIELD = 'final_answer(get_order(list_orders("C1")[0]["id"])["total"])'


class Order(TypedDict):
    total: int
    note: str


def shop(made):
    @read_only
    def list_orders(customer_id: str) -> list[str]:
        """A customer's orders."""
        made.append(customer_id)
        return ["A", "B", "C"] if customer_id == "C1" else []

    @read_only
    def get_order(order_id: str) -> Order:
        """An order."""
        made.append(order_id)
        return {"total": {"A": 5, "B": 70, "C": 11}[order_id], "note": f"${{{order_id}}}"}

    @read_only
    def describe(text: str) -> str:
        """Describe a text."""
        made.append(text)
        return f"It says {text}"

    def pay(amount: int) -> int:
        """Pay."""
        time.sleep(0.05)
        made.append(amount)
        return amount

    def send(to: str) -> None:
        """Send a letter."""
        made.append(to)

    return [list_orders, get_order, describe, pay, send]


def planning(serve, *programs, **options):
    """The graph, its endpoint, and the calls that were made. The last program is repeated."""
    made, left = [], list(programs)

    def script(request):
        if request.role == "planner":
            return f"```python\n{left.pop(0) if left[1:] else left[0]}\n```"
        return GOOD if request.role == "reflector" else "Written"

    endpoint = serve(script)
    model = with_profile(endpoint.model(), Profile.small())
    return plan_execute_reflect(model, shop(made), **options), endpoint, made


@pytest.mark.parametrize(
    ("code", "answer", "calls"),
    [
        (TOTAL, "86", ["A", "B", "C", "C1"]),
        (
            'n = 0\nfor id in list_orders("C1"):\n    n += get_order(id)["total"] > 9\n'
            "final_answer(n)",
            "2",
            ["A", "B", "C", "C1"],
        ),
        (LARGEST, "12", ["${B}", "A", "B", "C", "C1"]),
        ('final_answer(get_order(chr(66))["total"])', "70", ["B"]),
        ('if get_order("A")["total"] > 9:\n    pay(1)\nfinal_answer("no")', "no", ["A"]),
        ("final_answer(pay(2) + pay(2))", "4", [2, 2]),
    ],
)
def test_the_answer_is_computed_with_one_model_call(code, answer, calls, serve, invoke):
    graph, endpoint, made = planning(serve, code)
    result = invoke(graph, "Look it up.")
    assert (result["status"], result["answer"], sorted(made)) == ("done", answer, calls)
    assert len(endpoint.requests) == 1


@pytest.mark.parametrize("call", ['get_order("A")', 'describe("x")'])
def test_a_whole_record_or_text_is_reviewed_and_put_into_words(call, serve):
    graph, endpoint, _ = planning(serve, f"final_answer({call})")
    assert graph.invoke(TASK)["answer"] == "Written"
    assert [request.role for request in endpoint.requests] == ["planner", "reflector", "answer"]


def test_without_the_sandbox_the_model_does_the_sums(serve, monkeypatch):
    monkeypatch.setattr("mullover.nodes.program.build._PACKAGES", ["absent_package"])
    graph, endpoint, _ = planning(serve, TOTAL)
    assert graph.invoke(TASK)["answer"] == "Written" and "70" in endpoint.requests[-1].last


SMALL = 'order = get_order("A")\n'
EACH = 'for id in list_orders("C1"):\n    total = get_order(id)["total"]\n'


@pytest.mark.parametrize(
    ("code", "paid"),
    [
        (f'{SMALL}if order["total"] < 9:\n    final_answer("small")\npay(1)', []),
        (f'{SMALL}assert order["total"] > 9\npay(1)', []),
        (f'{SMALL}order["total"] = 10\nfinal_answer(pay(order["total"]))', [10]),
        (f'{EACH}    if total > 9:\n        pay(total)\n        final_answer("one")', [70]),
        (f'{EACH}    total = total * 2\n    pay(total)\nfinal_answer("all")', [10, 140, 22]),
        ("final_answer(any(pay(n) for n in [1, 2, 3]))", [1]),
        (f"{SMALL}final_answer(sum(map(pay, [1, 2])))", [1, 2]),
        ("final_answer(pay(1))\npay(2)", [1]),
    ],
)
def test_only_the_writes_that_the_program_would_make_are_made(code, paid, serve):
    graph, _, made = planning(serve, code)
    graph.invoke(TASK)
    assert [each for each in made if isinstance(each, int)] == paid


def test_without_the_sandbox_a_write_after_a_condition_is_refused(serve, monkeypatch):
    monkeypatch.setattr("mullover.nodes.program.build._PACKAGES", ["absent_package"])
    graph, _, made = planning(serve, f'{SMALL}assert order["total"] > 9\npay(1)')
    assert graph.invoke(TASK)["status"] == "exhausted" and not made
    graph, _, made = planning(serve, "final_answer(pay(1))")
    assert graph.invoke(TASK)["status"] == "done" and made == [1]


@pytest.mark.parametrize("pattern", [plan_execute_reflect, program])
def test_a_write_that_returns_nothing_is_no_cause_for_doubt(pattern, serve):
    endpoint = serve('```python\nsend("Ann")\nfinal_answer("sent")\n```')
    graph = pattern(with_profile(endpoint.model(), Profile.small()), shop([]))
    assert graph.invoke(TASK)["answer"] == "sent" and len(endpoint.requests) == 1


def test_a_program_written_after_an_objection_repeats_no_write(serve, thread):
    codes = (f'pay(5)\npay({amount})\nfinal_answer("both")' for amount in ("1 + 2", "4"))
    graph, _, made = planning(serve, *codes, review_plan=True, checkpointer=InMemorySaver())
    graph.invoke(TASK, thread)
    for decision in ("approve", "reject", "approve"):
        result = graph.invoke(Command(resume={"decision": decision, "feedback": "Pay 4"}), thread)
    assert (result["status"], made) == ("done", [5, 4])


def test_after_an_edit_the_model_plans_the_rest(serve, thread):
    codes = 'pay(5)\nsend("A" + "nn")\nfinal_answer("both")', 'send("Ann")'
    graph, _, made = planning(serve, *codes, approve=["pay"], checkpointer=InMemorySaver())
    graph.invoke(TASK, thread)
    result = graph.invoke(Command(resume={"decision": "edit", "args": {"amount": 2}}), thread)
    assert (result["status"], made) == ("done", [2, "Ann"])


def test_a_write_keeps_its_place_among_the_calls(serve):
    graph, _, made = planning(serve, 'get_order("A")\npay(1)\nfinal_answer(len(list_orders("C1")))')
    assert graph.invoke(TASK)["answer"] == "3" and made == ["A", 1, "C1"]


@pytest.mark.parametrize(
    ("wrong", "told"),
    [
        ('order = get_order("A")\nfinal_answer(order["total"] / 0)', "ZeroDivisionError"),
        ('final_answer(get_order("Z")["total"])', "that argument is wrong"),
        (TOTAL.replace("C1", "Ann"), "returned nothing"),
        ('get_order("A")\nwhile True:\n    pass', "max_code_seconds"),
    ],
)
def test_a_repair_is_shown_real_values_and_not_the_failed_code(wrong, told, serve):
    graph, endpoint, _ = planning(serve, wrong, TOTAL)
    result = graph.invoke(TASK, context={"max_code_seconds": 0.5})
    assert (result["status"], result["answer"]) == ("done", "86")
    assert told in endpoint.requests[1].last and "final_answer" not in endpoint.requests[1].last


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("pay(7) / 0", 'get_order("A")\nfinal_answer(pay(7))'),
        ('get_order("A")\npay(7) / 0', "final_answer(pay(3 + 4))"),
        ("pay(3 + 4) / 0", 'get_order("A")\nfinal_answer(pay(7))'),
    ],
)
def test_a_repair_repeats_no_write(first, second, serve):
    graph, _, made = planning(serve, first, second)
    assert graph.invoke(TASK)["answer"] == "7" and made.count(7) == 1


def test_nothing_found_is_believed_the_third_time(serve):
    graph, endpoint, _ = planning(serve, TOTAL.replace("C1", "C2"))
    result = graph.invoke(TASK)
    assert (result["status"], result["answer"], len(endpoint.requests)) == ("done", "0", 3)


def test_a_wrong_field_is_refused_and_then_shown_with_real_values(serve):
    graph, endpoint, made = planning(serve, NO_FIELD, NO_FIELD, TOTAL)
    assert graph.invoke(TASK, context={"max_model_calls": 1})["status"] == "exhausted"
    assert not made
    graph, endpoint, made = planning(serve, NO_FIELD, NO_FIELD, TOTAL)
    assert graph.invoke(TASK)["answer"] == "86"
    assert "no 'id' in str" in endpoint.requests[1].last
    assert '["A", "B", "C"]' in endpoint.requests[2].last


def test_a_program_with_a_wrong_field_never_writes(serve):
    graph, _, made = planning(serve, f"pay(1)\n{NO_FIELD}")
    assert graph.invoke(TASK)["status"] == "exhausted" and not made


def test_endless_calls_end(serve, monkeypatch):
    monkeypatch.setattr("mullover.nodes.plan.planner._COMPUTED_STAGES", 8)
    graph, _, made = planning(serve, 'while True:\n    get_order("A")')
    result = graph.invoke(TASK)
    assert result["status"] == "exhausted" and "stages" in result["reason"] and len(made) < 8


def test_a_judge_gets_the_computed_answer_and_its_feedback_reaches_the_planner(serve):
    def judge(task, answer):
        return Verdict(answer == "86", "Count all orders.")

    first = 'final_answer(get_order("A")["total"])'
    graph, endpoint, _ = planning(serve, first, TOTAL, judge=judge)
    result = graph.invoke(TASK)
    assert (result["answer"], result["checked"]) == ("86", True)
    assert "Count all orders." in endpoint.requests[1].last


def test_each_stage_is_reviewed_by_a_person(serve, thread):
    code = 'total = get_order("B")["total"]\nfinal_answer(pay(total // 2))'
    graph, _, made = planning(serve, code, review_plan=True, checkpointer=InMemorySaver())
    graph.invoke(TASK, thread)
    paused = graph.invoke(Command(resume={"decision": "approve"}), thread)
    assert paused["__interrupt__"][0].value["plan"]["steps"][-1]["args"] == {"amount": 35}
    assert made == ["B"]
    assert graph.invoke(Command(resume={"decision": "approve"}), thread)["answer"] == "35"


def test_the_program_does_not_answer_for_a_call_that_a_person_has_edited(serve, thread):
    code = "final_answer(pay(5) + 1)"
    graph, _, made = planning(serve, code, approve=["pay"], checkpointer=InMemorySaver())
    graph.invoke(TASK, thread)
    result = graph.invoke(Command(resume={"decision": "edit", "args": {"amount": 2}}), thread)
    assert (result["answer"], made) == ("Written", [2])


def test_the_whole_program_is_learned(serve):
    _, endpoint, _ = planning(serve, LARGEST)
    graph = plan_execute_reflect(with_profile(endpoint.model(), Profile.small()), shop([])[:3])
    learned = learn(graph, [("Largest?", "12")], holdout=0, progress=False)
    graph.with_learned(learned).invoke(TASK)
    assert LARGEST in endpoint.requests[-1]["messages"][-2]["content"]
