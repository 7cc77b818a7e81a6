import pytest

from harness.solver import solver
from mullover import compare
from mullover.evals.specs import read_labelled

TASKS = [("20 plus 1?", 21)]


@pytest.mark.parametrize(
    ("spec", "label", "read"),
    [
        ("vote=cot,samples=5", "vote", "cot:samples=5"),
        ("vote(5)=cot,samples=5", "vote(5)", "cot:samples=5"),
        ("vote(n=5)=cot", "vote(n=5)", "cot"),
        ("vote(5)=own.py:graph", "vote(5)", "own.py:graph"),
        ("cot:samples=cot", "cot:samples", "cot"),
        ("copy (2)/own.py:graph,rounds=2", "", "copy (2)/own.py:graph:rounds=2"),
        ("cot,instructions=a, b (c:d=e", "", 'cot:instructions="a, b (c:d=e"'),
        ("cot:model=ollama:qwen3:8b:samples=3", "", "cot:model=ollama:qwen3:8b:samples=3"),
        ("a=cot:samples=3,max-steps=2", "a", "cot:samples=3:max_steps=2"),
        ("vote(cot,samples=2,program),samples=4", "", "vote(cot:samples=2, program):samples=4"),
        ("a = vote( own.py:graph:rounds=2 , cot )", "a", "vote(own.py:graph:rounds=2, cot)"),
        ('vote(cot:instructions="a, (b)",cot)', "", 'vote(cot:instructions="a, (b)", cot)'),
        (
            "cascade(vote(cot,program):samples=4, cot:model=deepseek:deepseek-v4-pro)",
            "",
            "cascade(vote(cot, program):samples=4, cot:model=deepseek:deepseek-v4-pro)",
        ),
    ],
)
def test_a_spec_is_read(spec, label, read):
    found, part = read_labelled(spec)
    assert (found, str(part)) == (label, read)


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        ("vote", "needs its parts"),
        ("vote()", "Expected a pattern"),
        ("vote(cot,)", "Expected a pattern"),
        ("vote(cot", "closing bracket at the end"),
        ("vote(cot))", "Expected the end"),
        ("vote(cot(react))", "Only vote and cascade"),
        ("vote(cott)", "no pattern 'cott'"),
        ("vote(cot:sample=2)", "no key 'sample'"),
        ("vote(cot:samples=x)", "samples: Input should be"),
        ("vote(cot:samples=)", "Give samples one value"),
        ('vote(cot:prompts={"think")', "valid JSON"),
        ("vote(cot:judge=expected)", "cot takes no judge"),
        ("vote(reflexion):judge=expected", "takes no judge"),
        ("vote(reflexion:judge=grader)", "no judge was given"),
        ("vote(" * 3000, "nested 4 deep"),
        ("vote(" + "cot," * 40 + "cot)", "at most 32 parts"),
        ("vote(" + " " * 30_000 + "cot)", "at most 20,000 characters"),
    ],
    ids=lambda value: value[:30],
)
def test_a_bad_spec_is_refused_before_any_call(serve, spec, cause):
    server = serve(solver)
    with pytest.raises(ValueError, match=cause):
        compare(TASKS, [spec], model=server.model())
    assert not server.requests


def test_a_part_keeps_its_own_model_and_settings(serve, monkeypatch):
    server = serve(lambda r: f"Final Answer: {21 if r['model'] == 'strong' else 0}")
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    strong = "cot:model=openai:strong:instructions=OWN"
    spec = f"a=cascade(vote(cot,cot):samples=3, {strong}):judge=expected"
    for reused in (0, 1):
        found = compare(TASKS, [spec], model="openai:weak", settings={"instructions": "SHARED"})
        assert (found.patterns["a"]["correct"], found.reused) == (1, reused)
    seen = [(r["model"], "OWN" in r.text, "SHARED" in r.text) for r in server.requests]
    assert seen == [("weak", False, True)] * 3 + [("strong", True, False)]
    other = compare(TASKS, [spec.replace("=3", "=2")], model="openai:weak")
    assert other.reused == 0


def test_an_own_part_keeps_its_model_unless_one_is_named(serve, monkeypatch, tmp_path):
    server = serve(solver)
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    monkeypatch.setenv("MULLOVER_MODEL", "openai:default")
    own = tmp_path / "own_part.py"
    own.write_text("import mullover\ngraph = mullover.chain_of_thought('openai:own')")
    for model, used in ((None, {"own", "default"}), ("openai:named", {"named"})):
        compare(TASKS, [f"vote({own}:graph, cot)"], model=model)
        assert {request["model"] for request in server.requests[-2:]} == used
