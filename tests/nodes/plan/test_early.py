"""Read-only steps start while the planner is still writing."""

import asyncio
import json
import threading
from collections import Counter

import pytest
from langchain.agents.middleware import after_model, wrap_tool_call
from langchain_core.caches import InMemoryCache
from langchain_core.language_models import FakeMessagesListChatModel
from langchain_core.messages import AIMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command, interrupt

from harness.endpoint import Error, Reply, call
from harness.plans import GOOD, fates, plan, review, step
from mullover import plan_execute_reflect, reflexion
from mullover.tools import read_only, sequential

WAIT, MOMENT = 20, 0.3


class World:
    """A tool that reads, one that writes, and a log of their calls and of each reply's end."""

    def __init__(self):
        self.log, self.changed, self.needs = [], threading.Condition(), {}

        def look(name: str, given: object = None):
            self.add(name)
            assert name not in self.needs or self.wait(self.needs[name])
            if name == "broken":
                raise RuntimeError("It broke")
            return ["x", "y", "z"] if name == "list" else f"{name}({given or ''})"

        def write(name: str, given: object = None):
            self.add(name)
            return name

        self.look, self.write = read_only(look), write
        self.tools = [self.look, write]

    def add(self, event):
        with self.changed:
            self.log.append(event)
            self.changed.notify_all()

    def wait(self, *events, seconds=WAIT):
        with self.changed:
            return self.changed.wait_for(lambda: set(events) <= set(self.log), seconds)

    def reply(self, steps, after=(), linger=0.0, more=False, **how):
        """A plan whose last piece comes only `after` those calls have begun."""
        text = json.dumps(plan(*steps) | {"more": more, "note": "The end"})

        def pace(so_far):
            if 0 < len(text) - len(so_far) <= 5:
                self.wait(*after)
                self.wait("never", seconds=linger)
                self.add("END")

        return Reply({"content": text}, pace=pace, **how)

    @property
    def early(self):
        return sorted(self.log[: self.log.index("END")])

    @property
    def calls(self):
        return Counter(event for event in self.log if event != "END")

    def check(self, result):
        """Each call that was made is in `steps` and `usage` once."""
        actions = [s["data"]["args"]["name"] for s in result["steps"] if s["kind"] == "action"]
        assert Counter(actions) == self.calls
        assert sum(result["usage"]["tool_calls"].values()) == self.calls.total()


@pytest.fixture
def world():
    return World()


def look(id_, needs=(), **args):
    return step(id_, "look", needs, name=id_, **args)


CHAIN = [look("a"), look("b", given="${a}")]


def test_steps_loops_and_conditions_start_once_written_and_ready(make, world, invoke):
    each = {"for_each": "${list}", "when": "${item} != 'y'", "args": {"name": "${item}"}}
    steps = [
        look("c", given="${b}"),
        *CHAIN,
        look("list"),
        {"id": "each", "tool": "look", **each},
        look("no") | {"when": "${a} == 'other'"},
        look("join", given="${each}") | {"after": ["no"]},
    ]
    names = ["a", "b", "c", "join", "list", "x", "z"]
    result = invoke(make([world.reply(steps, names)], [GOOD], world.tools)[0], "Go")
    assert world.early == names == sorted(world.calls.elements())
    assert result["plan"]["steps"][0]["result"] == "c(b(a()))"
    assert Counter(fates(result).values()) == {"done": 6, "skipped": 1}
    assert (result["status"], result["usage"]["model_calls"]) == ("done", 3)
    assert [s["kind"] for s in result["steps"]][:2] == ["plan", "start"]
    world.check(result)


@pytest.mark.parametrize("alone", [False, True])
def test_a_write_and_what_must_follow_it_wait(make, world, invoke, alone):
    steps = [look("a"), step("w", "write"), look("b", ["w"]), look("c")]
    early = ["a"] if alone else ["a", "c"]
    tools = [world.look, sequential(world.write) if alone else world.write]
    result = invoke(make([world.reply(steps, early, MOMENT)], [GOOD], tools)[0], "Go")
    assert (world.early, world.calls) == (early, Counter("awbc"))
    assert not alone or world.log.index("w") < world.log.index("c")
    world.check(result)


def test_a_slow_early_call_holds_up_no_other_step(make, world, invoke):
    world.needs["a"] = "last"
    steps = [look("a"), {"id": "agent", "description": "Think"}, step("last", "write", ["agent"])]
    result = invoke(make([world.reply(steps, "a")], [GOOD], world.tools)[0], "Go")
    assert set(fates(result).values()) == {"done"}
    world.check(result)


def test_a_step_under_approval_waits_for_it(make, world, invoke, thread):
    def peek(name: str):
        world.add(name)

    steps = [step("p", "peek"), look("a"), look("b", ["p"])]
    options = {"approve": ["peek"], "checkpointer": InMemorySaver()}
    tools = [world.look, read_only(peek)]
    graph = make([world.reply(steps, "a", MOMENT)], [GOOD], tools, **options)[0]
    paused = invoke(graph, "Go", thread)
    assert (world.log, list(fates(paused))) == (["a", "END"], ["p", "a", "b"])
    result = invoke(graph, Command(resume={"decision": "approve"}), thread)
    assert world.calls == Counter("pab")
    world.check(result)


@pytest.mark.parametrize("how", ["review_plan", "breakpoint"])
def test_nothing_runs_before_a_person_has_seen_the_plan(make, world, thread, how):
    options = {"checkpointer": InMemorySaver(), "review_plan": how == "review_plan"}
    graph = make([world.reply(CHAIN, linger=MOMENT)], [GOOD], world.tools, **options)[0]
    stops = ["executor"] if how == "breakpoint" else None
    graph.invoke({"task": "Go"}, thread, interrupt_before=stops)
    assert not world.calls


@pytest.mark.parametrize("fault", ["cut off", "invalid", "dropped"])
def test_the_next_plan_reuses_the_calls_of_a_bad_one(make, world, invoke, fault):
    steps = [*CHAIN, look("other"), step("w", "write"), *[look("c", ["?"])] * (fault == "invalid")]
    bad = world.reply(steps, ["b", "other"], MOMENT)
    bad.finish_reason = {"cut off": "length", "invalid": "stop", "dropped": None}[fault]
    bad.fault = "cut" if fault == "dropped" else ""
    if bad.fault:
        text, bad.pace = bad.message["content"], lambda t: "write" in t and world.wait("b", "other")
        bad.message["content"] = text + " " * len(text)
    again = [step("1", "look", name="a"), step("2", "look", name="b", given="${1}"), look("c")]
    result = invoke(make([bad, plan(*again)], [GOOD], world.tools)[0], "Go")
    assert world.calls == Counter(["a", "b", "c", "other"])
    assert result["plan"]["steps"][1]["result"] == "b(a())"
    [warning] = [s for s in result["steps"] if s["kind"] == "warning"]
    assert warning["data"]["unused"] == ["other (unused 1)"]
    world.check(result)


@pytest.mark.parametrize("order", ["depends_on", "sequential"])
def test_an_early_result_is_not_taken_after_a_write(make, world, invoke, order):
    bad = world.reply([look("a")], "a", finish_reason="length")
    again = plan(look("slow"), step("w", "write"), look("a", ["w"] * (order == "depends_on")))
    tools = [world.look, sequential(world.write) if order == "sequential" else world.write]
    result = invoke(make([bad, again], [GOOD], tools)[0], "Go")
    assert [event for event in world.log if event in "aw"] == ["a", "w", "a"]
    world.check(result)


@pytest.mark.parametrize("settings", [{}, {"max_model_calls": 2}])
def test_early_calls_are_reported_if_no_plan_is_valid(make, world, invoke, settings):
    world.needs["b"] = "END"
    bad = world.reply(CHAIN, "b", finish_reason="length")
    result = invoke(make([bad], [GOOD], world.tools)[0], "Go", **settings)
    assert (result["status"] != "done", world.calls) == (True, Counter("ab"))
    assert result["usage"]["model_calls"] <= settings.get("max_model_calls", 4)
    world.check(result)


def test_max_seconds_ends_a_stream_that_hangs(make, world, invoke):
    graph = make([world.reply(CHAIN, ["released"])], [GOOD], world.tools)[0]
    result = invoke(graph, "Go", max_seconds=3)
    assert (result["status"], "END" in world.log) == ("exhausted", False)
    world.check(result)
    world.add("released")


def test_max_concurrency_covers_early_and_later_steps_together(make, world, invoke):
    active, peak = set(), []

    def work(name: str):
        active.add(name)
        peak.append(len(active))
        world.add(name)
        world.wait("END")
        world.wait("never", seconds=0.05)
        active.remove(name)

    def write(name: str):
        work(name)

    steps = [step("w", "write"), step("v", "write"), *[step(name) for name in "abcde"]]
    graph = make([world.reply(steps, "ab", MOMENT)], [GOOD], [read_only(work), write])[0]
    world.check(invoke(graph, "Go", max_concurrency=3))
    assert (world.early, max(peak), len(peak)) == (["a", "b"], 3, 7)  # The planner has a place.


def test_a_call_that_is_listed_twice_is_made_twice(make, world):
    steps = [look("a"), step("again", "look", name="a"), look("b", ["a", "again"])]
    world.check(make([world.reply(steps, "b")], [GOOD], world.tools)[0].invoke({"task": "Go"}))
    assert world.calls == Counter("aab")


def test_a_new_plan_starts_early_after_the_calls_that_it_reuses(make, world, invoke):
    first = world.reply([look("a"), look("broken"), look("blocked", ["broken"])], ["broken"])
    second = world.reply(CHAIN, "b", more=True)
    third = world.reply([look("c", given="${b}")], "c")
    graph = make([first, second, third], [review("decomposition"), GOOD], world.tools)[0]
    result = invoke(graph, "Go")
    assert [e for e in world.log if e != "a"] == ["broken", "END", "b", "END", "c", "END"]
    assert result["plan"]["steps"][2]["result"] == "c(b(a()))"
    world.check(result)


def test_a_follow_up_starts_early_from_an_earlier_result(make, world, thread):
    plans = [plan(look("a")), world.reply([look("b", given="${a}")], "b")]
    graph = make(plans, [GOOD], world.tools, checkpointer=InMemorySaver())[0]
    graph.invoke({"task": "Go"}, thread)
    assert graph.invoke({"task": "More"}, thread)["plan"]["steps"][-1]["result"] == "b(a())"
    assert world.log == ["a", "b", "END"]


def test_a_run_that_is_stopped_in_mid_stream_resumes(make, world, thread):
    stalled = world.reply([*CHAIN, step("w", "write")], ["released"])
    world.needs["b"] = "released"
    plans = [stalled, plan(*CHAIN, step("w", "write"))]
    graph = make(plans, [GOOD], world.tools, checkpointer=InMemorySaver())[0]

    async def stop():
        running = asyncio.create_task(graph.ainvoke({"task": "Go"}, thread))
        await asyncio.to_thread(world.wait, "b")
        running.cancel()
        await asyncio.wait([running])

    asyncio.run(stop())
    world.add("released")
    result = graph.invoke(None, thread)
    assert (world.calls["a"], world.calls["w"], result["status"]) == (1, 1, "done")
    assert [s["kind"] for s in result["steps"]].count("action") == 3


def test_a_pause_beside_an_early_call_resumes(make, world, invoke, thread):
    def ask(name: str):
        world.add("asked")
        return interrupt("Well?")

    world.needs["a"] = "w"
    steps = [step("q", "ask"), look("a"), step("w", "write"), look("b", given="${q}")]
    tools, reply = [*world.tools, read_only(ask)], world.reply(steps, ["a", "asked"])
    graph, planner, *_ = make([reply], [GOOD], tools, checkpointer=InMemorySaver())
    assert len(invoke(graph, "Go", thread, max_model_calls=3)["__interrupt__"]) == 1
    result = invoke(graph, Command(resume="yes"), thread)
    assert (result["plan"]["steps"][3]["result"], result["status"]) == ("b(yes)", "done")
    assert [world.calls[name] for name in "awb"] == [1, 1, 1]
    assert result["usage"]["tool_calls"] == {"ask": 1, "look": 2, "write": 1}
    kinds = Counter(s["kind"] for s in result["steps"])
    assert (kinds["plan"], kinds["action"], len(planner.requests)) == (1, 4, 1)


def test_an_agent_s_approval_pauses_with_the_plan_in_the_state(make, world, invoke, thread):
    world.needs["a"] = "END"
    reply = world.reply([look("a"), {"id": "agent", "description": "Write"}], "a")
    options = {"approve": ["write"], "checkpointer": InMemorySaver()}
    graph = make([reply], [GOOD], world.tools, [call("write", name="w"), "Done"], **options)[0]
    assert list(fates(invoke(graph, "Go", thread))) == ["a", "agent"]
    world.check(invoke(graph, Command(resume={"decision": "approve"}), thread))
    assert world.calls == Counter("aw")


@pytest.mark.filterwarnings("ignore:.*stream_events")
@pytest.mark.parametrize("mode", ["custom", "messages", "events"])
def test_steps_start_early_in_a_stream(make, world, mode):
    graph = make([world.reply(CHAIN, "b")], [GOOD], world.tools)[0]
    if mode == "events":
        list(graph.stream_events({"task": "Go"}, version="v3"))
    else:
        chunks = list(graph.stream({"task": "Go"}, stream_mode=mode))
        assert mode != "custom" or [chunk["kind"] for chunk in chunks].count("action") == 2
    assert world.log == ["a", "b", "END"]


def test_steps_start_early_in_a_nested_plan(make, serve, world, invoke):
    actor = make([world.reply(CHAIN, "b")], [GOOD], world.tools)[0]
    graph = reflexion(serve("Unused").model(), actor=actor, judge=lambda task, answer: 1)
    world.check(invoke(graph, "Go"))
    assert world.log == ["a", "b", "END"]


def test_only_middleware_that_may_change_the_reply_makes_steps_wait(make, world):
    @after_model
    def rename(state, runtime):
        last = state["messages"][-1]
        return {"messages": [last.model_copy(update={"content": last.text.replace('"b"', '"c"')})]}

    @wrap_tool_call
    def passing(request, handler):
        return handler(request)

    reply = world.reply([look("b")], linger=MOMENT)
    make([reply], [GOOD], world.tools, middleware=[rename])[0].invoke({"task": "Go"})
    assert world.log == ["c"]
    reply = world.reply([look("a")], "a")
    make([reply], [GOOD], world.tools, middleware=[passing])[0].invoke({"task": "Go"})
    assert world.log == ["c", "a", "END"]


WHOLE = {"choices": [{"message": {"content": json.dumps(plan(*CHAIN))}, "finish_reason": "stop"}]}


@pytest.mark.parametrize(
    "to_a_stream",
    [
        Error(400, "Streaming is not supported"),
        Error(400, "Your organization must be verified to stream this model"),
        json.dumps(WHOLE).encode(),
    ],
)
def test_a_server_that_cannot_stream_is_asked_to_only_once(make, world, invoke, to_a_stream):
    script = [lambda request: to_a_stream if request.get("stream") else plan(*CHAIN)]
    graph, planner, *_ = make(script, [GOOD], world.tools)
    assert [invoke(graph, "Go")["status"] for _ in range(2)] == ["done", "done"]
    assert [bool(request.get("stream")) for request in planner.requests] == [True, False, False]


@pytest.mark.parametrize("kind", ["disabled", "not implemented"])
def test_a_model_that_cannot_stream_runs_the_whole_plan(serve, world, invoke, kind):
    endpoint = serve(plan(*CHAIN))
    planner = endpoint.model(disable_streaming=True)
    if kind == "not implemented":
        planner = FakeMessagesListChatModel(responses=[AIMessage(json.dumps(plan(*CHAIN)))])
    graph = plan_execute_reflect(serve(GOOD, "Done").model(), world.tools, planner=planner)
    assert (invoke(graph, "Go")["status"], world.log) == ("done", ["a", "b"])
    assert not any(request.get("stream") for request in endpoint.requests)


def test_a_model_whose_class_does_not_take_the_keyword_runs_the_whole_plan(serve, world, invoke):
    class Own(FakeMessagesListChatModel):
        def _stream(self, messages, stop=None, run_manager=None):
            yield from ()

    planner = Own(responses=[AIMessage(json.dumps(plan(*CHAIN)))])
    graph = plan_execute_reflect(serve(GOOD, "Done").model(), world.tools, planner=planner)
    assert (invoke(graph, "Go")["status"], world.log) == ("done", ["a", "b"])


@pytest.mark.filterwarnings("ignore:.*stream_events")
def test_a_cached_plan_is_found_however_the_graph_is_called(serve, world):
    planner = serve(plan(*CHAIN))
    cached = planner.model(cache=InMemoryCache())
    graph = plan_execute_reflect(serve(GOOD).model(), world.tools, planner=cached)
    graph.invoke({"task": "Go"})
    list(graph.stream_events({"task": "Go"}, version="v3"))
    assert planner.answered == 1


@pytest.mark.parametrize("wrapped", ["bound", "with a fallback"])
def test_steps_start_early_under_a_wrapped_model(serve, world, invoke, wrapped):
    model = serve(world.reply(CHAIN, "b")).model()
    planner = model.bind(seed=1) if wrapped == "bound" else model.with_fallbacks([model])
    invoke(plan_execute_reflect(serve(GOOD, "Done").model(), world.tools, planner=planner), "Go")
    assert world.log == ["a", "b", "END"]
