"""What a tool gets where its arguments name another step."""

import json

import pytest

from mullover import plan_execute_reflect
from mullover.testing import scripted_model
from mullover.tools import calculator

REVIEW = '{"score": 1, "fault": "none", "failed_steps": [], "feedback": ""}'


def plan(name, text, id_="s1"):
    return {
        "steps": [{"id": id_, "tool": "give"}, {"id": "s2", "tool": "take", "args": {name: text}}]
    }


def taken(value, *plans, **given):
    got = []

    def give() -> object:
        """Give."""
        return value

    def take(expression: str = "", text: str = "") -> str:
        """Take."""
        got.append(calculator(expression) if expression else text)
        return "ok"

    model = scripted_model(*map(json.dumps, plans), REVIEW, "done")
    plan_execute_reflect(model, [give, take]).invoke({"task": "Go", **given})
    return got


@pytest.mark.parametrize(
    ("value", "name", "text", "expected"),
    [
        (-7, "expression", "${s1} ** 2", "49"),
        ("-7", "expression", "${s1}²", "49"),
        ({"a": [-7]}, "expression", "2 - ${s1.a[0]}^2", "-47"),
        ("1/3", "expression", "2/${s1}", "6"),
        ("1e-5", "expression", "2/${s1}", "200000"),
        (-7, "text", "It is ${s1} degrees, **${s1}** 2 times", "It is -7 degrees, **-7** 2 times"),
        ("1/3", "text", "http://localhost/2/${s1}", "http://localhost/2/1/3"),
        (-7, "text", "${s1},${s1}", "-7,-7"),
        ("x", "text", "$s1", "x"),
        ({"a": "x"}, "text", "{s1.a} {{ s1.a }} ${{s1.a}}", "x x x"),
        ("x", "text", "$s10 {s3} $${s1} $5", "$s10 {s3} ${s1} $5"),
        ("x", "text", "s1 = 2; f'{s1}'", "s1 = 2; f'{s1}'"),
    ],
)
def test_a_ready_plan(value, name, text, expected):
    assert taken(value, plan=plan(name, text)) == [expected]


@pytest.mark.parametrize(("id_", "text"), [("name", "Hello {name}"), ("1", "$1"), ("2", "a{2}")])
def test_similar_text_stays(id_, text):
    assert taken("x", plan=plan("text", text, id_)) == [text]


@pytest.mark.parametrize("near", ["$s1", "{s1}", "{{s1}}"])
def test_a_planner_is_understood_or_asked_again(near):
    assert taken("x", plan("text", near)) == ["x"]
    assert taken("x", plan("text", f"a {near}"), plan("text", "b ${s1}")) == ["b x"]
