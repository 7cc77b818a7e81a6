"""`program`: what a task costs beside two peers, the speed of `parallel`, and random kills."""

import argparse
import json
import time
from functools import partial

import smolagents

import mullover
from benchmarks import program_kills
from benchmarks.loops import asking
from harness.endpoint import Endpoint
from harness.loopback import loopback, medians
from mullover.tools import read_only

TASK, BYTES_PER_TOKEN = "Total the orders of our 50 customers.", 4
# A list, since CodeAgent's interpreter fails on this as a generator.
CODE = 'final_answer(sum([order["cents"] for c in customers() for order in orders(c)]))'
CALLS, SECONDS, ROUNDS = 16, 1, 7


def customers() -> list[int]:
    """List the customers' ids."""
    return list(range(50))


def orders(customer: int) -> list[dict]:
    """List a customer's orders, each with its id, date and cents.

    Args:
        customer: The customer's id.
    """
    return [
        {"id": 5 * customer + n, "date": f"2025-03-1{n}", "cents": 1000 + 37 * customer + n}
        for n in range(5)
    ]


def react_reply(request, at_once):
    """It adds the 250 amounts in its head, with no mistake and no word of reasoning."""
    if not request.observations:
        return asking("customers", [{}])
    ids, *seen = map(json.loads, request.observations)
    if not (left := ids[len(seen) :][:at_once]):
        return str(sum(order["cents"] for each in seen for order in each))
    reply = asking("orders", [{"customer": id_} for id_ in left])
    for id_, made in zip(left, reply.message["tool_calls"], strict=True):
        made["id"] = f"orders{id_}"
    return reply


def ours(builder, endpoint):
    graph = builder(endpoint.model(), [read_only(customers), read_only(orders)])
    return graph.invoke({"task": TASK}, context={"max_steps": 60, "max_model_calls": 60})["answer"]


def code_agent(endpoint):
    model = smolagents.OpenAIModel("m", api_base=endpoint.url, api_key="none")
    tools = [smolagents.tool(customers), smolagents.tool(orders)]
    return smolagents.CodeAgent(tools, model, verbosity_level=-1).run(TASK)


CONTENDERS = {
    "program": (partial(ours, mullover.program), lambda _: f"```python\n{CODE}\n```"),
    "smolagents' CodeAgent": (code_agent, lambda _: f"<code>\n{CODE}\n</code>"),
    "ReAct, 50 calls in one turn": (
        partial(ours, mullover.react),
        partial(react_reply, at_once=50),
    ),
    "ReAct, one call per turn": (partial(ours, mullover.react), partial(react_reply, at_once=1)),
}


def tokens(value):
    return len(json.dumps(value, ensure_ascii=False).encode()) // BYTES_PER_TOKEN


def cost():
    total = sum(order["cents"] for id_ in customers() for order in orders(id_))
    for name, (run, script) in CONTENDERS.items():
        with Endpoint(script) as endpoint:
            answer = run(endpoint)
        assert str(answer) == str(total), (name, answer)
        sent = sum(tokens([each["messages"], each.get("tools")]) for each in endpoint.requests)
        replies = map(script, endpoint.requests)
        written = sum(tokens(getattr(reply, "message", reply)) for reply in replies)
        print(f"{name}: {len(endpoint.requests)} model calls, {sent:,} tokens in, {written:,} out")


def wait(n: int) -> int:
    """Wait."""
    time.sleep(SECONDS)
    return n


def parallel_reply(request):
    code = f'final_answer(len(parallel(wait, [{{"n": n}} for n in range({request.last})])))'
    return f"```python\n{code}\n```"


def speed():
    def run(calls):
        result = graph.invoke({"task": str(calls)})
        assert result["answer"] == str(calls), result

    with loopback(parallel_reply) as url:
        graph = mullover.program(mullover.load_model("openai:m", base_url=url), [wait])
        one, many = medians({n: partial(run, n) for n in (1, CALLS)}, ROUNDS).values()
    print(f"{CALLS} calls in parallel: {many:.3f} s, {many / one:.2f} times one ({one:.3f} s)")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=500)
    if kills := parser.parse_args().kills:
        program_kills.main(kills)  # First, while this process has no threads to fork with.
    cost()
    speed()
