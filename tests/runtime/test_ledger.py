"""Random runs around a tool that keeps a ledger: no bill is paid twice, and the ledger, `steps`
and `usage` must agree.

A seed mixes attempts, rungs, replans, follow-ups, pauses, forks, outages, cancellations, kills, new
messages on an unfinished thread, and one answer sent to two processes. The model never asks twice
for a bill in one try, unless `once` is set. TEST_LEDGERS=N tries N seeds for each pattern.
"""

import asyncio
import multiprocessing
import os
import random
import re
import threading
import time
from concurrent.futures import ProcessPoolExecutor

import pytest
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.types import Command

import mullover
from harness.endpoint import Error, calls
from harness.plans import GOOD, review
from harness.solver import ran_code

SEEDS = int(os.environ.get("TEST_LEDGERS", 2))
BILLS = range(4)
THREAD = {"configurable": {"thread_id": "1"}}
PATTERNS = ["react", "plan_execute_reflect", "program", "reflexion", "auto", "deliberate", "nest"]


class Bank:
    """The tool and the graph of one process. Its files are shared by all."""

    def __init__(self, pattern, once, url, folder):
        self.pattern, self.once, self.url, self.folder = pattern, once, url, folder
        self.paying, self.dead = threading.Event(), False

    def graph(self, saver):
        def pay(bill: int) -> str:
            assert not self.dead
            with (self.folder / "ledger").open("a") as ledger:
                ledger.write(str(bill))
            self.paying.set()
            time.sleep(0.02)
            return f"paid {bill}"

        model = mullover.load_model("openai:x", base_url=self.url)
        options = {"once": self.once, "approve": {"pay": lambda args: args["bill"] % 2 == 0}}
        options["checkpointer"] = saver
        # A plan's repairs keep their own rule, under which a step may run again.
        options["settings"] = mullover.Settings(**({} if self.once else {"max_replans": 0}))
        if self.pattern in ("auto", "nest"):
            options["judge"] = lambda task, answer: answer == "Paid"
        if self.pattern != "nest":
            return getattr(mullover, self.pattern)(model, [pay], **options)
        inner = mullover.reflexion(model, actor=mullover.program(model, [pay]))
        return mullover.cascade(inner, mullover.plan_execute_reflect(model, [pay]), **options)


def in_another_process(place, given):
    with SqliteSaver.from_conn_string(str(place[-1] / "runs.db")) as saver:
        try:
            Bank(*place).graph(saver).invoke(given, THREAD)
        except mullover.ModelError:
            pass
        except ValueError as refusal:
            assert "stale" in str(refusal)


class Mortal(AsyncSqliteSaver):
    """Saves nothing from the moment that `survives()` is false, as after SIGKILL."""

    async def aput(self, config, *args, **kwargs):
        return await super().aput(config, *args, **kwargs) if self.survives() else config

    async def aput_writes(self, *args, **kwargs):
        if self.survives():
            await super().aput_writes(*args, **kwargs)


class World:
    def __init__(self, seed, pattern, once, serve, folder, processes):
        self.chance, self.lock = random.Random(seed), threading.Lock()
        self.once, self.folder, self.processes = once, folder, processes
        self.place = pattern, once, serve(self.reply).url, folder

    def begin(self):
        (self.folder / "ledger").write_text("")
        self.approved, self.unbegun, self.restarts_left = set(), set(), 2
        self.calm = self.roll(0.3)  # With no kill or new message, `usage` and `steps` are exact.

    @property
    def ledger(self):
        return list(map(int, (self.folder / "ledger").read_text()))

    def roll(self, likelihood):
        with self.lock:
            return self.chance.random() < likelihood

    def restarts(self):
        """Whether to start over. Without a limit, a long run would hardly ever end."""
        self.restarts_left -= (chosen := self.restarts_left > 0 and self.roll(0.2))
        return chosen

    def some_bills(self):
        with self.lock:
            return self.chance.sample(BILLS, self.chance.randint(1, 3))

    def reply(self, request):
        if self.roll(0.08):
            return Error(401)
        again, bills = self.once and self.roll(0.5), self.some_bills()
        match request.role:
            case "planner":
                ids = [f"p{self.chance.getrandbits(30)}" for _ in bills]
                named = zip(ids, bills, strict=True)
                return {"steps": [{"id": i, "tool": "pay", "args": {"bill": b}} for i, b in named]}
            case "reflector":
                return review("decomposition") if self.roll(0.4) else GOOD
            case "grader":
                return {"score": 0 if self.roll(0.5) else 1, "feedback": ""}
            case "router":
                return {"pattern": "react", "why": "a few calls"}
            case "think" if "strategize" in request.run_path:
                return "1. Think.\nFinal Answer:\n- Pay all\n- Pay some"
            case "think":
                return "1. Think.\nFinal Answer: Unsure"
            case "programmer" if again or not ran_code(request):
                loop = f"for b in {bills}:\n  try: pay(b)\n  except Exception as e: print(e)"
                at_once = f"print(parallel(pay, {[{'bill': bill} for bill in bills]}))"
                return f"```python\n{loop if self.roll(0.6) else at_once}\n```"
            case "reason" if request.get("tools"):
                if again or request["messages"][-1]["role"] != "tool":
                    return calls(*(("pay", {"bill": bill}) for bill in bills))
        return "Paid" if self.roll(0.5) else "Unsure"

    async def on_graph(self, method, *args):
        async with AsyncSqliteSaver.from_conn_string(str(self.folder / "runs.db")) as saver:
            return await getattr(Bank(*self.place).graph(saver), method)(THREAD, *args)

    async def advance(self, given):
        """The result, or None after an outage, a kill, or a cancellation in a payment."""
        bank = Bank(*self.place)
        saves = self.chance.randrange(25) if not self.calm and self.roll(0.4) else -1

        def survives():
            nonlocal saves
            if saves == 0:
                bank.dead = True
                running.cancel()
            saves -= 1
            return not bank.dead

        async with Mortal.from_conn_string(str(self.folder / "runs.db")) as saver:
            saver.survives = survives
            running = asyncio.ensure_future(bank.graph(saver).ainvoke(given, THREAD))
            if self.roll(0.2):
                while not (running.done() or bank.paying.is_set()):
                    await asyncio.sleep(0.002)
                running.cancel()
            [result] = await asyncio.gather(running, return_exceptions=True)
        if bank.dead or isinstance(result, asyncio.CancelledError | mullover.ModelError):
            return None
        assert isinstance(result, dict), result
        return result

    def decide(self, request):
        """A person who is asked about an unknown outcome looks at the ledger."""
        bill = request["args"]["bill"]
        if "why" in request and bill in self.ledger:
            return {"decision": "respond", "message": f"paid {bill}"}
        if "why" in request:
            self.unbegun.add(request["id"])
        if self.roll(0.2):
            return {"decision": "reject"}
        self.approved.add(bill)
        return {"decision": "approve"}

    def check_usage(self, result):
        """A call that was stopped after its start was saved counts, though it never began."""
        counted = result["usage"]["tool_calls"].get("pay", 0)
        assert 0 <= counted - len(self.ledger) <= len(self.unbegun)

    async def run_task(self, task):
        result = await self.advance({"task": task})
        while result is None or "__interrupt__" in result:
            given, state = None, await self.on_graph("aget_state")
            unsaved = not state.next and state.values.get("goal") != task
            unfinished = state.values.get("status") == "running"
            if unsaved or (unfinished and not self.calm and self.restarts()):
                given = {"task": task}
            elif result and self.restarts():
                await self.on_graph("aupdate_state", {"reason": ""})
            elif result:
                if self.calm:
                    self.check_usage(result)
                pauses = (pause for pause in result["__interrupt__"] if self.roll(0.8))
                answers = {pause.id: self.decide(pause.value) for pause in pauses}
                given = Command(resume=answers) if answers else None
                if given and not self.calm and self.roll(0.2):
                    list(self.processes.map(in_another_process, [self.place] * 2, [given] * 2))
                    given = None
            result = await self.advance(given)
        return result


@pytest.fixture(scope="module")
def processes():
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        yield pool


@pytest.mark.parametrize("seed", range(SEEDS))
@pytest.mark.parametrize("pattern", PATTERNS)
def test_the_ledger_the_steps_and_the_usage_agree(pattern, seed, serve, tmp_path, processes):
    once = ["pay"] if seed % 3 == 1 else []
    world = World(f"{pattern} {seed}", pattern, once, serve, tmp_path, processes)
    for task in ("Pay March", "Pay April"):
        world.begin()
        result, ledger = asyncio.run(world.run_task(task)), world.ledger
        assert len(ledger) == len(set(ledger))
        assert {bill for bill in ledger if bill % 2 == 0} <= world.approved
        told = [s for s in result["steps"] if re.fullmatch(r"paid \d", s["text"])]
        # A warning lists the calls of a node that started again, or of a run that did not end.
        texts = "\n".join(s["text"] for s in result["steps"] if s in told or s["kind"] == "warning")
        reported = set(map(int, re.findall(r"paid (\d)", texts)))
        assert reported <= set(ledger)
        if world.calm:
            assert reported == set(ledger)
            world.check_usage(result)
            shown = [s["text"] for s in told if "tool" in s["data"] and not s["data"].get("reused")]
            assert len(shown) == len(set(shown))


@pytest.mark.parametrize("seed", range(SEEDS * 2))
@pytest.mark.parametrize("pattern", ["reflexion", "cascade", "vote", "auto", "nest"])
def test_an_environment_is_left_as_the_returned_answer_left_it(pattern, seed, serve, tmp_path):
    """Each answer is the cart as its try last saw it. Kills come in calls, snapshots and restores,
    and between saves."""
    chance, cart, dead = random.Random(f"{pattern} {seed}"), ["z"], False
    fuse, kills = -1, 4

    def survives():
        nonlocal fuse, dead
        if (fuse := fuse - 1) == 0:
            dead = True
            running.get_loop().call_soon_threadsafe(running.cancel)
        return not dead

    def alive():
        if not survives():
            raise asyncio.CancelledError

    async def put(item: str) -> str:
        alive()
        cart.append(item)
        alive()
        return "".join(cart)

    async def snapshot():
        alive()
        return list(cart)

    async def restore(items):
        alive()
        cart.clear()
        alive()
        cart.extend(items)

    def reply(request):
        if chance.random() < 0.05:
            return Error(401)
        if request.role != "reason":
            return "1. Think.\nFinal Answer: Try."
        if len(request.observations) < 2 and (not request.observations or chance.random() < 0.5):
            return calls(("put", {"item": chance.choice("abc")}))
        return request.observations[-1]

    async def judge(task, answer):
        assert dead or answer == "".join(cart)
        return random.Random(answer + str(seed)).random()

    def build(saver):
        tools = [mullover.Environment([put], snapshot, restore)]
        shared = {"checkpointer": saver, "approve": {"put": lambda args: args["item"] == "a"}}
        actor = mullover.react(model, tools)
        if pattern in ("reflexion", "auto"):
            return getattr(mullover, pattern)(model, tools, judge=judge, **shared)
        if pattern == "cascade":
            return mullover.cascade(actor, actor, actor, judge=judge, **shared)
        voter = actor if pattern == "vote" else mullover.reflexion(model, tools, judge=judge)
        return mullover.vote(voter, voter, voter, **shared)

    async def run():
        nonlocal fuse, dead, running, kills
        given = {"task": "Fill the cart"}
        while True:
            async with Mortal.from_conn_string(str(tmp_path / "runs.db")) as saver:
                saver.survives, dead, fuse = survives, False, -1
                if not (given or (await build(saver).aget_state(THREAD)).created_at):
                    given = {"task": "Fill the cart"}
                fuse = chance.randrange(1, 40) if kills else -1
                running = asyncio.ensure_future(build(saver).ainvoke(given, THREAD))
                [result] = await asyncio.gather(running, return_exceptions=True)
            kills, given = kills - dead, None
            if dead or isinstance(result, mullover.ModelError):
                continue
            assert isinstance(result, dict), result
            if "__interrupt__" not in result:
                return result
            assert not any("why" in pause.value for pause in result["__interrupt__"])
            given = Command(resume={p.id: {"decision": "approve"} for p in result["__interrupt__"]})

    model, running = serve(reply).model(), None
    result = asyncio.run(run())
    assert result["status"] != "failed", result["reason"]
    assert "".join(cart) == result["answer"] and len(cart) <= 3
