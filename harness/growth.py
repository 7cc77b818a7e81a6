"""Runs of any length, with their time and the size of their checkpoints."""

import sqlite3
import tempfile
import time
from contextlib import closing
from pathlib import Path

from langgraph.checkpoint.sqlite import SqliteSaver

import mullover
from harness.endpoint import Endpoint, call
from harness.plans import GOOD, plan, step


def page(name: str) -> str:
    """Read a kilobyte."""
    return name.ljust(1024, "x")


def react_run(size, endpoint, saver):
    endpoint.script = [*(call("page", name=str(n)) for n in range(size)), "Read"]
    graph = mullover.react(endpoint.model(), [page], checkpointer=saver)
    return graph, {"task": "Go"}, {"max_steps": size + 1}


def plan_run(size, endpoint, saver):
    endpoint.script = [GOOD, "Read"]
    steps = [step(f"s{n}", "page", [f"s{n - 5}"] if n >= 5 else ()) for n in range(size)]
    graph = mullover.plan_execute_reflect(endpoint.model(), [page], checkpointer=saver)
    return graph, {"task": "Go", "plan": plan(*steps)}, {}


def tree_run(size, endpoint, saver):
    problem = mullover.Problem(
        start=lambda task: "0",
        apply=lambda state, thought: thought,
        solved=lambda state: int(state) == size - 1,
        propose=lambda state: [str(n) for k in (1, 2, 3) if (n := int(state) * 3 + k) < size],
        score=lambda state: 1 / (1 + int(state)),
    )
    graph = mullover.tree_of_thoughts(problem=problem, checkpointer=saver)
    return graph, {"task": "Go"}, {"max_nodes": size, "min_score": 0}


def reflexion_run(size, endpoint, saver):
    endpoint.script = [f"Try {n}" for n in range(size * 2)]
    last = f"Try {size * 2 - 2}"
    graph = mullover.reflexion(
        endpoint.model(), judge=lambda task, answer: answer == last, checkpointer=saver
    )
    return graph, {"task": "Go"}, {"max_attempts": size}


RUNS = {
    "ReAct steps": (react_run, 20, 200),
    "plan steps": (plan_run, 50, 500),
    "tree nodes": (tree_run, 100, 1000),
    "Reflexion attempts": (reflexion_run, 6, 60),
}


def measure(setup, size):
    """Seconds and bytes."""
    with tempfile.TemporaryDirectory() as folder, Endpoint() as endpoint:
        file = Path(folder) / "runs.db"
        with closing(sqlite3.connect(file, check_same_thread=False)) as connection:
            graph, request, settings = setup(size, endpoint, SqliteSaver(connection))
            started = time.perf_counter()
            result = graph.invoke(request, {"configurable": {"thread_id": "1"}}, context=settings)
            seconds = time.perf_counter() - started
        assert result["status"] == "done", result["reason"]
        return seconds, file.stat().st_size
