"""Conditions on approval, LangChain's form of a pause, ask_user, and guards around wrappers."""

import json

import jsonschema
import pytest
from langchain.agents import create_agent
from langchain_core.runnables import RunnableLambda
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, StateGraph
from langgraph.types import Command

from harness.endpoint import call, calls
from harness.solver import WITH_TOOLS, build, ran_code, solver
from mullover import State, as_tool, plan_execute_reflect, react, reflexion
from mullover.tools import ask_user
from tests.graphs.test_contract import TASK, spy

with_tools = pytest.mark.parametrize("name", WITH_TOOLS)
YES = {"type": "approve"}


def decisions(*listed):
    return Command(resume={"decisions": list(listed)})


def edit(name, **args):
    return {"type": "edit", "edited_action": {"name": name, "args": args}}


def observed(result):
    return [step["text"] for step in result["steps"] if step["kind"] == "observation"]


def step(id_, tool, **args):
    return {"id": id_, "description": id_, "tool": tool, "args": args}


def guarded(endpoint, tool, rule=True, name="react"):
    approve = {tool.__name__: rule}
    return build(name, endpoint.model(), [tool], approve=approve, checkpointer=InMemorySaver())


@with_tools
def test_a_rule_that_raises_stops_the_run(name, serve, invoke, thread):
    add, ran = spy()
    with pytest.raises(ValueError, match="`approve` function for add raised KeyError"):
        invoke(guarded(serve(solver), add, lambda args: args["c"], name), TASK, thread)
    assert not ran


@with_tools
def test_a_rule_that_changes_its_mind_skips_no_rejection(name, serve, invoke, thread):
    (add, ran), verdicts = spy(), [True]
    endpoint = serve(solver)
    graph = guarded(endpoint, add, lambda args: verdicts.pop() if verdicts else False, name)
    assert "__interrupt__" in invoke(graph, TASK, thread)
    assert "__interrupt__" in invoke(graph, None, thread) and not ran
    asked = len(endpoint.requests)
    invoke(graph, decisions({"type": "reject", "message": "Too dear"}), thread)
    assert "Too dear" in endpoint.requests[asked].text


def test_an_async_rule_sees_defaults_and_resolved_references(serve, invoke, thread):
    seen = []

    def double(n: int, times: int = 2) -> int:
        return n * times

    async def large(args):
        seen.append(args)
        return args["n"] > 5

    plan = {"steps": [step("a", "double", n=4), step("b", "double", n="${a}")]}
    graph = guarded(serve(plan, solver), double, large, "plan")
    [pause] = invoke(graph, TASK, thread)["__interrupt__"]
    assert pause.value["args"] == {"n": 8}
    result = invoke(graph, decisions(edit("double", n=50)), thread)
    assert [each["result"] for each in result["plan"]["steps"]] == [8, 100]
    assert seen == [{"n": 4, "times": 2}, {"n": 8, "times": 2}]


@pytest.mark.parametrize(
    ("answer", "seen", "runs"),
    [
        (YES, "42", [(20, 22)]),
        (edit("add", a="1", b=2), "3", [(1, 2)]),
        ({"type": "reject", "message": "No."}, "They said: No.", []),
        ({"type": "respond", "message": "7"}, "7", []),
    ],
)
@pytest.mark.parametrize("form", ["bare", "by id", "per call"])
def test_langchains_decisions(serve, invoke, thread, answer, seen, runs, form):
    add, ran = spy()
    graph = guarded(serve(solver), add)
    [pause] = invoke(graph, TASK, thread)["__interrupt__"]
    [action], [review] = pause.value["action_requests"], pause.value["review_configs"]
    assert (action["name"], action["args"]) == (review["action_name"], {"a": 20, "b": 22})
    assert answer["type"] in review["allowed_decisions"]
    listed = {"decisions": [answer]}
    resume = {"bare": listed, "by id": {pause.id: listed}, "per call": {pause.id: answer}}[form]
    assert observed(invoke(graph, Command(resume=resume), thread))[0].endswith(seen)
    assert ran == runs


def test_wrong_decisions_leave_the_pause_and_its_schema(serve, invoke, thread):
    add, ran = spy()
    graph = guarded(serve(solver), add)
    invoke(graph, TASK, thread)
    [pause] = graph.get_state(thread).interrupts
    form = jsonschema.Draft202012Validator(pause.response_schema)
    assert not form.is_valid({"decision": "edit", "args": {"a": "x", "b": 2}})
    for wrong, cause in [
        ([], "list of one"),
        ([YES, YES], "list of one"),
        (["approve"], "Answer a pause"),
        ([{"type": "respond"}], 'needs "message"'),
        ([{"type": "edit"}], "edited_action"),
        ([edit("pay", a=1, b=2)], "cannot replace add"),
        ([edit("add", a="x", b=2)], "do not fit"),
    ]:
        with pytest.raises(ValueError, match=cause):
            invoke(graph, decisions(*wrong), thread)
    form.validate(right := {"decision": "edit", "args": {"a": 1, "b": 2}})
    invoke(graph, Command(resume=right), thread)
    assert ran == [(1, 2)]


def test_one_list_decides_several_calls_in_order(serve, invoke, thread):
    add, ran = spy()
    graph = guarded(serve(calls(*[("add", {"a": n, "b": 0}) for n in range(3)]), "ok"), add)
    assert len(invoke(graph, TASK, thread)["__interrupt__"]) == 3
    with pytest.raises(Exception, match="interrupt id"):
        invoke(graph, decisions(YES, YES), thread)
    result = invoke(graph, decisions({"type": "reject"}, YES, edit("add", a=9, b=9)), thread)
    assert result["status"] == "done" and sorted(ran) == [(1, 0), (9, 9)]


def test_plan_review_in_langchains_form(serve, invoke, thread):
    endpoint, (add, ran) = serve(solver), spy()
    graph = build("plan", endpoint.model(), [add], review_plan=True, checkpointer=InMemorySaver())
    [pause] = invoke(graph, TASK, thread)["__interrupt__"]
    assert pause.value["action_requests"][0]["args"] == pause.value["plan"]
    assert "plan" in pause.response_schema["properties"]
    for kind in ("reject", "respond"):
        invoke(graph, decisions({"type": kind, "message": f"Shorter, {kind}"}), thread)
        assert f"Shorter, {kind}" in endpoint.requests[-1].text
    invoke(graph, decisions(edit("plan", steps=json.dumps([step("x", "add", a=1, b=2)]))), thread)
    assert ran == [(1, 2)]


def asking(request):
    if request.role == "programmer" and not ran_code(request):
        return '```python\nprint(ask_user("Which city?"))\n```'
    if request.role == "planner":
        return {"steps": [step("q", "ask_user", question="Which city?")]}
    if request.get("tools") and not request.observations:
        return call("ask_user", question="Which city?")
    return solver(request)


@with_tools
def test_ask_user(name, serve, invoke, thread):
    endpoint = serve(asking)
    with pytest.raises(ValueError, match="ask_user, but has no checkpointer"):
        invoke(build(name, endpoint.model(), [ask_user]), TASK)
    graph = build(name, endpoint.model(), [ask_user], checkpointer=InMemorySaver())
    [pause] = invoke(graph, TASK, thread)["__interrupt__"]
    assert (pause.value["question"], pause.response_schema["type"]) == ("Which city?", "string")
    with pytest.raises(ValueError, match="with text"):
        invoke(graph, decisions(YES), thread)
    result = invoke(graph, Command(resume="Tromsø"), thread)
    assert result["status"] == "done" and any("Tromsø" in r.text for r in endpoint.requests)


def test_two_questions_at_once(serve, invoke, thread):
    endpoint = serve(calls(*[("ask_user", {"question": q}) for q in "ab"]), "ok")
    graph = react(endpoint.model(), [ask_user], checkpointer=InMemorySaver())
    invoke(graph, TASK, thread)
    answers = decisions({"type": "respond", "message": "A"}, {"type": "reject"})
    assert observed(invoke(graph, answers, thread)) == ["A", "The user declined to answer."]


def in_state_graph(graph):
    return StateGraph(State).add_node("inner", graph).add_edge(START, "inner").compile()


def hidden(graph):
    graphs = [graph]
    return RunnableLambda(lambda given: graphs[0].invoke(given))


def agent_behind(agent):
    agents = [agent]
    return RunnableLambda(lambda given: agents[0].invoke({"messages": [("user", given["task"])]}))


WRAPPERS = {
    "lambda": lambda graph: RunnableLambda(lambda given: graph.invoke(given)),
    "hidden": hidden,
    "state graph": in_state_graph,
    "config": lambda graph: graph.with_config(tags=["x"]),
    "retry": lambda graph: graph.with_retry(wait_exponential_jitter=False),
}
HOSTS = {
    "actor": lambda model, graph, **options: reflexion(model, actor=graph, **options),
    "executor": lambda model, graph, **options: plan_execute_reflect(
        model, executor=graph, **options
    ),
    "tool": lambda model, graph, **options: react(model, [as_tool(graph, "clerk", "x")], **options),
}


def hosting(request):
    if request.role == "planner":
        return {"steps": [{"id": "s", "description": "Add"}]}
    if request.get("tools") and not request.observations:
        return call("clerk", task=TASK)
    return solver(request)


@pytest.mark.parametrize("host", HOSTS)
@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_a_wrapper_around_our_graph(serve, invoke, thread, host, wrapper):
    model, (add, ran) = serve(hosting).model(), spy()
    inner = WRAPPERS[wrapper](react(serve(solver).model(), [add]))
    for guard in ({"approve": ["Add"]}, {"once": ["addd"]}):
        with pytest.raises(ValueError, match=r"the tools are .*'add'"):
            invoke(HOSTS[host](model, inner, **guard), TASK)
    graph = HOSTS[host](model, inner, approve=["add"], checkpointer=InMemorySaver())
    [pause] = invoke(graph, TASK, thread)["__interrupt__"]
    assert not ran
    result = invoke(graph, Command(resume={pause.id: YES}), thread)
    assert result["status"] == "done" and len(ran) == 1
    assert not [each for each in result["steps"] if each["kind"] == "warning"]


@pytest.mark.parametrize("host", HOSTS)
@pytest.mark.parametrize("wrap", [lambda agent: agent, agent_behind], ids=["bare", "wrapped"])
def test_an_agents_tool_never_runs_unasked(serve, invoke, host, wrap):
    model, (add, ran) = serve(hosting).model(), spy()
    inner = wrap(create_agent(serve(solver).model(), [add]))
    for guard in ({"approve": ["add"]}, {"once": ["add"]}, {"approve": ["Add"]}):
        with pytest.raises(ValueError, match=r"`approve`|`once`"):
            invoke(HOSTS[host](model, inner, **guard), TASK)
    assert not ran


def test_a_name_that_no_tool_turns_out_to_have_is_reported(serve, invoke):
    model = serve(solver).model()
    graph = reflexion(model, actor=hidden(react(model, [spy()[0]])), approve=["transfer"])
    [warning] = [each for each in invoke(graph, TASK)["steps"] if each["kind"] == "warning"]
    assert warning["data"] == {"tools": ["transfer"]}
