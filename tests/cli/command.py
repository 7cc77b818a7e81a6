"""The real command, against a scripted endpoint, in this process or in one of its own."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

from typer.testing import CliRunner

from mullover.cli.main import app

OWN = Path(__file__).with_name("own.py")
ADD, WAIT, JUDGE = (f"{OWN}:{name}" for name in ("add", "wait", "judge"))


class Command:
    def __init__(self, serve, stack):
        self._serve, self._stack = serve, stack

    def model(self, *script):
        endpoint = self._serve(*script)
        os.environ["OPENAI_BASE_URL"] = endpoint.url
        return endpoint

    def __call__(self, *args, input=None):
        return CliRunner().invoke(app, args, input=input, catch_exceptions=False)

    def json(self, *args, input=None):
        return json.loads(self(*args, "--json", input=input).stdout)

    def error(self, *args):
        """The one line that a command fails with."""
        ended = self(*args)
        lines = [line for line in ended.stderr.splitlines() if not line.startswith("Run ")]
        assert ended.exit_code == 1 and len(lines) == 1, ended.output
        assert lines[0].startswith("Error: ")
        return lines[0]

    def last_run(self):
        return self.json("runs")[0]

    def spawn(self, *args, python=("-m", "mullover.cli")):
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        process = subprocess.Popen([sys.executable, *python, *args], text=True, **pipes)
        self._stack.enter_context(process)
        self._stack.callback(process.kill)
        return process


def until(condition, process):
    while not condition():
        assert process.poll() is None, process.communicate()
        time.sleep(0.02)
