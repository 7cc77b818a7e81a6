"""Comparing agents by what they did: `setup`, the judge's parameters, turns, `user`, `repeats`."""

import json
from itertools import cycle

import pytest
from langchain_core.runnables import RunnableLambda
from typer.testing import CliRunner

import mullover
from harness.endpoint import INPUT_TOKENS, call
from mullover import Environment, Verdict, compare
from mullover.cli.main import app
from mullover.evals.statistics import interval

ROWS = [{"task": "tea", "start": ["cup"], "price": 1.5}, {"task": "jam", "start": [], "price": 2}]


def setup(row):
    cart = row.get("start", [])  # Its own copy.

    def buy(item: str) -> list[str]:
        """Put an item in the cart."""
        cart.append(item)
        return cart

    return Environment(
        [buy], lambda: list(cart), lambda items: cart.__setitem__(slice(None), items)
    )


def by_state(task, answer, row, state):
    return Verdict(state == [*row["start"], row["task"]], "SECRET")


def buyer(request):
    if request.role == "critic":
        return "Buy <b>less</b>."
    if request["messages"][-1]["role"] == "tool" or not request.get("tools"):
        return "Bought."
    return call("buy", item=request.last.split()[0])


def hasty(request):
    return call("buy", item="junk") if request.last in ("tea", "jam") else buyer(request)


def test_each_run_has_its_own_environment_however_the_pattern_is_given(serve):
    model = serve(buyer).model()
    patterns = {
        "idle": "direct",
        "name": "react",
        "spec": "cascade(vote(react))",
        "builder": lambda model, tools: mullover.react(model, tools, once=["buy"]),
        "closed": lambda: mullover.react(model),
        "graph": mullover.react(model),
    }
    found = compare(ROWS, patterns, model=model, setup=setup, judge=by_state)
    assert [figures["correct"] for figures in found.patterns.values()] == [0, 2, 2, 2, 2, 2]
    assert found.notes == ["These patterns take no tools, so they could not act: idle."]


def test_a_new_judge_needs_no_new_run_but_a_new_row_does(serve, tmp_path):
    server, seen, file = serve(buyer), [], tmp_path / "tasks.jsonl"
    options = {"model": server.model(), "setup": setup}

    async def judge(task, answer, *, expected, row, result, state):
        seen.append((expected, row, result["usage"]["tool_calls"], state))
        return True

    file.write_text(json.dumps(row := ROWS[0] | {"answer": 3}))
    compare(file, ["react"], judge=by_state, **options)
    assert compare(file, ["react"], judge=judge, **options).reused == 1
    assert seen == [("3", row, {"buy": 1}, ["cup", "tea"])]
    file.write_text(json.dumps(row | {"start": []}))
    assert compare(file, ["react"], judge=judge, **options).trials[0].result["state"] == ["tea"]


def test_a_patterns_own_judge_sees_the_state_and_the_page_shows_what_followed(serve):
    server, seen = serve(hasty), []

    def judge(task, answer, row, state, result):
        seen.append((state, result["usage"]["tool_calls"]))
        return by_state(task, answer, row, state)

    spec = ["reflexion,judge=grader"]
    found = compare(ROWS[:1], spec, model=server.model(), setup=setup, judge=judge)
    assert seen == [(["cup", "junk"], {"buy": 1}), *[(["cup", "tea"], {"buy": 2})] * 2]
    assert not any("SECRET" in request.text for request in server.requests)
    page = mullover.view(found).html
    assert "<h2>Restores <small>1" in page
    assert "Buy &lt;b&gt;less" in page.partition("<h2>Lessons")[2].partition("</section>")[0]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", 'turns,last\n"[""tea"", ""茶""]",jam'),
        ("a.json", '{"turns": ["tea", "茶"], "last": "jam"}'),
    ],
)
def test_turns_and_then_the_user_share_one_thread(serve, tmp_path, name, text):
    server = serve(buyer)
    (tmp_path / name).write_text(text, "utf-8")

    def user(row, messages):
        assert [message.text for message in messages[:4]] == ["tea", "Bought.", "茶", "Bought."]
        return row["last"] if len(messages) == 4 else None

    found = compare(tmp_path / name, ["react"], model=server.model(), setup=setup, user=user)
    result = found.trials[0].result
    assert result["state"] == [turn["user"] for turn in result["turns"]] == ["tea", "茶", "jam"]
    assert result["usage"]["input_tokens"] == 6 * INPUT_TOKENS
    assert len(found.trials[0].steps_of("action")) == result["usage"]["tool_calls"]["buy"] == 3
    assert "茶" in server.requests[-1].text
    assert "<h2>Turns <small>3" in mullover.view(found).html


def test_repeats_give_pass_k_and_count_tasks(serve):
    answers = cycle("112")
    model = serve(lambda request: next(answers) if "shaky" in request.text else "1").model()
    tasks, options = [("shaky", 1), ("firm", 1)], {"model": model, "workers": 1}
    compare(tasks, ["direct"], **options)
    found = compare(tasks, ["direct", "again=direct"], repeats=3, **options)
    assert found.reused == 2
    for figures in found.patterns.values():
        assert figures["pass_k"] == pytest.approx([5 / 6, 2 / 3, 1 / 2])
        assert figures["interval"] == pytest.approx(interval(5 / 3, 2))
    assert found.patterns["again"]["difference"]["tasks"] == 2
    page = mullover.view(found).html
    assert "on 2 tasks, 3 runs each" in page
    assert "pass^3" in page
    assert page.count('id="run-1-2-3"') == 1


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"judge": by_state}, "give a setup"),
        ({"repeats": 0}, "at least 1"),
        ({"setup": setup, "patterns": {"own": RunnableLambda(dict)}}, "cannot reach own"),
        ({"setup": setup, "patterns": {"own": mullover.chain_of_thought()}}, "cannot reach own"),
        ({"tasks": [{"turns": ["a"]}], "patterns": {"own": RunnableLambda(dict)}}, "no thread"),
        ({"tasks": [{"turns": ["a", ""]}]}, "not a list of messages"),
    ],
)
def test_what_cannot_work_is_refused_before_any_call(options, cause):
    with pytest.raises(ValueError, match=cause):
        compare(**{"tasks": ROWS, "patterns": ["react"]} | options)


@pytest.mark.parametrize(
    ("options", "grade", "cause"),
    [
        ({"setup": lambda row: row["gone"]}, "error", "setup raised KeyError"),
        ({"setup": lambda row: None}, "error", "must return tools"),
        ({"setup": lambda row: Environment([], set, print)}, "error", "must be JSON"),
        ({"setup": lambda row: [], "judge": by_state}, "ungraded", "no Environment"),
        ({"user": lambda row, messages: ""}, "error", "or None to end"),
        ({"user": lambda row, messages: "More."}, "error", "after 50 messages"),
    ],
)
def test_a_fault_in_the_users_functions_is_that_runs_cause(serve, options, grade, cause):
    [trial] = compare(["Hello."], ["direct"], model=serve("Hi.").model(), **options).trials
    assert trial.grade == grade
    assert cause in trial.remark


def test_the_command_takes_a_setup_and_repeats(serve, tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", serve(buyer).url)
    monkeypatch.setenv("OPENAI_API_KEY", "none")
    (file := tmp_path / "tasks.json").write_text(json.dumps(ROWS))
    named = ["--setup", f"{__name__}:setup", "--judge", f"{__name__}:by_state", "--repeats", "2"]
    options = ["--model", "openai:scripted", "--pattern", "react", *named]
    ran = CliRunner().invoke(app, ["compare", str(file), *options])
    assert ["pass^2", "100.0%"] in [line.split() for line in ran.stdout.splitlines()], ran.output
