import csv

import pytest
from langchain_core.runnables import RunnableLambda

from harness.solver import solver
from mullover import Verdict, compare, view


def graph(wrong, cost, tokens=10):
    """Echoes each task, which is a number, except the first `wrong`, of which it is unsure."""

    def run(given):
        right = int(given["task"]) >= wrong
        usage = {"model_calls": 1, "input_tokens": tokens, "cost": cost}
        answer, confidence = (given["task"], 0.97) if right else ("no", 0.5)
        return {"answer": answer, "usage": usage, "confidence": confidence}

    return RunnableLambda(run)


def tasks(count):
    return [
        {"task": str(n), "answer": n, "Level": "hard" if n < 4 else "easy"} for n in range(count)
    ]


@pytest.mark.parametrize(
    ("count", "cost", "chosen", "measure", "cautious"),
    [
        (80, 0.002, "middle", "cost", False),
        (12, 0.002, "middle", "cost", True),
        (80, None, "best", "tokens", False),
    ],
)
def test_the_cheapest_within_noise_is_named(count, cost, chosen, measure, cautious):
    graphs = {"best": graph(0, 0.02), "middle": graph(1, cost, 50), "poor": graph(10, 0.0001, 1)}
    found = compare(tasks(count), graphs)
    advice, page = found.to_dict()["recommendation"], view(found).html
    assert (advice["pattern"], advice["best"], advice["measure"]) == (chosen, "best", measure)
    assert bool(advice["caution"]) == cautious == ("too few to tell" in page)
    assert ("US dollars for one task" in page) == (measure == "cost")
    assert ("the price of middle is unknown" in advice["text"]) == (cost is None)


def test_results_are_broken_down_by_a_column_and_by_confidence():
    found = compare(tasks(10), {"a": graph(2, 0.5)}, by="level")
    assert {value: f["a"]["accuracy"] for value, f in found.breakdown.items()} == {
        "hard": 0.5,
        "easy": 1,
    }
    levels = found.patterns["a"]["confidence"]
    assert [(at["from"], at["share"], at["accuracy"]) for at in levels] == [
        (0.95, 0.8, 1),
        (0, 0.2, 0),
    ]
    assert levels[-1]["at_least"]["accuracy"] == 0.8
    assert next(csv.DictReader(found.to_csv().splitlines()))["Level"] == "hard"
    with pytest.raises(ValueError, match=r"no column 'topic'.*are Level"):
        compare(tasks(1), {"a": graph(0, 0)}, by="topic")


def test_a_judge_gets_the_expected_answer_and_no_pattern_does(serve):
    def judge(task, answer, expected):
        return Verdict(answer == expected, f"It should be {expected}.")

    server, given = serve(solver), [("20 plus 1?", 21), ("20 plus 2?", 987654)]
    patterns = ["cot", "r=reflexion,judge=grader,max_attempts=2"]
    found = compare(given, patterns, model=server.model(), judge=judge)
    assert [trial.grade for trial in found.trials] == ["correct"] * 2 + ["wrong"] * 2
    assert found.trials[-1].remark == "It should be 987654."
    assert not any("987654" in request.text for request in server.requests)
    assert found.patterns["r"]["judge"] == "expected"
    assert compare(["20 plus 1?"], "cot", model=server.model(), judge=judge).patterns["cot"][
        "ungraded"
    ]


def test_prices_that_come_later_need_no_new_run(serve):
    server = serve(solver)
    given = [("20 plus 1?", 21)], ["vote(cot,cot)", "direct"]
    first = compare(*given, model=server.model("openai:mine"))
    assert (first.patterns["direct"]["cost"], first.recommendation["measure"]) == (None, "tokens")
    settings = {"prices": {"mine": {"input": 1000, "output": 2000}}}
    for fresh, calls in ((False, 3), (True, 6)):
        found = compare(*given, model=server.model("openai:mine"), settings=settings, fresh=fresh)
        assert [f["cost"] for f in found.patterns.values()] == pytest.approx([0.05, 0.025])
        assert (found.recommendation["measure"], len(server.requests)) == ("cost", calls)
