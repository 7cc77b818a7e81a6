import html
import re

import pytest

import mullover
from harness.endpoint import Error, call
from harness.plans import GOOD, plan, review, step, worker
from harness.solver import add, solver
from mullover import view
from mullover.tools import time_travel


def texts(result, pattern):
    found = re.findall(pattern, view(result).html, re.S)
    return [" ".join(html.unescape(re.sub("<.*?>", " ", each)).split()) for each in found]


def test_a_cut_node_says_why():
    result = mullover.tree_of_thoughts(problem=time_travel()).invoke(
        {"task": "Travel from 2025 to exactly 1969 by jumps of -25, -12, -7 and +9"},
        context={"min_score": 0.7, "strategy": "beam", "beam_width": 2, "max_depth": 2},
    )
    reasons = 'class="reason".*?>(.*?)</text>'
    expected = {"pruned: 0.69 < min_score 0.7", "dropped: rank 3 of 3, beam_width 2"}
    assert expected <= set(texts(result, reasons))
    for node in result["tree"]["nodes"]:  # As the first release stored them.
        node.pop("reason", None)
    expected = {"pruned: 0.69 < min_score", "dropped: 0.77, outside the beam"}
    assert expected <= set(texts(result, reasons))


A, B, C = step("a"), step("b", needs=["a"]), step("c", needs=["a"])


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ([review("execution", "b"), GOOD], ["kept a retried b"]),
        ([review("plan", "b"), plan(C), GOOD], ["kept a removed b added c"]),
        ([review("plan", "b"), plan(B | {"depends_on": []}), GOOD], ["kept a planned again b"]),
        ([review("plan", "b"), plan(), GOOD], ["kept a removed b"]),
        ([review("plan", "b"), "?", "?", "?"], ["kept a removed b"]),
        ([review("decomposition"), plan(A, C), GOOD], ["kept a removed b added c"]),
        (
            [review("execution", "b"), review("plan", "b"), plan(C), GOOD],
            ["kept a retried b", "kept a removed b added c"],
        ),
    ],
)
def test_a_repair_says_what_it_did(serve, script, expected):
    model = serve(plan(A, B), *script, "Done.").model()
    result = mullover.plan_execute_reflect(model, [worker(["b"])[0]]).invoke({"task": "?"})
    assert texts(result, 'class="facts changes">(.*?)</p>') == expected
    assert ("No new plan followed" in view(result).html) == ("?" in script)


def test_steps_and_turns_are_numbered(serve):
    model = serve(call("add", a=1, b=2), call("add", a=3, b=4), "7").model()
    result = mullover.react(model, [add]).invoke({"task": "?"})
    numbers = texts(result, 'class="(?:turn|number)">(.*?)<')
    assert numbers == ["Turn 1", "1", "2", "Turn 2", "3", "4"]


def test_runs_that_raised_make_no_pattern_cheaper(serve):
    model = serve(lambda request: Error(401) if "Oops" in request.text else solver(request)).model()
    tasks = [("20 plus 1?", 21), ("20 plus 2?", 22), ("Oops", 0)]
    found = mullover.compare(tasks, ["react"], model=model, tools=[add])
    figures = found.patterns["react"]
    assert (figures["model_calls"], figures["means"]["model_calls"]) == (4, 2)
    assert (figures["tool_calls"], figures["means"]["tool_calls"]) == ({"add": 2}, {"add": 1})
    assert re.search("2.0 36 .* add × 1 ", texts(found, 'class="figures">(.*?)</table>')[0])
