"""Random runs around a tool that keeps a ledger: the ledger, `steps` and `usage` must agree.

A seed mixes replans and retries, follow-ups, pauses, forks, outages, cancellations and resumes.
TEST_LEDGERS=N tries N seeds for each pattern.
"""

import asyncio
import os
import random
import re
import threading
import time
from collections import Counter

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

import mullover
from harness.endpoint import Error, calls
from harness.plans import GOOD, review

SEEDS = int(os.environ.get("TEST_LEDGERS", 8))
BILLS = range(4)


class World:
    def __init__(self, seed):
        self.chance, self.lock = random.Random(seed), threading.Lock()
        self.ledger, self.approved, self.paying = [], set(), threading.Event()

    def roll(self, likelihood):
        with self.lock:
            return self.chance.random() < likelihood

    def some_bills(self):
        with self.lock:
            return self.chance.sample(BILLS, self.chance.randint(1, 3))

    def reply(self, request):
        if self.roll(0.08):
            return Error(401)
        match request.role:
            case "planner":
                ids = [f"p{self.chance.getrandbits(30)}" for _ in BILLS]
                bills = zip(ids, self.some_bills(), strict=False)
                return {"steps": [{"id": i, "tool": "pay", "args": {"bill": b}} for i, b in bills]}
            case "reflector":
                return review("decomposition") if self.roll(0.4) else GOOD
            case "grader":
                return {"score": 0 if self.roll(0.5) else 1, "feedback": ""}
            case "reason" if request.get("tools") and self.roll(0.6):
                return calls(*(("pay", {"bill": bill}) for bill in self.some_bills()))
        return "Paid"

    def tool(self):
        def pay(bill: int) -> str:
            self.ledger.append(bill)
            self.paying.set()
            time.sleep(0.02)
            return f"paid {bill}"

        return pay


async def advance(world, graph, given, thread):
    """The result, or None after an outage or a cancellation in the middle of a payment."""
    world.paying.clear()
    running = asyncio.ensure_future(graph.ainvoke(given, thread))
    if world.roll(0.3):
        while not (running.done() or world.paying.is_set()):
            await asyncio.sleep(0.002)
        running.cancel()
    [result] = await asyncio.gather(running, return_exceptions=True)
    if isinstance(result, asyncio.CancelledError | mullover.ModelError):
        return None
    assert isinstance(result, dict), result
    return result


async def run_task(world, graph, task, thread):
    result = await advance(world, graph, {"task": task}, thread)
    while result is None or "__interrupt__" in result:
        answers = {}
        if result and world.roll(0.2):
            await graph.aupdate_state(thread, {"reason": ""})
        elif result:
            assert result["usage"]["tool_calls"].get("pay", 0) == len(world.ledger)
            for pause in result["__interrupt__"]:
                approved = world.roll(0.8)
                if world.roll(0.8):
                    answers[pause.id] = {"decision": "approve" if approved else "reject"}
                    world.approved |= {pause.value["args"]["bill"]} if approved else set()
        result = await advance(world, graph, Command(resume=answers) if answers else None, thread)
    return result


@pytest.mark.parametrize("seed", range(SEEDS))
@pytest.mark.parametrize("builder", ["react", "plan_execute_reflect", "reflexion"])
def test_the_ledger_the_steps_and_the_usage_agree(builder, seed, serve, thread):
    world = World(f"{builder} {seed}")
    graph = getattr(mullover, builder)(
        serve(world.reply).model(),
        [world.tool()],
        once=["pay"],
        approve={"pay": lambda args: args["bill"] % 2 == 0},
        checkpointer=InMemorySaver(),
    )
    for task in ("Pay March", "Pay April"):
        world.ledger, world.approved = [], set()
        result = asyncio.run(run_task(world, graph, task, thread))
        assert set(Counter(world.ledger).values()) <= {1}
        assert {bill for bill in world.ledger if bill % 2 == 0} <= world.approved
        assert result["usage"]["tool_calls"].get("pay", 0) == len(world.ledger)
        told = [s for s in result["steps"] if s["text"].startswith("paid ")]
        shown = [int(s["text"][5:]) for s in told if not s["data"].get("reused")]
        assert len(shown) == len(set(shown))
        # A warning lists the calls of a node that update_state made start again.
        texts = "\n".join(s["text"] for s in result["steps"] if s in told or s["kind"] == "warning")
        assert set(map(int, re.findall(r"paid (\d)", texts))) == set(world.ledger)
