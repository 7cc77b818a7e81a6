"""A customer talks to the agent, so a message is not always a whole task."""

from datetime import date

import pytest
from langgraph.checkpoint.memory import InMemorySaver

from harness.plans import GOOD, plan, step
from mullover import plan_execute_reflect, react

ASKS = {"score": 0, "fault": "question", "failed_steps": [], "feedback": "Red or blue?"}


def find(item: str) -> list[str]:
    """List an item's colours."""
    return ["red", "blue"]


def order(colour: str) -> str:
    """Order it."""
    return f"ordered {colour}"


def test_a_plan_ends_with_a_question_and_the_next_message_goes_on(serve, invoke, thread):
    first, second = (
        plan(step("s1", "find", item="mug")),
        plan(step("s2", "order", colour="${s1[1]}")),
    )
    endpoint = serve(first, ASKS, "Which would you like, red or blue?", second, GOOD, "Ordered.")
    graph = plan_execute_reflect(endpoint.model(), [find, order], checkpointer=InMemorySaver())
    asked = invoke(graph, "Order a mug", thread)
    assert (asked["status"], asked["answer"]) == ("done", "Which would you like, red or blue?")
    assert "ask them: Red or blue?" in endpoint.requests[2].last
    result = invoke(graph, "Yes, the blue one", thread)
    assert result["plan"]["steps"][-1]["result"] == "ordered blue"
    assert result["usage"]["tool_calls"] == {"order": 1}
    for request in endpoint.requests[3:]:
        assert "Order a mug" in request.text and "Task: Yes" not in request.text
        assert "latest message: Yes, the blue one" in request.last


def test_a_question_does_not_get_round_a_judge(serve, invoke):
    endpoint = serve(plan(step("s1", "find", item="mug")), ASKS, "Red or blue?")
    result = invoke(plan_execute_reflect(endpoint.model(), [find], judge=lambda t, a: 1), "Order")
    assert (result["status"], result["answer"]) == ("exhausted", "Red or blue?")


@pytest.mark.parametrize("protocol", ["native", "json", "text", "brackets"])
@pytest.mark.parametrize("tools", [[], [find]])
def test_react_knows_the_date_and_hears_only_of_tools_that_it_has(protocol, tools, serve):
    endpoint = serve({"answer": "Hi"} if protocol == "json" else "Final Answer: Hi")
    react(endpoint.model(), tools, protocol=protocol).invoke({"task": "Hello"})
    system = endpoint.requests[0].system
    assert date.today().isoformat() in system
    assert ("tool" in system.lower()) == bool(tools)
