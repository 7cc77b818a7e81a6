"""Ten times the approvals, answered one at a time, with a SQLite checkpointer. The peers do the
same with LangGraph alone, and keep no steps, usage or ledger."""

import gc
import sqlite3
import statistics
import tempfile
import time
from contextlib import closing
from pathlib import Path

from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.func import entrypoint, task
from langgraph.graph import START, StateGraph
from langgraph.types import Command, Send, interrupt

from harness.approvals import for_each, program

FEW, MANY, ROUNDS = 10, 100, 3
THREAD = {"configurable": {"thread_id": "1"}}


def langgraph_tasks(count, tools, approve, checkpointer):
    """A loop in one function, as in `program`."""
    pay = task(tools[0])

    @entrypoint(checkpointer)
    def graph(invoices):
        for invoice in invoices:
            interrupt({"invoice": invoice})
            pay(invoice).result()
        return {"status": "done"}

    return graph, list(range(count))


def langgraph_sends(count, tools, approve, checkpointer):
    """All wait at once, as in `for_each`."""

    def pay(invoice):
        interrupt({"invoice": invoice})
        tools[0](invoice)

    graph = StateGraph(dict).add_node(pay)
    graph.add_conditional_edges(START, lambda state: [Send("pay", n) for n in range(count)])
    return graph.compile(checkpointer), {"status": "done"}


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


def main():
    for build in (program, langgraph_tasks, for_each, langgraph_sends):
        measure(build, 2)  # A warm-up.
        rounds = [[measure(build, count) for count in (FEW, FEW, MANY)] for _ in range(ROUNDS)]
        t1, b1 = statistics.median_low(each for *few, _ in rounds for each in few)
        t2, b2 = statistics.median_low(many for *_, many in rounds)
        print(
            f"{build.__name__}, {FEW} to {MANY} approvals: {t1:.2f} to {t2:.2f} s of CPU "
            f"({t2 / t1:.1f} times), {b1 / 1e6:.2f} to {b2 / 1e6:.2f} MB ({b2 / b1:.1f} times)",
            flush=True,
        )


if __name__ == "__main__":
    main()
