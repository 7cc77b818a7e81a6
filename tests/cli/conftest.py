import os
from contextlib import ExitStack
from unittest import mock

import pytest

from tests.cli.command import Command


@pytest.fixture
def cli(own_environment, serve, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("mullover.cli.environment._from_file", set())
    # As a whole, since the command adds to the environment from `.env`.
    with mock.patch.dict(os.environ, MULLOVER_MODEL="openai:x"), ExitStack() as stack:
        for name in ("FORCE_COLOR", "TTY_COMPATIBLE", "TTY_INTERACTIVE"):
            os.environ.pop(name, None)
        yield Command(serve, stack)
