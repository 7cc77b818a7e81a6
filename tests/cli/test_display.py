import os
import re

import pytest

from harness.endpoint import calls
from harness.solver import solver
from mullover.cli.trees import PlanTree
from tests.cli.command import ADD, OWN

STYLES = re.compile(r"\x1b\[[\d;]*m")
AWKWARD = "[bold]x[/nope] :smile: \x1b]0;title\x07 \x9b2J \u202eabc\r 汉字"
SHOWN = r"[bold]x[/nope] :smile: \x1b]0;title\x07 \x9b2J \u202eabc"


def as_terminal():
    os.environ.update(TTY_COMPATIBLE="1", TERM="xterm", COLUMNS="120", LINES="40")


def scrollback(output):
    """The lines that stay: those that the live region does not go back to erase."""
    lines = [""]
    for piece in re.split(r"(\x1b\[[?\d]*[A-Za-z]|\n)", STYLES.sub("", output)):
        if piece == "\n":
            lines.append("")
        elif piece == "\x1b[1A":
            lines.pop()
        elif piece == "\x1b[2K":
            lines[-1] = ""
        elif not piece.startswith("\x1b"):
            lines[-1] += piece.replace("\r", "")
    return "\n".join(lines)


@pytest.mark.parametrize("terminal", [False, True])
@pytest.mark.parametrize("pattern", ["react", "plan", "tree"])
def test_text_stays_text(cli, pattern, terminal):
    script = {
        "react": [calls(("calculator", {"expression": AWKWARD}), content=AWKWARD), AWKWARD],
        "plan": [{"steps": [{"id": "s1", "description": AWKWARD}]}, AWKWARD],
        "tree": [{"thoughts": [AWKWARD]}, solver],
    }
    cli.model(*script[pattern])
    if terminal:
        as_terminal()
    options = {"react": "--tool calculator --approve calculator", "plan": "--review-plan"}
    ended = cli(
        "run", AWKWARD, "--pattern", pattern, *options.get(pattern, "").split(), input="a\n"
    )
    assert SHOWN in ended.stdout and "汉字" in ended.stdout
    assert not re.search("\x1b]|[\x07\x9b\u202e]", ended.output + cli("runs").output)


def test_what_a_tool_prints_stays_text_above_the_live_region(cli):
    cli.model(calls(("shout", {"text": AWKWARD})), "Done")
    as_terminal()
    assert f"\nPrinted {SHOWN}" in scrollback(cli("run", "Hi", "--tool", f"{OWN}:shout").stdout)


def test_nested_steps_are_plain_lines_in_a_pipe(cli):
    cli.model(solver)
    out = cli("run", "Add", "--pattern", "plan", "--tool", ADD).stdout
    assert "\nObservation (s1 done): 42\n" in out and "\n  [s2] Observation: 42\n" in out
    assert "\x1b" not in out


def test_a_plan_is_a_tree_even_after_a_resume(cli):
    cli.model(solver)
    run = ("run", "Add", "--pattern", "plan", "--tool", ADD, "--approve", "add")
    run_id = cli.json(*run, input="a\n")["run_id"]
    as_terminal()
    shown = scrollback(cli("resume", run_id, "--decision", "approve").stdout)
    assert "Plan\n└─ ✓ s1: Add  → 42\n   └─ ✓ s2: Check ${s1}  → 42\nReview" in shown


def test_a_search_is_a_tree(cli):
    cli.model(solver)
    as_terminal()
    shown = scrollback(cli("run", "Sum", "--pattern", "tree").stdout)
    tree = ["Search", "├─ ● 0.90 Add", "│  └─ ✓ 0.90 42", "└─ ● 0.90 Count", "   └─ ✓ 0.90 42"]
    assert shown.splitlines()[:5] == tree and shown.count("Search") == 1


def test_a_tall_tree_shows_where_the_work_is():
    chain = [
        {"id": f"s{n}", "description": "Go", "depends_on": [f"s{n - 1}"], "status": "pending"}
        for n in range(2000)
    ]
    tree = PlanTree("")
    tree.take({"kind": "plan", "text": "", "path": [], "data": {"steps": chain}})
    tree.take({"kind": "start", "text": "", "path": [], "data": {"id": "s1500"}})
    lines = [line.plain for line in tree.lines(10)]
    assert len(lines) == 10 and "▶ s1500" in lines[5] and max(map(len, lines)) < 60


def test_a_plan_under_review_shows_its_loops_and_conditions(cli):
    loop = {"id": "s2", "description": "Go", "for_each": "${s1}", "when": "${item} > 1"}
    cli.model({"steps": [{"id": "s1", "description": "List"}, loop], "more": True})
    asked = cli("run", "Go", "--pattern", "plan", "--review-plan", input="r\n\n").stderr
    assert '\n      for each "${s1}"\n      when "${item} > 1"\n  The planner will add' in asked
