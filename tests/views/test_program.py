import pytest
from langgraph.checkpoint.memory import InMemorySaver

from harness.solver import add
from mullover import program, view
from mullover.testing import scripted_model

MARKUP = "</pre><img src=x>"
BLOCKS = [
    f"sums = []\nfor n in range(20):\n    sums.append(add(n, n))  # {'x' * 200}\nprint({MARKUP!r})",
    "add(1, 2)\nsums[99]",
    "final_answer(sum(sums))",
]


def model():
    return scripted_model(*[f"Next.\n```python\n{code}\n```" for code in BLOCKS])


@pytest.mark.parametrize("width", [1120, 390])
def test_code_stands_beside_its_output_or_on_a_phone_above_it(width, visit):
    result = program(model(), [add]).invoke({"task": "Add"})
    page = visit(view(result).html)
    page.set_viewport_size({"width": width, "height": 800})
    assert [text.strip() for text in page.locator(".code pre").all_inner_texts()] == BLOCKS
    assert page.locator(".output pre").first.inner_text() == MARKUP
    assert "IndexError" in page.inner_text(".output.fault")
    assert page.locator("img, .turn").count() == 0
    assert page.locator(".kind-action").count() == 21
    assert page.locator(".kind-action:visible").count() == 1
    assert page.inner_text(".steps h2 small") == str(len(result["steps"]))
    code, output = (page.locator(part).first.bounding_box() for part in (".code", ".output"))
    same, further = ("y", "x") if width > 700 else ("x", "y")
    assert output[same] == code[same] and output[further] > code[further]
    assert page.evaluate("document.documentElement.scrollWidth") == width


def test_a_paused_block_has_no_output(visit, thread):
    graph = program(model(), [add], approve=["add"], checkpointer=InMemorySaver())
    page = visit(view(graph.invoke({"task": "Add"}, thread)).html)
    assert "did not finish" in page.inner_text(".output")
