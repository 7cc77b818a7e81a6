"""A user's own pattern, through `Pattern`, `Run` and `State`."""

import asyncio
import itertools
import multiprocessing
import operator
import time
from collections.abc import Sequence
from typing import Annotated, Literal

import httpx
import pytest
from langchain_core.runnables import RunnableLambda
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.errors import GraphRecursionError
from langgraph.graph import END, START
from langgraph.types import Command, Send, interrupt
from pydantic import BaseModel

from harness.endpoint import Error, Reply
from mullover import ModelError, Pattern, Run, State, ToolError, load_model

YES = {"decision": "approve"}


class Debate(State):
    cases: list[str]


class Notes(State):
    notes: Annotated[Sequence[str], operator.add]
    turns: int


async def argue(state: Debate, run: Run):
    sides = [run.ask(f"Argue {side}: {run.task}", role="debater") for side in ("for", "against")]
    return {"cases": await run.gather(sides)}


async def decide(state: Debate, run: Run):
    return await run.finish(await run.ask("\n".join(state["cases"]), role="chair"))


def wire(model, nodes, edges, tools=(), state=Notes, **options):
    pattern = Pattern("own", model, tools, state=state, **options)
    for name, node in nodes.items():
        pattern.add_node(name, node)
    for source, target in edges:
        (pattern.add_conditional_edges if callable(target) else pattern.add_edge)(source, target)
    return pattern.compile()


def debate(model, **options):
    edges = [(START, "argue"), ("argue", "decide"), ("decide", END)]
    return wire(model, {"argue": argue, "decide": decide}, edges, state=Debate, **options)


def single(model, body, tools=(), **options):
    """A pattern whose answer is `await body(run)`."""

    async def work(state, run):
        return await run.finish(await body(run))

    return wire(model, {"work": work}, [(START, "work")], tools, **options)


def echo(request):
    return f"<{request.last}>"


def payer():
    paid = []

    def pay(amount: int) -> int:
        paid.append(amount)
        return 100 // amount

    return pay, paid


@pytest.fixture
def saver(request):
    if request.node.callspec.params["invoke"] == "async":
        yield InMemorySaver()
    else:
        with SqliteSaver.from_conn_string(":memory:") as sqlite:
            yield sqlite


async def in_task_group(run, calls):
    async with asyncio.TaskGroup() as group:
        tasks = [group.create_task(each) for each in calls]
    return [task.result() for task in tasks]


GATHERS = {
    "run": lambda run, calls: run.gather(calls),
    "asyncio": lambda run, calls: asyncio.gather(*calls),
    "return_exceptions": lambda run, calls: asyncio.gather(*calls, return_exceptions=True),
}


def test_the_debate(serve, invoke):
    endpoint = serve(echo)
    result = invoke(debate(endpoint.model()), "tea", prompts={"chair": "Be fair."})
    assert (result["status"], result["answer"]) == (
        "done",
        "<<Argue for: tea>\n<Argue against: tea>>",
    )
    assert {k: v["model_calls"] for k, v in result["usage"]["parts"].items()} == {
        "debater": 2,
        "chair": 1,
    }
    assert endpoint.requests[-1].system == "Be fair."


@pytest.mark.parametrize(
    ("role", "warned"), [("chair", False), ("planner", False), ("chiar", True)]
)
def test_a_prompt_for_no_role_is_reported(serve, role, warned):
    result = debate(serve("x").model()).invoke({"task": "t"}, context={"prompts": {role: "Hi"}})
    assert [s["data"]["roles"] for s in result["steps"] if s["kind"] == "warning"] == [
        [role]
    ] * warned


@pytest.mark.parametrize("way", ["ask", "direct", "sync", "group", *GATHERS])
def test_no_node_gets_round_the_budget(serve, invoke, way):
    endpoint = serve("x")
    model = endpoint.model()

    async def body(run):
        for _ in range(6):
            try:
                if way == "direct":
                    await model.ainvoke("q")
                elif way == "sync":
                    await asyncio.to_thread(model.invoke, "q")
                elif way == "ask":
                    await run.ask("q", role="r")
                else:
                    await GATHERS.get(way, in_task_group)(
                        run, [run.ask("q", role="r") for _ in "ab"]
                    )
            except Exception:
                continue

    result = invoke(single(model, body), "t", max_model_calls=2)
    assert (result["status"], result["reason"]) == ("exhausted", "max_model_calls (2) was reached")
    assert len(endpoint.requests) == result["usage"]["model_calls"] == 2


@pytest.mark.parametrize(
    "edges",
    [
        [("a", "a")],
        [("a", "b"), ("b", "a")],
        [("a", "b"), ("a", "c"), (["b", "c"], "a")],
        [("a", "c"), ("b", "c"), ("c", "a"), ("c", "b")],
        [("a", lambda state: "a")],
    ],
)
def test_the_budget_ends_any_loop(serve, invoke, edges):
    async def node(state, run):
        return {"answer": await run.ask("q", role="r")}

    graph = wire(serve("best").model(), dict.fromkeys("abc", node), [(START, "a"), *edges])
    result = invoke(graph, "t", {"recursion_limit": 50}, max_model_calls=5)
    assert (result["status"], result["answer"], result["usage"]["model_calls"]) == (
        "exhausted",
        "best",
        5,
    )


def test_a_node_that_hangs_ends_at_max_seconds(serve, invoke):
    result = invoke(
        single(serve("x").model(), lambda run: asyncio.sleep(600)), "t", max_seconds=0.1
    )
    assert result["status"] == "exhausted" and "max_seconds" in result["reason"]


def test_steps_and_the_answer_stream(serve):
    async def body(run):
        run.note("idea", "pay", sure=True)
        return await run.call_tool("pay", {"amount": 5})

    graph = single(serve("x").model(), body, [payer()[0]])
    chunks = list(graph.stream({"task": "t"}, stream_mode=["custom", "messages", "values"]))
    steps = [chunk for mode, chunk in chunks if mode == "custom"]
    assert [step["kind"] for step in steps] == ["idea", "action", "observation"]
    assert steps == chunks[-1][1]["steps"]
    assert [
        c[0].text for mode, c in chunks if mode == "messages" and c[1].get("mullover_answer")
    ] == ["20"]


class Score(BaseModel):
    value: int


@pytest.mark.parametrize(("last", "status"), [({"value": 3}, "done"), ("no", "failed")])
def test_ask_with_a_schema_and_another_model(serve, invoke, last, status):
    own, other = serve("x"), serve({"value": "many"}, last)
    graph = single(
        own.model(),
        lambda run: run.ask("q", role="r", schema=Score, model=other.model()),
        output_type=Score,
    )
    result = invoke(graph, "t")
    assert (result["status"], own.requests) == (status, [])
    assert result["output"] == (last if status == "done" else None)


@pytest.mark.parametrize(
    ("name", "args", "cause"),
    [("pay", {"amount": 0}, "ZeroDivision"), ("pay", {}, "amount"), ("nothing", {}, "nothing")],
)
def test_tool_errors(serve, invoke, name, args, cause):
    async def body(run):
        with pytest.raises(ToolError, match=cause):
            await run.call_tool(name, args)
        return [await run.call_tool("pay", {"amount": 5}) for _ in "ab"]

    pay, paid = payer()
    assert (
        invoke(single(serve("x").model(), body, [pay], once=["pay"]), "t")["answer"] == "[20, 20]"
    )
    assert paid.count(5) == 1


@pytest.mark.parametrize("way", GATHERS)
def test_parallel_approvals(serve, invoke, saver, thread, way):
    endpoint, (pay, paid) = serve(Reply({"content": "slow"}, delay=0.1)), payer()

    async def body(run):
        calls = [run.call_tool("pay", {"amount": n}) for n in (1, 2)]
        results = await GATHERS[way](run, [*calls, run.ask("q", role="r")])
        await run.ask("then", role="r")
        return results

    graph = single(endpoint.model(), body, [pay], approve=["pay"], checkpointer=saver)
    ids = {p.value["args"]["amount"]: p.id for p in invoke(graph, "t", thread)["__interrupt__"]}
    assert (sorted(ids), paid, len(endpoint.requests)) == ([1, 2], [], 1)
    [left] = invoke(graph, Command(resume={ids[2]: YES}), thread)["__interrupt__"]
    assert (left.id, paid) == (ids[1], [2])
    result = invoke(graph, Command(resume={left.id: YES}), thread)
    assert (result["answer"], paid, len(endpoint.requests)) == ('[100, 50, "slow"]', [2, 1], 2)


@pytest.mark.parametrize("by_id", [True, False])
@pytest.mark.parametrize("order", ["ipip", "ppii"])
def test_interrupts_among_approvals(serve, invoke, saver, thread, order, by_id):
    pay, paid = payer()

    async def body(run):
        return [
            interrupt(n) if kind == "i" else await run.call_tool("pay", {"amount": n})
            for n, kind in enumerate(order, 1)
        ]

    graph = single(serve("x").model(), body, [pay], approve=["pay"], checkpointer=saver)
    result = invoke(graph, "t", thread)
    for n, kind in enumerate(order, 1):
        [pause] = result["__interrupt__"]
        assert (pause.value if kind == "i" else pause.value["args"]["amount"]) == n
        answer = -n if kind == "i" else YES
        result = invoke(graph, Command(resume={pause.id: answer} if by_id else answer), thread)
    assert result["answer"] == str([-n if k == "i" else 100 // n for n, k in enumerate(order, 1)])
    assert len(paid) == 2


@pytest.mark.parametrize("way", ["run", "asyncio"])
def test_a_resume_neither_repeats_nor_swaps_identical_asks(serve, invoke, saver, thread, way):
    numbers, seen, down = itertools.count(), [], [True]

    def reply(request):
        if request.last == "last" and down:
            return Error(401)
        return Reply({"content": str(next(numbers))}, delay=0.15 * (request.last == "slow"))

    async def body(run):
        async def chain(first):
            return [await run.ask(prompt, role="r") for prompt in (first, "same", "same")]

        seen.append(await GATHERS[way](run, [chain("slow"), chain("fast")]))
        return await run.ask("last", role="r")

    graph = single(serve(reply).model(), body, checkpointer=saver)
    with pytest.raises(ModelError):
        invoke(graph, "t", thread)
    down.clear()
    assert invoke(graph, None, thread)["answer"] == "6"
    assert seen[0] == seen[1]


def debate_on_disk(url, path, given):
    with SqliteSaver.from_conn_string(path) as sqlite:
        graph = debate(load_model("openai:x", base_url=url), checkpointer=sqlite)
        return graph.invoke(given, {"configurable": {"thread_id": "t"}})


def test_a_kill_repeats_only_the_call_under_way(serve, tmp_path):
    def kill(request):
        if "Argue for" in request.last:
            time.sleep(0.5)  # The other side's reply is saved meanwhile.
            child.kill()
        return echo(request)

    endpoint, path = serve(kill), str(tmp_path / "runs.db")
    args = (endpoint.url, path, {"task": "tea"})
    child = multiprocessing.get_context("spawn").Process(target=debate_on_disk, args=args)
    child.start()
    child.join()
    endpoint.script, endpoint.requests = [echo], []
    assert (
        debate_on_disk(endpoint.url, path, None)["answer"]
        == "<<Argue for: tea>\n<Argue against: tea>>"
    )
    assert [request.role for request in endpoint.requests] == ["debater", "chair"]


def test_a_node_awaits_anything_under_invoke_even_in_a_loop(serve):
    endpoint = serve("x")

    async def body(run):
        await asyncio.sleep(0.001)
        async with httpx.AsyncClient() as client:
            return (await client.post(endpoint.url, json={"model": "m"})).status_code

    async def notebook():
        return graph.invoke({"task": "t"})

    graph = single(endpoint.model(), body)
    assert graph.invoke({"task": "t"})["answer"] == asyncio.run(notebook())["answer"] == "200"


def test_send_command_and_a_second_task(serve, invoke, saver, thread):
    async def side(state, run):
        return {"notes": [await run.ask(f"{state['side']} {run.task}", role="r")]}

    def count(state) -> Command[Literal["end"]]:
        return Command(goto="end", update={"turns": state.get("turns", 10) + 1})

    async def end(state, run):
        return await run.finish([*state["notes"], state["turns"]])

    edges = [(START, lambda state: [Send("side", {"side": s}) for s in "ab"]), ("side", "count")]
    graph = wire(
        serve(echo).model(), {"side": side, "count": count, "end": end}, edges, checkpointer=saver
    )
    for task in "xyz":
        result = invoke(graph, task, thread)
        assert result["answer"] == f'["<a {task}>", "<b {task}>", 11]'
        assert result["usage"]["model_calls"] == 2
    drawn = wire(None, {"count": count, "end": end}, [(START, "count")]).get_graph()
    assert ("count", "end") in [edge[:2] for edge in drawn.edges]


def test_parallel_nodes_pause_and_resume_apart(serve, invoke, saver, thread):
    endpoint, (pay, paid) = serve(echo), payer()

    async def side(state, run):
        said = await run.ask(str(state["n"]), role="r")
        return {"notes": [f"{said}{await run.call_tool('pay', {'amount': state['n']})}"]}

    nodes = {"side": side, "end": lambda state, run: run.finish(" ".join(state["notes"]))}
    edges = [(START, lambda state: [Send("side", {"n": n}) for n in (1, 2)]), ("side", "end")]
    graph = wire(endpoint.model(), nodes, edges, [pay], approve=["pay"], checkpointer=saver)
    pauses = invoke(graph, "t", thread)["__interrupt__"]
    for pause in sorted(pauses, key=lambda pause: -pause.value["args"]["amount"]):
        result = invoke(graph, Command(resume={pause.id: YES}), thread)
    assert (result["answer"], paid) == ("<1>100 <2>50", [2, 1])
    assert result["usage"]["model_calls"] == len(endpoint.requests) == 2
    assert result["usage"]["tool_calls"] == {"pay": 2}


@pytest.mark.parametrize("way", ["run", "asyncio"])
def test_an_interrupt_beside_an_approval(serve, invoke, saver, thread, way):
    async def question():
        return interrupt("why?")

    async def body(run):
        return await GATHERS[way](run, [run.call_tool("pay", {"amount": 5}), question()])

    graph = single(serve("x").model(), body, [payer()[0]], approve=["pay"], checkpointer=saver)
    result, asked = invoke(graph, "t", thread), 0
    while (pauses := result.get("__interrupt__")) and (asked := asked + len(pauses)) <= 2:
        answers = {pause.id: "so" if pause.value == "why?" else YES for pause in pauses}
        result = invoke(graph, Command(resume=answers), thread)
    assert result["answer"] == '[20, "so"]'


async def two_interrupts(state, run):
    async def one(question):
        return interrupt(question)

    await run.gather([one("a"), one("b")])


@pytest.mark.parametrize(
    ("node", "cause"),
    [
        (lambda state: {}, "run.finish"),
        (lambda state: "text", "dict of updates"),
        (lambda state: {"trns": 1}, "trns"),
        (lambda state, run: run.finish("x", status="ok"), "done, exhausted or failed"),
        (two_interrupts, "share an id"),
    ],
)
def test_mistakes_are_named(serve, invoke, node, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        invoke(wire(serve("x").model(), {"a": node}, [(START, "a")]), "t")


def test_recursion_limits(serve):
    async def node(state, run):
        turns = state.get("turns", 0)
        return {"turns": turns + 1} if turns < 40 else await run.finish("end")

    graph, task = wire(serve("x").model(), {"a": node}, [(START, "a"), ("a", "a")]), {"task": "t"}

    async def drained(items):
        return [item async for item in items]

    ways = [
        lambda config: graph.invoke(task, config),
        lambda config: graph.invoke(task, config | {"tags": [], "metadata": {}, "callbacks": []}),
        lambda config: graph.batch([task, task], config),
        lambda config: list(graph.batch_as_completed([task], config)),
        lambda config: asyncio.run(drained(graph.abatch_as_completed([task], config))),
        lambda config: asyncio.run(drained(graph.astream_events(task, config))),
    ]
    for limit, way in [(24, ways[0]), (26, ways[0]), *((25, way) for way in ways)]:
        with pytest.raises(GraphRecursionError, match=str(limit)):
            way({"recursion_limit": limit})
    chain = RunnableLambda(dict) | graph
    results = [*graph.batch([task, task]), chain.invoke(task), *chain.batch([task])]
    assert [result["answer"] for result in results] == ["end"] * 4
    with pytest.raises(GraphRecursionError, match="25"):
        (RunnableLambda(dict) | graph.with_config(recursion_limit=25)).invoke(task)
