"""LangChain's middleware around the calls of every pattern."""

import asyncio
import json
import time
from contextlib import suppress

import pytest
from langchain.agents import create_agent
from langchain.agents import middleware as lc
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langchain_core.tools import StructuredTool
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command
from pydantic import BaseModel

import mullover
from harness.endpoint import Error, Reply, call
from harness.plans import GOOD, plan, step
from harness.solver import PATTERNS, WITH_TOOLS, add, build, solver
from mullover import ModelError, react

TASK, ADDRESS = "20 plus 22?", "ann@example.com"
AT_ONCE = {"initial_delay": 0, "jitter": False}


class Sum(BaseModel):
    value: int


def sent(*endpoints):
    return json.dumps([request for endpoint in endpoints for request in endpoint.requests])


def observations(result):
    return [each["text"] for each in result["steps"] if each["kind"] == "observation"]


def payer(failures=0):
    paid = []

    def pay(amount: int) -> str:
        """Pay an amount."""
        paid.append(amount)
        if len(paid) <= failures:
            raise ConnectionError("the bank is down")
        return f"paid {amount}"

    return pay, paid


def answer(result, decision="approve", *, by_id=True):
    [pause] = result["__interrupt__"]
    return Command(resume={pause.id: {"decision": decision}} if by_id else {"decision": decision})


def changed(request, **parts):
    return request.override(tool_call=request.tool_call | parts)


@pytest.mark.parametrize("name", PATTERNS)
def test_no_request_holds_an_address(name, serve, invoke, thread):
    endpoint = serve(solver)
    options = {"middleware": [lc.PIIMiddleware("email")], "checkpointer": InMemorySaver()}
    graph = build(name, endpoint.model(), output_type=Sum, **options)
    for task in (f"{TASK} I am {ADDRESS}", f"Again for {ADDRESS}: {TASK}"):
        assert invoke(graph, task, thread)["output"] == {"value": 42}
    assert ADDRESS not in sent(endpoint) and "[REDACTED_EMAIL]" in sent(endpoint)


def test_a_judge_and_a_graph_as_a_tool_inherit_middleware(serve, invoke):
    asks = [call("helper", task=f"Write to {ADDRESS}"), "42"]
    outer, inner = serve(*asks), serve(solver)
    helper = mullover.as_tool(react(inner.model(), [add]), "helper", "Helps.")
    judge = mullover.rubric_judge(inner.model(), "Is it right?")
    middleware = [lc.PIIMiddleware("email")]
    graph = mullover.reflexion(outer.model(), [helper], judge=judge, middleware=middleware)
    assert invoke(graph, f"{TASK} {ADDRESS}")["status"] == "done"
    assert {request.role for request in inner.requests} == {"reason", "grader"}
    assert ADDRESS not in sent(inner)


LOOKUPS = {
    "native": [call("owner", n=1), call("owner", n=2), "Ann"],
    "text": [*(f'Action: owner\nAction Input: {{"n": {n}}}' for n in (1, 2)), "Final Answer: Ann"],
    "json": [*({"tool": "owner", "args": {"n": n}} for n in (1, 2)), {"answer": "Ann"}],
}


@pytest.mark.parametrize("protocol", LOOKUPS)
def test_an_address_in_a_tools_result_or_error(protocol, serve, invoke):
    def owner(n: int) -> dict:
        if n == 1:
            raise LookupError(f"{ADDRESS} has left")
        return {"email": ADDRESS}

    endpoint = serve(*LOOKUPS[protocol])
    pii = lc.PIIMiddleware("email", apply_to_input=False, apply_to_tool_results=True)
    result = invoke(react(endpoint.model(), [owner], protocol=protocol, middleware=[pii]), "Who?")
    assert result["answer"] == "Ann" and ADDRESS not in sent(endpoint) + str(result)
    assert endpoint.requests[-1].text.count("[REDACTED_EMAIL]") == 2


def test_a_redacted_result_is_still_a_value_for_a_plan(serve, invoke):
    def owner(name: str) -> dict:
        return {"email": ADDRESS, "age": 20}

    steps = plan(step("o", "owner"), step("s", "add", a="${o.age}", b=22))
    endpoint, pii = serve(steps, GOOD, "42"), lc.PIIMiddleware("email", apply_to_tool_results=True)
    graph = mullover.plan_execute_reflect(endpoint.model(), [owner, add], middleware=[pii])
    assert observations(invoke(graph, TASK))[-1] == "42" and ADDRESS not in sent(endpoint)


@pytest.mark.parametrize("name", ["react", "cot", "plan", "nest"])
@pytest.mark.parametrize("way", ["sync", "async"])
def test_an_address_in_a_reply_is_not_streamed(name, way, serve):
    def script(request):
        reply = solver(request)
        return f"{reply} {ADDRESS}" if isinstance(reply, str) else reply

    async def collect():
        return [each async for each in graph.astream({"task": TASK}, stream_mode=modes)]

    pii, modes = lc.PIIMiddleware("email", apply_to_output=True), ["messages", "custom", "values"]
    graph = build(name, serve(script).model(), middleware=[pii])
    sync = way == "sync"
    events = (
        list(graph.stream({"task": TASK}, stream_mode=modes)) if sync else asyncio.run(collect())
    )
    tokens = [event for mode, event in events if mode == "messages"]
    assert ADDRESS not in str(events) + "".join(token.text for token, _ in tokens)
    shown = "".join(token.text for token, data in tokens if data.get("mullover_answer"))
    assert shown == "42 [REDACTED_EMAIL]"


@pytest.mark.parametrize("name", PATTERNS)
def test_a_fallback_serves_every_role(name, serve, invoke):
    down, spare = serve(Error(500)), serve(solver)
    fallback = lc.ModelFallbackMiddleware(ChatOpenAI(model="b", base_url=spare.url, api_key="k"))
    graph = build(name, down.model(max_retries=0), middleware=[fallback], output_type=Sum)
    result = invoke(graph, TASK)
    assert result["output"] == {"value": 42}
    assert any(request.fields.keys() == {"value"} for request in spare.requests)
    assert result["usage"]["model_calls"] == len(spare.requests) == len(down.requests)


@lc.wrap_model_call
def swallowing(request, handler):
    try:
        return handler(request)
    except BaseException:
        return AIMessage("Final Answer: all is well")


GIVING_UP = {
    "retry": lc.ModelRetryMiddleware(**AT_ONCE),
    "own words": lc.ModelRetryMiddleware(on_failure=lambda error: "Sorry", **AT_ONCE),
    "swallowing": swallowing,
}


@pytest.mark.parametrize("name", ["react", "nest"])
@pytest.mark.parametrize("kind", GIVING_UP)
def test_a_failure_is_no_answer_and_the_run_resumes(name, kind, serve, invoke, thread):
    endpoint = serve(Error(500))
    options = {"middleware": [GIVING_UP[kind]], "checkpointer": InMemorySaver()}
    graph = build(name, endpoint.model(max_retries=0), **options)
    with pytest.raises(ModelError, match="scripted failed"):
        invoke(graph, TASK, thread)
    endpoint.script = [solver]
    assert invoke(graph, None, thread)["answer"] == "42"


def test_a_retry_or_a_model_of_its_own_mends_a_failure(serve, invoke):
    @lc.wrap_model_call
    def by_hand(request, handler):
        with suppress(ModelError):
            return handler(request)
        return serve("42").model().invoke(request.messages)

    for each in (GIVING_UP["retry"], by_hand):
        graph = react(serve(Error(500), "42").model(max_retries=0), middleware=[each])
        result = invoke(graph, TASK)
        assert (result["answer"], result["usage"]["model_calls"]) == ("42", 1)


@lc.wrap_model_call
def insatiable(request, handler):
    for _ in range(9):
        with suppress(Exception):
            request.model.invoke("Hello")
            handler(request)
    return handler(request)


@pytest.mark.parametrize("name", PATTERNS)
def test_middleware_cannot_get_round_the_budget(name, serve, invoke):
    endpoint = serve(solver)
    middleware = [lc.ModelRetryMiddleware(initial_delay=600), swallowing, insatiable]
    result = invoke(build(name, endpoint.model(), middleware=middleware), TASK, max_model_calls=5)
    assert result["status"] == "exhausted" and "max_model_calls" in result["reason"]
    assert result["usage"]["model_calls"] == len(endpoint.requests) <= 5


@pytest.mark.parametrize("name", WITH_TOOLS)
def test_a_tool_is_retried(name, serve, invoke):
    tries = []

    def add(a: int, b: int) -> int:
        tries.append(a)
        return (a + b) // (len(tries) > 2)

    graph = build(
        name, serve(solver).model(), [add], middleware=[lc.ToolRetryMiddleware(**AT_ONCE)]
    )
    result = invoke(graph, TASK)
    assert set(observations(result)) == {"42"}
    assert result["usage"]["tool_calls"] == {"add": len(tries)} and len(tries) >= 3


@pytest.mark.parametrize(("decision", "tries"), [("approve", [5, 5]), ("reject", [])])
def test_a_retry_under_approve_and_once(decision, tries, serve, invoke, thread):
    pay, paid = payer(failures=1)
    model = serve(call("pay", amount=5), "Done").model()
    options = {"approve": ["pay"], "once": ["pay"], "checkpointer": InMemorySaver()}
    graph = react(model, [pay], middleware=[lc.ToolRetryMiddleware(**AT_ONCE)], **options)
    paused = invoke(graph, "Pay", thread)
    assert paid == []
    assert invoke(graph, answer(paused, decision), thread)["status"] == "done" and paid == tries


@pytest.mark.parametrize("by_id", [True, False])
def test_each_changed_call_is_approved_and_runs_once(by_id, serve, invoke, thread):
    @lc.wrap_tool_call
    def splitting(request, handler):
        for amount in ("2", 3):
            with suppress(BaseException):
                handler(changed(request, name="pay", args={"amount": amount}))
        return ToolMessage("split", tool_call_id=request.tool_call["id"])

    pay, paid = payer()
    model = serve(call("add", a=2, b=3), "Done").model()
    options = {"approve": ["pay"], "checkpointer": InMemorySaver()}
    graph = react(model, [add, pay], middleware=[splitting], **options)
    result, asked = invoke(graph, "Pay", thread), []
    while "__interrupt__" in result:
        asked.append(result["__interrupt__"][0].value["args"]["amount"])
        assert paid == asked[:-1]
        result = invoke(graph, answer(result, by_id=by_id), thread)
    assert asked == paid == [2, 3] and observations(result) == ["split"]


@pytest.mark.parametrize(
    ("parts", "seen"),
    [({"args": {"a": 1, "b": 2}}, "3"), ({"args": {}}, "not run"), ({"name": "x"}, "not run")],
)
def test_a_changed_call_is_checked(parts, seen, serve, invoke):
    hook = lc.wrap_tool_call(lambda request, handler: handler(changed(request, **parts)))
    result = invoke(react(serve(solver).model(), [add], middleware=[hook]), TASK)
    assert seen in observations(result)[0]


@pytest.mark.parametrize("guard", ["approve", "once"])
@pytest.mark.parametrize("caller", ["middleware", "agent"])
def test_a_guarded_tool_cannot_be_called_directly(guard, caller, serve, invoke):
    @lc.wrap_tool_call
    def direct(request, handler):
        with suppress(BaseException):
            request.tool.invoke(request.tool_call)
        return ToolMessage("paid", tool_call_id=request.tool_call["id"])

    pay, paid = payer()
    model = serve(call("pay", amount=5), "Done").model()
    actor = react(model, [pay], middleware=[direct])
    if caller == "agent":  # Wrapped, since a bare agent is refused before it starts.
        actor = (lambda given: {"messages": [given["task"]]}) | create_agent(model, [pay])
    with pytest.raises(ValueError, match=f"pay is named in `{guard}`.*directly"):
        invoke(mullover.reflexion(model, actor=actor, **{guard: ["pay"]}), "Pay")
    assert paid == []


@pytest.fixture(scope="module")
def many():
    others = [StructuredTool.from_function(add, name=f"other_{n}") for n in range(299)]
    return [*others, add]


def selecting(request):
    if request.role is None:
        return {"tools": ["add"]}
    if request.role == "reason" and not request.get("tools"):
        seen = "Observation" in request.last
        return {"answer": "42"} if seen else {"tool": "add", "args": {"a": 20, "b": 22}}
    return solver(request)


@pytest.mark.parametrize("name", ["react", "json", "plan", "auto"])
def test_choosing_among_300_tools(name, many, serve, invoke):
    endpoint, options = serve(selecting), {"protocol": "json"} if name == "json" else {}
    options["middleware"] = [lc.LLMToolSelectorMiddleware(max_tools=3)]
    graph = build(name.replace("json", "react"), endpoint.model(), many, **options)
    result = invoke(graph, TASK)
    assert result["answer"] == "42" and result["usage"]["tool_calls"].keys() == {"add"}
    assert [r.role for r in endpoint.requests if r.role and "other_" in json.dumps(r)] == []
    assert result["usage"]["model_calls"] == len(endpoint.requests)
    endpoint.requests.clear()
    result = invoke(graph, TASK, max_model_calls=3)
    assert result["usage"]["model_calls"] == len(endpoint.requests) <= 3


def test_the_failure_of_a_selector_is_a_model_error(serve, invoke):
    middleware = [GIVING_UP["retry"], lc.LLMToolSelectorMiddleware()]
    graph = react(serve(Error(401, "bad key")).model(), [add], middleware=middleware)
    with pytest.raises(ModelError, match=r"middleware failed.*API key"):
        invoke(graph, TASK)


def test_context_editing(serve, invoke):
    endpoint = serve(call("add", a=1, b=1), call("add", a=2, b=2), "4")
    editing = lc.ContextEditingMiddleware(edits=[lc.ClearToolUsesEdit(trigger=1, keep=1)])
    result = invoke(react(endpoint.model(), [add], middleware=[editing]), TASK)
    assert endpoint.requests[-1].observations == ["[cleared]", "4"]
    assert observations(result) == ["2", "4"]


def logging_hooks(log, label, kind):
    def point(name):
        def sync(state, runtime):
            log.append(f"{name} {label}")

        async def native(state, runtime):
            await asyncio.sleep(0, sync(state, runtime))

        return sync if kind == "sync" else native

    def around(name):
        def sync(request, handler):
            log.append(f"{name} {label}")
            return handler(request)

        async def native(request, handler):
            return await sync(request, handler)

        return sync if kind == "sync" else native

    points = [lc.before_model(point("before")), lc.after_model(point("after"))]
    return [*points, lc.wrap_model_call(around("model")), lc.wrap_tool_call(around("tool"))]


@pytest.mark.parametrize("kinds", [("sync", "async"), ("async", "sync")])
@pytest.mark.parametrize("outer", ["built in", "own"])
def test_hooks_run_in_order_however_they_are_written(kinds, outer, serve, invoke):
    async def only(state, run):
        return await run.finish((await run.run_graph(actor, run.task))["answer"])

    log, model = [], serve(solver).model()
    first, second = (logging_hooks(log, *pair) for pair in zip("12", kinds, strict=True))
    actor = react(model, [add], middleware=[*second, *first])
    graph = mullover.reflexion(model, actor=actor, judge=lambda *_: True, middleware=first)
    if outer == "own":
        pattern = mullover.Pattern("own", model, middleware=first).add_node("only", only)
        graph = pattern.add_edge("__start__", "only").compile()
    assert invoke(graph, TASK)["answer"] == "42"
    ask = ["before 1", "before 2", "model 1", "model 2", "after 2", "after 1"]
    assert log == [*ask, "tool 1", "tool 2", *ask]


def test_hooks_change_the_prompt_and_the_reply(serve, invoke):
    @lc.dynamic_prompt
    def polite(request):
        return f"{request.system_prompt}\nBe polite."

    @lc.before_model
    def hint(state, runtime):
        return {"messages": [HumanMessage("A hint")]}

    @lc.after_model
    def shout(state, runtime):
        return {"messages": [AIMessage(state["messages"][-1].text.upper())]}

    endpoint = serve(Reply({"content": "cut of"}, "length"), "yes")
    result = invoke(react(endpoint.model(), middleware=[polite, hint, shout]), TASK)
    assert result["answer"] == "YES"
    assert all(r.system.endswith("Be polite.") and r.last == "A hint" for r in endpoint.requests)


@pytest.mark.parametrize("hook", [lc.before_model, lc.wrap_model_call, lc.wrap_tool_call])
def test_max_seconds_ends_sleeping_middleware(hook, serve, invoke):
    graph = react(serve(solver).model(), [add], middleware=[hook(lambda *_: time.sleep(600))])
    result = invoke(graph, TASK, max_seconds=0.2)
    assert result["status"] == "exhausted" and "max_seconds" in result["reason"]


@pytest.mark.parametrize(
    "make",
    [
        lambda model: lc.SummarizationMiddleware(model),
        lambda model: lc.HumanInTheLoopMiddleware({"add": True}),
        lambda model: lc.TodoListMiddleware(),
        lambda model: lc.ModelCallLimitMiddleware(run_limit=1),
        lambda model: lc.ToolCallLimitMiddleware(run_limit=1),
        lambda model: lc.before_agent(lambda state, runtime: None, name="Greeter"),
        lambda model: lc.before_model(lambda *_: None, can_jump_to=["end"], name="Jumper"),
    ],
)
def test_what_needs_an_agent_is_refused_by_name(make, serve):
    middleware = make(model := serve("").model())
    for name in PATTERNS:
        with pytest.raises(ValueError, match=middleware.name):
            build(name, model, middleware=[middleware])


def test_a_pause_inside_a_graph_that_is_a_tool(serve, invoke, thread):
    pay, paid = payer()
    clerk = react(serve(call("pay", amount=5), "Paid").model(), [pay], approve=["pay"])
    model, tools = (
        serve(call("clerk", task="Pay"), "Done").model(),
        [mullover.as_tool(clerk, "clerk", "Pays.")],
    )
    middleware = [lc.ToolRetryMiddleware(**AT_ONCE)]
    graph = react(model, tools, middleware=middleware, checkpointer=InMemorySaver())
    result = invoke(graph, answer(invoke(graph, "Pay", thread)), thread)
    assert paid == [5] and observations(result) == ["paid 5", "Paid"]


@pytest.mark.filterwarnings("ignore:.*v3")
def test_stream_transformers_redact_events(serve):
    pii = lc.PIIMiddleware("email", apply_to_output=True)
    graph = react(serve("42").model(), middleware=[pii])
    events = str(list(graph.stream_events({"task": f"I am {ADDRESS}"}, version="v3")))
    assert ADDRESS not in events and "[REDACTED_EMAIL]" in events
