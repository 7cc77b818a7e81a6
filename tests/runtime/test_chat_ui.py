"""Pauses, as Agent Chat UI draws and answers them."""

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

from harness.chat_ui import draws_pause, submit
from harness.endpoint import calls
from harness.solver import build, solver
from mullover.runtime.durability.paused import WAITING
from mullover.tools import ask_user
from tests.graphs.test_contract import TASK, spy
from tests.runtime.test_human_in_the_loop import YES, asking, edit, guarded, step, with_tools


def tabs(graph, thread, result):
    """The UI reads the stream's last values, and then the head of the history."""
    head = next(graph.get_state_history(thread))
    for values in (result, head.values, graph.get_state(thread).values):
        assert draws_pause([message.model_dump() for message in values["messages"]])
    found = [each.value for each in head.tasks[-1].interrupts]
    assert found == [each.value for each in result["__interrupt__"]]
    return found


@with_tools
def test_a_later_question_shows_its_approval(name, serve, invoke, thread):
    endpoint, (add, ran) = serve(solver), spy()
    graph = guarded(endpoint, add, name=name)
    for task in (TASK, "What is 20 plus 5?"):
        result = invoke(graph, task, thread)
        assert not ran or ran[-1] == (20, 22)
        while "__interrupt__" in result:
            [tab] = tabs(graph, thread, result)
            result = invoke(graph, Command(resume=submit(tab, YES)), thread)
    assert (result["answer"], ran[-1]) == ("25", (20, 5))
    assert WAITING not in str(result["messages"]) + "".join(r.text for r in endpoint.requests)


@with_tools
def test_a_question_is_answered_in_a_field(name, serve, invoke, thread):
    endpoint = serve(asking)
    graph = build(name, endpoint.model(), [ask_user], checkpointer=InMemorySaver())
    [tab] = tabs(graph, thread, invoke(graph, TASK, thread))
    misplaced = submit(tab, {"type": "edit", "fields": {"question": "Tromsø"}})
    with pytest.raises(ValueError, match='reply in "answer"'):
        invoke(graph, Command(resume=misplaced), thread)
    answer = submit(tab, {"type": "edit", "fields": {"answer": "Tromsø"}})
    assert invoke(graph, Command(resume=answer), thread)["status"] == "done"
    assert any("Tromsø" in request.text for request in endpoint.requests)


def three_calls(request):
    if request.role == "planner":
        return {"steps": [step(f"s{n}", "add", a=n, b=0) for n in range(3)]}
    if request.get("tools") and not request.observations:
        return calls(*[("add", {"a": n, "b": 0}) for n in range(3)])
    return solver(request)


@pytest.mark.parametrize("name", ["react", "plan", "reflexion"])
def test_the_first_tab_decides_every_call(name, serve, invoke, thread):
    add, ran = spy()
    graph = guarded(serve(three_calls), add, name=name)
    first, second, _ = tabs(graph, thread, invoke(graph, TASK, thread))
    with pytest.raises(ValueError, match="first tab"):
        invoke(graph, Command(resume=submit(second, YES)), thread)
    assert not ran
    # One is answered by id, so the list must then leave it out.
    left = tabs(graph, thread, invoke(graph, Command(resume={second["id"]: YES}), thread))
    assert [action["args"]["a"] for action in left[0]["action_requests"]] == [0, 2]
    answer = submit(left[0], {"type": "edit", "fields": {"b": "7"}}, YES)
    invoke(graph, Command(resume=answer), thread)
    assert sorted(ran) == [(0, 7), (1, 0), (2, 0)] and first["args"] == {"a": 0, "b": 0}


def test_the_list_for_all_may_come_under_the_first_id(serve, invoke, thread):
    add, ran = spy()
    graph = guarded(serve(three_calls), add)
    first, second, _ = tabs(graph, thread, invoke(graph, TASK, thread))
    answers = {first["id"]: {"decisions": [{"type": "reject"}, YES, edit("add", a=9, b=9)]}}
    with pytest.raises(ValueError, match="two different decisions"):
        invoke(graph, Command(resume=answers | {second["id"]: {"type": "reject"}}), thread)
    invoke(graph, Command(resume=answers), thread)
    assert sorted(ran) == [(1, 0), (9, 9)]
