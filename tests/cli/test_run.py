import json
import os
from pathlib import Path

import pytest

from harness.endpoint import Error, call
from harness.solver import solver
from mullover import Settings
from mullover.cli.options import flag
from mullover.cli.saved import open_saved
from mullover.graphs.builders import Builder
from mullover.graphs.catalog import BUILDERS
from mullover.tools.catalog import READY
from tests.cli.command import ADD, JUDGE

EVERY_HELP = """
import sys
from mullover.cli.main import app
for command in [[], *([c.name or c.callback.__name__] for c in app.registered_commands)]:
    app([*command, "--help"], standalone_mode=False)
sys.exit([name for name in sys.modules if name.startswith(("langgraph", "langchain"))] or 0)
"""


def test_help_has_every_setting_and_imports_no_langgraph(cli):
    process = cli.spawn(python=("-c", EVERY_HELP))
    out, err = process.communicate()
    assert process.returncode == 0, err
    assert all(f"{flag(name)} " in out for name in Settings.model_fields)


def test_steps_then_answer_status_and_usage(cli):
    cli.model(call("calculator", expression="17*24+35"), "443 pens")
    ended = cli("run", "How many pens?", "--tool", "calculator")
    assert ended.exit_code == 0
    assert ended.stdout.startswith(
        'Action: calculator(expression="17*24+35")\nObservation: 443\n\nAnswer: 443 pens\n'
        "Status: done\nChecked: no\nUsage: 2 model calls; 22 tokens in, 14 out; calculator x1; "
    )


@pytest.mark.parametrize("pattern", BUILDERS)
def test_json_is_the_saved_result_alone_on_stdout(cli, pattern):
    endpoint = cli.model(solver)
    tools = ["--tool", ADD] if Builder(pattern).takes("tools") else []
    result = cli.json("run", "20 plus 22", "--pattern", pattern, *tools)
    assert (result["status"], result["answer"], result["pattern"]) == ("done", "42", pattern)
    assert result["messages"][-1] == {"role": "assistant", "content": "42"}
    assert result["usage"]["model_calls"] == len(endpoint.requests)
    with open_saved() as saved:
        assert saved.result(result["run_id"]) == result


def test_options_reach_the_model_and_there_are_no_tools_unasked(cli):
    endpoint = cli.model("Hello")
    texts = ["--instructions", "Be brief.", "--prompts", "reason=a=b"]
    cli("run", "Hi", "--model", "openai:other", *texts)
    [request] = endpoint.requests
    assert request["model"] == "other" and not request.get("tools")
    assert request.system.startswith("a=b") and request.system.endswith("Be brief.")


def test_protocol_and_problem(cli):
    cli.model("Thought: Easy.\nFinal Answer: 4")
    assert "Thought: Easy.\n\nAnswer: 4" in cli("run", "2+2", "--protocol", "text").stdout
    cli.model({"thoughts": ["4 * 6 = 24", "24 * 1 = 24"], "score": 9})
    result = cli.json("run", "4 6 1 1", "--pattern", "tree", "--problem", "game24")
    assert result["status"] == "done" and len(result["answer"].splitlines()) == 3


def test_a_problem_that_needs_no_model_loads_none(cli):
    task, options = "From 2025 to 1805 by jumps of -100 and -30", ("--model", "local:absent.gguf")
    result = cli.json("run", task, "--pattern", "tree", "--problem", "time-travel", *options)
    assert result["status"] == "done"


def test_a_refused_task_is_not_offered_for_resuming_and_can_be_replaced(cli):
    cli.model({"thoughts": ["4 * 6 = 24", "24 * 1 = 24"], "score": 9})
    assert "resume" not in cli.error("run", "4 6", "--pattern", "tree", "--problem", "game24")
    assert cli("run", "4 6 1 1", "--follow", cli.last_run()["id"]).exit_code == 0


def test_a_run_that_is_not_done_exits_1(cli):
    cli.model(solver)
    ended = cli("run", "Hi", "--max-model-calls", "0")
    assert ended.exit_code == 1 and "Status: exhausted (max_model_calls" in ended.stdout


@pytest.mark.parametrize(
    ("args", "said"),
    [
        ("--pattern nope", "no pattern 'nope'"),
        ("--pattern cot --tool calculator", "cot takes no --tool"),
        ("--pattern tree --mcp servers.json", "tree takes no --mcp"),
        ("--judge a:b", "react takes no --judge"),
        ("--problem game24", "react takes no --problem"),
        ("--review-plan", "react takes no --review-plan"),
        ("--refine", "react takes no --refine"),
        ("--tool nope", "Unknown tool"),
        ("--tool calculator --approve calc", "names ['calc']"),
        ("--mcp missing.json", "cannot be read"),
        ("--pattern plan --judge math:pi", "not a function"),
        ("--protocol nope", "protocol"),
        ("--max-steps 0", "--max-steps: Input should be greater"),
        ("--prompts reasn=x", "did you mean 'reason'"),
        ("--prompts x", "ROLE=TEXT"),
        ("--model nope", "PROVIDER:NAME"),
        ("--prompts nobody=x", "there is no role 'nobody'"),
        ("--follow ../x", "no saved run"),
    ],
)
def test_a_mistake_is_one_line_and_saves_nothing(cli, args, said):
    endpoint = cli.model("unused")
    assert said in cli.error("run", "Hi", *args.split())
    assert not endpoint.requests and cli.json("runs") == []


def test_a_judge_that_raises_is_a_bug_with_a_traceback(cli):
    cli.model(solver)
    with pytest.raises(TypeError) as raised:
        cli("run", "Hi", "--pattern", "reflexion", "--judge", "math:sqrt")
    assert "mullover resume" in raised.value.__notes__[-1]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_env_file_yields_to_the_real_environment(cli, serve, encoding):
    endpoint = serve("Hello")
    text = f"OPENAI_BASE_URL={endpoint.url}\r\n# 注释\r\nMULLOVER_MODEL=openai:file\r\n"
    Path(".env").write_bytes(text.encode(encoding))
    assert cli("run", "Hi").exit_code == 0
    assert endpoint.requests[0]["model"] == "x"


def test_a_follow_up_sees_the_thread_and_keeps_the_options(cli):
    endpoint = cli.model(solver)
    run_id = cli.json("run", "20 plus 22", "--tool", ADD, "--instructions", "Be brief.")["run_id"]
    result = cli.json("run", "And plus 5?", "--follow", run_id, "--tool", "now")
    assert (result["answer"], result["task"]) == ("25", "And plus 5?")
    assert result["usage"]["model_calls"] == 2
    last = endpoint.requests[-1]
    assert "20 plus 22" in last.text and "Be brief." in last.system and len(last["tools"]) == 2
    assert "keeps its run's pattern" in cli.error(
        "run", "x", "--follow", run_id, "--pattern", "cot"
    )


def test_a_follow_up_waits_for_the_run_to_end(cli):
    cli.model(Error(401))
    cli("run", "Hi")
    assert "has not ended" in cli.error("run", "More", "--follow", cli.last_run()["id"])


def test_lessons_are_kept_by_namespace_exported_and_forgotten(cli):
    cli.model(solver)
    reflexion = ["--pattern", "reflexion", "--judge", JUDGE, "--max-attempts", "1"]
    for namespace in ("default", "ada"):
        cli("run", "20 plus 1", *reflexion, "--namespace", namespace)
    assert "Lesson (recalled): Add more carefully." in cli("run", "20 plus 1", *reflexion).stdout
    assert "    Add more carefully." in cli("lessons").stdout
    [lesson] = cli.json("lessons")
    assert "no lesson" in cli.error("lessons", "--forget", "nope")
    cli("lessons", "--forget", lesson["id"])
    assert cli.json("lessons") == [] and len(cli.json("lessons", "--namespace", "ada")) == 1
    cli("lessons", "--namespace", "ada", "--forget-all")
    assert cli.json("lessons", "--namespace", "ada") == []


def test_tools_are_listed(cli):
    assert [line.split()[0] for line in cli("tools").stdout.splitlines()][:-1] == list(READY)


def test_two_commands_at_once_on_a_new_home(cli):
    cli.model(solver)
    os.environ["PYTHONIOENCODING"] = "ascii"
    args = ["--pattern", "plan", "--tool", ADD, "--json"]
    processes = [cli.spawn("run", f"加 plus {n}", *args) for n in (1, 2)]
    assert [json.loads(p.communicate()[0])["answer"] for p in processes] == ["21", "22"]
    assert [run["status"] for run in cli.json("runs")] == ["done", "done"]


def test_prices_and_max_cost(cli):
    endpoint = cli.model("443 pens")
    assert "cost unknown" in cli("run", "How many?").stdout
    name = endpoint.requests[0]["model"]
    for prices in (f"{name}=1000,2000", json.dumps({name: {"input": 1000, "output": 2000}})):
        assert "; $0.025" in cli("run", "How many?", "--prices", prices).stdout
    for given in (("--prices", f"{name}=1"), ("--prices", f"{name}=-1,1"), ("--max-cost", "1")):
        ended = cli("run", "How many?", *given)
        assert ended.exit_code and "prices" in ended.stderr
