import json
import os
import signal
import sys
from pathlib import Path

import psutil
import pytest

from harness.endpoint import Error, Reply, call, calls
from harness.solver import solver
from mullover.cli.saved import open_saved
from mullover.cli.saved_run import SavedRun
from tests.cli.command import ADD, OWN, WAIT, until


def saved_bytes():
    return b"".join(f.read_bytes() for f in Path(os.environ["MULLOVER_HOME"]).glob("*.sqlite*"))


def test_after_an_outage_from_another_folder(cli, serve, tmp_path):
    endpoint = serve(call("add", a=20, b=22), Error(401, "bad\nkey"), "42")
    Path("mine.py").write_text(OWN.read_text())
    Path(".env").write_text(f"OPENAI_BASE_URL={endpoint.url}\nOPENAI_API_KEY=sk-secret")
    said = cli.error("run", "Add", "--tool", "mine.py:add", "--instructions", "Be brief.")
    run = cli.last_run()
    assert run["status"] == "stopped" and said.endswith(f"mullover resume {run['id']}")

    (tmp_path / "elsewhere").mkdir()
    os.chdir("elsewhere")
    Path(".env").write_text(f"OPENAI_BASE_URL={serve('wrong').url}")
    os.environ["MULLOVER_MODEL"] = "openai:another"
    result = cli.json("resume", run["id"])
    assert result["answer"] == "42" and result["usage"]["tool_calls"] == {"add": 1}
    last = endpoint.requests[-1]
    assert last["model"] == "x" and "Be brief." in last.system and last["tools"]
    assert b"sk-secret" not in saved_bytes()


def test_a_run_does_not_move_to_the_providers_own_server(cli, serve):
    os.environ["VLLM_BASE_URL"] = serve(Error(401)).url
    cli("run", "Hi", "--model", "vllm:x")
    with open_saved() as saved:
        [record] = saved.all()
    del os.environ["VLLM_BASE_URL"]
    with pytest.raises(ValueError, match="VLLM_BASE_URL"):
        record.graph()


def test_killed_before_the_first_checkpoint_of_a_task_or_a_follow_up(cli):
    cli.model(solver)
    record = SavedRun(task="plus 1", pattern="react", model="openai:x", folder=".")
    for task, answer in [("plus 1", "21"), ("plus 2", "22")]:
        with open_saved() as saved:
            record.task, record.after = task, saved.last_checkpoint(record.id)
            saved.put(record)
            so_far = saved.result(record.id)
        assert (so_far["status"], so_far["answer"]) == ("running", "")
        assert cli.json("resume", record.id)["answer"] == answer


def test_a_live_run_is_not_resumed_but_a_killed_one_is(cli):
    endpoint = cli.model(call("add", a=20, b=22), call("wait"), "42")
    process = cli.spawn("run", "Add", "--tool", ADD, "--tool", WAIT, "--read-only", "wait")
    until(Path("waiting").exists, process)
    run = cli.last_run()
    assert run["status"] == "running" and "in use" in cli.error("resume", run["id"])
    process.kill()
    process.wait()
    Path("go").touch()
    result = cli.json("resume", run["id"])
    assert result["usage"]["tool_calls"] == {"add": 1, "wait": 1}
    assert result["usage"]["model_calls"] == len(endpoint.requests) == 3


def test_sigterm_while_the_model_hangs(cli):
    endpoint = cli.model(Reply(delay=600), "Hello")
    process = cli.spawn("run", "Hi")
    until(lambda: endpoint.requests, process)
    process.terminate()
    last = process.communicate()[1].splitlines()[-1]
    assert process.returncode == 130 and last.startswith("Stopped. To go on: mullover resume ")
    assert cli.json("resume", last.split()[-1])["answer"] == "Hello"


def test_ctrl_c_while_tools_hang_leaves_no_server_and_saves_no_key(cli):
    endpoint = cli.model(calls(("hang", {}), ("wait", {})), "Done")
    server = {"command": sys.executable, "args": [str(OWN.with_name("stuck_server.py"))]}
    servers = {"mcpServers": {"stuck": server | {"env": {"KEY": "mcp-secret"}}}}
    Path("servers.json").write_text(json.dumps(servers))
    # A test runner in the background passes on an ignored SIGINT.
    restore = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)"
    python = ("-c", f"{restore}; import mullover.cli.__main__")
    tools = "--mcp", "servers.json", "--tool", WAIT, "--idempotent", "hang", "--read-only", "wait"
    process = cli.spawn("run", "Hang", *tools, python=python)
    until(lambda: any(Path().glob("server-*")) and Path("waiting").exists(), process)
    process.send_signal(signal.SIGINT)
    assert "Traceback" not in process.communicate()[1] and process.returncode == 130
    assert not psutil.pid_exists(int(next(Path().glob("server-*")).name.split("-")[1]))
    Path("go").touch()
    assert "Answer: Done" in cli.spawn("resume", cli.last_run()["id"]).communicate()[0]
    assert endpoint.requests[-1].observations == ["unstuck", "gone"]
    assert b"mcp-secret" not in saved_bytes()


@pytest.mark.parametrize(
    ("flags", "typed"), [(["--decision", "respond", "--message", "went"], None), ([], "s\nwent\n")]
)
def test_a_person_gives_the_result_of_a_killed_write(flags, typed, cli):
    endpoint = cli.model(call("wait"), "Done")
    process = cli.spawn("run", "Wait", "--tool", WAIT)
    until(Path("waiting").exists, process)
    process.kill()
    process.wait()
    asked = cli("resume", id_ := cli.last_run()["id"]).stderr
    assert "outcome is unknown" in asked and "--decision respond --message" in asked
    assert cli("resume", id_, *flags, input=typed).exit_code == 0
    assert endpoint.requests[-1].observations == ["went"]
