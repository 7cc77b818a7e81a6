"""Ten times the approvals, answered one at a time, with a SQLite checkpointer."""

import gc
import sqlite3
import statistics
import tempfile
import time
from contextlib import closing
from pathlib import Path

from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.types import Command

from harness.approvals import for_each, program

FEW, MANY, ROUNDS = 10, 100, 5
THREAD = {"configurable": {"thread_id": "1"}}


def measure(build, count):
    """CPU seconds, and bytes of checkpoints."""
    paid = []

    def pay(invoice: int) -> int:
        """Pay an invoice."""
        paid.append(invoice)
        return invoice

    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder) / "runs.db"
        with closing(sqlite3.connect(file, check_same_thread=False)) as connection:
            saver = SqliteSaver(connection)
            graph, request = build(count, [pay], approve=["pay"], checkpointer=saver)
            gc.collect()
            started = time.process_time()
            result = graph.invoke(request, THREAD)
            for _ in range(count):
                answer = {result["__interrupt__"][0].id: {"decision": "approve"}}
                result = graph.invoke(Command(resume=answer), THREAD)
            took = time.process_time() - started
        assert result["status"] == "done", result
        assert sorted(paid) == list(range(count))
        return took, file.stat().st_size


if __name__ == "__main__":
    for build in (program, for_each):
        measure(build, 2)  # A warm-up.
        t1, b1 = statistics.median_low(measure(build, FEW) for _ in range(ROUNDS))
        t2, b2 = measure(build, MANY)
        print(
            f"{build.__name__}, {FEW} to {MANY} approvals: {t1:.2f} to {t2:.2f} s of CPU "
            f"({t2 / t1:.1f} times), {b1 / 1e6:.2f} to {b2 / 1e6:.2f} MB ({b2 / b1:.1f} times)"
        )
