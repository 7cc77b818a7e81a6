"""The graphs on a real server, through langgraph_sdk."""

import pytest

from harness.endpoint import call, calls
from harness.servers import connect
from harness.solver import solver
from mullover import Settings

TASK = {"task": "What is 20 plus 22?"}
NODES = {
    "cot": {"think"},
    "react": {"reason", "act", "observe"},
    "plan": {"planner", "executor:reason", "reflector"},
    "program": {"write", "run"},
    "tree": {"expand", "evaluate", "prune"},
    "reflexion": {"attempt:reason", "evaluate", "reflect"},
    "deliberate": {"select:expand", "carry_out:attempt:act"},
    "auto": {"plan:executor:observe"},
}
every = pytest.mark.parametrize("name", NODES)


def new_thread(client):
    return client.threads.create()["thread_id"]


def resume(client, thread, graph, pause, **decision):
    return client.runs.wait(thread, graph, command={"resume": {pause["id"]: decision}})


def pause_of(result):
    [pause] = result["__interrupt__"]
    assert pause["id"] == pause["value"]["id"]
    return pause["value"]


def texts(result, kind):
    return [step["text"] for step in result["steps"] if step["kind"] == kind]


def test_the_graphs_are_listed_with_their_nodes_and_form(client):
    listed = {a["graph_id"]: a["assistant_id"] for a in client.assistants.search(limit=20)}
    assert listed.keys() == {*NODES, "reviewed", "debate"}
    for name, nodes in NODES.items():
        drawn = client.assistants.get_graph(listed[name], xray=True)
        assert nodes <= {node["id"] for node in drawn["nodes"]}
        schemas = client.assistants.get_schemas(listed[name])
        assert schemas["context_schema"]["properties"].keys() == Settings.model_fields.keys()
        assert {"task", "messages"} <= schemas["input_schema"]["properties"].keys()
        assert {"answer", "status", "steps"} <= schemas["output_schema"]["properties"].keys()


@every
def test_a_run_and_a_second_task_on_its_thread(name, client, endpoint):
    thread = new_thread(client)
    first = client.runs.wait(thread, name, input=TASK, context={"instructions": "Be kind."})
    assert (first["answer"], first["status"]) == ("42", "done")
    assert first["usage"]["model_calls"] == len(endpoint.requests)
    assert all("Be kind." in request.system for request in endpoint.requests)
    question = {"messages": [{"role": "user", "content": "And 20 plus 5?"}]}
    second = client.runs.wait(thread, name, input=question)
    assert (second["answer"], len(second["steps"])) == ("25", len(first["steps"]))
    asked = [message["content"] for message in second["messages"] if message["type"] == "human"]
    assert asked == [TASK["task"], "And 20 plus 5?"]
    assert client.threads.get_state(thread)["values"]["steps"] == second["steps"]


@every
def test_steps_and_tokens_are_streamed(name, client):
    modes = ["custom", "messages-tuple", "values"]
    parts = list(client.runs.stream(None, name, input=TASK, stream_mode=modes))
    assert not [part.data for part in parts if part.event == "error"]
    result = [part.data for part in parts if part.event == "values"][-1]
    assert [part.data for part in parts if part.event == "custom"] == result["steps"]
    tokens = [part.data for part in parts if part.event == "messages"]
    assert "".join(m["content"] for m, meta in tokens if meta.get("mullover_answer")) == "42"


def test_served_graphs_have_the_tools_of_mullover_tools(client, endpoint):
    result = client.runs.wait(None, "react", input=TASK)
    assert [tool["function"]["name"] for tool in endpoint.requests[0]["tools"]] == ["add", "pay"]
    assert texts(result, "observation") == ["42"]


@pytest.mark.parametrize("name", ["react", "reflexion"])
@pytest.mark.parametrize(
    ("decision", "seen"),
    [
        ({"decision": "approve"}, "paid 5"),
        ({"decision": "edit", "args": {"amount": 2}}, "paid 2"),
        ({"decision": "reject", "feedback": "Too dear."}, "Too dear."),
    ],
)
def test_approval(name, decision, seen, client, endpoint):
    endpoint.script, thread = [call("pay", amount=5), solver], new_thread(client)
    pause = pause_of(client.runs.wait(thread, name, input=TASK))
    assert (pause["kind"], pause["tool"], pause["args"]) == ("tool", "pay", {"amount": 5})
    result = resume(client, thread, name, pause, **decision)
    assert result["status"] == "done"
    assert seen in texts(result, "observation")[0]
    assert result["usage"]["model_calls"] == len(endpoint.requests)


@pytest.mark.parametrize("name", ["react", "reflexion", "reviewed"])
def test_a_wrong_decision_can_be_followed_by_a_right_one(name, engine, client, endpoint):
    if name != "reviewed":
        endpoint.script = [call("pay", amount=5), solver]
    thread = new_thread(client)
    pause = pause_of(client.runs.wait(thread, name, input=TASK))
    with pytest.raises(Exception, match="Answer a pause"):
        resume(client, thread, name, pause, decision="maybe")
    if engine == "aegra":  # It resumes no thread whose last run failed, so pause again first.
        assert pause_of(client.runs.wait(thread, name, checkpoint={"checkpoint_ns": ""})) == pause
    result = resume(client, thread, name, pause, decision="approve")
    assert (result["answer"], result["status"]) == ("42", "done")
    assert result["usage"]["model_calls"] == len(endpoint.requests)


def test_one_list_of_decisions_for_two_calls(client, endpoint):
    endpoint.script = [calls(("pay", {"amount": 5}), ("pay", {"amount": 6})), "Done"]
    thread = new_thread(client)
    pauses = client.runs.wait(thread, "react", input=TASK)["__interrupt__"]
    assert [each["value"]["action_requests"][0]["args"]["amount"] for each in pauses] == [5, 6]
    decisions = [{"type": "respond", "message": "By hand"}, {"type": "reject"}]
    result = client.runs.wait(thread, "react", command={"resume": {"decisions": decisions}})
    by_hand, rejected = texts(result, "observation")
    assert by_hand == "By hand" and "rejected" in rejected


def test_plan_review_in_a_users_own_graph(client, endpoint):
    thread = new_thread(client)
    pause = pause_of(client.runs.wait(thread, "reviewed", input=TASK))
    assert (pause["kind"], len(endpoint.requests)) == ("plan", 1)
    again = resume(client, thread, "reviewed", pause, decision="reject", feedback="Be brief.")
    assert "Be brief." in endpoint.requests[-1].text
    plan = {"steps": [{"id": "s1", "description": "Add", "tool": "add", "args": {"a": 1, "b": 2}}]}
    result = resume(client, thread, "reviewed", pause_of(again), decision="edit", plan=plan)
    assert result["status"] == "done"
    assert [step["result"] for step in result["plan"]["steps"]] == [3]


def test_the_model_setting_takes_only_what_is_listed(client, endpoint):
    client.runs.wait(None, "cot", input=TASK, context={"model": "openai:listed"})
    with pytest.raises(Exception, match="MULLOVER_MODELS"):
        client.runs.wait(new_thread(client), "cot", input=TASK, context={"model": "openai:other"})
    assert [request["model"] for request in endpoint.requests] == ["listed"]


def test_without_users_a_run_names_the_namespace_of_its_lessons(open_dev, endpoint):
    task, mine = {"task": "Count the geese on the pond."}, {"namespace": "farm"}
    endpoint.script = ["41", {"score": 0, "feedback": "Wrong."}, "Count twice.", solver]
    with connect(open_dev, "ann") as client:
        client.runs.wait(None, "reflexion", input=task, context=mine)
        [item] = client.store.search_items(["mullover", "farm", "lessons"])["items"]
        assert item["value"]["lesson"] == "Count twice."
        later = client.runs.wait(None, "reflexion", input=task, context=mine)
        assert texts(later, "lesson") == ["Count twice."]
        assert texts(client.runs.wait(None, "reflexion", input=task), "lesson") == []
        endpoint.script = ["41", {"score": 0, "feedback": "Wrong."}, "Look again.", solver]
        client.runs.wait(None, "reflexion", input=task)
        [item] = client.store.search_items(["mullover", "default", "lessons"])["items"]
        assert item["value"]["lesson"] == "Look again."
