import csv
import json
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from harness.endpoint import Error, Reply
from harness.solver import solver

TOOLS = """
def add(a: int, b: int) -> int:
    print("noise")
    return a + b
"""


@pytest.fixture
def start(tmp_path, monkeypatch):
    """`start(endpoint, *arguments)` starts `mullover compare` in a folder with tasks and a tool."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MULLOVER_MODEL", "openai:x")
    Path("tasks.csv").write_text(
        "task,answer\n20 plus 1?,21\n20 plus 2?,22\n二十 plus 3?,0\n", "utf-8"
    )
    Path("own.py").write_text(TOOLS)
    started = []

    def start(server, *arguments):
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        command = [sys.executable, "-m", "mullover.cli", "compare", *arguments]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        started.append(subprocess.Popen(command, text=True, **pipes))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.communicate()


def test_json_stands_alone_and_an_error_does_not_fail_the_command(start, serve):
    server = serve(lambda r: Error(401) if "plus 2" in r.text and r.role == "answer" else solver(r))
    arguments = "--pattern direct --pattern b=react,max_steps=4 --tool own:add --json"
    process = start(server, "tasks.csv", *arguments.split(), "--csv=out.csv", "--html=out.html")
    out, err = process.communicate()
    assert process.returncode == 0, err
    patterns = json.loads(out)["patterns"]
    assert [patterns["b"][key] for key in ("total", "correct", "model_calls")] == [3, 2, 6]
    assert patterns["direct"]["errors"] == 1
    assert "6/6" in err
    rows = list(csv.DictReader(Path("out.csv").read_text("utf-8-sig").splitlines()))
    assert (rows[-1]["task"], rows[-1]["grade"]) == ("二十 plus 3?", "wrong")
    assert "2 patterns on 3 tasks" in Path("out.html").read_text("utf-8")


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_comparison_goes_on(start, serve, ending):
    hanging = threading.Event()
    server = serve("21", lambda request: hanging.set() or Reply(delay=3600), solver)
    arguments = ["tasks.csv", "--pattern=direct", "--pattern=[b]=cot", "--limit=2", "--workers=1"]
    process = start(server, *arguments)
    assert hanging.wait(120)
    process.send_signal(ending)
    _, err = process.communicate(timeout=60)
    assert process.returncode == (130 if ending == signal.SIGINT else -ending)
    assert "Traceback" not in err
    out, err = start(server, *arguments).communicate()
    assert "Reusing 1 of 4" in err
    assert len(server.requests) == 5
    assert "\n[b] " in out
    assert "[b] is level with direct on 2 tasks: within noise" in out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("missing.csv", "missing.csv"),
        ("own.py", "line 1"),
        ("tasks.csv --pattern direct --pattern cot,samples=x", "samples"),
        ("tasks.csv --csv tasks.csv", "overwrite the tasks"),
        ("tasks.csv --html nowhere/page.html", "folder that exists"),
    ],
)
def test_a_mistake_is_one_line_before_any_call(start, serve, arguments, message):
    server = serve(solver)
    process = start(server, *arguments.split())
    out, err = process.communicate()
    assert (process.returncode, out, len(err.splitlines()), server.requests) == (1, "", 1, [])
    assert message in err
