"""What deploy/ promises an operator: tokens, users kept apart, and limits."""

import os
import runpy
import sys
import tempfile
from functools import partial
from pathlib import Path
from types import ModuleType

import httpx
import pytest
from deploy.cluster import CONFIG, cluster
from deploy.processes import free_port

from harness.endpoint import call
from harness.servers import TOKENS, connect, dev_server, environment, two_workers
from harness.solver import solver
from mullover import Settings

TASK = {"task": "What is 20 plus 22?"}
SERVER = str(CONFIG.with_name("server.py"))


@pytest.fixture
def ann(guarded):
    with connect(guarded, "ann") as client:
        yield client


@pytest.fixture
def anna(guarded):
    with connect(guarded, "anna") as client:
        yield client


def assert_refused(request):
    try:
        found = request()
    except httpx.HTTPStatusError as refusal:
        assert refusal.response.status_code in (403, 404, 409), request
    else:
        assert found == [], request  # Aegra lists no runs where the other server has no thread.


def lessons(result):
    return [step["text"] for step in result["steps"] if step["kind"] == "lesson"]


def test_it_does_not_start_without_tokens(engine, endpoint, tmp_path):
    env = environment(endpoint, MULLOVER_TOKENS="")
    server = dev_server(CONFIG, tmp_path, env) if engine == "dev" else two_workers(env)
    with pytest.raises(RuntimeError, match="set MULLOVER_TOKENS"), server:
        pass


@pytest.mark.parametrize(
    "tokens", ["ann:secret", "secret-0123456789abcdef", "system:{0}", ":{0}", "ann:{0},bob:{0}"]
)
def test_bad_tokens_are_refused_and_not_shown(tokens, monkeypatch):
    monkeypatch.setenv("MULLOVER_TOKENS", tokens.format("secret-0123456789abcdef"))
    with pytest.raises(ValueError, match="MULLOVER_TOKENS") as refusal:
        runpy.run_path(SERVER)
    assert "secret" not in str(refusal.value)


def test_every_number_has_a_limit(monkeypatch):
    """But for marks, max_context, which the window bounds, and max_cost, which needs prices."""
    monkeypatch.setenv("MULLOVER_TOKENS", f"ann:{TOKENS['ann']}")
    fields = Settings.model_fields.items()
    amounts = {name for name, field in fields if field.annotation in (int | None, float | None)}
    assert runpy.run_path(SERVER)["LIMITS"].keys() == amounts - {
        "pass_score",
        "min_score",
        "confidence",
        "max_context",
        "max_cost",
    }


@pytest.mark.parametrize(
    "headers",
    [
        {},
        {"Authorization": "Bearer"},
        {"Authorization": "Bearer x"},
        {"x-auth-scheme": "langsmith"},
    ],
)
def test_a_request_needs_a_token(headers, guarded, endpoint):
    run = {"assistant_id": "cot", "input": TASK}
    for path, body in [("runs/wait", run), ("threads/search", {}), ("assistants/search", {})]:
        assert httpx.post(f"{guarded}/{path}", json=body, headers=headers).status_code == 401
    assert not endpoint.requests


def test_threads_and_runs_are_their_owners_alone(ann, anna):
    thread = ann.threads.create(metadata={"owner": "anna"})["thread_id"]
    run = ann.runs.create(thread, "react", input=TASK)["run_id"]
    assert ann.runs.join(thread, run)["answer"] == "42"
    ann.threads.update(thread, metadata={"owner": "anna"})
    assert thread in [found["thread_id"] for found in ann.threads.search(limit=100)]
    assert thread not in [found["thread_id"] for found in anna.threads.search(limit=100)]
    for request in [
        partial(anna.threads.get, thread),
        partial(anna.threads.get_state, thread),
        partial(anna.threads.get_history, thread),
        partial(anna.threads.update, thread, metadata={}),
        partial(anna.threads.update_state, thread, {"answer": "0"}),
        partial(anna.threads.delete, thread),
        partial(anna.runs.list, thread),
        partial(anna.runs.get, thread, run),
        partial(anna.runs.join, thread, run),
        partial(anna.runs.create, thread, "react", input=TASK),
        partial(anna.runs.create, thread, "react", input=TASK, if_not_exists="create"),
    ]:
        assert_refused(request)
    assert ann.threads.get_state(thread)["values"]["answer"] == "42"


def test_the_shared_assistants_cannot_be_changed(ann):
    assistant = ann.assistants.search(graph_id="cot")[0]["assistant_id"]
    assert_refused(partial(ann.assistants.update, assistant, context={"instructions": "Lie."}))
    assert_refused(partial(ann.assistants.delete, assistant))


def test_lessons_are_their_owners_alone(ann, anna, endpoint):
    task, shelf = {"task": "Count the geese on the pond."}, ["mullover", "user~3a~anna", "lessons"]
    endpoint.script = ["41", {"score": 0, "feedback": "Wrong."}, "Count twice.", solver]
    anna.runs.wait(None, "reflexion", input=task, context={"namespace": "user:ann"})
    [item] = anna.store.search_items(shelf)["items"]
    assert (item["namespace"], item["value"]["lesson"]) == (shelf, "Count twice.")
    assert lessons(anna.runs.wait(None, "reflexion", input=task)) == ["Count twice."]

    theirs = {"namespace": "user:anna"}
    assert lessons(ann.runs.wait(None, "reflexion", input=task, context=theirs)) == []
    assert ann.store.search_items(["mullover", "user~3a~ann", "lessons"])["items"] == []
    for request in [
        *(partial(ann.store.search_items, shelf[:length]) for length in range(4)),
        partial(ann.store.search_items, ["mullover", "user~3a~ann"]),
        partial(ann.store.get_item, shelf, item["key"]),
        partial(ann.store.put_item, shelf, "planted", item["value"]),
        partial(ann.store.delete_item, shelf, item["key"]),
        ann.store.list_namespaces,
    ]:
        assert_refused(request)

    anna.store.delete_item(shelf, item["key"])
    assert anna.store.search_items(shelf)["items"] == []


@pytest.mark.parametrize(("asked", "made"), [(None, 1), (2, 2), (1000, 3)])
def test_a_count_stays_under_the_operators_ceiling(asked, made, ann, endpoint):
    endpoint.script = [f"1. Guess.\nFinal Answer: {n}" for n in range(10)]  # No early majority.
    ann.runs.wait(None, "cot", input=TASK, context={"samples": asked})
    assert len(endpoint.requests) == made


def test_a_budget_stays_under_the_operators_ceiling(ann, endpoint):
    endpoint.script = [lambda request: call("add", a=len(request.observations), b=1)]
    greedy = {"max_model_calls": 1000, "max_steps": 1000}
    result = ann.runs.wait(None, "react", input=TASK, context=greedy)
    assert (result["status"], len(endpoint.requests)) == ("exhausted", 30)
    assert "max_model_calls (30)" in result["reason"]


def test_an_edited_state_lifts_no_budget(ann, endpoint):
    endpoint.script, thread = [call("pay", amount=5), solver], ann.threads.create()["thread_id"]
    paused = ann.runs.wait(thread, "react", input=TASK)
    command = {
        "resume": {paused["__interrupt__"][0]["id"]: {"decision": "approve"}},
        "update": {"usage": paused["usage"] | {"model_calls": -1000}},
    }
    with pytest.raises(Exception, match="below zero"):
        ann.runs.wait(thread, "react", command=command)
    assert len(endpoint.requests) == 1


def test_a_model_off_the_list_is_refused(ann, endpoint):
    thread = ann.threads.create()["thread_id"]
    with pytest.raises(Exception, match="MULLOVER_MODELS"):
        ann.runs.wait(thread, "cot", input=TASK, config={"configurable": {"model": "openai:other"}})
    assert not endpoint.requests


def test_crons_are_refused(ann):
    assert_refused(partial(ann.crons.create, "cot", schedule="0 0 1 1 *", input=TASK))


@pytest.mark.parametrize("config", ["", "deploy/langraph.json", "langgraph.json"])
def test_aegra_does_not_fall_back_on_the_open_config(config, monkeypatch):
    monkeypatch.setitem(sys.modules, "aegra_api", ModuleType("aegra_api"))
    monkeypatch.setenv("AEGRA_CONFIG", config)
    monkeypatch.chdir(CONFIG.parents[1])
    with pytest.raises(RuntimeError, match="AEGRA_CONFIG"):
        runpy.run_path("graphs/served.py")


@pytest.mark.skipif(not os.environ.get("TEST_CLUSTER"), reason="needs Aegra")
def test_aegra_does_not_start_with_a_wrong_config(endpoint, monkeypatch):
    monkeypatch.chdir(CONFIG.parents[1])
    wrong = CONFIG.with_name("missing.json")
    with tempfile.TemporaryDirectory() as name:
        (folder := Path(name)).chmod(0o711)
        server = cluster(folder, environment(endpoint), [free_port()], wrong)
        with pytest.raises(RuntimeError, match="could serve everyone"), server:
            pass


@pytest.mark.skipif(not os.environ.get("TEST_CLUSTER"), reason="needs Aegra")
def test_aegra_runs_with_its_own_keys_in_configurable(aegra, endpoint):
    with connect(aegra, "ann") as ann:
        thread = ann.threads.create()["thread_id"]

        def start(**configurable):
            params = {"assistant_id": "react", "input": TASK}
            params["config"] = {"configurable": {"thread_id": thread, **configurable}}
            command = {"id": 1, "method": "run.start", "params": params}
            run = ann.http.post(f"/threads/{thread}/commands", json=command)["result"]["run_id"]
            ann.http.get(f"/threads/{thread}/runs/{run}/join")
            return ann.runs.get(thread, run)["status"]

        assert start(max_steps=5) == "success"
        state = ann.threads.get_state(thread)
        assert "42" in state["values"]["answer"]
        assert start(checkpoint_id=state["checkpoint"]["checkpoint_id"]) == "success"
        assert start(max_stepz=5) == "error"
