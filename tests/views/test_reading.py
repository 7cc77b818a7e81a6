"""What a reader must be able to find on a page, and in the terminal."""

import re
import time

import pytest
from langchain_core.runnables import RunnableLambda
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

import mullover
from harness.endpoint import call
from harness.plans import GOOD, plan, review, step, worker
from harness.solver import add
from mullover import view
from mullover.cli.display import Display
from mullover.cli.trees import PlanTree
from mullover.testing import scripted_model
from tests.views.test_browser import searched
from tests.views.test_explanations import texts

PHONE = {"width": 390, "height": 800}
ALL, EACH = {"id": "all", "tool": "names"}, step("each", name="${item}") | {"for_each": "${all}"}


def planned(serve, *script, items="abc", failures="b"):
    def names() -> list[str]:
        return list(items)

    model = serve(*script, "Done.").model()
    return mullover.plan_execute_reflect(model, [names, worker(failures)[0]]).invoke({"task": "?"})


def printed(result, capsys):
    display = Display()
    for each in result["steps"]:
        display.show(each)
    return capsys.readouterr().out


RETRY, REPLAN = review("execution", "each[1]"), review("plan", "each")


@pytest.mark.parametrize(
    ("script", "failures", "changes", "counts"),
    [
        ([RETRY], "b", ["kept all retried each[1]"], "3 done"),
        ([RETRY, RETRY], "bb", ["kept all retried each[1]"] * 2, "3 done"),
        ([REPLAN, plan(EACH)], "b", ["kept all planned again each"], "1 done, 2 reused"),
        (
            [REPLAN, plan(EACH | {"when": "${item} != 'b'"})],
            "b",
            ["kept all replaced each"],
            "2 reused, 1 skipped",
        ),
    ],
)
def test_a_repair_of_a_loop(serve, script, failures, changes, counts):
    result = planned(serve, plan(ALL, EACH), *script, GOOD, failures=failures)
    assert texts(result, 'class="facts changes">(.*?)</p>') == changes
    now, *before = texts(result, 'class="tally">(.*?)</div>')
    partly = "1 failed, of 3 items; the others were kept"
    assert (now, set(before)) == (counts, {partly if script[0] is RETRY else "1 failed, 2 done"})


def test_a_loop_is_not_timed_or_folded_across_a_repair(serve):
    result = planned(serve, plan(ALL, EACH), RETRY, GOOD, items="abcdefghijkl")
    loop = result["plan"]["steps"][1]
    for item in loop["items"]:
        item |= {"started": 60.0 if item["index"] == 1 else 0.0, "seconds": 2.0}
    loop |= {"started": 0.0, "seconds": 62.0}
    assert texts(result, 'class="score" x="204".*?>(.*?)<')[-1] == "4.0 s"
    after_review = view(result).html.split('class="kind-review')[1]
    assert "each[1]: Do each" in after_review


def test_joins_and_skips(serve):
    never = step("x") | {"when": "${all[0]} == 'z'"}
    steps = plan(ALL, never, step("x2", needs=["x"]), step("z") | {"after": ["x2"]})
    result, tree = planned(serve, steps, GOOD), PlanTree("")
    for each in result["steps"]:
        tree.take(each)
    assert view(result).html.count('class="edge join"') == 1
    for shown in (view(result).html, "\n".join(line.plain for line in tree.lines())):
        assert "after x2, even if skipped" in shown
        assert "it depends on step x, which was skipped" in shown


def test_parallel_results_stand_by_their_calls_and_lines_are_numbered(visit, capsys, monkeypatch):
    def slow(n: int) -> int:
        time.sleep((3 - n) / 20)
        return n * 11

    code = "r = parallel(slow, [{'n': n} for n in range(3)])\n\nr[9]"
    model = scripted_model(f"```python\n{code}\n```", "```python\nfinal_answer(1)\n```")
    result = mullover.program(model, [slow]).invoke({"task": "?"})
    page = visit(view(result).html)
    shown = page.locator(".block .timeline .text").all_inner_texts()
    assert shown == ["slow(n=0)", "0", "slow(n=1)", "11", "slow(n=2)", "22"]
    cited = int(re.search(r"line (\d+)", page.inner_text(".output.fault"))[1])
    line = page.locator(".code span").nth(cited - 1)
    assert line.inner_text() == "r[9]"
    assert line.evaluate("s => getComputedStyle(s, '::before').content") == "counter(line)"
    assert "Observation (of slow(n=1)): 11" in printed(result, capsys)
    monkeypatch.setenv("TTY_INTERACTIVE", "1")
    assert "3  r[9]" in printed(result, capsys)


def test_on_a_phone_the_tree_is_a_list(visit):
    result = searched(lambda n: range(3 * n + 1, 3 * n + 4), 140, max_nodes=200, beam_width=90)
    page = visit(view(result).html)
    aimed = page.locator(".overview a").nth(40)
    aimed.locator("rect").click()
    assert page.url.endswith(aimed.get_attribute("href"))
    page.set_viewport_size(PHONE)
    assert page.locator(".tree svg:visible").count() == 0
    assert page.locator(".row:visible").last.inner_text().startswith("走到 140")
    for branches in page.locator(".outline > details > summary").all():
        branches.click()
    assert page.locator(".row:visible").count() == len(result["tree"]["nodes"])
    assert page.evaluate("document.documentElement.scrollWidth") == 390


@pytest.mark.parametrize("pattern", ["reflexion", "cascade"])
def test_all_of_a_failed_answer_can_be_read(visit, pattern):
    long = "word " * 600 + "MIDDLE" + " word" * 600
    model = scripted_model(*[long] * 4)
    inner = [mullover.react(model), mullover.react(model)] if pattern == "cascade" else [model]
    graph = getattr(mullover, pattern)(*inner, judge=lambda task, answer: False)
    page = visit(view(graph.invoke({"task": "?"}, context={"max_model_calls": 1})).html)
    page.locator(".kind-review .about summary").first.click()
    assert page.locator(".kind-review .about .text").first.inner_text() == long


@pytest.mark.parametrize("over_graphs", [False, True])
def test_each_sample_shows_its_answer(serve, over_graphs):
    model = serve(*[f"1. Think.\nFinal Answer: {n}" for n in (4, 5, 4)]).model()
    graph = mullover.chain_of_thought(model)
    graph = mullover.vote(graph) if over_graphs else graph
    result = graph.invoke({"task": "?"}, context={"samples": 3})
    answers = result["steps"][-1]["data"]["answers"]
    expected = [f"sample {n} {n} thought Think. answer {a}" for n, a in enumerate(answers, 1)]
    assert texts(result, 'class="group">(.*?)</details>') == expected


def test_a_sample_that_gave_no_vote_takes_no_answer(serve):
    model = serve(*[f"1. Think.\nFinal Answer: {n}" for n in (4, 5)]).model()
    result = mullover.chain_of_thought(model).invoke({"task": "?"}, context={"samples": 2})
    vote = result["steps"][-1] | {"text": "1 of 3 samples agree on: 4"}
    lost = {"kind": "correction", "text": "Unreadable", "path": [], "data": {"sample": 2}}
    first, last = vote["data"]["answers"]
    assert texts(result | {"steps": [lost, vote]}, 'class="group">(.*?)</details>') == [
        "sample 2 1 correction Unreadable",
        f"sample 1 answer {first}",
        f"sample 3 answer {last}",
    ]


def test_a_conversation_links_its_turns_and_shows_where_notes_begin(serve, visit, thread):
    endpoint = serve(lambda request: "NOTES" if request.role == "summarizer" else "Fine.")
    graph = mullover.react(endpoint.model(), checkpointer=InMemorySaver())
    for number in range(1, 30):
        given = {"task": f"Question {number}. " + "many words " * 150}
        result = graph.invoke(given, thread, context={"max_context": 6000})
        if "NOTES" in endpoint.requests[-1].text and not result["steps"]:
            break  # The notes are an earlier run's.
    first_shown = int(re.search(r"Question (\d+)", endpoint.requests[-1].text)[1])
    page = visit(view(result).html)

    assert page.inner_text(".conversation .notice").endswith(f" {first_shown - 1}.")
    assert page.locator(".conversation nav a").count() == number
    page.locator(".conversation nav a").nth(2).click()
    assert "Question 3." in page.inner_text(":target")


def test_an_agents_turns_are_linked_and_notes_name_those_they_replace(serve, visit):
    def fetch(page: int) -> str:
        return f"Page {page}. " + "many words " * 250

    replies = iter([*(call("fetch", page=n) for n in range(1, 11)), "Read."])
    endpoint = serve(lambda request: "NOTES" if request.role == "summarizer" else next(replies))
    graph = mullover.react(endpoint.model(), [fetch])
    page = visit(view(graph.invoke({"task": "?"}, context={"max_context": 6000})).html)
    first_shown = int(re.search(r"Page (\d+)\.", endpoint.requests[-1].text)[1])
    shown = page.locator(".kind-compaction").last.inner_text()
    assert f"in place of turns 1 to {first_shown - 1}." in shown and "NOTES" in shown
    page.locator(".steps nav a").nth(6).click()
    assert page.inner_text(":target") == "Turn 7"


def test_reused_and_held_calls_say_that_they_did_not_run(serve, capsys):
    def pay(n: int) -> str:
        return "paid"

    tries = [call("pay", n=1), call("pay", n=2), "A", "Lesson."]
    tries += [call("pay", n=1), call("pay", n=3), call("pay", n=2), "B"]
    graph = mullover.reflexion(serve(*tries).model(), [pay], judge=lambda _, answer: answer == "B")
    result = graph.invoke({"task": "?"})
    for shown in (view(result).html, printed(result, capsys)):
        assert shown.count("reused: not run again") == shown.count("held: not run") == 1


def test_pauses_edits_and_withdrawals(serve, thread, capsys):
    model = serve(call("add", a=1, b=2), "5", call("add", a=7, b=7), "Fine.").model()
    graph = mullover.react(model, [add], approve=["add"], checkpointer=InMemorySaver())
    paused = graph.invoke({"task": "?"}, thread)
    lost = paused | {"__interrupt__": [paused["__interrupt__"][0].value | {"why": "It was lost."}]}
    assert texts(lost, 'class="notice pause">(.*?)<section') == [
        'Waiting for a decision add {"a": 1, "b": 2} It was lost.'
    ]
    edited = graph.invoke(Command(resume={"decision": "edit", "args": {"a": 2, "b": 3}}), thread)
    assert texts(edited, 'class="kind">(.*?)<') == ["action", "edited", "observation"]
    assert "Edited: The user edited the call add(a=1, b=2)" in printed(edited, capsys)
    graph.invoke({"task": "More"}, thread)
    withdrawn = graph.invoke({"task": "Never mind"}, thread)
    assert texts(withdrawn, 'class="kind">(.*?)<') == ["withdrawn"]
    assert "Withdrawn: add(a=7, b=7) was withdrawn" in printed(withdrawn, capsys)


@pytest.mark.parametrize("width", [390, 1120])
def test_long_labels_and_ties(visit, width):
    labels = [f"react,model=openai:{'a-long-name-' * 6},samples={n}" for n in (3, 5)]
    own = {label: RunnableLambda(lambda given: {"answer": "1"}) for label in labels}
    found = mullover.compare([("?", 1)], own)
    assert f"it ties with {labels[1]} on accuracy" in found.advice[0]
    page = visit(view(found).html)
    page.set_viewport_size({"width": width, "height": 800})
    assert "most accurate" not in page.inner_text("#overview")
    assert page.locator(".key:visible").all_inner_texts() == [f"1. {labels[0]}", f"2. {labels[1]}"]
    assert page.evaluate("document.documentElement.scrollWidth") == width
