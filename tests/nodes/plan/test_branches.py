import pytest

from harness.plans import GOOD, fates, plan, step, worker
from mullover import Plan

BRANCHES = [step("reserve") | {"when": "1 > 2"}, step("order") | {"when": "2 > 1"}]


@pytest.mark.parametrize(
    ("keys", "fate"),
    [
        ({"depends_on": ["reserve"]}, "skipped"),
        ({"depends_on": ["order", "reserve"], "description": "Ship ${reserve}"}, "skipped"),
        ({"after": ["order"], "depends_on": ["reserve"]}, "skipped"),
        ({"after": ["reserve"], "args": {"name": "${reserve}"}}, "skipped"),
        ({"after": ["reserve", "order"]}, "done"),
        ({"description": "Ship ${reserve} or ${order}"}, "done"),
        ({"when": "${reserve} == null"}, "done"),
    ],
)
@pytest.mark.parametrize("ready", [False, True])
def test_what_follows_a_skipped_step(make, keys, fate, ready):
    work, ran = worker()
    steps = plan(step("ship") | keys, *BRANCHES, step("bill", needs=["ship"]))
    graph, *_ = make([] if ready else [steps], [GOOD], [work])
    result = graph.invoke({"task": "Go", "plan": Plan.from_dict(steps) if ready else None})
    assert fates(result) == {"reserve": "skipped", "order": "done", "ship": fate, "bill": fate}
    assert sorted(ran) == (["bill", "order", "ship"] if fate == "done" else ["order"])


def test_after_orders_steps_and_must_name_them():
    joined = Plan.from_dict(plan(step("ship") | {"after": "order"}, *BRANCHES))
    assert joined.order()[-1] == "ship"
    assert Plan.from_dict(joined.to_dict()).to_dict() == joined.to_dict()
    with pytest.raises(ValueError, match="unknown step 'x'"):
        Plan.from_dict(plan(step("ship") | {"after": ["x"]}))
