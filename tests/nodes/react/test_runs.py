"""Protocols, endings, tools and approval."""

import asyncio
import itertools
import threading

import pytest
from langchain_core.language_models.fake_chat_models import (
    FakeListChatModel,
    FakeMessagesListChatModel,
)
from langchain_core.messages import AIMessage
from langchain_core.tools import StructuredTool, ToolException
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command, interrupt

from harness.endpoint import Error, call, calls
from mullover import Limits, ModelError, Settings, chain_of_thought, react

EXAMPLE = {
    "task": "Echo hi",
    "steps": [{"thought": "I echo.", "tool": "echo", "args": {"text": "hi"}, "observation": "hi!"}],
    "answer": "hi!",
}


def echo(text: str) -> str:
    """Say it back."""
    return text


def counting():
    numbers = itertools.count()
    return lambda request: call("echo", text=str(next(numbers))) if request.get("tools") else "Best"


def test_auto_falls_back_once_and_remembers(serve, invoke):
    def without_tools(request):
        if request.get("tools"):
            return Error(400, "registry.ollama.ai/library/gemma does not support tools")
        return (
            {"answer": "hi"}
            if any(message["role"] == "assistant" for message in request["messages"])
            else {"tool": "echo", "args": {"text": "hi"}}
        )

    endpoint = serve(without_tools)
    graph = react(endpoint.model(), [echo])
    for _ in range(2):
        result = invoke(graph, "Go")
        assert (result["answer"], result["usage"]["model_calls"]) == ("hi", 2)
    assert [bool(request.get("tools")) for request in endpoint.requests] == [True] + [False] * 4
    with pytest.raises(ModelError, match="no tool calls"):
        invoke(react(endpoint.model(), [echo], protocol="native"), "Go")


def test_any_chat_model_works(invoke):
    model = FakeListChatModel(responses=["Action: echo\nAction Input: hi", "Final Answer: hi"])
    result = invoke(react(model, [echo]), "Go")
    assert (result["answer"], result["usage"]["tool_calls"]) == ("hi", {"echo": 1})


@pytest.mark.parametrize(
    ("protocol", "shown"),
    [
        ("text", 'Action Input: {"text": "hi"}'),
        ("brackets", "Action 1: echo[hi]"),
        ("json", '"tool": "echo"'),
    ],
)
@pytest.mark.parametrize("thoughts", [True, False])
def test_examples_are_shown_in_the_protocols_form(protocol, shown, thoughts, serve):
    endpoint = serve("Final Answer: ok")
    graph = react(
        endpoint.model(),
        [echo],
        protocol=protocol,
        examples=[EXAMPLE, "{as is}"],
        thoughts=thoughts,
    )
    graph.invoke({"task": "Go"})
    system = endpoint.requests[0].system
    assert shown in system
    assert "{as is}" in system
    assert ("I echo." in system, "thought" in system.lower()) == (thoughts, thoughts)


def test_calls_of_one_reply_run_in_parallel(serve, invoke):
    everyone = threading.Barrier(12, timeout=20)

    def meet(who: int) -> int:
        everyone.wait()
        return who

    endpoint = serve(calls(*[("meet", {"who": n}) for n in range(12)]), "Met")
    invoke(react(endpoint.model(), [meet]), "Go")
    assert endpoint.requests[1].observations == [str(n) for n in range(12)]


def test_a_tools_error_is_an_observation(serve, invoke):
    def broken():
        raise TimeoutError("the disk is asleep")

    def handled():
        raise ToolException("no such row")

    tools = [broken, StructuredTool.from_function(handled, description="x", handle_tool_error=True)]
    endpoint = serve(calls(("broken", {}), ("handled", {})), "Sorry")
    result = invoke(react(endpoint.model(), tools), "Go")
    assert endpoint.requests[1].observations == [
        "Error: TimeoutError: the disk is asleep",
        "Error: no such row",
    ]
    assert [message.status for message in result["messages"][2:4]] == ["error", "error"]


def test_a_slow_tools_outcome_is_unknown_and_once_does_not_repeat_it(serve, invoke):
    release, started = threading.Event(), []

    def pay():
        started.append(True)
        release.wait(600)

    endpoint = serve(call("pay"), call("pay"), "Unsure")
    invoke(react(endpoint.model(), [pay], once=["pay"]), "Go", tool_timeout=0.3)
    release.set()
    assert all("unknown" in text for text in endpoint.requests[2].observations)
    assert started == [True]


@pytest.mark.parametrize(("cycle", "turns"), [("a", 3), ("ab", 5), ("abc", 7)])
def test_a_loop_draws_a_warning_and_then_ends(cycle, turns, serve, invoke):
    texts = itertools.cycle(cycle)
    endpoint = serve(lambda r: call("echo", text=next(texts)) if r.get("tools") else "My best")
    result = invoke(react(endpoint.model(), [echo]), "Go")
    assert (result["status"], result["answer"]) == ("exhausted", "My best")
    assert "loop" in result["reason"]
    assert result["usage"]["tool_calls"] == {"echo": turns}
    warned = ["Warning" in text for text in endpoint.requests[-2].observations]
    assert warned == [False] * (2 * len(cycle) - 1) + [True]


def test_polling_whose_result_changes_is_no_loop(serve):
    progress = itertools.count()

    def poll():
        return next(progress)

    endpoint = serve(*[call("poll")] * 6, "Ready")
    assert react(endpoint.model(), [poll]).invoke({"task": "Go"})["status"] == "done"
    assert "Warning" not in endpoint.requests[-1].text


def test_unreadable_replies_end_the_run(serve, invoke):
    result = invoke(react(serve("").model(), [echo]), "Go")
    assert (result["status"], result["answer"], result["usage"]["model_calls"]) == (
        "exhausted",
        "",
        4,
    )


@pytest.mark.parametrize(("setting", "made"), [("max_steps", 5), ("max_model_calls", 4)])
def test_a_limit_leaves_one_last_call_without_tools(setting, made, serve, invoke):
    endpoint = serve(counting())
    result = invoke(react(endpoint.model(), [echo]), "Go", **{setting: 4})
    assert (result["status"], result["answer"], endpoint.answered) == ("exhausted", "Best", made)
    assert setting in result["reason"]
    assert "Observation: 2" in endpoint.requests[-1].text


def test_batch_does_not_cut_a_long_run(serve):
    graph = react(serve(counting()).model(), [echo], settings=Settings(max_steps=12))
    assert graph.batch([{"task": "a"}, {"task": "b"}])[0]["usage"]["model_calls"] == 13


def test_a_huge_observation_is_cut_with_a_mark(serve):
    def dump():
        return "start" + "x" * 10**6 + "end"

    endpoint = serve(call("dump"), "Done")
    react(endpoint.model(), [dump]).invoke({"task": "Go"})
    [seen] = endpoint.requests[1].observations
    assert len(seen) < 10_100
    assert seen.startswith("start") and "end\n[To read the rest" in seen and "truncated" in seen


def test_on_overflow_older_turns_become_notes(serve, invoke):
    def page(number: int):
        return f"{number}" * 3000

    def small_context(request):
        if len(request.text) > 6000:
            return Error(400, "This model's maximum context length is 2000 tokens")
        if request.role == "summarizer":
            return "Notes"
        return call("page", number=pages.pop(0)) if pages else "Read"

    pages = list(range(6))
    endpoint = serve(small_context)
    result = invoke(react(endpoint.model(), [page]), "Read the book")
    assert (result["status"], result["usage"]["tool_calls"]) == ("done", {"page": 6})
    assert sum(len(request.text) > 6000 for request in endpoint.requests) == 1
    assert all("Read the book" in request.text for request in endpoint.requests)
    assert len(result["messages"][2].text) == 3000
    with pytest.raises(ModelError, match="Shorten the task"):
        invoke(react(endpoint.model(), [page]), "x" * 7000)


def test_each_call_has_its_own_decision(serve, invoke, thread):
    ran = []

    def pay(amount: int):
        ran.append(amount)

    asked = calls(*[("pay", {"amount": n}) for n in (1, 2, 3)], ("echo", {"text": "hi"}))
    endpoint = serve(asked, "Paid")
    graph = react(endpoint.model(), [pay, echo], approve=["pay"], checkpointer=InMemorySaver())
    one, two, three = invoke(graph, "Go", thread, max_concurrency=2)["__interrupt__"]
    assert [pause.value["args"]["amount"] for pause in (one, two, three)] == [1, 2, 3]
    result = invoke(
        graph, Command(resume={two.id: {"decision": "edit", "args": {"amount": 20}}}), thread
    )
    assert ([pause.id for pause in result["__interrupt__"]], ran) == ([one.id, three.id], [20])
    for bad in ({"decision": "yes"}, {"decision": "edit"}, {"decision": "edit", "args": {"x": 1}}):
        with pytest.raises(ValueError, match=r"decision|edited"):
            invoke(graph, Command(resume={one.id: bad}), thread)
    invoke(graph, Command(resume={one.id: {"decision": "reject", "feedback": "Too much"}}), thread)
    assert "__interrupt__" in invoke(graph, None, thread)
    result = invoke(graph, Command(resume={"decision": "approve"}), thread)  # The only one left.
    assert (result["status"], ran) == ("done", [20, 3])
    assert result["usage"]["tool_calls"] == {"pay": 2, "echo": 1}
    assert "Too much" in endpoint.requests[1].observations[0]
    assert result["messages"][1].tool_calls[1]["args"] == {"amount": 20}


def test_a_decision_is_not_used_for_a_later_call(serve, thread):
    endpoint = serve(call("echo", text="a"), call("echo", text="b"), "Done")
    graph = react(endpoint.model(), [echo], approve=["echo"], checkpointer=InMemorySaver())
    graph.invoke({"task": "Go"}, thread)
    graph.invoke(Command(resume={"decision": "approve"}), thread)
    assert graph.invoke(None, thread)["__interrupt__"][0].value["args"] == {"text": "b"}


def test_a_tool_may_pause_by_itself(serve, invoke, thread):
    def survey():
        return [interrupt("Name?"), interrupt("Age?")]

    endpoint = serve(call("survey"), "Thanks")
    graph = react(endpoint.model(), [survey], checkpointer=InMemorySaver())
    invoke(graph, "Go", thread)
    [pause] = invoke(graph, Command(resume="Ida"), thread)["__interrupt__"]
    invoke(graph, Command(resume={pause.id: 30}), thread)
    assert endpoint.requests[1].observations == ['["Ida", 30]']


def test_a_graph_inside_a_tool_shares_the_budget(serve, invoke):
    inner = chain_of_thought(serve("Final Answer: 7").model(), settings=Settings(samples=9))

    def ponder(question: str):
        return inner.invoke({"task": question})["answer"]

    result = invoke(
        react(serve(call("ponder", question="?"), "7").model(), [ponder]), "Go", max_model_calls=5
    )
    assert (result["status"], result["usage"]["model_calls"]) == ("exhausted", 5)


def test_settings_are_the_runs_else_the_graphs_and_limits_cap_them(serve):
    def calls_made(own, **given):
        graph = react(serve(counting()).model(), [echo], settings=own)
        return graph.invoke({"task": "Go"}, context=given)["usage"]["tool_calls"]["echo"]

    assert calls_made(Settings(max_steps=2)) == 2
    assert calls_made(Settings(max_steps=2), max_steps=3) == 3
    assert calls_made(Limits(max_steps=2), max_steps=3) == 2
    assert calls_made(Limits(max_steps=2), max_steps=1) == 1
    with pytest.raises(ValueError, match="max_step"):
        calls_made(None, max_step=1)


def test_a_prompt_is_replaced_but_the_format_stays(serve):
    endpoint = serve("Final Answer: ok")
    graph = react(endpoint.model(), [echo], protocol="text")
    graph.invoke({"task": "{task} %s"}, context=Settings(prompts={"reason": "Be {brief}."}))
    assert endpoint.requests[0].system.startswith("Be {brief}.\n\nTools:\n- echo(text: str)")
    assert endpoint.requests[0].last == "{task} %s"


def test_once_knows_equal_numbers_and_results_that_cannot_be_stored(serve):
    paid = []

    def pay(amount: float):
        paid.append(amount)
        (cycle := []).append(cycle)
        return cycle

    endpoint = serve(call("pay", amount=10), call("pay", amount=10.0), "Paid")
    react(endpoint.model(), [pay], once=["pay"]).invoke({"task": "Go"})
    assert paid == [10]
    assert "succeeded" in endpoint.requests[1].last


def test_a_result_that_flips_is_polling(serve):
    lights = itertools.cycle(["red", "green"])

    def poll():
        return next(lights)

    graph = react(serve(*[call("poll")] * 6, "Ready").model(), [poll])
    assert graph.invoke({"task": "Go"})["status"] == "done"


def test_long_numbers_arrive_and_an_exit_is_an_observation(serve, invoke):
    def half(number: int):
        return number // 2

    def leave():
        raise SystemExit(2)

    endpoint = serve(calls(("half", {"number": 10**30}), ("leave", {})), "Done")
    invoke(react(endpoint.model(), [half, leave]), "Go")
    assert endpoint.requests[1].observations == [
        str(5 * 10**29),
        "Error: RuntimeError: the tool exited with 2",
    ]


def test_an_async_tool_is_cancelled_at_its_time_limit(serve, invoke):
    cancelled = threading.Event()

    async def slow():
        try:
            await asyncio.sleep(600)
        finally:
            cancelled.set()

    invoke(react(serve(call("slow"), "Done").model(), [slow]), "Go", tool_timeout=0.2)
    assert cancelled.wait(20)


def test_a_parameter_that_langchain_cannot_pass_is_refused():
    def deploy(run_manager: str): ...

    with pytest.raises(TypeError, match="'run_manager' of deploy"):
        react(None, [deploy])


def test_a_pause_inside_a_tool_that_cannot_be_made_surfaces(serve):
    inner = react(serve(call("echo", text="hi")).model(), [echo], approve=["echo"])

    def delegate():
        return inner.invoke({"task": "Echo"})["answer"]

    with pytest.raises(ValueError, match="checkpointer"):
        react(serve(call("delegate"), "Done").model(), [delegate]).invoke({"task": "Go"})


def test_a_reused_message_id_replaces_nothing(thread):
    model = FakeMessagesListChatModel(responses=[AIMessage("Hi", id="same")])
    graph = react(model, checkpointer=InMemorySaver())
    graph.invoke({"task": "One"}, thread)
    messages = graph.invoke({"task": "Two"}, thread)["messages"]
    assert [message.text for message in messages] == ["One", "Hi", "Two", "Hi"]
