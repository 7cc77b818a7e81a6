"""How a `local:` model is steered, with a scripted one in the place of llama.cpp."""

from typing import Annotated

import pytest
from pydantic import Field

from harness.plans import GOOD, plan, step
from harness.solver import add
from mullover import Problem, plan_execute_reflect, react, reflexion, tree_of_thoughts
from mullover.models import embedded
from mullover.tools import calculator, game24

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


@pytest.mark.parametrize("thought", ["Note the sum.", "Not yet known."])
def test_any_thought_and_a_rounded_number_are_accepted(thought, local):
    pi = {"thought": thought, "tool": "calculator", "args": {"expression": "3.14159"}}
    endpoint = local(pi, {"answer": "3.14"})
    assert react("local:m", [calculator]).invoke({"task": "Pi, rounded?"})["answer"] == "3.14"
    assert "pattern" not in str(endpoint.requests[0]["response_format"])


def test_after_an_error_it_is_told_to_try_again(local):
    endpoint = local({"tool": "calculator", "args": {"expression": "1 / 0"}}, {"answer": "None"})
    react("local:m", [calculator]).invoke({"task": "Divide."})
    assert "call the tool again" in endpoint.requests[1].last


def test_a_verifier_works_the_task_out_and_the_grade_has_a_schema(local):
    grade = {"feedback": "They agree.", "score": 1}
    endpoint = local({"steps": ["Add."], "answer": "42"}, SUM, {"answer": "It is 42"}, grade)
    result = reflexion("local:m", verifier=add).invoke({"task": "20 plus 22?"})
    assert (result["status"], result["usage"]["tool_calls"]) == ("done", {"add": 1})
    assert "It is 42" in endpoint.requests[3].last and "response_format" in endpoint.requests[3]


def test_a_proposer_is_held_to_legal_moves(local):
    endpoint = local({"thoughts": ["4 * 6 = 24"]})
    search = tree_of_thoughts("local:m", problem=game24())
    search.invoke({"task": "1 1 4 6"}, context={"max_model_calls": 1})
    schema = endpoint.requests[0]["response_format"]["json_schema"]["schema"]
    moves = schema["properties"]["thoughts"]["items"]["enum"]
    assert {"4 * 6 = 24", "1 - 4 = -3", "4 / 6 = 2/3"} <= set(moves)
    assert all(game24().apply("1 1 4 6", move) for move in moves)


@pytest.mark.parametrize("state", ["-3 0 2/3", "-1/2 -1/2", "0 0 13"])
def test_every_listed_move_of_game24_is_legal(state):
    moves = game24().moves(state)
    assert moves and all(game24().apply(state, move) for move in moves)


@pytest.mark.parametrize(
    "lines",
    [
        "s1 = add(a=20, b=1)\ns2 = add(s1, s1)",
        "```python\nn = 21\nadd(add(20, 1), b=n)\n```",
        "s1 = add(20, 1)\ns2 = [add(a=s1, b=n) for n in [21]]\nprint(s2)",
        "x = add(20, 1)\nfinal_answer(2 * add(x, x) - 42)",
        "x = add(20, 1)\nt = 0\nfor n in [21]:\n    t += add(x, n)",
    ],
)
def test_a_plan_is_read_from_lines_of_calls(lines, local):
    local(lines, GOOD, "42")
    result = plan_execute_reflect("local:m", [add]).invoke({"task": "Sum?"})
    assert [step["result"] for step in result["plan"]["steps"]] == [21, 42]
    assert any("print(s2)" in step["text"] for step in result["steps"]) == ("print" in lines)


def test_a_failed_plan_needs_no_review_and_is_not_run_again(local):
    wrong, right = (f"s1 = calculator('1 / {n}')" for n in (0, 2))
    endpoint = local(wrong, wrong, right, GOOD, "0.5")
    result = plan_execute_reflect("local:m", [calculator]).invoke({"task": "Go"})
    assert (result["status"], result["usage"]["tool_calls"]) == ("done", {"calculator": 2})
    assert "only repeats the steps in which s1 failed" in endpoint.requests[2].last


def test_a_repair_reaches_the_step_that_found_nothing(local):
    def numbers(kind: str) -> list[int]:
        """The numbers of a kind."""
        return [41] if kind == "prime" else []

    plans = (f"s1 = numbers('{kind}')\ns2 = add(s1[0], 1)" for kind in ("primes", "prime"))
    endpoint = local(*plans, GOOD, "42")
    result = plan_execute_reflect("local:m", [numbers, add]).invoke({"task": "Go"})
    assert [step["result"] for step in result["plan"]["steps"]] == [[41], 42]
    assert "s1 returned nothing" in endpoint.requests[1].last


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


@pytest.mark.parametrize("protocol", ["text", "json"])
def test_a_listing_of_tools_holds_what_each_argument_means(protocol, serve):
    def ship(weight: Annotated[int, Field(description="In grams,\n not kilos.")]) -> str:
        """Send a parcel."""
        return "sent"

    server = serve({"answer": "No."})
    react(server.model(), [ship], protocol=protocol).invoke({"task": "Ship?"})
    assert "Send a parcel. weight: In grams, not kilos." in server.requests[0].text


def test_it_votes_by_naming_a_candidate(local):
    endpoint = local({"best": "2 pears"})
    problem = Problem(
        start=lambda task: "",
        apply=lambda state, thought: f"{state}{thought};",
        solved=lambda state: state == "2 pears;nail;",
        propose=lambda state: ["nail"] if state else ["saw", "hammer", "2 pears"],
    )
    search = {"strategy": "beam", "beam_width": 1, "max_depth": 2, "scoring": "vote"}
    result = tree_of_thoughts("local:m", problem=problem).invoke({"task": "Go"}, context=search)
    schema = endpoint.requests[0]["response_format"]["json_schema"]["schema"]
    assert result["status"] == "done"
    assert schema["properties"]["best"]["enum"] == ["saw", "hammer", "2 pears"]
