from pathlib import Path

import pytest

from harness.endpoint import call
from mullover import compare
from mullover.tools import workspace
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
