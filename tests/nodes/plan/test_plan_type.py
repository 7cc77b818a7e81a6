import pytest

from harness.plans import plan, step
from mullover import Plan

DIAMOND = plan(step("d", needs="bc"), step("b", needs="a"), step("c", needs="a"), step("a"))


def test_order_groups_and_subtree():
    diamond = Plan.from_dict(DIAMOND)
    assert diamond.groups() == [["a"], ["b", "c"], ["d"]]
    assert diamond.order() == ["a", "b", "c", "d"]
    assert diamond.subtree("b") == {"b", "d"}
    assert diamond.to_dict() == DIAMOND


def test_what_has_one_meaning_is_mended():
    sloppy = plan(
        {"id": 1, "tool": "t", "params": {"x": 1}, "dependencies": [1]},
        {"id": 2, "tool": "t", "depends_on": [1, "1"]},
        {"id": 3, "tool": None, "description": "Use ${2.city}, not $${9}", "depends_on": 1},
    )
    steps = Plan.from_dict(sloppy).steps
    assert [step.depends_on for step in steps.values()] == [[], ["1"], ["1", "2"]]
    assert steps["1"].args == {"x": 1}


@pytest.mark.parametrize(
    ("given", "fault"),
    [
        (plan(step("a", needs="b"), step("b", needs="a")), "cycle: a -> b -> a"),
        (plan(step("a", name="${a}")), "cycle: a -> a"),
        (plan(step("a", name="${z}")), "unknown step 'z'"),
        (plan(step("a"), step("a")), "duplicate id"),
        (plan({"id": "a"}), "needs a"),
        (plan("a"), "must be an object"),
        (plan(*[step("a")] * 5001), "at most 5000"),
        ({}, "steps"),
    ],
)
def test_the_rest_is_refused_with_the_fault(given, fault):
    with pytest.raises(ValueError, match=fault):
        Plan.from_dict(given)


def test_mermaid_keeps_text_as_text():
    drawn = Plan.from_dict(
        plan({"id": "end", "description": '"]; <b>\nclick'}, step("x", needs=["end"]))
    )
    assert drawn.to_mermaid().splitlines() == [
        "flowchart TD",
        '    n0["end: #34;#93;#59; #60;b#62; click"]',
        '    n1["x: Do x"]',
        "    n0 --> n1",
    ]
