"""What `program` and `auto` do for a small model."""

import pytest
from langgraph.checkpoint.memory import InMemorySaver

from mullover import Profile, auto, program, with_profile
from mullover.tools import calculator
from tests.nodes.program.shop import block, shop

RIGHT = block("final_answer(price(2))")
NONE = block("price(1)\nfinal_answer(None)")
CAUGHT = block("try:\n    n = price(-1)\nexcept Exception:\n    n = 0\nfinal_answer(n)")


def small(server):
    return with_profile(server.model(), Profile.small())


def test_a_fresh_start_shows_the_real_values_and_not_the_failed_code(serve, invoke):
    server = serve(block("first = price(1)\nprice(-1)"), block("price(3)['cost']"), RIGHT)
    assert invoke(program(small(server), shop([])), "Price?")["answer"] == "20"
    first, second, third = server.requests
    assert len(first["messages"]) == len(second["messages"]) == len(third["messages"])
    assert "price(item=1) -> 10" in second.last and "first =" not in second.text
    assert all(text in third.last for text in ("no such item", "-> 30", "TypeError"))
    assert second["temperature"] == 0.7


@pytest.mark.parametrize("doubtful", ["It is 7.", block("final_answer(7)"), CAUGHT, NONE])
def test_an_answer_that_rests_on_no_result_counts_only_if_it_comes_again(doubtful, serve):
    def ending(model):
        result = program(model, shop([])).invoke({"task": "Price?"})
        return result["status"], result["answer"] == "20", result["usage"]["model_calls"]

    assert ending(small(serve(doubtful, RIGHT))) == ("done", True, 2)
    assert ending(small(serve(doubtful))) == ("done", False, 2)
    assert ending(serve(doubtful).model()) == ("done", False, 1)


def test_an_answer_from_a_call_that_found_nothing_counts_only_the_third_time(serve):
    def orders(customer_id: str) -> list[str]:
        """A customer's orders."""
        return []

    server = serve(block("final_answer(len(orders('Ann')))"))
    result = program(small(server), [orders]).invoke({"task": "How many?"})
    assert (result["status"], result["answer"], len(server.requests)) == ("done", "0", 3)
    assert "orders(customer_id='Ann') -> []\nA call returned nothing" in server.requests[1].last


def test_a_block_that_shows_nothing_gets_a_fresh_start(serve):
    server = serve(block("if price(1) > 99:\n    final_answer(1)"), RIGHT)
    assert program(small(server), shop([])).invoke({"task": "Price?"})["answer"] == "20"
    assert "price(item=1) -> 10" in server.requests[1].last and "99" not in server.requests[1].text


def test_an_answer_may_rest_on_an_earlier_block_or_need_no_tool(serve):
    server = serve(block("print(price(2))"), "It is 20.")
    assert program(small(server), shop([])).invoke({"task": "Price?"})["status"] == "done"
    assert len(server.requests) == 2 and server.requests[1].last == "20"
    alone = program(small(serve(block("final_answer(6 * 7)")))).invoke({"task": "6 times 7?"})
    assert alone["usage"]["model_calls"] == 1


def test_a_failure_is_not_held_against_the_next_task(serve):
    server = serve(block("price(-1)"), RIGHT)
    graph = program(small(server), shop([]), checkpointer=InMemorySaver())
    for task in ("Price?", "Again?"):
        assert graph.invoke({"task": task}, {"configurable": {"thread_id": "t"}})["answer"] == "20"
    assert server.requests[2].last.endswith("Task: Again?")


@pytest.mark.parametrize(("tools", "chosen"), [(shop([]), "program"), ([calculator], "react")])
def test_auto_chooses_without_asking_and_does_not_move_up(tools, chosen, serve):
    server = serve(block("price(-1)") if chosen == "program" else "")
    result = auto(small(server), tools).invoke({"task": "Price?"})
    choices = [step["data"]["pattern"] for step in result["steps"] if step["kind"] == "choice"]
    assert (result["status"], choices) == ("exhausted", [chosen])
    assert "router" not in {request.role for request in server.requests}
