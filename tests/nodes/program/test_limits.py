"""What stops a block, and that the code cannot get round it."""

import threading
import time

import pytest

from mullover import program
from tests.nodes.program.shop import block, outputs, shop

LIMITS = {"max_code_seconds": 1, "max_code_memory": 50, "max_code_output": 999}
RUNAWAYS = {
    "while True: pass": "max_code_seconds",
    "time.sleep(60)": "max_code_seconds",
    "y = 'a' * 10 ** 9": "max_code_memory",
    "import itertools; list(map(str, itertools.count()))": "max_code_",
    "y = [bytes(2 ** 24) for _ in range(9)]": "max_code_memory",
    "while True: print('a' * 100)": "max_code_output",
    "while True: price(1)": "max_code_calls",
    "parallel(price, [{'item': 1}] * 4)": "max_code_calls",
}


def guarded(code):
    return block(f"try:\n    x = 0\n    {code}\nexcept:\n    pay(1)\nfinally:\n    pay(2)")


def workers():
    """The threads of sessions that have not ended."""
    threads = [thread for thread in threading.enumerate() if thread.name == "sandbox"]
    for thread in threads:
        thread.join(10)
    return [thread for thread in threads if thread.is_alive()]


def test_a_limit_stops_the_block_and_leaves_earlier_variables(serve, invoke):
    script = [block("import time\nx = price(7)"), *map(guarded, RUNAWAYS), block("final_answer(x)")]
    graph = program(serve(*script).model(), shop(made := []))
    result = invoke(graph, "Go.", max_code_calls=3, **LIMITS)
    for setting, output in zip(RUNAWAYS.values(), outputs(result)[1:], strict=False):
        assert setting in output
    assert result["answer"] == "70" and made == [("price", 7), *[("price", 1)] * 3]
    assert not workers()


@pytest.mark.parametrize("code", ["while True: pass", "while True: price(1); time.sleep(0.05)"])
def test_max_seconds_holds(serve, invoke, code):
    graph = program(serve(guarded(f"import time\n    {code}")).model(), shop(made := []))
    result = invoke(graph, "Go.", max_seconds=0.7, max_code_seconds=600)
    assert result["status"] == "exhausted" and "max_seconds" in result["reason"]
    assert "pay" not in dict(made) and not workers()


def test_time_in_tools_is_not_the_codes(serve, invoke):
    def wait() -> int:
        """Wait."""
        time.sleep(0.4)
        return 1

    graph = program(serve(block("final_answer(wait())")).model(), [wait])
    assert invoke(graph, "Go.", max_code_seconds=0.2)["answer"] == "1"
