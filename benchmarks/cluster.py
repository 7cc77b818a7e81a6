"""Kill one of two Aegra workers under 50 runs: `python -m benchmarks.cluster`.

The runs take turns among seven graphs, and each has a sum of its own to find. The model is
the tests' scripted one. The exit status is 0 only if the kill hit some runs, and every run
still ended with its own answer.
"""

import itertools
import sys
import threading
import time
from typing import Any, NamedTuple

from langgraph_sdk.client import SyncLangGraphClient

from harness.endpoint import Endpoint, Request
from harness.servers import connect, environment, two_workers
from harness.solver import solver

RUNS = 50
GRAPHS = ["cot", "react", "plan", "tree", "reflexion", "deliberate", "auto"]
KILL_AT = 100  # Model requests, of some 190 in all.
REPLY_SECONDS, PATIENCE = 0.5, 300


class Submitted(NamedTuple):
    thread: str
    run: str
    answer: str


class Model:
    """Holds its replies until every run is queued, so that both workers have their share."""

    def __init__(self) -> None:
        self.queued, self.midway = threading.Event(), threading.Event()
        self._count = itertools.count(1)

    def __call__(self, request: Request) -> Any:
        self.queued.wait(PATIENCE)
        if next(self._count) == KILL_AT:
            self.midway.set()
        time.sleep(REPLY_SECONDS)
        return solver(request)


def submit(client: SyncLangGraphClient, number: int) -> Submitted:
    thread, task = client.threads.create()["thread_id"], f"What is 20 plus {number}?"
    run = client.runs.create(thread, GRAPHS[number % len(GRAPHS)], input={"task": task})
    return Submitted(thread, run["run_id"], str(20 + number))


def await_ends(client: SyncLangGraphClient, runs: list[Submitted]) -> dict[Submitted, float]:
    """Seconds from now until each run was seen to have ended."""
    started, ended = time.monotonic(), dict[Submitted, float]()
    while len(ended) < len(runs) and time.monotonic() - started < PATIENCE:
        time.sleep(2)
        for run in set(runs) - ended.keys():
            if client.runs.get(run.thread, run.run)["status"] not in ("pending", "running"):
                ended[run] = time.monotonic() - started
    return ended


def started_over(client: SyncLangGraphClient, run: Submitted) -> bool:
    """Whether the thread got its input twice, in place of going on from a checkpoint."""
    history = client.threads.get_history(run.thread, limit=100)
    return [state["metadata"]["source"] for state in history].count("input") != 1


def main() -> int:
    model = Model()
    with (
        Endpoint(model) as endpoint,
        two_workers(environment(endpoint)) as (survivor, victim),
        connect(survivor.url, "ann") as client,
    ):
        runs = [submit(client, number) for number in range(RUNS)]
        model.queued.set()
        if not model.midway.wait(PATIENCE):
            raise RuntimeError(f"The runs never made {KILL_AT} model requests.")
        victim.process.kill()
        ended = await_ends(client, runs)
        results: dict[Submitted, Any] = {
            run: client.threads.get_state(run.thread)["values"] for run in ended
        }
        restarts = sum(started_over(client, run) for run in runs)
    right = sum(
        (r.get("status"), r.get("answer")) == ("done", run.answer) for run, r in results.items()
    )
    counted = sum(result["usage"]["model_calls"] for result in results.values())
    # Aegra takes a run up again when its worker's lease of 30 s, renewed every 10, has run out.
    orphans = sum(seconds > 20 for seconds in ended.values())
    print(f"Right answers: {right} of {RUNS}")
    print(f"Runs that waited for the dead worker's lease: {orphans}")
    print(f"Runs that started over: {restarts}")
    print(f"Model requests: {len(endpoint.requests)}, counted in usage: {counted}")
    print(f"Seconds from the kill to the last answer: {max(ended.values(), default=0):.0f}")
    return 0 if right == RUNS and orphans else 1


if __name__ == "__main__":
    sys.exit(main())
