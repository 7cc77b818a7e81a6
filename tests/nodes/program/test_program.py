"""The conversation of `program`: blocks, observations, answers and endings."""

import sys

import pytest
from langgraph.checkpoint.memory import InMemorySaver

from harness.endpoint import Reply
from mullover import Verdict, program, reflexion
from mullover.nodes.program.code_blocks import find_block
from mullover.tools import read_only
from tests.nodes.program.shop import block, outputs, shop


def test_blocks_share_variables_and_leave_steps(serve, invoke):
    server = serve(block("a = price(2)\nprint(a)"), block("final_answer({'total': a + 1})"))
    result = invoke(program(server.model(), shop([])), "Total?")
    assert (result["status"], result["answer"]) == ("done", '{"total": 21}')
    assert [(s["kind"], s["data"].get("block")) for s in result["steps"][:5]] == [
        ("thought", None),
        ("code", 1),
        ("action", None),
        ("observation", None),
        ("observation", 1),
    ]
    assert result["usage"]["tool_calls"] == {"price": 1} and not result["checked"]
    first, second = server.requests
    assert first.role == "programmer"
    assert "def price(item: int, times: int = 1) -> int" in first.system
    assert second["messages"][:2] == first["messages"] and second.last == "20"


CASES = {
    "print(price(1, 2), price(times=3, item=1), depot_count('abc'))": "20 30 3",
    "print(parallel(price, [{'item': n} for n in (3, 1, 2)]))": "[30, 10, 20]",
    "print(parallel(price, []))": "[]",
    "try:\n    price(-1)\nexcept Exception as e:\n    print('caught', e)": "no such item",
    "parallel(price, [{'item': -1}, {'item': 1}])": "1 of the 2 calls failed",
    "parallel(price, [1, 2])": "a list of dicts",
    "price('many')": "not of type 'integer'",
    "price(1, 2, 3)": "takes 2 arguments",
    "price(1, item=1)": "multiple values",
    "missing(1)": "NameError",
    "1 +": "SyntaxError",
    "price(4)": "40",
    "x = 1": "(no output)",
    "print('before')\n1 / 0": "before\n",
    "pay(5)\n1 / 0": "pay(amount=5) -> receipt",
    "final_answer()": "takes one value",
    "x = [0]\nfor _ in range(40):\n    x = [x, x]\nfinal_answer(x)": "too large",
    "10 ** 9000": "not shown",
    "print(open('/etc/hostname').read())": "Error",
    "import os\nprint(dict(os.environ))": "{}",
    "import socket\nsocket.socket()": "the network",
    "import subprocess\nsubprocess.run('ls')": "no files, network or processes",
}


def test_what_a_block_is_told(serve, invoke):
    server = serve(*map(block, CASES), "Done.")
    result = invoke(program(server.model(), shop([])), "Try.")
    assert result["answer"] == "Done."
    for (code, expected), output in zip(CASES.items(), outputs(result), strict=True):
        assert expected in output, code


@pytest.mark.parametrize(
    ("reply", "code"),
    [
        ("Use `x`.", None),
        ("```json\n{}\n```", None),
        ("So: ```py\nx = 1```\nmore", "x = 1"),
        ("  ```Python\r\n  x = 1\r\n  ```\r\n", "x = 1"),
        ("```tool_code\nprint(1)\n```", "print(1)"),
        ("```\n42\n```", None),
        ("~~~text\nprint(1)\n~~~\nf(1)", None),
        ("```text\nprint(1)\n```\nso f(1)\n```html\n<code>f(1)</code>\n```", None),
        ("Use <code>len</code>:\n```\npip install it\n```", None),
        ("```python print(1)```", "print(1)"),
        ('```python\nx = """\n```\n"""\n```\n```python\ny\n```', 'x = """\n```\n"""'),
        ("```python\nprint('```')\n```", "print('```')"),
    ],
)
def test_the_block_is_found(reply, code):
    assert (found.code if (found := find_block(reply)) else None) == code


@pytest.mark.parametrize("finish_reason", ["length", "stop"])
def test_a_cut_off_block_never_runs(serve, invoke, finish_reason):
    cut, made = Reply({"content": "```python\npay(1)"}, finish_reason), []
    result = invoke(program(serve(cut, "No.").model(), shop(made)), "Pay.")
    assert (result["answer"], made) == ("No.", [])
    assert [step["kind"] for step in result["steps"]] == ["correction"]


@pytest.mark.parametrize(
    "reply",
    [
        "```\npay(1)\n```",
        "So <code>pay(1)</code>",
        "```\nx = pay(1)",
        "```print(pay(1)```",
        "~~~python\npay(1)\n~~~",
        "~~~\npay(1)\n~~~",
        '```python title="a.py"\npay(1)\n```',
        "```{python}\npay(1)\n```",
        "好~~~\n```\npay(1)\n```",
    ],
)
def test_code_that_may_be_meant_to_run_is_asked_for_again(serve, invoke, reply):
    server, made = serve(reply, quoted := "```text\npay(1)\n```"), []
    assert invoke(program(server.model(), shop(made)), "Pay.")["answer"] == quoted
    assert not made and "```python" in server.requests[1].last


def test_what_follows_the_block_is_dropped(serve, invoke):
    server, made = serve(f"{block('print(1)')}\nOutput: 999\n{block('pay(999)')}", "1"), []
    result = invoke(program(server.model(), shop(made)), "Print.")
    assert not made and "999" not in server.requests[1].text
    assert "warning" in [step["kind"] for step in result["steps"]]


@pytest.mark.parametrize(
    ("codes", "status", "reason"),
    [
        (["1 / 0"], "exhausted", "a loop"),
        ([f"print({n})" for n in range(8)], "exhausted", "max_steps (7)"),
        (["1 / 0", "a = 1", "1 / 0", "a = 2", "1 / 0", "final_answer(a)"], "done", ""),
    ],
)
def test_endings(serve, invoke, codes, status, reason):
    result = invoke(program(serve(*map(block, codes)).model()), "Go.", max_steps=7)
    assert result["status"] == status and reason in result["reason"] and len(outputs(result)) <= 7


def test_feedback_goes_back_and_variables_outlast_an_answer(serve, invoke):
    first = "x = 1\ntry:\n    final_answer(x)\nexcept:\n    pay(1)"
    server, made = serve(block(first), "7", block("final_answer(x + 1)")), []
    graph = program(
        server.model(), shop(made), judge=lambda task, answer: Verdict(answer == "2", "Be even.")
    )
    result = invoke(graph, "A number?")
    assert (result["answer"], result["checked"], made) == ("2", True, [])
    assert all("Be even." in request.last for request in server.requests[1:])


def test_the_best_answer_stands_if_none_passes(serve, invoke):
    graph = program(serve("5", "1").model(), judge=lambda task, answer: int(answer) / 10)
    result = invoke(graph, "A number?")
    assert (result["status"], result["answer"], result["checked"]) == ("exhausted", "5", False)


def test_the_judge_sees_the_typed_answer(serve, invoke):
    server = serve(block("final_answer('two')"), {"value": 2})
    graph = program(server.model(), output_type=int, judge=lambda task, answer: answer == "2")
    result = invoke(graph, "A number?")
    assert (result["output"], result["checked"]) == (2, True)


def test_a_follow_up_knows_what_happened_and_keeps_the_variables(serve, invoke, thread):
    server = serve(block("x = pay(3)"), block("final_answer('Paid.')"), block("x"), "Yes.")
    graph = program(server.model(), shop(made := []), checkpointer=InMemorySaver())
    invoke(graph, "Pay.", thread)
    result = invoke(graph, "Which receipt?", thread)
    assert all(part in server.requests[2].text for part in ("x = pay(3)", "receipt-1", "Paid."))
    assert outputs(result) == ["'receipt-1'"] and len(made) == 1
    assert "still there" in server.requests[2].system


@pytest.mark.parametrize("nested", [False, True])
def test_a_follow_up_is_told_if_the_variables_are_gone(serve, thread, nested):
    def dump() -> str:
        return "a" * 3_000_000  # Too much to replay at every turn.

    server, saver = serve(block("x = dump()"), "Read.", block("x[0]"), "No."), InMemorySaver()
    graph = program(server.model(), [dump], checkpointer=None if nested else saver)
    if nested:
        graph = reflexion(None, actor=graph, judge=lambda *_: True, checkpointer=saver)
    graph.invoke({"task": "Read."}, thread)
    assert "NameError" in outputs(graph.invoke({"task": "And?"}, thread))[0]
    assert ["are gone" in each.system for each in server.requests] == [False, False, True, True]


def test_long_output_can_be_read(serve, invoke):
    def read(request):
        id_ = request.last.split('id="')[1].split('"')[0]
        return block(f"print(read_result({id_!r}, query='needle'))")

    server = serve(block("print('hay ' * 900, 'needle', 'hay ' * 900)"), read, "Found.")
    cut, found = outputs(invoke(program(server.model()), "Find.", max_observation=1000))
    assert len(cut) < 1100 and "needle" not in cut and "needle" in found


def test_old_turns_are_compacted(serve, invoke):
    blocks = iter([*(block(f"print('word{n} ' * 200)") for n in range(10)), "Done."])
    server = serve(lambda request: "Notes." if request.role == "summarizer" else next(blocks))
    result = invoke(program(server.model()), "Talk.", max_context=2000)
    assert result["answer"] == "Done." and "word0" not in server.requests[-1].text
    assert "Talk." in server.requests[-1].text and "word9" in server.requests[-1].last


def test_it_is_an_actor(serve, invoke):
    model = serve(block("final_answer(price(2))")).model()
    graph = reflexion(model, actor=program(model, shop([])), judge=lambda task, a: a == "20")
    assert invoke(graph, "Price?")["checked"]


def test_misspelt_names_are_refused(serve, invoke):
    with pytest.raises(ValueError, match="refund"):
        program(tools=shop([]), approve=["refund"])
    with pytest.raises(ValueError, match="did you mean 'programmer'"):
        invoke(program(serve("Hi.").model()), "Hi.", prompts={"programer": "Be brief."})


def test_without_the_extra_a_run_says_what_to_install(serve, invoke, monkeypatch):
    monkeypatch.setitem(sys.modules, "wasmtime", None)
    graph = program((server := serve("Hi.")).model())
    with pytest.raises(ImportError, match=r"mullover\[program\]"):
        invoke(graph, "Hi.")
    assert not server.requests


@pytest.mark.parametrize(("printed", "calls"), [("1111111", 4), ("1212121", 5), ("1231231", 7)])
def test_blocks_that_keep_giving_the_same_output_are_a_loop(serve, printed, calls):
    server = serve(*(block(f"print({digit})") for digit in printed))
    result = program(server.model()).invoke({"task": "Go"})
    assert (result["status"], len(server.requests)) == ("exhausted", calls)
    assert result["reason"].startswith("a loop") and "has run before" in server.requests[-1].last


def test_the_same_check_after_each_new_step_is_no_loop(serve):
    codes = [code for n in range(4) for code in (f"x = {n}", "print('built')", "print('red')")]
    server = serve(*map(block, codes), "Done")
    assert program(server.model()).invoke({"task": "Go"})["status"] == "done"


@pytest.mark.parametrize("nested", [False, True])
def test_a_follow_up_gets_what_was_printed_and_written(serve, thread, nested):
    @read_only
    def fetch(page: int) -> str:
        return "bulk " * 1400

    def file(text: str) -> str:
        return "receipt " * 1000

    code = "text = ''.join([fetch(n) for n in range(10)])\nfile(text)\nprint(len(text))"
    server, saver = serve(block(code), "Filed", "Yes"), InMemorySaver()
    graph = program(server.model(), [fetch, file], checkpointer=None if nested else saver)
    if nested:
        graph = reflexion(None, actor=graph, judge=lambda *_: True, checkpointer=saver)
    for task in ("File it", "Did you?"):
        graph.invoke({"task": task}, thread)
    shown = str(server.requests[-1]["messages"][1:])
    assert "70000" in shown and 'file(text="bulk' in shown and "it succeeded" in shown
    assert len(shown) < 1500 and "receipt" not in shown and "fetch(page" not in shown
