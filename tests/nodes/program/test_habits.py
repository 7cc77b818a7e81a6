"""What models get wrong about tools still reaches the real one, or gets advice."""

import pytest

from mullover import ToolInfo, program
from mullover.parsing.schemas.signatures import python_name, signatures
from mullover.testing import scripted_model


def run(*blocks):
    """The last block's observation, and the numbers that the tool was called with."""
    calls = []

    def total(n: int) -> int:
        """Ten times n."""
        calls.append(n)
        if n < 0:
            raise ValueError("negative")
        return n * 10

    model = scripted_model(*(f"```python\n{block}\n```" for block in blocks), "Done.")
    steps = program(model, [total]).invoke({"task": "Go"})["steps"]
    return [step["text"] for step in steps if step["kind"] == "observation"][-1], calls


# Blocks, what the last one prints, and the numbers that the tool `total` was called with.
WORKS = [
    (["print(await total(1))"], "10", [1]),
    (
        [
            "import asyncio\nasync def main():\n"
            "    return await asyncio.gather(*[total(x) for x in [1, 2]])\n"
            "print(asyncio.run(main()))"
        ],
        "[10, 20]",
        [1, 2],
    ),
    (
        [
            "from tools import total\nimport total\nfrom api import total as t\n"
            "print(total(1), t(2))"
        ],
        "10 20",
        [1, 2],
    ),
    (["try:\n    total(-1)\nexcept ToolError:\n    print('caught')"], "caught", [-1]),
    (["print(1)\nif True:\n    exit()\nprint(2)"], "1", []),
    (["def total(n):\n    return 999\nprint(total(1))"], "use the real one.\n10", [1]),
    (["total = lambda n: 999", "print(total(1))"], "10", [1]),
    (["def fake(n): return 999\ntotal = fake\nprint(total(1))"], "use the real one.\n10", [1]),
    (["total = total(1)", "total += total(2)\nprint(f'{total} {total(3)}')"], "30 30", [1, 2, 3]),
    (["def f():\n    total = total(1)\n    return total\nprint(f())"], "10", [1]),
    (["for total in [1]:\n    print(total(total))"], "10", [1]),
    (["total = 0", "print(parallel(total, [{'n': 1}]), total)"], "[10] 0", [1]),
    (["def f(total): return total(1)\nprint(f(lambda n: 5), f(0), f(total))"], "5 10 10", [1, 1]),
    (["total(2)"], "20", [2]),
    (["def total(n): ...\ntotal(2)"], "20", [2]),
    (["final_answer = total(1)\nfinal_answer(final_answer)"], "(final_answer was called)", [1]),
    (["def final_answer(x): pass\nfinal_answer(1)\ntotal(1)"], "use the real one.", []),
    (["def filter(x): return x", "print(filter(3))"], "3", []),
    (["class Cart:\n    def total(self): return 5\nprint(Cart().total())"], "5", []),
    (["zip = type = iter = list = json = 1", "print(max(map(total, [1]), key=abs))"], "10", [1]),
]

ADVISED = [
    ("next(x for x in [])", "default"),
    ("from dateutil.parser import parse", "zoneinfo"),
    ("import pandas as pd", "lists, dicts"),
    ("import requests", "Call the tools by name"),
    ("input('n?')", "Nobody can type"),
    ("open('orders.csv')", "no files"),
    ("import threading\nthreading.Thread().start()", "parallel(tool"),
    ("row = {'id': 1}\nrow.id", "row['name']"),
    ("try: total(-1)\nexcept ShopError: pass", "raises RuntimeError"),
    ("import sys\nsys.exit(1)", "final_answer"),
    ("return total(2)", "final_answer(value)"),
    ("x = [\n  1,\n  2]; y = 1\n\n# note\nif x: del x[0]\nelse: pass\n1 / 0", "line 8"),
    ("x = 1\nprint(x", "line 2"),
    ("x = 1\n" * 10_000, "shorter block"),
    ("x = " + "1 + " * 5000 + "1", "ecursion"),
]


@pytest.mark.parametrize(("blocks", "printed", "calls"), WORKS)
def test_ordinary_python_works(blocks, printed, calls):
    output, called = run(*blocks)
    assert output.strip().endswith(printed)
    assert "Traceback" not in output
    assert called == calls


@pytest.mark.parametrize(("code", "advice"), ADVISED, ids=[advice for _, advice in ADVISED])
def test_an_error_says_what_to_write(code, advice):
    assert advice in run(code)[0]


def test_a_traceback_shows_only_the_models_code():
    output, _ = run("list(map(lambda n: total(n), [-1]))")
    assert "lambda n: total(n)" in output
    assert output.count("File ") == output.count('File "<block 1>"') == 2


@pytest.mark.parametrize(
    ("name", "identifier"),
    [("库存", "库存"), ("depot.count", "depot_count"), ("from", "from_"), ("2fa", "_2fa")],
)
def test_any_name_becomes_an_identifier(name, identifier):
    assert python_name(name) == identifier


def test_a_signature_has_types_defaults_and_notes():
    fields = {"from": {"type": "string", "description": "A city."}}
    row = {
        "properties": {"id": {"type": "integer", "description": "In cents."}},
        "required": ["id"],
    }
    schema = {"properties": fields | {"n": {"type": "integer", "default": 5}}, "required": ["from"]}
    text = signatures([ToolInfo("a.b", "Find trains.", schema, {"type": "array", "items": row})])
    assert 'row["id"], not row.id' in text
    assert text.endswith(
        "def a_b(from_: str, n: int = 5) -> list[{id: int}]:\n"
        '    """Find trains.\n    from_: A city.\n    result[].id: In cents."""'
    )


@pytest.mark.parametrize(
    ("result", "hint"), [('{"id": 1}', "json.loads"), ("A1", "If it is an id")]
)
def test_the_hint_for_a_text_that_is_indexed(result, hint):
    def order() -> str:
        return result

    model = scripted_model("```python\nx = order()\n```", "```python\nx['id']\n```", "Done.")
    assert hint in program(model, [order]).invoke({"task": "Go"})["steps"][-1]["text"]
