"""One call for each of 200 customers, who are known only once a tool has listed them."""

import gc
import json
import sqlite3
import statistics
import tempfile
import time
from contextlib import closing
from math import ceil
from pathlib import Path

from langchain.agents import create_agent
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.sqlite import SqliteSaver

import mullover
from harness.endpoint import calls
from harness.loopback import loopback
from harness.plans import GOOD, plan, step
from mullover.tools import read_only

ITEMS, SECONDS, AT_ONCE, ROUNDS = 200, 0.5, 50, 7
CRITICAL_PATH = ceil(ITEMS / AT_ONCE) * SECONDS
TASK = "What does each customer owe?"


def asking(tool, arguments):
    reply = calls(*[(tool, args) for args in arguments])
    for number, made in enumerate(reply.message["tool_calls"]):
        made["id"] = f"{tool}{number}"
    return reply


def script(request):
    """The agents get their best case: all the calls in one reply, which takes no time to write."""
    if request.role == "planner":
        loop = step("debt", "balance", customer="${item}") | {"for_each": "${all}"}
        return plan({"id": "all", "tool": "customers"}, loop)
    if request.get("tools") and not request.observations:
        return asking("customers", [{}])
    if request.get("tools") and len(request.observations) == 1:
        return asking("balance", [{"customer": n} for n in json.loads(request.observations[0])])
    return GOOD if request.role == "reflector" else "Finished"


def tools(items, seconds, served):
    def customers() -> list[int]:
        """List the customers."""
        return list(range(items))

    def balance(customer: int) -> dict:
        """Get what a customer owes."""
        time.sleep(seconds)
        served.append(customer)
        return {"customer": customer, "owed": customer * 7}

    return [read_only(customers), read_only(balance)]


def ours(builder):
    def build(url, tools, saver):
        graph = builder(mullover.load_model("openai:m", base_url=url), tools, checkpointer=saver)

        def run(config):
            result = graph.invoke({"task": TASK}, config, context={"max_concurrency": AT_ONCE})
            assert result["status"] == "done", result["reason"]
            return result["usage"]["model_calls"]

        return run

    return build


def theirs(url, tools, saver):
    model = ChatOpenAI(model="m", base_url=url, api_key="none")
    agent = create_agent(model, tools, checkpointer=saver)

    def run(config):
        result = agent.invoke({"messages": [TASK]}, config | {"max_concurrency": AT_ONCE})
        return sum(message.type == "ai" for message in result["messages"])

    return run


CONTENDERS = {
    "for_each": ours(mullover.plan_execute_reflect),
    "ReAct": ours(mullover.react),
    "create_agent": theirs,
}


def measure(url, name, items, seconds, saved=True):
    """Seconds, bytes of checkpoints, and model calls."""
    with tempfile.TemporaryDirectory() as folder:
        file, served = Path(folder) / "runs.db", []
        with closing(sqlite3.connect(file, check_same_thread=False)) as connection:
            saver = SqliteSaver(connection) if saved else None
            run = CONTENDERS[name](url, tools(items, seconds, served), saver)
            gc.collect()  # Else one contender pays for the garbage of the one before.
            started = time.perf_counter()
            model_calls = run({"configurable": {"thread_id": "1"}})
            took = time.perf_counter() - started
        assert sorted(served) == list(range(items))
        return took, file.stat().st_size, model_calls


def medians(url, cases):
    """For each case, the median of each figure. The cases take turns."""
    rounds = [[measure(url, *case) for case in cases] for _ in range(ROUNDS)]
    return [
        [statistics.median(figure) for figure in zip(*runs, strict=True)]
        for runs in zip(*rounds, strict=True)
    ]


def main(url):
    for name in CONTENDERS:
        measure(url, name, 5, 0)  # A warm-up.
    cases = [(name, ITEMS, SECONDS, saved) for saved in (False, True) for name in CONTENDERS]
    for (name, *_, saved), figures in zip(cases, medians(url, cases), strict=True):
        seconds, size, model_calls = figures
        print(
            f"{name}{', SQLite' if saved else ''}: {seconds:.2f} s, "
            f"{seconds / CRITICAL_PATH:.2f} of the critical path, {model_calls} model calls, "
            f"{size / 1e6:.2f} MB"
        )
    (t1, b1, _), (t2, b2, _) = medians(url, [("for_each", n, 0) for n in (ITEMS, 10 * ITEMS)])
    print(
        f"{ITEMS} to {10 * ITEMS} instant items: {t1:.2f} to {t2:.2f} s ({t2 / t1:.1f} times), "
        f"{b1 / 1e6:.2f} to {b2 / 1e6:.2f} MB ({b2 / b1:.1f} times)"
    )


if __name__ == "__main__":
    with loopback(script) as address:
        main(address)
