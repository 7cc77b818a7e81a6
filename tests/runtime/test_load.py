"""Long runs, many runs, and runs at once."""

import asyncio
import gc
import threading
import time

import psutil
import pytest
from langgraph.checkpoint.memory import InMemorySaver

from harness.endpoint import Reply
from harness.faults import under_faults
from harness.growth import RUNS, measure
from harness.loopback import loopback
from harness.solver import PATTERNS, add, build, solver
from mullover import load_model, react


@pytest.mark.parametrize("name", RUNS)
def test_checkpoints_grow_linearly(name):
    run, few, many = RUNS[name]
    (_, small), (_, large) = measure(run, few), measure(run, many)
    assert large <= 13 * small
    assert name != "ReAct steps" or large <= 6e6


def test_200_runs_at_once_do_not_mix(serve):
    graph = react(serve(solver).model(), [add], checkpointer=InMemorySaver())

    async def run(n):
        config = {"configurable": {"thread_id": str(n)}}
        result = await graph.ainvoke(
            {"task": f"20 plus {n}?"}, config, context={"max_model_calls": n % 2 * 3}
        )
        return result["answer"], result["usage"]["model_calls"]

    async def main():
        return await asyncio.gather(*map(run, range(200)))

    assert asyncio.run(main()) == [(str(20 + n), 2) if n % 2 else ("", 0) for n in range(200)]


def test_sync_tools_and_judges_stay_off_the_event_loop(serve):
    threads = []

    def add(a: int, b: int):
        return threads.append(threading.current_thread())

    graph = build("reflexion", serve(solver).model(), [add], judge=lambda *_: not add(1, 1))
    asyncio.run(graph.ainvoke({"task": "Go"}))
    assert len(threads) == 2
    assert threading.main_thread() not in threads


@pytest.mark.parametrize("name", PATTERNS)
def test_cancelling_a_run_stops_its_model_calls(name, serve):
    hung = 0 if name == "cot" else 1
    endpoint = serve(*[solver] * hung, Reply(delay=600))
    graph = build(name, endpoint.model())

    async def main():
        run = asyncio.create_task(graph.ainvoke({"task": "Go"}, context={"max_concurrency": 1}))
        while len(endpoint.requests) <= hung:
            await asyncio.sleep(0.01)
        run.cancel()
        await asyncio.wait([run])
        await asyncio.sleep(0.05)
        return run.cancelled(), len(asyncio.all_tasks())

    assert asyncio.run(main()) == (True, 1)
    assert len(endpoint.requests) == hung + 1


def test_1000_runs_leave_nothing_behind():
    process = psutil.Process()

    def held(runs):
        for _ in range(runs // 10):
            graph.batch([{"task": "Go"}] * 9, {"max_concurrency": 1})
            asyncio.run(graph.ainvoke({"task": "Go"}))
        time.sleep(0.7)  # A tool's thread waits half a second for another job.
        gc.collect()
        return len(gc.get_objects()), threading.active_count(), process.num_fds()

    with loopback(solver) as url:
        graph = react(load_model("openai:m", base_url=url), [add])
        before, after = held(50), held(1000)
    assert after[0] - before[0] < 500
    assert after[1] <= before[1] and after[2] <= before[2]


def test_under_faults_no_run_is_wrong_and_each_can_be_resumed():
    endings = asyncio.run(under_faults(40, retries=1))
    assert endings.keys() == {"right", "right after a resume"}


def test_a_cancelled_call_stays_counted(serve, thread):
    endpoint = serve(Reply(delay=600))
    graph = react(endpoint.model(), checkpointer=InMemorySaver())

    async def main():
        run = asyncio.create_task(
            graph.ainvoke({"task": "Go"}, thread, context={"max_model_calls": 1})
        )
        while not endpoint.requests:
            await asyncio.sleep(0.01)
        run.cancel()
        await asyncio.wait([run])
        return await graph.ainvoke(None, thread)

    assert (asyncio.run(main())["status"], len(endpoint.requests)) == ("exhausted", 1)


@pytest.mark.parametrize("name", PATTERNS)
def test_a_run_is_freed_without_the_cycle_collector(name):
    """Under load, collecting cycles would take a tenth of the time."""

    async def main(graph):
        gc.collect()
        gc.set_debug(gc.DEBUG_SAVEALL)
        await graph.ainvoke({"task": "Go"})
        gc.collect()
        return [o for o in gc.garbage if type(o).__module__.startswith("mullover.runtime")]

    with loopback(solver) as url:
        try:
            assert not asyncio.run(main(build(name, load_model("openai:m", base_url=url))))
        finally:
            gc.set_debug(0)
            gc.garbage.clear()
