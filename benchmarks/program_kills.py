"""SIGKILL a `program` at a random moment, and finish it in another process, with SQLite.

The endpoint, the tools and the run's stream write to one log, from which everything is counted.
The tool is a write. Where a resume asks about an unknown outcome, the answer comes from that log.
"""

import gc
import json
import multiprocessing
import random
import signal
import tempfile
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import openai.resources.chat  # noqa: F401  Every fork would import these two.
import wasmtime.component  # noqa: F401
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.types import Command

from harness.loopback import loopback
from mullover import load_model, program

FORK = multiprocessing.get_context("fork")
IN_A_LOOP, CUSTOMERS, WORKERS = 5, 12, 2
BLOCKS = [
    f"""import random, time
stamp = f"{{random.random()}} {{time.time()}}"
total = 0
for n in range({IN_A_LOOP}):
    total += collect(n, stamp)""",
    f"""rest = [{{"customer": n, "stamp": stamp}} for n in range({IN_A_LOOP}, {CUSTOMERS})]
final_answer([total + sum(parallel(collect, rest)), stamp])""",
]
# The calls in order. One of a later stage starts only when the earlier ones have finished.
STAGES = {"model 0": 0, "model 1": IN_A_LOOP + 1} | {
    f"tool {n}": n + 1 if n < IN_A_LOOP else IN_A_LOOP + 2 for n in range(CUSTOMERS)
}


def log(folder, *event):
    with (Path(folder) / "log").open("a") as file:
        file.write(json.dumps(event) + "\n")


def events(folder):
    return [json.loads(line) for line in (Path(folder) / "log").read_text().splitlines()]


def script(request):
    turn = sum(message["role"] == "assistant" for message in request["messages"])
    log(request["model"], "started", f"model {turn}", None)  # The model's name is the folder.
    return f"```python\n{BLOCKS[turn]}\n```" if turn < len(BLOCKS) else "It went wrong."


def decide(folder, request):
    """As a person would who looks the payment up."""
    customer = request["args"]["customer"]
    if any(event[:2] == ["started", f"tool {customer}"] for event in events(folder)):
        log(folder, "asked", "had taken effect", None)
        return {"decision": "respond", "message": str(2**customer)}
    log(folder, "asked", "had not begun", None)
    return {"decision": "approve"}


def advance(graph, given, config, folder):
    """The pauses at which the run stops."""
    for step in graph.stream(given, config, stream_mode="custom"):
        if step["kind"] == "code":
            log(folder, "reported", f"model {step['data']['block'] - 1}", None)
        elif step["kind"] == "observation" and "tool" in step["data"]:
            log(folder, "reported", f"tool {int(step['text']).bit_length() - 1}", None)
    return graph.get_state(config).interrupts


def run(url, folder, ready):
    def collect(customer: int, stamp: str) -> int:
        """Collect what a customer owes."""
        log(folder, "started", f"tool {customer}", stamp)
        time.sleep(0.01 * (1 + customer % 4))
        log(folder, "returned", f"tool {customer}", None)
        return 2**customer

    config = {"configurable": {"thread_id": "1"}}
    with SqliteSaver.from_conn_string(f"{folder}/runs.db") as saver:
        model = load_model(f"openai:{folder}", base_url=url)
        graph = program(model, [collect], checkpointer=saver)
        given = None if saver.get_tuple(config) else {"task": "Collect all debts."}
        ready.send(time.monotonic())
        while pauses := advance(graph, given, config, folder):
            given = Command(resume={pause.id: decide(folder, pause.value) for pause in pauses})
        log(folder, "answer", graph.get_state(config).values["answer"], None)


def in_a_fork(url, folder, kill_after=120):
    """Whether it was killed, and how long it ran."""
    ours, theirs = FORK.Pipe()
    (process := FORK.Process(target=run, args=(url, folder, theirs))).start()
    theirs.close()
    started = ours.recv()
    process.join(kill_after)
    process.kill()
    process.join()
    return process.exitcode == -signal.SIGKILL, time.monotonic() - started


def faults(before, after):
    """What went wrong between the killed process's events and those of the next."""
    seen = {(event, call) for event, call, _ in before}
    reached = max((STAGES[call] for event, call in seen if event == "started"), default=0)
    found = Counter({"kills": 1, f"killed at stage {reached}": 1})
    for event, call, _ in after:
        if event == "asked":
            found[f"questions about a write that {call}"] += 1
        elif event == "started" and call.startswith("model") and ("started", call) in seen:
            finished = ("reported", call) in seen or STAGES[call] < reached
            found[f"{'finished' if finished else 'unfinished'} model calls repeated"] += 1
    writes = Counter(call for _, call, stamp in before + after if stamp)
    found["writes repeated"] += writes.total() - len(writes)
    found["writes missing"] += CUSTOMERS - len(writes)
    found["resumes that paused"] += any(event == "asked" for event, *_ in after)
    stamps = [stamp for *_, stamp in before + after if stamp]
    answers = [text for event, text, _ in after if event == "answer"]
    right = len(set(stamps)) == 1 and answers == [json.dumps([2**CUSTOMERS - 1, stamps[0]])]
    found["wrong results"] += not right
    return found


def kill_many(url, seed, kills):
    chance, found = random.Random(seed), Counter()
    with tempfile.TemporaryDirectory() as folder:
        _, seconds = in_a_fork(url, folder)
    while found["kills"] < kills:
        with tempfile.TemporaryDirectory() as folder:
            (Path(folder) / "log").touch()
            killed, took = in_a_fork(url, folder, chance.uniform(0, seconds))
            if killed:
                before = events(folder)
                in_a_fork(url, folder)
                found.update(faults(before, events(folder)[len(before) :]))
            # The window follows the length of a run, which changes with the machine's load.
            seconds = seconds * 1.02 if killed else took
    return found


def main(kills):
    found = Counter({"kills": 0, "finished model calls repeated": 0, "wrong results": 0})
    shares = [len(range(worker, kills, WORKERS)) for worker in range(WORKERS)]
    gc.freeze()  # Or each fork would copy the whole heap, to collect it.
    with loopback(script) as url, ProcessPoolExecutor(WORKERS, FORK) as pool:
        for share in pool.map(kill_many, [url] * WORKERS, range(WORKERS), shares):
            found.update(share)
    for name, number in sorted(found.items()):
        print(f"{name}: {number}")
