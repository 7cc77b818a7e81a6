"""Loops, conditions and stages, in the page, the terminal's tree and Mermaid."""

import pytest

from harness.plans import GOOD, plan, step
from mullover import Plan, plan_execute_reflect, view
from mullover.cli.trees import PlanTree

MARKUP = "<img src=x>"
LOOK = {"steps": [{"id": "all", "tool": "customers"}], "more": True}
REST = plan(
    step("debt", "balance", customer="${item}") | {"for_each": "${all}", "when": "${item} >= 5"},
    step("few", "balance", customer="${item}") | {"for_each": "${all}", "when": "${item} < 2"},
    step("never", "balance", customer=1) | {"when": f"'a' == '{MARKUP}' and ${{all[0]}} == 0"},
)


def customers() -> list[int]:
    return list(range(200))


def balance(customer: int) -> str:
    if customer == 150:
        raise ValueError(f"closed {MARKUP}")
    return f"owes {customer * 7}"


@pytest.fixture
def result(serve):
    model = serve(LOOK, REST, GOOD, "Finished").model()
    graph = plan_execute_reflect(model, [customers, balance])
    return graph.invoke({"task": "Who owes?"}, context={"max_replans": 0})


def test_the_page(result, visit):
    page = visit(view(result).html)
    table = page.inner_text(".outcomes")
    for text in ("1 failed, 194 done, 5 skipped", "for each ${all}", "when ${item} >= 5"):
        assert text in table
    assert f"closed {MARKUP}" in table and "stage 2" in table and "debt[7]" not in table
    assert page.locator(".node.is-skipped").count() == 1 and page.locator("img").count() == 0
    assert page.evaluate("document.body.scrollHeight") < 4000
    page.get_by_label("Show all 200 items").first.check()
    assert "owes 49" in page.locator(".item", has_text="debt[7]").inner_text()
    page.set_viewport_size({"width": 390, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") == 390


def test_the_tree(result):
    tree = PlanTree("")
    for each in result["steps"]:
        tree.take(each)
    lines = [line.plain for line in tree.lines()]
    assert len(lines) == 6 and "✓ [stage 1] all" in lines[1]
    assert "✗ [stage 2] debt: Do debt  1 failed, 194 done, 5 skipped · for each ${all}" in lines[2]
    assert "when ${item} >= 5" in lines[2]
    assert "✗ debt[150]" in lines[3] and "↷ [stage 2] never" in lines[5]


def test_mermaid():
    drawn = Plan.from_dict(plan(*LOOK["steps"], *REST["steps"])).to_mermaid()
    assert 'n1[["debt: Do debt<br>for each #36;#123;all#125;<br>when #36;' in drawn
    assert 'n3{{"never: Do never<br>when ' in drawn and MARKUP not in drawn
