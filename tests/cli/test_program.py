import sys

from harness.solver import solver
from tests.cli.command import ADD

RUN = ("run", "20 plus 22", "--pattern", "program", "--tool", ADD)


def test_code_is_shown_whole_with_its_indentation_and_stays_text(cli):
    comment = "# [bold]" + "long " * 300
    cli.model(f"```python\nfor n in [22]:\n    print(add(20, n))\n\n{comment}\x1b[2J\n```", "42")
    shown = cli(*RUN).stdout
    assert "Code (block 1):\n    for n in [22]:\n        print(add(20, n))\n    \n" in shown
    assert f"    {comment}\\x1b[2J\n" in shown
    assert "Observation (block 1): 42\n" in shown


def test_a_paused_run_resumes_only_with_the_extra(cli, monkeypatch):
    endpoint = cli.model(solver)
    cli(*RUN, "--approve", "add")
    resume = ("resume", cli.last_run()["id"])
    with monkeypatch.context() as without:
        without.setitem(sys.modules, "wasmtime", None)
        assert "mullover[program]" in cli.error(*RUN)
        ended = cli(*resume, input="a\n")
        assert ended.exit_code == 1 and "mullover[program]" in ended.stderr
    assert cli.json(*resume, input="a\n")["answer"] == "42"
    assert len(endpoint.requests) == 2
