"""Runs that outgrow the context window, beside `create_agent` with `SummarizationMiddleware`.

The summarizer is a script that keeps every fact that it is shown. So this shows the mechanism,
and not the quality of a model's notes. Arguments choose among: window, pages, results, turns.
"""

import multiprocessing
import re
import sqlite3
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from statistics import fmean

from langchain.agents import create_agent
from langchain.agents.middleware import SummarizationMiddleware
from langgraph.checkpoint.sqlite import SqliteSaver

import mullover
from harness.endpoint import Endpoint, call
from harness.loopback import loopback
from harness.pages import facts_in, fetch, refused, repeated, tokens, windowed
from harness.plans import GOOD, plan, step

WINDOW = 32_000
THREAD = {"configurable": {"thread_id": "1"}, "recursion_limit": 10_000}


def fetching(page):
    reply = call("fetch", page=page)
    reply.message["tool_calls"][0]["id"] = f"call_{page}"
    return reply


def reader(last_page, request):
    """Fetch up to `last_page`, or else the one page that the user names."""
    if request["messages"][-1]["role"] != "tool":
        return fetching(int(re.search(r"\d+", request.last)[0]))
    page = int(re.match(r"Page (\d+)", request.last)[1])
    return fetching(page + 1) if page < last_page else "Read"


def server(last_page, request):
    request.role = "summarizer" if request["model"] == "summarizer" else request.role
    return windowed(partial(reader, last_page), WINDOW)(request)


def ours(url, saver=None, **settings):
    model = mullover.load_model("openai:scripted", base_url=url)
    settings |= {"max_steps": 1000, "max_model_calls": 2000, "max_context": WINDOW}
    return mullover.react(model, [fetch], checkpointer=saver, settings=settings)


def theirs(url, saver=None, **options):
    model, summarizer = (
        mullover.load_model(f"openai:{name}", base_url=url) for name in ("scripted", "summarizer")
    )
    # The trigger leaves room for the next page, and as much is kept as we keep.
    limits = {"trigger": ("tokens", int(WINDOW * 0.8)), "keep": ("tokens", WINDOW // 4)}
    middleware = SummarizationMiddleware(summarizer, **limits, **options)
    return create_agent(model, [fetch], middleware=[middleware], checkpointer=saver)


AGENTS = {
    "react": ours,
    "react, whole pages": partial(ours, max_observation=21_000),
    "create_agent, untrimmed": partial(theirs, trim_tokens_to_summarize=None),
    "create_agent, default trimming": theirs,
}


def ask(graph, page):
    result = graph.invoke({"messages": [("user", f"Read from page {page}")]}, THREAD)
    assert result["messages"][-1].text == "Read", result.get("reason")


def window():
    print(f"The pages: {sum(len(fetch(page)) for page in range(70)) / 4e6:.3f} million tokens")
    for name, build in AGENTS.items():
        with Endpoint(partial(server, 69)) as endpoint:
            ask(build(endpoint.url), 0)
        sent = endpoint.requests
        own = [request for request in sent if request.role != "summarizer"]
        total, cached = sum(map(tokens, sent)), repeated(sent)
        print(
            f"{name}: {len(facts_in(own[-1].text))} of 70 facts, {refused(endpoint)} refused, "
            f"{total / 1e6:.2f} million input tokens, {len(sent) / len(own) - 1:.0%} more calls, "
            f"{cached / total:.1%} of the input repeats an earlier prompt's start, and "
            f"{(total - cached) / 1e6:.3f} million tokens are new"
        )


@contextmanager
def database():
    """A checkpointer, and a function for the megabytes in it."""
    with (
        tempfile.TemporaryDirectory() as folder,
        closing(sqlite3.connect(Path(folder) / "runs.db", check_same_thread=False)) as connection,
    ):
        query = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
        yield SqliteSaver(connection), lambda: connection.execute(query).fetchone()[0] / 1e6


def peak():
    """The most megabytes that this process has held. `getrusage` would count its parent's too."""
    return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) * 1024 / 1e6


def alone(work, *args):
    """In a new process, so that the peak of memory is its own."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(work, *args).result()


def grown(name, url, turns):
    """CPU seconds, MB of memory and MB stored; and the CPU seconds of each turn, and of one more
    by a graph that has not met the thread."""
    with database() as (saver, stored):
        ask(AGENTS[name](url), 10**6)  # A warm-up.
        graph, held = AGENTS[name](url, saver), peak()
        seconds = [timed(graph, turn) for turn in range(turns)]
        totals = sum(seconds), peak() - held, stored()
        return totals, seconds, timed(AGENTS[name](url, saver), turns) if turns > 1 else None


def timed(graph, page):
    started = time.process_time()
    ask(graph, page)
    return time.process_time() - started


def growth(what, few, many):
    for name in ("react", "create_agent, untrimmed"):
        measured = []
        for size in (few, many):
            last_page, turns = (size - 1, 1) if what == "pages" else (0, size)
            with loopback(partial(server, last_page)) as url:
                totals, seconds, anew = alone(grown, name, url, turns)
            if anew:
                totals += (fmean(seconds[-50:]) * 1000, anew * 1000)
            measured.append(totals)
        units = ("s of CPU", "MB of memory", "MB stored")
        units += ("ms for each of the last 50 turns", "ms for a new graph's first turn")
        parts = [
            f"{a:.1f} to {b:.1f} {unit} ({b / a:.1f} times)"
            for a, b, unit in zip(*measured, units, strict=False)
            if a
        ]
        print(f"{name}, {few} to {many} {what}: {', '.join(parts)}", flush=True)


def planned(megabytes):
    def export(number: int) -> str:
        """Export a table."""
        return f"row {number}, " * (megabytes * 10**6 // 7)

    replies = {"planner": plan(), "reflector": GOOD}
    with Endpoint(lambda r: replies.get(r.role, "Done")) as endpoint, database() as (saver, stored):
        graph = mullover.plan_execute_reflect(endpoint.model(), [export], checkpointer=saver)
        graph.invoke({"task": "Hello"}, {"configurable": {"thread_id": "warm-up"}})
        held, steps = peak(), plan(*(step(f"s{n}", "export", number=n) for n in range(5)))
        assert graph.invoke({"task": "Export", "plan": steps}, THREAD)["status"] == "done"
        first, most = stored(), peak()
        for _ in range(5):
            graph.invoke({"task": "Thanks"}, THREAD)
        return (
            f"Five results of {megabytes} MB: {first:.1f} MB stored, {(stored() - first) / 5:.2f} "
            f"MB more at each later turn, a peak of {most:.0f} MB ({held:.0f} before the run)"
        )


def results():
    for megabytes in (1, 10):
        print(alone(planned, megabytes))


PARTS = {
    "window": window,
    "pages": partial(growth, "pages", 70, 700),
    "results": results,
    "turns": partial(growth, "turns", 100, 1000),
}

if __name__ == "__main__":
    for part in sys.argv[1:] or PARTS:
        PARTS[part]()
