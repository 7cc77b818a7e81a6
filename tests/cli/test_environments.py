import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from harness.endpoint import call
from mullover import compare, react
from mullover.tools import sqlite, workspace
from tests.cli.command import ADD
from tests.tools.test_sqlite import outside, state
from tests.tools.test_workspace import tree

JUDGE = "def judge(task, answer): return answer == 'Second'"
DYING = """
import itertools, os
from mullover.cli.main import main
from mullover.tools.environments import undo_log

real, calls = undo_log._conclude, itertools.count(1)
undo_log._conclude = lambda *a, **k: os._exit(9) if next(calls) == {count} else real(*a, **k)
main()
"""


def test_piped_text_joins_the_task(cli):
    endpoint = cli.model("Fine", "Fine", "Fine")
    cli("run", "Review this", input="+ 你好\n")
    cli("run", "Review this", "--no-stdin", input="+ 你好\n")
    cli("run", input="Hello\n")
    tasks = [request.last for request in endpoint.requests]
    assert tasks == ["Review this\n\n+ 你好", "Review this", "Hello"]


def test_piped_text_approves_nothing(cli):
    cli.model(call("add", a=1, b=2))
    result = cli.json("run", "Go", "--tool", ADD, "--approve", "add", "--stdin", input="y\n")
    assert result["__interrupt__"]


def test_a_csv_file(cli):
    Path("sales.csv").write_text("n\n20\n22\n")
    cli.model(call("query", sql="SELECT sum(n) AS s FROM sales"), lambda request: request.last)
    assert "42" in cli.json("run", "Sum?", "--sqlite", "sales.csv")["answer"]
    assert "read-only" in cli.error("run", "Sum?", "--sqlite", "sales.csv", "--write")
    assert "needs a workspace" in cli.error("run", "Sum?", "--write")


def test_a_resumed_run_undoes_its_own_writes_alone(cli):
    (folder := Path("folder")).mkdir()
    Path("judge.py").write_text(JUDGE)
    a, b, c = (call("write_file", path=name, text="1") for name in "abc")
    options = [
        "--pattern",
        "reflexion",
        "--judge",
        "judge.py:judge",
        "--workspace",
        "folder",
        "--write",
    ]
    cli.model(a, call("list_files"), c, "Second", "First", "Use b", b, "Second")
    assert cli.json("run", "Go", *options, "--approve", "list_files")["__interrupt__"]
    paused = cli.last_run()["id"]
    assert cli.json("run", "Another", *options)["status"] == "done"
    assert cli.json("resume", paused, "--decision", "approve")["status"] == "done"
    assert sorted(tree(folder)) == ["b", "c"]


@pytest.mark.parametrize("count", [1, 2, 3])
def test_a_kill_around_a_write_or_a_restore(cli, count):
    """After the database has changed, and before the log says so."""
    outside("shop.db", "CREATE TABLE t (n)")
    Path("judge.py").write_text(JUDGE)
    Path("dying.py").write_text(DYING.format(count=count))
    one, two = (call("query", sql=f"INSERT INTO t VALUES ({n})") for n in (1, 2))
    cli.model(one, "First", "Use 2", two, "Second")
    options = ("--pattern", "reflexion", "--judge", "judge.py:judge", "--sqlite", "shop.db")
    assert cli.spawn("run", "Go", *options, "--write", python=["dying.py"]).wait() == 9
    assert cli.json("resume", cli.last_run()["id"])["status"] == "done"
    assert state("shop.db")[1] == [["(2,)"]]


def test_a_judge_sees_the_changed_files(serve, tmp_path):
    model = serve(call("write_file", path="a", text="1"), "Done").model()
    (tasks := tmp_path / "tasks.csv").write_text("task\nGo\n")
    (folder := tmp_path / "folder").mkdir()
    seen = []

    def judge(task, answer, state):
        seen.append(state["files"])
        return True

    def setup(row):
        return workspace(folder, write=True)

    compare(tasks, ["react"], model=model, setup=setup, judge=judge)
    assert seen == [{"a": "1"}]


def test_compared_runs_start_alike_and_leave_the_data_as_it_was(cli):
    outside("shop.db", "CREATE TABLE t (n)")
    Path("tasks.csv").write_text("task,answer\nAdd one,1\nAdd another,1\n")
    sql = "INSERT INTO t VALUES (7) RETURNING rowid"

    def actor(request):
        if request["messages"][-1]["role"] != "tool":
            return call("query", sql=sql)
        return "".join(filter(str.isdigit, request.last))

    cli.model(actor)
    patterns = ("--pattern", "react", "--pattern", "vote(react),samples=2")
    found = cli.json("compare", "tasks.csv", *patterns, "--sqlite", "shop.db", "--write")
    assert [figures["correct"] for figures in found["patterns"].values()] == [2, 2]
    assert state("shop.db")[1] == [[]]


@pytest.mark.parametrize("compiled", [False, True])
def test_a_shared_folder_is_graded_before_it_is_restored(serve, tmp_path, compiled):
    (folder := tmp_path / "folder").mkdir()
    (file := folder / "a").write_text("1")
    edit = call("edit_file", path="a", old_text="1", new_text="12")
    model = serve(lambda request: "Done" if request.observations else edit).model()
    tools = [workspace(folder, write=True)]
    given = {"patterns": ["react"], "tools": tools, "model": model}
    given = {"patterns": {"own": react(model, tools)}} if compiled else given
    for _ in range(2):
        found = compare(
            ["Go", "Again"], judge=lambda *_: file.read_text() == "12", revision="1", **given
        )
        assert [trial.grade for trial in found.trials] == ["correct"] * 2
        assert file.read_text() == "1"


@pytest.mark.parametrize("kind", ["folder", "DELETE", "WAL"])
def test_a_saved_result_is_not_reused_once_its_data_has_changed(serve, tmp_path, kind):
    (folder := tmp_path / "folder").mkdir()
    with closing(sqlite3.connect(file := folder / "shop.db", isolation_level=None)) as db:
        db.execute(f"PRAGMA journal_mode = {'WAL' if kind == 'WAL' else 'DELETE'}")
        db.execute("CREATE TABLE t (n)")
        tools = [workspace(folder) if kind == "folder" else sqlite(file)]
        options = {"model": serve("1").model(), "tools": tools}
        reused = [compare([("Go", 1)], ["react"], **options).reused for _ in range(2)]
        db.execute("INSERT INTO t VALUES (1)")
        assert [*reused, compare([("Go", 1)], ["react"], **options).reused] == [0, 1, 0]
