from pathlib import Path

from harness.endpoint import call
from tests.cli.command import ADD
from tests.tools.test_workspace import tree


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
    Path("judge.py").write_text("def judge(task, answer): return answer == 'Second'")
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
