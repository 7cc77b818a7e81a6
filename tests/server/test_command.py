"""`mullover serve`, in a process of its own."""

import re
import signal
from concurrent.futures import ThreadPoolExecutor

import openai
import pytest

from harness.endpoint import Reply
from tests.cli.command import ADD
from tests.cli.conftest import cli  # noqa: F401
from tests.server.clients import ASK, TOKENS, TOOLS, chat, client_of, refusal, until, with_results
from tests.server.test_pauses import shopping


def served(command, *args):
    process = command.spawn("serve", "--port", "0", *args)
    line = process.stderr.readline()
    found = re.search(r"http://127.0.0.1:\d+/v1", line)
    assert found, line
    return process, found[0]


def test_a_run_outlives_a_kill_and_sigterm_ends_the_server_cleanly(cli, monkeypatch):  # noqa: F811
    endpoint = cli.model(shopping, shopping, shopping, Reply({"content": "late"}, delay=60))
    patterns = ("--pattern", "m=react:max_steps=5", "--pattern", "direct", "--tool", ADD)
    process, url = served(cli, *patterns, "--approve", "add")
    token = process.stderr.readline().removeprefix("Token: ").strip()
    with openai.OpenAI(base_url=url, api_key=token) as client:
        assert [model.id for model in client.models.list()] == ["m", "direct"]
        assert refusal(chat, client).code == "approval_required"
    process.send_signal(signal.SIGINT)
    assert process.wait(10) == 0

    monkeypatch.setenv("MULLOVER_TOKENS", f"ann:{TOKENS['ann']}")
    process, url = served(cli, *patterns)
    first = with_results(ASK, chat(client_of(url), tools=TOOLS))
    process.kill()
    process, url = served(cli, *patterns)
    second = with_results(first, chat(client := client_of(url), first))
    assert chat(client, second).choices[0].message.content == "10"

    with ThreadPoolExecutor() as pool:
        stopped = [pool.submit(refusal, chat, client, stream=stream) for stream in (False, True)]
        until(lambda: len(endpoint.requests) == 5)
        process.terminate()
        assert [each.result().code for each in stopped] == ["shutting_down"] * 2
    assert process.wait(10) == 0 and "Traceback" not in process.stderr.read()


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        (("--pattern", "cot", "--pattern", "cot"), "Two patterns"),
        (("--pattern", "cot", "--tool", ADD), "takes no --tool"),
        (("--tool", ADD, "--approve", "ad"), "names ['ad']"),
        (("--namespace", "all"), "lessons of its own"),
        (("--database", "mysql://x"), "postgresql://"),
    ],
)
def test_a_wrong_option_stops_the_start(args, cause, cli):  # noqa: F811
    cli.model("42")
    assert cause in cli.error("serve", *args)
