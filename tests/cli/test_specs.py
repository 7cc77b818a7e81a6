from pathlib import Path

from harness.solver import solver
from tests.cli.command import ADD

SPEC = "cascade(vote(cot,cot):samples=3:confidence=0.9, react:model=openai:strong)"


def test_a_cascade_over_a_vote_pauses_resumes_and_is_shown(cli, monkeypatch):
    endpoint = cli.model(*(f"Final Answer: {n}" for n in (7, 8, 7)), solver)
    shown = cli("run", "20 plus 22", "--pattern", SPEC, "--tool", ADD, "--approve", "add").stdout
    assert "confidence 0.69, 1 round" in shown and "2 votes: 7\n" in shown
    run = cli.last_run()["id"]
    shown = cli("resume", run, "--decision", "approve").stdout
    assert "Answer: 42" in shown and "Cascade: vote (exhausted), then react (answered)" in shown
    assert [request["model"] for request in endpoint.requests] == ["x"] * 3 + ["strong"] * 2
    monkeypatch.delenv("OPENAI_BASE_URL")
    page = Path(cli("show", run).stdout.strip()).read_text("utf-8")
    assert all(
        text in page
        for text in ("Why it moved up", "This rung answered", "3 votes · confidence 0.69")
    )


def test_a_spec_sets_the_model_and_settings_of_a_run(cli):
    endpoint = cli.model(solver)
    shown = cli("run", "20 plus 22", "--pattern", "cascade(cot,react):model=openai:y:samples=2")
    assert "Cascade: cot (answered)" in shown.stdout
    assert {request["model"] for request in endpoint.requests} == {"y"}
    assert "closing bracket" in cli.error("run", "x", "--pattern", "vote(cot")
    assert "--judge" in cli.error("run", "x", "--pattern", "vote(reflexion:judge=expected)")


def test_compare_prints_its_advice_and_breakdowns(cli):
    cli.model(solver)
    Path("tasks.csv").write_text("task,answer,topic\n20 plus 1?,21,[b]sums\n20 plus 2?,0,\n")
    patterns = ("--pattern=vote(cot,direct)", "--pattern=direct")
    shown = cli("compare", "tasks.csv", *patterns, "--by", "topic").stdout
    for text in ("Use direct", "2 tasks are too few", "[b]sums", "(empty)", "0.80 to 0.90"):
        assert text in shown
