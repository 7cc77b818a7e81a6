import json
import os
import runpy
import shutil
import sys
from pathlib import Path

import pytest
from langgraph.prebuilt import ToolRuntime

from harness.endpoint import call
from harness.solver import solver
from mullover import compare
from tests.cli.command import ADD, WAIT, until
from tests.cli.own_patterns import Shop, shop
from tests.cli.test_display import as_terminal

FILE = Path(__file__).with_name("own_patterns.py")
DEBATE = Path(__file__).parents[2] / "examples/debate.py"


def own(name):
    return "--pattern", f"{FILE}:{name}"


def page(cli, run_id):
    return Path(cli("show", run_id).stdout.strip()).read_text("utf-8")


def test_the_debate_as_a_script(cli, monkeypatch, capsys):
    endpoint = cli.model("Because.", "Because.", "Yes")
    monkeypatch.setattr(sys, "argv", ["debate.py", "Tabs?"])
    runpy.run_path(str(DEBATE), run_name="__main__")
    assert capsys.readouterr().out.split() == ["Yes", "done"]
    assert "The case against: Because." in endpoint.requests[2].last


def test_the_debate_from_run_to_follow_up_and_page(cli):
    endpoint = cli.model("Because.")
    options = ("--pattern", f"{DEBATE}:graph", "--set", "rounds=2", "--prompts", "chair=Be fair.")
    assert "Argument (side: against, round: 2): Because." in cli("run", "Tabs?", *options).stdout
    assert len(endpoint.requests) == 5 and "Be fair." in endpoint.requests[4].system
    run_id = cli.last_run()["id"]
    assert cli.last_run()["model"] == "openai:x"
    assert "side: against · round: 2" in page(cli, run_id)
    assert cli.json("run", "Why?", "--follow", run_id)["usage"]["model_calls"] == 5
    limited = cli.json("run", "Why?", "--follow", run_id, "--max-model-calls", "2")
    assert (limited["status"], limited["usage"]["model_calls"]) == ("exhausted", 2)


@pytest.mark.parametrize(
    ("args", "model"),
    [
        (own("built_in"), "mine"),
        ((*own("built_in"), "--model", "openai:other"), "other"),
        (own("choosy"), "mine"),
        ((*own("choosy"), "--model", "openai:other"), "other"),
        ((*own("adder"), "--tool", ADD), "x"),
        (("--pattern", "tests.cli.own_patterns:built_in"), "mine"),
    ],
)
def test_whose_model_runs(cli, args, model):
    endpoint = cli.model(solver)
    if model != "x":
        os.environ["MULLOVER_MODEL"] = "not a spec"
    assert cli.json("run", "20 plus 22?", *args)["answer"] == "42"
    assert {request["model"] for request in endpoint.requests} == {model}


@pytest.mark.parametrize(
    ("args", "answer"),
    [
        ("", "corner 2 []"),
        ("--max-steps 3 --set count=5", "corner 5 []"),
        ('--set shop=12 --set tags=["a"]', "12 2 ['a']"),
    ],
)
def test_own_settings(cli, args, answer):
    assert cli.json("run", "Hi", *own("shop"), *args.split())["answer"] == answer


@pytest.mark.parametrize(
    ("name", "args", "said"),
    [
        ("shop", "--tool calculator", "takes no --tool"),
        ("adder", "--once add", "takes no --once"),
        ("shop", "--set cuont=1", "no key 'cuont'"),
        ("shop", "--set count=0", "count: Input should be greater"),
        ("shop", "--set count", "count=VALUE"),
        ("shop", "--set tags=a", "as JSON"),
        ("shop", "--set token=abc", "secret"),
        ("shop", "--set samples=1 --samples 2", "not both"),
        ("uncompiled", "", "compile()"),
        ("add", "", "Cannot build"),
        ("nothing", "", "nothing named"),
    ],
)
def test_a_mistake_is_one_line_and_saves_nothing(cli, name, args, said):
    assert said in cli.error("run", "Hi", *own(name), *args.split())
    assert cli.json("runs") == []


def test_a_graph_that_never_finishes_ends_the_command(cli):
    ended = cli("run", "Hi", *own("endless"))
    assert ended.exit_code == 1 and "finish" in ended.output


def test_a_pause_is_resumed_from_another_folder_and_outlives_its_file(cli, monkeypatch):
    endpoint, file = cli.model("Sure"), Path(shutil.copy(FILE, "mine.py")).resolve()
    done, paused = (cli.json("run", "Add", "--pattern", "mine.py:guarded")["run_id"] for _ in "ab")
    Path("elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    assert "Waiting for a decision" in page(cli, done) and Path(f"mullover-{done}.html").exists()
    assert cli.json("resume", done, "--decision", "approve")["answer"] == "42"
    assert len(endpoint.requests) == 2
    file.unlink()
    assert len(cli.json("runs")) == 2 and ">42<" in page(cli, done)
    assert "Cannot import 'mine.py'" in cli.error("resume", paused)


def test_a_killed_run_repeats_no_finished_call(cli):
    endpoint = cli.model("Sure")
    process = cli.spawn("run", "Wait", *own("waiter"), "--tool", WAIT, "--read-only", "wait")
    until(Path("waiting").exists, process)
    process.kill()
    process.wait()
    Path("go").touch()
    assert cli.json("resume", cli.last_run()["id"])["answer"] == "gone"
    assert len(endpoint.requests) == 1


def test_a_run_whose_nodes_have_changed_is_not_resumed(cli):
    file = Path(shutil.copy(FILE, "mine.py"))
    run_id = cli.json("run", "Hi", "--pattern", "mine.py:asking")["run_id"]
    file.write_text(file.read_text().replace('"only"', '"renamed"'))
    process = cli.spawn("resume", run_id)
    assert "no longer has the nodes" in process.communicate()[1] and process.returncode == 1


def test_a_nodes_own_interrupt(cli):
    assert cli.json("run", "Hi", *own("asking"), input="a few\n")["answer"] == "'a few'"
    paused = cli.json("run", "Hi", *own("asking"))
    assert [(r["kind"], r["value"]) for r in paused["__interrupt__"]] == [("input", "How many?")]
    assert "no decision" in cli.error("resume", paused["run_id"], "--decision", "approve")
    assert cli.json("resume", paused["run_id"], "--answer", "3")["answer"] == "3"


@pytest.mark.parametrize("terminal", [False, True])
def test_own_steps_are_shown_with_their_data(cli, terminal):
    if terminal:
        as_terminal()
    shown, html = cli("run", "Hi", *own("noting")).stdout, page(cli, cli.last_run()["id"])
    for text in ("My plan", "first", "Roses", "fate: grim", "score: high", "A try", "stars: "):
        assert text in shown and text in html
    assert "<b>five" not in html


def test_compare(cli):
    endpoint = cli.model("42")
    Path("tasks.csv").write_text("task,answer\nSix sevens?,42\n")
    short, long = f"short={DEBATE}:graph", f"long={DEBATE}:graph,rounds=3"
    args = ["compare", "tasks.csv", "--pattern", "direct", "--pattern", short, "--pattern", long]
    found = cli.json(*args, "--set", "rounds=2", "--model", "openai:other", "--revision", "1")
    figures = [(f["correct"], f["model_calls"]) for f in found["patterns"].values()]
    assert figures == [(1, 1), (1, 5), (1, 7)]
    assert {request["model"] for request in endpoint.requests} == {"other"}
    again = (*args, "--set", "rounds=2", "--model", "openai:other")
    assert cli.json(*again, "--revision", "1")["reused"] == 3
    assert [cli.json(*again)["reused"] for _ in "ab"] == [0, 1]
    assert "takes tools" in cli.error(*args, "--tool", "calculator")
    assert "setting 'ronuds'" in cli.error(*args, "--set", "ronuds=2")


@pytest.mark.parametrize(
    ("settings", "answer"),
    [(None, "corner 2 []"), ({"count": 3}, "corner 3 []"), (Shop(shop="mall"), "mall 2 []")],
)
def test_compare_keeps_a_graphs_own_settings(settings, answer):
    patterns = {"graph": shop, "named": f"{FILE}:shop"}
    found = compare(["?"], patterns, settings=settings, progress=False)
    assert [trial.result["answer"] for trial in found.trials] == [answer] * 2


def test_compare_gives_own_settings_to_tools_and_reports_no_secret(serve):
    def whoami(runtime: ToolRuntime[Shop]) -> str:
        """Name the shop."""
        return runtime.context.shop

    endpoint, settings = serve(call("whoami"), "Done"), Shop(shop="mall", token="hunter2")
    found = compare(["?"], ["react"], model=endpoint.model(), tools=[whoami], settings=settings)
    assert endpoint.requests[1].observations == ["mall"]
    assert "hunter2" not in json.dumps(found.to_dict())
