"""Plans of read-only steps from a planner that writes 50 tokens a second, with SQLite on.

The time runs from the planner's first token until the reflector is asked. At best, each step starts
when it has been written and its inputs are ready.
"""

import asyncio
import json
import random
import statistics
import tempfile
import time
import uuid
from pathlib import Path

from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver

import mullover
from harness.endpoint import Reply
from harness.loopback import loopback
from harness.plans import GOOD, plan
from mullover.tools import read_only

RATE, TOKEN = 50, 5  # Tokens a second, and the characters in each.
PLANS, STEPS = 5, 8
_times = {}  # In the endpoint's process.


@read_only
def look(seconds: float, n: int) -> str:
    """Look something up."""
    time.sleep(seconds)
    return "ok"


def steps_of(seed):
    chance = random.Random(seed)
    return [
        {
            "id": f"s{n}",
            "tool": "look",
            "args": {"seconds": round(chance.uniform(0.2, 1.5), 1), "n": n},
            "depends_on": [f"s{m}" for m in chance.sample(range(n), min(n, chance.randint(0, 2)))],
        }
        for n in range(STEPS)
    ]


def written(characters):
    """When the token with that character comes, after the first."""
    return (characters - 1) // TOKEN / RATE


def best(steps):
    text, ends = json.dumps(plan(*steps)), {}
    for step in steps:
        whole = written(text.index(own := json.dumps(step)) + len(own))
        start = max([whole, *(ends[id_] for id_ in step["depends_on"])])
        ends[step["id"]] = start + step["args"]["seconds"]
    return max(written(len(text)), *ends.values())


def script(request):
    if request.role == "reflector":
        _times["seconds"] = time.monotonic() - _times["first token"]
        return GOOD
    if request.role == "answer":
        return str(_times["seconds"])
    text = json.dumps(plan(*steps_of(int(request.last.split()[-1]))))
    _times["first token"] = first = time.monotonic()
    if not request.get("stream"):
        return Reply({"content": text}, delay=written(len(text)))

    def pace(so_far):
        if so_far != text:
            time.sleep(max(first + written(len(so_far) + 1) - time.monotonic(), 0))

    return Reply({"content": text}, pace=pace)


def given(seed):
    return {"task": f"Plan {seed}"}, {"configurable": {"thread_id": str(uuid.uuid4())}}


def run(model, file, seed):
    with SqliteSaver.from_conn_string(file) as saver:
        return mullover.plan_execute_reflect(model, [look], checkpointer=saver).invoke(*given(seed))


async def run_async(model, file, seed):
    async with AsyncSqliteSaver.from_conn_string(file) as saver:
        graph = mullover.plan_execute_reflect(model, [look], checkpointer=saver)
        return await graph.ainvoke(*given(seed))


def main(url, folder):
    model, file = mullover.load_model("openai:m", base_url=url), str(Path(folder) / "runs.db")
    waiting = mullover.load_model("openai:m", base_url=url, disable_streaming=True)
    contenders = {
        "early": lambda seed: run(model, file, seed),
        "early, async": lambda seed: asyncio.run(run_async(model, file, seed)),
        "after the whole plan": lambda seed: run(waiting, file, seed),
    }
    run(model, file, PLANS)  # To warm up.
    ratios = {name: [] for name in contenders}
    for seed in range(PLANS):
        for name, contender in contenders.items():
            result = contender(seed)
            assert result["usage"]["tool_calls"] == {"look": STEPS}
            ratios[name].append(float(result["answer"]) / best(steps_of(seed)))
    for name, found in ratios.items():
        print(f"{name}: {statistics.median(found):.2f} of the best time, at worst {max(found):.2f}")


if __name__ == "__main__":
    with loopback(script) as address, tempfile.TemporaryDirectory() as scratch:
        main(address, scratch)
