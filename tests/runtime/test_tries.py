"""Trying again never repeats a write."""

import asyncio
import json
import threading
import uuid

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import PIIMiddleware, wrap_tool_call
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START
from langgraph.prebuilt import ToolRuntime
from langgraph.types import Command, RetryPolicy

import mullover
from harness.endpoint import Error, call, calls
from harness.plans import GOOD, plan, review, step
from mullover import (
    ModelError,
    Pattern,
    Profile,
    Settings,
    ToolError,
    as_tool,
    cascade,
    plan_execute_reflect,
    program,
    react,
    reflexion,
    view,
    vote,
    with_profile,
)
from mullover.tools import idempotent, read_only

YES = {"decision": "approve"}


class Killed(BaseException):
    """Leaves the checkpointer as a SIGKILL would."""


@pytest.fixture
def made():
    return []


@pytest.fixture
def do(made):
    def do(what: str) -> str:
        """Do something."""
        made.append(what)
        if what.startswith("bad"):
            raise ValueError("no")
        return f"receipt {len(made)}"

    return do


def block(code):
    return f"```python\n{code}\n```"


def each_try(*tries):
    """An actor that makes the next list of calls each time that it runs. A tuple is parallel."""
    tries, outcomes = list(tries), []

    async def one(run, what):
        try:
            outcomes.append(await run.call_tool("do", {"what": what}))
        except ToolError as error:
            outcomes.append("held" if error.held else "error")

    async def act(state, run):
        outcomes.clear()
        for what in tries.pop(0):
            await run.gather([one(run, w) for w in (what if isinstance(what, tuple) else [what])])
        return await run.finish("last" if not tries else "again")

    def build(do):
        return Pattern("own", None, [do]).add_node("act", act).add_edge(START, "act").compile()

    return build, outcomes


@pytest.mark.parametrize(
    ("tries", "ran", "last"),
    [
        (["a", "a"], "a", "1"),
        (["a", "a", "a"], "a", "1"),
        (["ab", "ab"], "ab", "1 2"),
        (["ab", "b"], "ab", "2"),
        (["ab", "abc"], "abc", "1 2 3"),
        (["ab", "ba"], "ab", "2 held"),
        (["aa", "aaa"], "aaa", "1 2 3"),
        (["a", "aa", "aa"], "aa", "1 2"),
        (["aa"], "aa", "1 2"),
        (["1g", "2g"], "1g2", "3 held"),
        (["1g", "2gg"], "1g2g", "3 held 4"),
        (["gg", "2gggg"], "gg2gg", "3 held 4 held 5"),
        ([["bad"], ["bad"]], ["bad", "bad"], "error"),
        ([[("a", "b", "c")], ["c", "b", "a"]], "abc", None),
        (["abc", [("c", "b", "a")]], "abc", None),
    ],
)
def test_the_rule(tries, ran, last, do, made, serve, invoke):
    build, outcomes = each_try(*tries)
    graph = reflexion(serve("Lesson.").model(), actor=build(do), judge=lambda t, a: a == "last")
    result = invoke(graph, "Go")
    assert result["status"] == "done" and result["usage"]["tool_calls"] == {"do": len(ran)}
    if last:
        assert (made, " ".join(outcomes).replace("receipt ", "")) == (list(ran), last)
    else:
        assert sorted(made) == list(ran) and "held" not in outcomes


def test_a_read_only_tool_always_runs(do, made, serve, invoke):
    actor = each_try("ab", "ba")[0](read_only(do))
    invoke(reflexion(serve("Lesson.").model(), actor=actor, judge=lambda t, a: a == "last"), "Go")
    assert made == list("abba")


def script_for(name):
    """A model that calls do("book") and then answers, whenever it is asked."""

    def reply(request):
        match request.role:
            case "reason":
                return "Done" if request.observations else call("do", what="book")
            case "programmer":
                return "Done" if "receipt" in request.last[:9] else block("print(do('book'))")
            case "planner":
                return plan(step("s1", "do", what="book"))
            case "reflector":
                return GOOD
        return "Done"

    return reply


ACTORS = {"react": react, "program": program, "plan": plan_execute_reflect}


@pytest.mark.parametrize("name", ACTORS)
@pytest.mark.parametrize("outer", ["reflexion", "cascade"])
def test_a_later_try_reuses_a_write_and_the_model_is_told(name, outer, do, made, serve, invoke):
    endpoint, verdicts = serve(script_for(name)), [True, False]
    actor, judge = ACTORS[name](endpoint.model(), [do]), lambda task, answer: verdicts.pop()
    if outer == "cascade":
        graph = cascade(actor, actor, judge=judge)
    else:
        graph = reflexion(endpoint.model(), actor=actor, judge=judge)
    result = invoke(graph, "Book")
    assert (result["status"], made) == ("done", ["book"])
    assert 'do(what="book") was not run again' in endpoint.requests[-1].text
    assert [s["text"] for s in result["steps"] if s["data"].get("reused")] == ["receipt 1"]


def with_id(what):
    """`create_agent` cannot do without one."""
    reply = call("do", what=what)
    reply.message["tool_calls"][0]["id"] = uuid.uuid4().hex
    return reply


def test_a_langchain_agent_repeats_no_write(do, made, serve, invoke):
    tries = [["1", "g"], ["1", "2", "g", "g"]]
    replies = [[*map(with_id, each), "no"] for each in tries]
    endpoint = serve(*replies[0], "Lesson.", *replies[1][:-1], "yes")
    actor = create_agent(endpoint.model(), [do])
    graph = reflexion(endpoint.model(), actor=actor, judge=lambda t, a: a == "yes")
    assert invoke(graph, "Go")["usage"]["tool_calls"] == {"do": 4} and made == list("1g2g")
    reused, _, held, _ = endpoint.requests[-1].observations
    assert "was not run again" in reused and "receipt 1" in reused and "has not run yet" in held


def test_a_langchain_agent_is_told_of_a_lost_write(made, serve, thread):
    endpoint = serve(with_id("book"), "Done")
    graph = cascade(create_agent(endpoint.model(), [dying(made)]), checkpointer=InMemorySaver())
    with pytest.raises(Killed):
        graph.invoke({"task": "Book"}, thread)
    assert graph.invoke(None, thread)["status"] == "done" and made == ["book"]
    assert "outcome is unknown" in endpoint.requests[-1].last


def test_middleware_cannot_retry_a_write_that_timed_out(made, serve):
    def do(what: str) -> str:
        """Do something."""
        made.append(what)
        threading.Event().wait(0.5)

    @wrap_tool_call
    def insist(request, handler):
        message = handler(request)
        return handler(request) if message.status == "error" else message

    graph = react(serve(script_for("react")).model(), [do], middleware=[insist])
    graph.invoke({"task": "Book"}, context={"tool_timeout": 0.1})
    assert made == ["book"]


def test_a_retry_policy_repeats_no_write_of_parallel_nodes(do, made, serve, invoke):
    failures = {"a": 2, "b": 1}

    def node(what):
        async def act(state, run):
            await run.call_tool("do", {"what": what})
            failures[what] -= 1
            if failures[what] >= 0:
                raise ConnectionError

        return act

    async def end(state, run):
        return await run.finish("Done")

    pattern, retry = Pattern("own", None, [do]), RetryPolicy(initial_interval=0, jitter=False)
    for what in "ab":
        pattern.add_node(what, node(what), retry_policy=retry).add_edge(START, what)
    result = invoke(pattern.add_node("end", end).add_edge(["a", "b"], "end").compile(), "Go")
    assert sorted(made) == ["a", "b"] and result["usage"]["tool_calls"] == {"do": 2}


def test_a_long_result_of_a_pattern_that_is_a_tool_is_reused_whole(made, serve, invoke):
    def do(what: str) -> str:
        """Do something."""
        made.append(what)
        return "x" * 50_000

    inner = program(serve(block("final_answer(len(do('a')))")).model(), [do])
    endpoint = serve(call("inner", task="Go"), "no", "Lesson.", call("inner", task="Go"), "yes")
    tools = [as_tool(inner, "inner", "Delegate.")]
    invoke(reflexion(endpoint.model(), tools, judge=lambda t, a: a == "yes"), "Go")
    assert made == ["a"] and endpoint.requests[-1].observations == ["50000"]


def test_a_later_try_reuses_the_items_of_a_loop(do, made, serve, invoke):
    @read_only
    def letters(word: str) -> list[str]:
        """Spell a word."""
        return list(word)

    loop = step("s2", "do", what="${item}") | {"for_each": "${s1}"}
    first, second = (plan(step("s1", "letters", word=word), loop) for word in ("aab", "baac"))
    endpoint = serve(first, GOOD, "no", "Lesson.", second, GOOD, "yes")
    actor = plan_execute_reflect(endpoint.model(), [letters, do])
    result = invoke(reflexion(endpoint.model(), actor=actor, judge=lambda t, a: a == "yes"), "Go")
    assert result["answer"] == "yes" and sorted(made) == list("aabc")


def test_a_kill_in_the_second_attempt(made, serve, thread):
    def do(what: str) -> str:
        """Do something."""
        made.append(what)
        if what == "b":
            raise Killed
        return "receipt"

    first, second = block("do('a')\nfinal_answer(0)"), block("do('a')\nfinal_answer(do('b'))")
    model = serve(first, "Lesson.", second).model()
    options = {"judge": lambda t, a: a == "yes", "checkpointer": InMemorySaver()}
    graph = reflexion(model, actor=program(model, [do]), **options)
    with pytest.raises(Killed):
        graph.invoke({"task": "Go"}, thread)
    graph.invoke(None, thread)
    result = graph.invoke(Command(resume={"decision": "respond", "message": "yes"}), thread)
    assert (result["answer"], made) == ("yes", ["a", "b"])
    assert "was not run again" in view(result).html


@pytest.mark.parametrize("message", ["41", 41])
def test_a_persons_result_has_the_tools_type(message, serve, invoke, thread):
    def count() -> int:
        """Count."""

    model = serve(block("final_answer(count() + 1)")).model()
    graph = program(model, [count], approve=["count"], checkpointer=InMemorySaver())
    invoke(graph, "Count", thread)
    answer = Command(resume={"decision": "respond", "message": message})
    assert invoke(graph, answer, thread)["answer"] == "42"


def test_a_fresh_start_of_program_is_a_try(do, made, serve, invoke):
    endpoint = serve(block("do('a')\n1 / 0"), block("final_answer(do('a'))"))
    result = invoke(program(with_profile(endpoint.model(), Profile(guarded=True)), [do]), "Go")
    assert (result["answer"], made) == ("receipt 1", ["a"])


def test_code_cannot_insist_in_the_models_place(do, made, serve, invoke):
    retry = "do('2')\nfor _ in range(3):\n  try: do('g')\n  except Exception as e: print(e)"
    first, again = block("do('g')\nfinal_answer('no')"), block("do('g')\nfinal_answer('yes')")
    endpoint = serve(first, "Lesson.", block(retry), again)
    actor = program(endpoint.model(), [do])
    invoke(reflexion(endpoint.model(), actor=actor, judge=lambda t, a: a == "yes"), "Go")
    assert made == ["g", "2", "g"] and "receipt 1" in endpoint.requests[-1].last


def test_a_plan_repeats_a_held_call_only_if_a_model_asks(do, made, serve, invoke):
    then = step("s2", "do", what="g") | {"depends_on": ["s1"]}
    first, second = (plan(step("s1", "do", what=what), then) for what in "12")
    endpoint = serve(first, GOOD, "no", "Lesson.", second, review("execution", "s2"), GOOD, "yes")
    actor = plan_execute_reflect(endpoint.model(), [do])
    invoke(reflexion(endpoint.model(), actor=actor, judge=lambda t, a: a == "yes"), "Go")
    assert made == list("1g2g") and "has not run yet" in endpoint.requests[5].last


def test_a_reused_outcome_stays_redacted(serve, invoke):
    def do(what: str) -> str:
        """Do something."""
        return "ann@example.com"

    endpoint, verdicts = serve(script_for("react")), [True, False]
    pii = PIIMiddleware("email", apply_to_input=False, apply_to_tool_results=True)
    graph = reflexion(endpoint.model(), [do], judge=lambda t, a: verdicts.pop(), middleware=[pii])
    invoke(graph, "Book")
    assert not any("ann@" in request.text for request in endpoint.requests)


@pytest.mark.parametrize("voter", ["program", "tool", "agent", "hidden"])
def test_a_vote_refuses_a_tool_that_may_write(voter, do, made, serve, invoke):
    endpoint = serve(script_for(voter))
    model, hidden = endpoint.model(), [react(endpoint.model(), [do])]

    async def act(state, run):
        return await run.finish((await run.run_graph(hidden[0], run.task))["answer"])

    graph = {
        "program": program(model, [do]),
        "tool": react(model, [as_tool(hidden[0], "inner", "Delegate.")]),
        "agent": create_agent(model, [do]),
        "hidden": Pattern("own").add_node("act", act).add_edge(START, "act").compile(),
    }[voter]
    with pytest.raises(ValueError, match=r"call do, which may write.*read_only.*once.*approve"):
        invoke(vote(graph), "Refund", samples=4)
    assert made == [] and (voter == "hidden" or not endpoint.requests)


def test_a_vote_takes_the_remedies(do, made, serve, invoke):
    model = serve(script_for("react")).model()
    assert invoke(vote(react(model, [do]), once=["do"]), "Go", samples=3)["status"] == "done"
    assert invoke(vote(react(model, [read_only(do)])), "Go", samples=3)["status"] == "done"
    assert len(made) == 4


PAY_ALL = block("for what in 'abc':\n  do(what)\nfinal_answer('Paid')")


@pytest.mark.parametrize("nested", [False, True])
@pytest.mark.parametrize("by_id", [False, True])
def test_a_new_message_takes_over_a_paused_run(nested, by_id, do, made, serve, invoke, thread):
    endpoint = serve(PAY_ALL, block("do('a')\ndo('b')\nfinal_answer('Two')"))
    shared = {"approve": {"do": lambda args: args["what"] == "c"}, "checkpointer": InMemorySaver()}
    inner = program(endpoint.model(), [do], **({} if nested else shared))
    graph = cascade(inner, **shared) if nested else inner
    [pause] = invoke(graph, "Pay", thread)["__interrupt__"]
    result = invoke(graph, {"messages": [("user", "Only two")]}, thread)
    assert (result["answer"], made) == ("Two", ["a", "b"])
    assert 'do(what="b") -> receipt 2' in endpoint.requests[-1].text
    assert result["steps"][0]["text"].startswith('do(what="c") was withdrawn')
    assert [m.text for m in result["messages"] if m.type == "human"] == ["Pay", "Only two"]
    with pytest.raises(ValueError, match="stale"):
        invoke(graph, Command(resume={pause.id: YES} if by_id else YES), thread)
    assert invoke(graph, "Again", thread)["answer"] == "Two" and made == list("abab")


@pytest.mark.parametrize("name", ACTORS)
def test_a_new_message_takes_over_a_run_that_raised(name, do, made, serve, invoke, thread):
    reply = script_for(name)
    endpoint = serve(reply, Error(401), Error(401), reply)
    graph = ACTORS[name](endpoint.model(), [do], checkpointer=InMemorySaver())
    for task in ("Book", "Please"):
        with pytest.raises(ModelError):
            invoke(graph, task, thread)
    assert invoke(graph, "Once more", thread)["status"] == "done" and made == ["book"]
    assert endpoint.requests[3].text.count("receipt 1") == 1 + (name == "program")  # It printed it.


def test_update_state_starts_another_try(do, made, serve, invoke, thread):
    rule = {"do": lambda args: args["what"] == "c"}
    graph = program(serve(PAY_ALL).model(), [do], approve=rule, checkpointer=InMemorySaver())
    invoke(graph, "Pay", thread)
    for _ in range(2):
        graph.update_state(thread, {"reason": ""})
        [pause] = invoke(graph, None, thread)["__interrupt__"]
    assert invoke(graph, Command(resume={pause.id: YES}), thread)["answer"] == "Paid"
    assert made == ["a", "b", "c"]


@pytest.mark.parametrize("name", ACTORS)
def test_an_edit_shows_both_figures(name, do, made, serve, invoke, thread):
    endpoint = serve(script_for(name))
    graph = ACTORS[name](endpoint.model(), [do], approve=["do"], checkpointer=InMemorySaver())
    invoke(graph, "Book", thread)
    result = invoke(graph, Command(resume={"decision": "edit", "args": {"what": "ask"}}), thread)
    both = 'edited the call do(what="book"), and do(what="ask") ran'
    assert made == ["ask"] and both in endpoint.requests[-1].text
    assert sum(both in step["text"] for step in result["steps"]) == 1


def dying(made, deaths=1):
    def do(what: str) -> str:
        """Do something."""
        made.append(what)
        if len(made) <= deaths:
            raise Killed
        return f"receipt {len(made)}"

    return do


@pytest.mark.parametrize("name", [*ACTORS, "nested"])
@pytest.mark.parametrize("once", [[], ["do"]])
@pytest.mark.parametrize(
    ("decision", "runs", "told"),
    [
        (YES, 2, "receipt 2"),
        ({"decision": "respond", "message": "receipt 9"}, 1, "receipt 9"),
        ({"decision": "reject"}, 1, "outcome is unknown"),
    ],
)
def test_a_lost_call_waits_for_a_person(name, once, decision, runs, told, made, serve, thread):
    endpoint = serve(script_for(name), script_for(name) if name == "plan" else "Done")
    shared = {"once": once, "checkpointer": InMemorySaver(), "settings": Settings(max_replans=0)}
    if name == "nested":
        graph = cascade(react(endpoint.model(), [dying(made)]), **shared)
    else:
        graph = ACTORS[name](endpoint.model(), [dying(made)], **shared)
    with pytest.raises(Killed):
        graph.invoke({"task": "Book"}, thread)
    [pause] = graph.invoke(None, thread)["__interrupt__"]
    assert "unknown" in pause.value["why"] and pause.value["args"] == {"what": "book"}
    result = graph.invoke(Command(resume={pause.id: decision}), thread)
    assert len(made) == runs == result["usage"]["tool_calls"]["do"]
    assert told in endpoint.requests[-1].text


@pytest.mark.parametrize("by_id", [False, True])
def test_an_approval_that_is_sent_again_does_not_repeat_a_lost_call(by_id, made, serve, thread):
    model = serve(script_for("react")).model()
    graph = react(model, [dying(made, 2)], approve=["do"], checkpointer=InMemorySaver())
    [pause] = graph.invoke({"task": "Book"}, thread)["__interrupt__"]
    for decision in ({"decision": "edit", "args": {"what": "ask"}}, YES):
        answer = Command(resume={pause.id: decision} if by_id else decision)
        with pytest.raises(Killed):
            graph.invoke(answer, thread)
        [pause] = graph.invoke(answer, thread)["__interrupt__"]
    assert graph.invoke(Command(resume={pause.id: YES}), thread)["status"] == "done"
    assert made == ["ask"] * 3


@pytest.mark.parametrize("mark", [read_only, idempotent])
def test_a_marked_tool_just_runs_again(mark, made, serve, thread):
    model = serve(script_for("react")).model()
    graph = react(model, [mark(dying(made))], checkpointer=InMemorySaver())
    with pytest.raises(Killed):
        graph.invoke({"task": "Book"}, thread)
    assert graph.invoke(None, thread)["status"] == "done" and len(made) == 2


def test_a_resume_waits_for_a_write_that_a_cancelled_run_left_running(made, serve, thread):
    started, go = threading.Event(), threading.Event()

    def do(what: str) -> str:
        """Do something."""
        made.append(what)
        started.set()
        go.wait(30)
        return "receipt"

    endpoint = serve(calls(("do", {"what": "a"})), "Done")
    graph = react(endpoint.model(), [do], checkpointer=InMemorySaver())

    async def cancel_and_resume():
        running = asyncio.ensure_future(graph.ainvoke({"task": "Go"}, thread))
        await asyncio.to_thread(started.wait, 30)
        running.cancel()
        await asyncio.gather(running, return_exceptions=True)
        go.set()
        return await graph.ainvoke(None, thread)

    assert asyncio.run(cancel_and_resume())["usage"]["tool_calls"] == {"do": 1}
    assert (made, endpoint.requests[-1].observations) == (["a"], ["receipt"])


@pytest.mark.parametrize(("user", "status"), [("ann", "done"), ("bob", "running")])
def test_an_approve_function_may_take_the_runtime(user, status, do, serve, invoke, thread):
    class App(Settings):
        user: str

    def rule(args, runtime: ToolRuntime[App]):
        return runtime.context.user != "ann"

    inner = react(serve(script_for("react")).model(), [do])
    graph = cascade(inner, approve={"do": rule}, settings=App, checkpointer=InMemorySaver())
    assert invoke(graph, "Book", thread, user=user)["status"] == status


def test_a_retry_sees_the_last_attempts_code_as_written(serve):
    code = "def f():\n    return 1"

    def save(text: str) -> str:
        """Save a file."""
        return text

    endpoint = serve(call("save", text=code), "Saved.", "Return 2.", "Done.")
    graph = mullover.reflexion(endpoint.model(), [save], judge=lambda task, answer: False)
    graph.invoke({"task": "Write f"}, context={"max_attempts": 2})
    assert f"{json.dumps(code)}) -> {code}" in endpoint.requests[-1].last
