import json

import pytest

from harness.endpoint import call, calls
from harness.solver import solver
from mullover.cli.saved import open_saved
from tests.cli.command import ADD

GUARDED = ("run", "20 plus 22", "--tool", ADD, "--approve", "add")
TWO_CALLS = calls(("add", {"a": 1, "b": 2}), ("add", {"a": 3, "b": 4}))


def observed(result):
    return [step["text"] for step in result["steps"] if step["kind"] == "observation"]


@pytest.mark.parametrize(
    ("typed", "seen"),
    [
        ("a\n", "42"),
        ("\nwhat\nYES\n", "42"),
        ('e\n{"a":\ne\n[]\nedit\n{"a": 1, "b": 2}\n', "3"),
        ("r\nToo risky\n", "They said: Too risky"),
        ("n\n", "so it was not run."),
    ],
)
def test_answers_on_stdin(cli, typed, seen):
    cli.model(solver)
    result = cli.json(*GUARDED, input=typed)
    assert result["status"] == "done" and observed(result)[0].endswith(seen)


def test_with_no_input_the_run_stays_paused(cli):
    endpoint = cli.model(solver)
    ended = cli(*GUARDED)
    run = cli.last_run()
    assert ended.exit_code == 1 and run["status"] == "paused"
    assert 'call add {"a": 20, "b": 22}' in ended.stderr
    assert f"mullover resume {run['id']}" in ended.stderr
    again = cli.json("resume", run["id"])
    assert again["status"] == "running" and again["__interrupt__"][0]["tool"] == "add"
    assert cli("resume", run["id"], "--decision", "approve").exit_code == 0
    assert cli.json("resume", run["id"])["answer"] == "42" and len(endpoint.requests) == 2
    assert "waits for no decision" in cli.error("resume", run["id"], "--decision", "reject")


def test_each_call_has_its_own_decision(cli):
    cli.model(TWO_CALLS, "Done")
    paused = cli.json(*GUARDED)
    resume, (_, second) = ("resume", paused["run_id"]), paused["__interrupt__"]
    edit = ("--decision", "edit", "--edit", '{"a": 5, "b": 5}')
    assert "for one request" in cli.error(*resume, *edit)
    assert "No request x" in cli.error(*resume, *edit, "--request", "x")
    assert "go together" in cli.error(*resume, "--decision", "edit")
    [left] = cli.json(*resume, *edit, "--request", second["id"])["__interrupt__"]
    assert left["args"] == {"a": 1, "b": 2}
    rejected, edited = observed(cli.json(*resume, "--decision", "reject", "--feedback", "No."))
    assert rejected.endswith("They said: No.") and edited == "10"


def test_an_edit_that_does_not_fit_can_be_answered_again(cli):
    cli.model(solver)
    resume = ("resume", cli.json(*GUARDED)["run_id"])
    assert "do not fit add" in cli.error(*resume, "--decision", "edit", "--edit", '{"a": "x"}')
    assert observed(cli.json(*resume, "--decision", "approve")) == ["42"]


def test_a_flag_approves_nothing_that_was_not_shown(cli):
    cli.model(solver)
    result = cli.json(*GUARDED, "--pattern", "plan", "--review-plan")
    kinds = []
    while result["status"] == "running":
        kinds += [request["kind"] for request in result["__interrupt__"]]
        result = cli.json("resume", result["run_id"], "--decision", "approve")
    assert kinds == ["plan", "tool", "tool"] and result["answer"] == "42"


def test_a_plan_is_edited(cli):
    cli.model(solver)
    plan = {"steps": [{"id": "x", "description": "Add", "tool": "add", "args": {"a": 1, "b": 1}}]}
    args = ("run", "Add", "--tool", ADD, "--pattern", "plan", "--review-plan")
    assert observed(cli.json(*args, input=f"e\n{json.dumps(plan)}\n")) == ["2"]


def test_ask_user_on_stdin_and_by_resume(cli):
    cli.model(call("ask_user", question="Version?"), call("ask_user", question="Sure?"), "Done")
    ended = cli("run", "Release it", "--tool", "ask_user", input="1.10\n")
    assert '"Version?"' in ended.stderr and "--answer VALUE" in ended.stderr
    resume = ("resume", cli.last_run()["id"])
    assert "waits for no decision" in cli.error(*resume, "--decision", "approve")
    assert observed(cli.json(*resume, "--answer", "null")) == ["1.10", "null"]


def test_a_mark_given_to_resume_is_saved_unless_it_names_no_tool(cli):
    cli.model(solver)
    cli(*GUARDED, "--idempotent", "add")
    id_ = cli.last_run()["id"]
    assert "Cannot mark ['ad'] as read-only" in cli("resume", id_, "--read-only", "ad").stderr
    assert cli.json("resume", id_, "--read-only", "add", input="a\n")["status"] == "done"
    with open_saved(None) as saved, saved.claim(id_) as run:
        assert (run.options.read_only, run.options.idempotent) == (["add"], ["add"])
