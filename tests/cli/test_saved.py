import gzip
import os
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from harness.endpoint import Error
from harness.solver import solver
from mullover.cli.saved import open_saved, thread
from tests.cli.command import ADD
from tests.postgres import postgres_url as postgres_url

# An SQL dump. Never write it anew: another format gets another file.
FORMAT_1 = Path(__file__).with_name("format_1.sql.gz")


@pytest.fixture
def file(cli):
    """The SQLite file, as format 1 wrote it: a finished run, one paused mid-plan, and a lesson."""
    file = Path(os.environ["MULLOVER_HOME"], "mullover.sqlite")
    file.parent.mkdir()
    with closing(sqlite3.connect(file)) as connection:
        connection.executescript(gzip.decompress(FORMAT_1.read_bytes()).decode())
    return file


def test_format_1_is_read_with_no_model_and_resumed(cli, file):
    paused, finished = cli.json("runs")
    assert (paused["status"], finished["status"]) == ("paused", "done")
    result = cli.json("resume", finished["id"])
    assert result["answer"] == "42" and "lesson" in [step["kind"] for step in result["steps"]]
    assert cli.json("lessons")[0]["lesson"] == "Add more carefully."

    cli.model(solver)
    result = cli.json("resume", paused["id"], "--decision", "approve")
    assert result["status"] == "done" and result["plan"]["steps"][0]["result"] == "42"
    assert result["usage"]["tool_calls"] == {"calculator": 1, "now": 1}


def test_deleting_a_run_removes_its_checkpoints_alone(cli, file):
    gone, kept = (run["id"] for run in cli.json("runs"))
    assert cli("runs", "--delete", gone).exit_code == 0
    assert [line.split()[0] for line in cli("runs").stdout.splitlines()] == ["ID", kept]
    assert "no saved run" in cli.error("resume", gone)
    with open_saved() as saved:
        assert not list(saved.checkpointer.list(thread(gone)))
        assert saved.result(kept)["answer"] == "42"


@pytest.mark.parametrize("damage", [lambda data: b"notes" * 999, lambda data: data[:9000]])
def test_a_damaged_file_is_left_alone(cli, file, damage):
    cli.model("unused")
    file.write_bytes(damaged := damage(file.read_bytes()))
    for command in (["run", "Hi"], ["runs"], ["lessons"]):
        said = cli.error(*command)
        assert "damaged" in said and str(file) in said
    assert file.read_bytes() == damaged


def test_a_damaged_run_does_not_take_the_others_with_it(cli, file):
    broken, sound = (run["id"] for run in cli.json("runs"))
    with closing(sqlite3.connect(file)) as connection, connection:
        connection.execute(
            "UPDATE checkpoints SET checkpoint = x'c1' WHERE thread_id = ?", [broken]
        )
    assert "is damaged" in cli.error("resume", broken)
    assert cli("resume", sound).exit_code == cli("runs", "--delete", broken).exit_code == 0


def test_newer_data_is_refused_and_left_alone(cli, file):
    with closing(sqlite3.connect(file)) as connection:
        connection.executescript("UPDATE mullover_format SET version = 2")
    before = file.read_bytes()
    assert "newer mullover" in cli.error("runs")
    assert file.read_bytes() == before


def test_a_home_that_is_a_file(cli):
    Path(os.environ["MULLOVER_HOME"]).touch()
    assert "MULLOVER_HOME" in cli.error("runs")


def test_a_full_disk_is_one_line_and_the_run_goes_on_later(cli):
    cli.model("long " * 200_000, "Short")
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (600_000, 600_000))"
    process = cli.spawn("run", "Hi", python=("-Bc", f"{limit}; import mullover.cli.__main__"))
    _, said = process.communicate()[1].splitlines()
    assert process.returncode == 1 and "disk is not full" in said
    assert cli.json("resume", said.split()[-1])["status"] == "done"


def test_postgres_saves_resumes_and_locks(cli, postgres_url):
    cli.model(Error(401), solver)
    database = ("--database", postgres_url)
    said = cli.error("run", "20 plus 22", "--pattern", "plan", "--tool", ADD, *database)
    assert said.endswith("--database URL")
    os.environ["MULLOVER_DATABASE"] = postgres_url
    run_id = cli.last_run()["id"]
    with open_saved() as saved, saved.claim(run_id):
        assert "in use" in cli.error("resume", run_id)
    assert cli.json("resume", run_id)["answer"] == "42"
    assert cli.json("lessons", "--namespace", run_id) == []
    cli("runs", "--delete", run_id)
    assert run_id not in cli("runs").stdout
    assert not Path(os.environ["MULLOVER_HOME"]).exists()


@pytest.mark.parametrize(
    "password", ["hunter2", "a@hunter2", "hunter2/x", "hunter2%zz", "hunter2 x"]
)
def test_the_password_is_not_printed(cli, postgres_url, password):
    server = postgres_url.rpartition("@")[2]
    assert "hunter2" not in cli.error("runs", "--database", f"postgresql://no:{password}@{server}")
