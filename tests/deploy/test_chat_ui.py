"""Agent Chat UI's requests, on a real server."""

import pytest

from harness.chat_ui import draws_pause, submit
from harness.endpoint import calls
from harness.solver import solver


@pytest.mark.parametrize("name", ["react", "reflexion"])
def test_two_approvals_at_a_second_question(name, client, endpoint):
    thread = client.threads.create()["thread_id"]

    def send(**request):
        modes = ["values", "messages-tuple"]
        parts = list(client.runs.stream(thread, name, stream_mode=modes, **request))
        assert not [part.data for part in parts if part.event == "error"]
        streamed = {k: v for part in parts if part.event == "values" for k, v in part.data.items()}
        return streamed, client.threads.get_history(thread, limit=1)[0]

    question = {"messages": [{"type": "human", "content": "What is 20 plus 22?"}]}
    send(input=question)
    endpoint.script = [calls(("pay", {"amount": 5}), ("pay", {"amount": 6})), solver]
    endpoint.requests = []
    streamed, head = send(input=question)
    assert draws_pause(streamed["messages"]) and draws_pause(head["values"]["messages"])
    tab = head["tasks"][-1]["interrupts"][0]["value"]
    assert tab == streamed["__interrupt__"][0]["value"]
    answer = submit(tab, {"type": "approve"}, {"type": "edit", "fields": {"amount": "2"}})
    result, _ = send(input={}, command={"resume": answer}, checkpoint=head["checkpoint"])
    seen = [step["text"] for step in result["steps"] if step["kind"] == "observation"]
    assert (result["status"], seen) == ("done", ["paid 5", "paid 2"])
