"""Tries start from the task's state, and the state that is left is the returned answer's."""

import asyncio
import copy
import re
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START
from langgraph.types import Command

import mullover
from harness.endpoint import call
from harness.solver import solver
from mullover import Environment, Pattern, Settings, cascade, react, reflexion, vote

YES = Command(resume={"decision": "approve"})


class Killed(BaseException):
    """Leaves the checkpointer as a SIGKILL would."""


class Shop:
    """A list of items. `hook` hears each event, and may raise."""

    def __init__(self, *items, hook=lambda event: None, is_async=False):
        self.items, self.events, self.hook = list(items), [], hook

        def put(item: str) -> str:
            """Add an item."""
            self.items.append(item)
            self.event(f"put {item}")
            return " ".join(self.items)

        def snapshot():
            self.event("snapshot")
            return copy.deepcopy(self.items)

        def restore(items):
            self.items.clear()
            self.event("restore")
            self.items += items

        async def asnapshot():
            return snapshot()

        async def arestore(items):
            restore(items)

        pair = (asnapshot, arestore) if is_async else (snapshot, restore)
        self.environment = Environment([put], *pair)

    def event(self, name):
        self.events.append(name)
        self.hook(name)


def puts(*tries):
    """Try n puts the letters of `tries[n]`, and answers with the last result."""

    def reply(request):
        if request.role != "reason":
            return {"pattern": "react"} if request.role == "router" else solver(request)
        path = " ".join(request.run_path)
        number = int((re.findall(r"(?:attempt|sample|react) (\d)", path) or [1])[-1])
        todo = tries[number - 1][len(request.observations) :]
        return call("put", item=todo[0]) if todo else (request.observations or ["none"])[-1]

    return reply


def scores(shop, **by_answer):
    def judge(task, answer):
        assert answer in ("none", " ".join(shop.items))
        return by_answer.get(answer.replace(" ", ""), 0)

    return judge


def restores(result):
    return [step["data"]["to"] for step in result["steps"] if step["kind"] == "restore"]


@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize(
    ("tries", "graded", "left", "back"),
    [
        (["a"], {"0a": 1}, "0 a", []),
        (["ab", "a"], {"0a": 1}, "0 a", ["start"]),
        (["a", "b", "c"], {"0b": 0.5}, "0 b", ["start", "start", "attempt 2"]),
        (["a", "b", "c"], {"0c": 0.5}, "0 c", ["start", "start"]),
        (["", "b", "c"], {"none": 0.5}, "0", ["start", "attempt 1"]),
        (["a", "b", ""], {"0a": 0.5}, "0 a", ["start", "start", "attempt 1"]),
    ],
)
def test_reflexion(tries, graded, left, back, is_async, serve, invoke):
    shop, endpoint = Shop("0", is_async=is_async), serve(puts(*tries))
    graph = reflexion(
        endpoint.model(), [shop.environment], judge=scores(shop, **graded), once=["put"]
    )
    result = invoke(graph, "Go")
    assert " ".join(shop.items) == left == result["answer"].replace("none", "0")
    assert restores(result) == back and "later" not in result["reason"]
    assert len(tries) == 1 or any(
        "put changed has been undone" in r.text for r in endpoint.requests
    )


def test_a_vote_leaves_the_winners_state(serve, invoke):
    shop = Shop()
    graph = vote(react(serve(puts("a", "b", "b", "c")).model(), [shop.environment]))
    result = invoke(graph, "Go", samples=4)
    assert (result["answer"], shop.items, restores(result)[-1]) == ("b", ["b"], "sample 2")


@pytest.mark.parametrize("outer", ["cascade", "deliberate", "auto", "nest"])
def test_other_patterns(outer, serve, invoke):
    shop, model = Shop(), serve(puts("a", "b", "c")).model()
    tools, judge = [shop.environment], scores(shop, b=1)
    if outer == "cascade":
        graph = cascade(react(model, tools), react(model, tools), judge=judge)
    elif outer == "nest":
        graph = vote(
            cascade(react(model, tools), reflexion(model, tools, judge=judge), judge=judge)
        )
    else:
        graph = getattr(mullover, outer)(model, tools, judge=judge)
    result = invoke(graph, "Go", samples=2 if outer == "nest" else 1)
    assert (result["status"], result["answer"], shop.items) == ("done", "b", ["b"])


def test_a_pattern_of_your_own(serve, invoke):
    shop = Shop()
    actor = react(serve(puts("a", "b")).model(), [shop.environment])

    async def both(state, run):
        tries = [
            await run.run_graph(actor, run.task, label=f"attempt {n}", afresh=True) for n in (1, 2)
        ]
        await run.tools.restore("attempt 1")
        return await run.finish([each["answer"] for each in tries])

    result = invoke(Pattern("own").add_node("both", both).add_edge(START, "both").compile(), "Go")
    assert (result["answer"], shop.items) == ('["a", "b"]', ["a"])


@pytest.mark.parametrize(
    ("build", "settings", "taken"),
    [(react, {}, 0), (reflexion, {"max_attempts": 1}, 0), (reflexion, {}, 1)],
)
def test_one_try_takes_no_needless_snapshot(build, settings, taken, serve, invoke):
    shop = Shop()
    invoke(build(serve(puts("ab")).model(), [shop.environment]), "Go", **settings)
    assert (shop.events.count("snapshot"), shop.items) == (taken, ["a", "b"])


def test_a_tool_outside_keeps_the_rule_for_writes(serve, invoke):
    shop, sent = Shop(), []

    def mail() -> str:
        """Send a mail."""
        sent.append(1)
        return "sent"

    def reply(request):
        done = len(request.observations)
        return (
            [call("put", item="a"), call("mail"), "ok"][done] if request.role == "reason" else "No."
        )

    verdicts = [True, False]
    tools = [shop.environment, mail]
    invoke(reflexion(serve(reply).model(), tools, judge=lambda t, a: verdicts.pop()), "Go")
    assert (shop.events.count("put a"), shop.items, sent) == (2, ["a"], [1])


@pytest.mark.parametrize("broken", ["snapshot", "restore"])
@pytest.mark.parametrize("nested", [False, True])
def test_a_failure_ends_the_run_with_its_cause(broken, nested, serve, invoke):
    def hook(event):
        if event == broken:
            raise OSError("disk full")

    shop, model = Shop(hook=hook), serve(puts("a", "b", "b")).model()
    graph = reflexion(model, [shop.environment], judge=lambda t, answer: answer == "b")
    result = invoke(cascade(graph, mullover.chain_of_thought(model)) if nested else graph, "Go")
    assert result["status"] == "failed" and "put b" not in shop.events
    assert f"{broken} of the environment with put failed: OSError: disk full" in result["reason"]


def test_a_snapshot_that_json_would_change_is_refused(serve, invoke):
    shop = Shop({1: "a"})
    result = invoke(reflexion(serve(puts("a")).model(), [shop.environment]), "Go")
    assert result["status"] == "failed" and "key must be str" in result["reason"]


@pytest.mark.parametrize("outer", ["reflexion", "vote"])
def test_a_kill_at_any_event_resumes_to_the_right_state(outer, serve, thread):
    model, number = serve(puts("ab", "cd", "cd" if outer == "vote" else "e")).model(), 0
    while number := number + 1:

        def hook(event, number=number):
            if len(shop.events) == number:  # noqa: B023
                raise Killed

        shop, shared = Shop("z", hook=hook), {"checkpointer": InMemorySaver()}
        if outer == "vote":
            graph = vote(react(model, [shop.environment]), settings=Settings(samples=3), **shared)
        else:
            graph = reflexion(model, [shop.environment], judge=scores(shop, zcd=0.5), **shared)
        try:
            graph.invoke({"task": "Go"}, thread)
            break
        except Killed:
            result = graph.invoke(None, thread)
        assert (result["answer"], shop.items) == ("z c d", ["z", "c", "d"]), shop.events
    assert number > 15


def test_runs_at_once_never_undo_each_others_work(serve):
    shop, started = Shop(), threading.Barrier(4)

    def one(letter):
        model = serve(puts("x", letter)).model()
        graph = reflexion(model, [shop.environment], judge=lambda t, answer: answer[-1] != "x")
        graph = react(serve(puts(letter)).model(), [shop.environment]) if letter == "d" else graph
        started.wait(30)
        given = {"task": "Go"}
        return asyncio.run(graph.ainvoke(given)) if letter == "a" else graph.invoke(given)

    with ThreadPoolExecutor(4) as pool:
        assert [result["status"] for result in pool.map(one, "abcd")] == ["done"] * 4
    assert sorted(shop.items) == list("abcd")


@pytest.mark.parametrize(
    ("first", "other", "status", "left"),
    [("ax", "", "done", "b"), ("ax", "z", "failed", "azx"), ("x", "z", "done", "zb")],
)
def test_work_done_during_a_pause_is_never_undone(
    first, other, status, left, serve, invoke, thread
):
    shop = Shop()
    graph = reflexion(
        serve(puts(first, "b")).model(),
        [shop.environment],
        judge=lambda task, answer: answer[-1] == "b",
        approve={"put": lambda args: args["item"] == "x"},
        checkpointer=InMemorySaver(),
    )
    invoke(graph, "Go", thread)
    invoke(react(serve(puts(other)).model(), [shop.environment]), "Go")
    result = invoke(graph, YES, thread)
    assert (result["status"], "".join(shop.items)) == (status, left)
    assert status == "done" or "changed by someone else" in result["reason"]


def test_each_snapshot_is_saved_once(serve, invoke, thread):
    shop, saver = Shop(), InMemorySaver()
    tools = [
        Environment(
            shop.environment.tools, lambda: ["~" * 10**5, *shop.items], lambda s: shop.items.clear()
        )
    ]
    graph = reflexion(
        serve(puts("ab", "ab", "ab")).model(), tools, judge=lambda t, a: 0, checkpointer=saver
    )
    invoke(graph, "Go", thread)
    assert repr([saver.writes, saver.blobs]).count("~" * 10**5) == 2
