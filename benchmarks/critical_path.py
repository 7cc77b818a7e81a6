"""Four chains of four steps, one slow step in each wave, with a SQLite checkpointer on."""

import asyncio
import tempfile
import time
import uuid
from pathlib import Path

from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver

import mullover
from harness.endpoint import call
from harness.loopback import loopback, timed
from harness.plans import GOOD, plan, step

SLOW, FAST = 1.2, 0.1
CRITICAL_PATH = SLOW + 3 * FAST
CELLS = [(chain, wave) for wave in range(4) for chain in range(4)]


def work(chain: int, wave: int) -> str:
    """Take a step."""
    time.sleep(SLOW if chain == wave else FAST)
    return "ok"


def steps(needs):
    return plan(
        *[step(f"c{c}w{w}", needs=needs(c, w) if w else (), chain=c, wave=w) for c, w in CELLS]
    )


def script(request):
    if request.role == "planner":
        if "waves" in request.last:  # What `Send` does: each step waits for the whole wave before.
            return steps(lambda chain, wave: [f"c{other}w{wave - 1}" for other in range(4)])
        return steps(lambda chain, wave: [f"c{chain}w{wave - 1}"])
    if request.get("tools") and (done := len(request.observations)) < len(CELLS):
        return call("work", chain=CELLS[done][0], wave=CELLS[done][1])
    return GOOD if request.role == "reflector" else "Finished"


def thread():
    return {"configurable": {"thread_id": str(uuid.uuid4())}}


def report(name, run):
    results = []
    seconds = timed(lambda: results.append(run()))
    assert results[0]["usage"]["tool_calls"] == {"work": 16}
    calls = results[0]["usage"]["model_calls"]
    print(
        f"{name}: {seconds:.2f} s, {seconds / CRITICAL_PATH:.2f} of the critical path, "
        f"{calls} model calls"
    )


async def run_async(model, file):
    async with AsyncSqliteSaver.from_conn_string(file) as saver:
        graph = mullover.plan_execute_reflect(model, [work], checkpointer=saver)
        return await graph.ainvoke({"task": "chains"}, thread())


def main(url, folder):
    model, file = mullover.load_model("openai:m", base_url=url), str(Path(folder) / "runs.db")
    with SqliteSaver.from_conn_string(file) as saver:
        planned = mullover.plan_execute_reflect(model, [work], checkpointer=saver)
        reacting = mullover.react(model, [work], checkpointer=saver)
        planned.invoke({"task": "Warm up", "plan": plan()}, thread())
        report("plan", lambda: planned.invoke({"task": "chains"}, thread()))
        report("plan, async", lambda: asyncio.run(run_async(model, file)))
        report("in waves", lambda: planned.invoke({"task": "waves"}, thread()))
        report("ReAct, one call a turn", lambda: reacting.invoke({"task": "chains"}, thread()))


if __name__ == "__main__":
    with loopback(script) as address, tempfile.TemporaryDirectory() as scratch:
        main(address, scratch)
