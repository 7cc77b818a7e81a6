"""`mullover chat`, from a pipe and in a terminal."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pexpect
import psutil
import pytest

from harness.endpoint import Error, Reply, call
from harness.solver import solver
from mullover.graphs.catalog import BUILDERS
from tests.cli.command import ADD, WAIT
from tests.postgres import postgres_url as postgres_url
from tests.tools.test_marks import SERVER


def chat(cli, *options, lines):
    return cli("chat", *options, input="\n".join(lines) + "\n")


def test_a_pipe_gets_the_answers_alone_and_a_thread_is_taken_up_again(cli):
    endpoint = cli.model(call("add", a=1, b=2), "三\x1b[2J", "Still three", "Yes")
    first = chat(cli, "--tool", ADD, "--thread", "t1", lines=["\ufeff一加二\r", "", "Again?"])
    assert (first.exit_code, first.stdout) == (0, "三\\x1b[2J\nStill three\n")
    assert "Observation: 3" in first.stderr and "mullover chat --thread t1" in first.stderr
    later = chat(cli, "--thread", "t1", lines=[" /cost is what?", "/cost", "/page p.html"])
    asked = [m["content"] for m in endpoint.requests[-1]["messages"] if m["role"] == "user"]
    assert asked == ["一加二", "Again?", "/cost is what?"]
    answer, cost, page = later.stdout.splitlines()
    assert answer == "Yes" and "4 model calls" in cost and "add x1" in cost
    assert "Yes" in Path(page).read_text(encoding="utf-8")


def test_an_mcp_session_lasts_over_messages_and_a_switch_of_pattern(cli):
    shop = {"command": sys.executable, "args": [SERVER, "log"]}
    Path("mcp.json").write_text(json.dumps({"mcpServers": {"shop": shop}}))
    turns = [call("put", item="tea"), "Added", "Hello", call("checkout"), call("pid")]
    cli.model(*turns, lambda request: request.observations[-1])
    lines = ["Add tea", "/pattern direct", "Hi", "/pattern react", "Buy"]
    command = [sys.executable, "-m", "mullover.cli", "chat", "--mcp", "mcp.json"]
    ended = subprocess.run(command, input="\n".join(lines), capture_output=True, text=True)
    assert "bought ['tea']" in ended.stderr and "direct runs without" in ended.stderr
    assert not psutil.pid_exists(int(ended.stdout.split()[-1]))


def test_every_pattern_can_follow_another_on_one_thread(cli):
    endpoint = cli.model(solver)
    names = [name for name in BUILDERS if name != "program"]
    lines = [line for name in names for line in (f"/pattern {name}", "What is 20 plus 22?")]
    ended = chat(cli, "--json", "--tool", ADD, lines=lines)
    results = [json.loads(line) for line in ended.stdout.splitlines()]
    assert [(r["pattern"], r["answer"]) for r in results] == [(name, "42") for name in names]
    assert endpoint.requests[-1].text.count("What is 20 plus 22?") >= len(names)


@pytest.mark.parametrize(
    ("lines", "ran", "answers"),
    [
        (["approve"], True, "Over\n"),
        (["no", "Too much"], False, "Over\n"),
        (["Forget it"], False, "Over\n"),
        ([], False, ""),
    ],
)
def test_an_approval_is_asked_in_place_and_another_line_is_a_message(cli, lines, ran, answers):
    endpoint = cli.model(call("add", a=1, b=2), "Over")
    ended = chat(cli, "--tool", ADD, "--approve", "add", lines=["Add", *lines])
    assert ("adding" in ended.stderr, ended.stdout) == (ran, answers)
    assert ran or not lines or lines[-1] in endpoint.requests[-1].text


def test_a_question_left_open_is_asked_again_later(cli):
    cli.model(call("ask_user", question="Where?"), lambda request: request.observations[-1])
    assert chat(cli, "--tool", "ask_user", "--thread", "q", lines=["Go"]).exit_code == 1
    assert chat(cli, "--thread", "q", lines=["/resume", "北京"]).stdout == "北京\n"


def test_a_line_in_another_encoding_is_refused(cli):
    endpoint = cli.model(call("ask_user", question="Where?"))
    command = [sys.executable, "-m", "mullover.cli", "chat", "--tool", "ask_user"]
    lines = "天气\n".encode() + "北京\n上海\n".encode("gbk")
    env = os.environ | {"PYTHONIOENCODING": "utf-8:surrogateescape"}
    ended = subprocess.run(command, input=lines, capture_output=True, env=env)
    assert (ended.returncode, ended.stderr.count(b"Pipe it as UTF-8")) == (1, 2), ended.stderr
    assert b"Traceback" not in ended.stderr
    assert [request.last for request in endpoint.requests] == ["天气"]


def test_a_fault_is_told_and_the_chat_goes_on(cli):
    cli.model(Error(401, "no such key"), "Fine")
    ended = chat(cli, lines=["/page", "/pattern nope", "/costs", "One", "Two", "/quit", "Three"])
    assert (ended.exit_code, ended.stdout) == (1, "Fine\n")
    for cause in ("no message yet", "no pattern 'nope'", "/costs is no command", "no such key"):
        assert cause in ended.stderr
    assert "--thread takes" in cli.error("chat", "--thread", "../x")


def test_in_a_terminal_a_paste_is_one_message_and_ctrl_c_stops_only_the_turn(cli):
    slow = Reply({"content": "Never"}, delay=60)
    endpoint = cli.model(call("wait"), slow, "Here I am", "Once more")
    command, env = ["-m", "mullover.cli", "chat", "--tool", WAIT], os.environ | {"TERM": "xterm"}
    with pexpect.spawn(sys.executable, command, env=env, encoding="utf-8", timeout=90) as screen:

        def enter(keys):
            screen.expect_exact("\x1b[?2004h")  # The prompt is ready for a paste.
            screen.send(f"{keys}\r")

        def interrupt_when(condition):
            while not condition():
                screen.expect([pexpect.TIMEOUT], timeout=0.05)
            screen.sendintr()
            screen.expect("Stopped")

        enter("\x1b[200~one\rtwo\x1b[201~")
        interrupt_when(Path("waiting").exists)
        enter("Slow")
        interrupt_when(lambda: len(endpoint.requests) == 2)
        enter("There?")
        screen.expect("Here I am")
        enter("\x1b[A")  # The last line again.
        screen.expect("Once more")
        screen.expect_exact("\x1b[?2004h")
        screen.kill(signal.SIGTERM)
        screen.expect(pexpect.EOF)
    assert screen.exitstatus == 130 and endpoint.requests[0].last == "one\ntwo"
    assert "one\ntwo" in endpoint.requests[2].text and endpoint.requests[2]["stream"]
    assert endpoint.requests[3].text.count("There?") == 2


def test_a_thread_in_postgresql_pauses_and_is_taken_up_again(cli, postgres_url):
    endpoint, place = cli.model(call("add", a=1, b=2), "One", "Two"), ("--database", postgres_url)
    first = chat(cli, *place, "--thread", "p", "--tool", ADD, "--approve", "add", lines=["A", "y"])
    later = chat(cli, *place, "--thread", "p", lines=["B"])
    assert (first.stdout, later.stdout) == ("One\n", "Two\n")
    assert "One" in endpoint.requests[-1].text
