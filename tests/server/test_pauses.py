"""The client's own tools, approvals and questions."""

import asyncio
import json
import os
import random
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path

import openai
import pytest

from harness.endpoint import INPUT_TOKENS, OUTPUT_TOKENS, Error, Reply, call, calls
from harness.plans import GOOD, plan, step
from harness.solver import WITH_TOOLS, solver
from mullover import cascade, plan_execute_reflect, program, react, reflexion, vote
from mullover.tools import ask_user
from tests.postgres import postgres_url  # noqa: F401
from tests.server.clients import (
    ASK,
    PRICE,
    PRICES,
    TOOLS,
    chat,
    client_of,
    item_of,
    refusal,
    until,
    with_results,
)

NUMBERS = {"type": "object", "properties": {"a": {"type": "integer"}, "b": {"type": "integer"}}}
ADD = {"type": "function", "function": {"name": "add", "parameters": NUMBERS}}
BUILDERS = WITH_TOOLS | {
    "vote": lambda model, _: vote(react(model), react(model), react(model)),
    "cascade": lambda model, _: cascade(vote(react(model), program(model)), react(model)),
}


def shopping(request):
    """Asks for two prices, then for a third, and gives the sum."""
    if not request.observations:
        return calls(("price", {"item": "pen"}), ("price", {"item": "ink"}))
    if len(request.observations) == 2:
        return call("price", item="pad")
    return str(sum(map(int, request.observations)))


def to_the_end(client, **parameters):
    """The last reply, and the items that each earlier one asked for."""
    messages, asked = ASK, []
    while (
        (reply := chat(client, messages, tools=TOOLS, **parameters)).choices[0].message.tool_calls
    ):
        asked.append([item_of(each.function) for each in reply.choices[0].message.tool_calls])
        assert reply.usage.total_tokens == 0
        messages = with_results(messages, reply)
    return reply, asked


@pytest.mark.parametrize("name", BUILDERS)
def test_every_pattern_that_acts_uses_the_clients_tool_once(name, serve, start):
    def script(request):
        if request.role == "planner":
            return plan(step("s1", "add", a=20, b=22))
        return solver(request)

    client = start(BUILDERS[name](serve(script).model(), []))
    first = chat(client, tools=[ADD]).choices[0]
    [made] = first.message.tool_calls
    assert (first.finish_reason, first.message.content) == ("tool_calls", None)
    assert json.loads(made.function.arguments) == {"a": 20, "b": 22}
    result = {"role": "tool", "tool_call_id": made.id, "content": "42"}
    last = chat(client, [*ASK, first.message, result], tools=[ADD]).choices[0]
    assert (last.finish_reason, last.message.content) == ("stop", "42")


@pytest.mark.parametrize(
    ("code", "parallel", "asked"),
    [
        ("[price(item=i) for i in items]", True, [["pen"], ["ink"], ["pen"]]),
        ("parallel(price, [{'item': i} for i in items])", True, [["pen", "ink", "pen"]]),
        ("parallel(price, [{'item': i} for i in items])", False, [["pen"], ["ink"], ["pen"]]),
    ],
)
def test_a_programs_loop_costs_one_model_call(code, parallel, asked, serve, start):
    block = f"items = ['pen', 'ink', 'pen']\nfinal_answer(sum(map(int, {code})))"
    endpoint = serve(f"```python\n{block}\n```")
    reply, made = to_the_end(start(program(endpoint.model())), parallel_tool_calls=parallel)
    assert (reply.choices[0].message.content, made) == ("9", asked)
    assert (len(endpoint.requests), reply.usage.prompt_tokens) == (1, INPUT_TOKENS)


def test_a_limit_on_output_lasts_over_a_runs_requests(serve, start):
    client = start(react(serve(shopping).model()))
    reply, _ = to_the_end(client, max_tokens=3 * OUTPUT_TOKENS)
    assert reply.choices[0].message.content == "10"
    messages = with_results(ASK, chat(client, tools=TOOLS, max_tokens=2 * OUTPUT_TOKENS))
    messages = with_results(messages, chat(client, messages))
    assert "max_output_tokens" in refusal(chat, client, messages).message


def test_a_later_attempt_does_not_have_the_client_write_again(serve, start):
    scores = iter([0, 1])
    model = serve(
        lambda r: shopping(r) if r.get("tools") and len(r.observations) < 3 else "10"
    ).model()
    reply, asked = to_the_end(start(reflexion(model, judge=lambda task, answer: next(scores))))
    assert (reply.choices[0].finish_reason, asked) == ("stop", [["pen", "ink"], ["pad"]])


@pytest.mark.parametrize("database", ["sqlite", "postgres"])
def test_results_that_come_twice_late_or_out_of_order(database, serve, start, request):
    url = request.getfixturevalue("postgres_url") if database == "postgres" else None
    endpoint = serve(shopping)
    one, other = (start(react(endpoint.model()), database=url) for _ in range(2))
    first = with_results([{"role": "user", "content": "How\0much?"}], chat(one, tools=TOOLS))
    assert refusal(chat, other, first[:-1]).code == "missing_results"
    assert refusal(chat, client_of(one.base_url, "bob"), first).code == "run_not_found"
    foreign = first[-1] | {"tool_call_id": "call_1"}
    assert refusal(chat, one, [*first, foreign]).code == "run_not_found"

    assert refusal(chat, one, first, tools=[ADD, ADD]).param == "tools"
    swapped = [*first[:-2], first[-1], first[-2]]
    with ThreadPoolExecutor() as pool:
        replies = list(pool.map(chat, [one, other, one], [swapped, first, first]))
    assert len({reply.choices[0].message.tool_calls[0].id for reply in replies}) == 1
    changed = [*first[:-1], first[-1] | {"content": "6"}]
    assert refusal(chat, one, changed).code == "already_answered"

    second = with_results(first, replies[0])
    assert [chat(each, second).choices[0].message.content for each in (other, one)] == ["10"] * 2
    assert refusal(chat, one, first).code == "already_answered"
    assert [each.observations for each in endpoint.requests] == [[], ["2", "5"], ["2", "5", "3"]]


@pytest.mark.parametrize("fault", [Error(401), Reply({"content": "late"}, delay=5)])
def test_a_resume_that_was_cut_off_can_be_sent_again(fault, serve, start):
    endpoint = serve(shopping, fault, shopping)
    client = start(react(endpoint.model()))
    first = with_results(ASK, chat(client, tools=TOOLS))
    refusal(chat, client.with_options(timeout=0.7), first)
    second = with_results(first, chat(client, first))
    assert chat(client, second).choices[0].message.content == "10"


@pytest.mark.parametrize("database", ["sqlite", "postgres"])
def test_resumes_that_are_cut_off_at_any_point_on_two_workers(database, serve, start, request):
    url = request.getfixturevalue("postgres_url") if database == "postgres" else None
    model = serve(shopping).model()
    workers = [start(react(model), database=url) for _ in range(2)]

    def shop(seed):
        chance, messages = random.Random(seed), ASK
        for _ in range(2):
            messages = with_results(messages, chat(chance.choice(workers), messages, tools=TOOLS))
            with suppress(openai.APITimeoutError):
                chat(
                    chance.choice(workers).with_options(timeout=chance.uniform(0.01, 0.3)), messages
                )
        return chat(chance.choice(workers), messages).choices[0].message.content

    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(shop, range(12))) == ["10"] * 12


def test_a_resume_takes_new_instructions_and_tools(serve, start):
    endpoint = serve(shopping, shopping, "No price.")
    client = start(react(endpoint.model()))
    later = [{"role": "system", "content": "Sell."}, *with_results(ASK, chat(client, tools=TOOLS))]
    assert chat(client, later, tools=[ADD]).choices[0].message.content == "No price."
    last = endpoint.requests[-1]
    assert "Sell." in last.system and "add" in str(last["tools"])
    assert last.observations[:2] == ["2", "5"] and "no longer offers" in last.observations[2]


@pytest.mark.parametrize("database", ["sqlite", "postgres"])
def test_an_abandoned_run_expires(database, serve, start, request):
    url = request.getfixturevalue("postgres_url") if database == "postgres" else None
    client = start(react(serve(shopping).model()), expire_seconds=0.5, database=url)

    def threads():
        query = "SELECT DISTINCT thread_id FROM checkpoints"
        file = Path(os.environ["MULLOVER_HOME"], "mullover.sqlite")
        connect = pytest.importorskip("psycopg").connect if url else sqlite3.connect
        with closing(connect(url or file)) as connection:
            return set(connection.execute(query).fetchall())

    before, reply = threads(), chat(client, tools=TOOLS)
    assert threads() - before
    until(lambda: not threads() - before)
    assert refusal(chat, client, with_results(ASK, reply)).code == "run_not_found"


@pytest.mark.parametrize("by_id", [False, True])
def test_responses_with_the_clients_tools(by_id, serve, start):
    client, tools = start(react(serve(shopping).model())), [{"type": "function", **PRICE}]
    given = {"input": ASK}
    for _ in range(3):
        with client.responses.stream(model="m", tools=tools, **given) as stream:
            reply = stream.get_final_response()
        outputs = [
            {"type": "function_call_output", "call_id": c.call_id, "output": PRICES[item_of(c)]}
            for c in reply.output
            if c.type == "function_call"
        ]
        whole = {"input": [*given["input"], *reply.output, *outputs]}
        given = {"input": outputs, "previous_response_id": reply.id} if by_id else whole
    assert reply.output_text == "10"


@pytest.fixture
def paid():
    return []


@pytest.fixture
def pay(paid):
    def pay(amount: int) -> str:
        """Pay."""
        paid.append(amount)
        return "paid"

    return pay


def decide(client, reply, approve, **more):
    asked = reply.output[-1]
    assert asked.type == "mcp_approval_request"
    item = {"type": "mcp_approval_response", "approval_request_id": asked.id, "approve": approve}
    return client.responses.create(model="m", input=[item | more], previous_response_id=reply.id)


def test_a_tool_that_needs_approval_never_runs_unasked(serve, start, pay, paid):
    endpoint = serve(lambda r: r.observations[-1] if r.observations else call("pay", amount=5))
    client = start(cascade(react(endpoint.model(), [pay], approve=["pay"])))
    assert refusal(chat, client).code == "approval_required" and not endpoint.requests

    first, second = (client.responses.create(model="m", input="Pay.") for _ in range(2))
    asked = first.output[-1]
    assert (asked.name, json.loads(asked.arguments)) == ("pay", {"amount": 5})
    text = {"type": "function_call_output", "call_id": asked.id, "output": "approve"}
    assert refusal(client.responses.create, model="m", input=[text]).status_code == 400
    assert "Too much" in decide(client, first, False, reason="Too much").output_text
    assert refusal(decide, client, first, True).code == "already_answered" and paid == []
    assert [decide(client, second, True).output_text for _ in range(2)] == ["paid"] * 2
    assert paid == [5]


def test_a_plan_is_reviewed_as_an_approval(serve, start, pay, paid):
    model = serve(plan(step("s", "pay", amount=5)), GOOD, "Done.").model()
    client = start(cascade(plan_execute_reflect(model, [pay], review_plan=True)))
    reply = client.responses.create(model="m", input="Pay.")
    assert (reply.output[-1].name, paid) == ("plan", [])
    assert (decide(client, reply, True).output_text, paid) == ("Done.", [5])


def test_a_write_whose_outcome_is_unknown_is_not_repeated_unasked(serve, start, paid):
    async def pay() -> str:
        """Pay."""

        paid.append(1)
        await asyncio.sleep(5)

    client = start(react(serve(shopping, call("pay"), "Unsure.").model(), [pay]))
    results = with_results(ASK, chat(client, tools=TOOLS))
    refusal(chat, client.with_options(timeout=0.7), results)
    assert "outcome is unknown" in refusal(chat, client, results).message
    outputs = [
        {"type": "function_call_output", "call_id": each["tool_call_id"], "output": each["content"]}
        for each in results[2:]
    ]
    reply = client.responses.create(model="m", input=outputs)
    assert (decide(client, reply, False).output_text, len(paid)) == ("Unsure.", 1)


def test_the_next_message_answers_a_question(serve, start, pay, paid):
    endpoint = serve(call("pay", amount=5), call("ask_user", question="Which city?"), "Sent.")
    client = start(react(endpoint.model(), [pay, ask_user]))
    question = chat(client).choices[0].message
    assert question.content == "Which city?"
    messages = [*ASK, question, {"role": "user", "content": "北京"}]
    chat(client_of(client.base_url, "bob"), messages)
    assert endpoint.requests[-1].observations == []
    assert chat(client, messages).choices[0].message.content == "Sent."
    assert (endpoint.requests[-1].observations, paid) == (["paid", "北京"], [5])
