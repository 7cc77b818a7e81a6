"""Each branch is a LangGraph task of its own, and the result does not depend on their timing."""

import itertools
import re
import signal
import threading
import time
from collections import Counter
from dataclasses import replace

import pytest
from langgraph.checkpoint.memory import InMemorySaver

from harness.endpoint import Reply
from mullover import Problem, tree_of_thoughts
from tests.nodes.tree.test_search import maze


def test_each_branch_is_a_task_that_is_sent_only_ids():
    graph = tree_of_thoughts(problem=maze({"S": "AB", "A": "C", "B": "D", "D": "G"})[0])
    events = graph.stream({"task": "Go"}, stream_mode="tasks")
    started = [(e["name"], e["input"]) for e in events if e["name"][0] == "e" and "input" in e]
    rounds = [("expand", [0]), ("evaluate", [1, 2]), ("expand", [1, 2]), ("evaluate", [3, 4])]
    rounds.append(("expand", [3, 4]))
    assert started == [(name, {"ids": [id_]}) for name, ids in rounds for id_ in ids]
    edges = {(edge.source, edge.target) for edge in graph.get_graph().edges}
    assert edges >= set(itertools.pairwise(["expand", "grow", "evaluate", "prune", "expand"]))


@pytest.mark.parametrize(("limit", "samples"), [(1, 1), (3, 2), (16, 1), (16, 2)])
def test_max_concurrency_is_reached_and_not_passed(limit, samples, serve, invoke):
    together, under_way, counts = threading.Barrier(limit, timeout=20), [], []

    def score(request):
        under_way.append(request)
        counts.append(len(under_way))
        together.wait()
        time.sleep(0.02)
        under_way.pop()
        return "0"

    problem = replace(maze({"S": "abcdefghijklmnop"[: max(limit, 6)]})[0], score=None)
    graph = tree_of_thoughts(serve(score).model(), problem=problem)
    invoke(graph, "Go", max_concurrency=limit, score_samples=samples)
    assert max(counts) == limit


@pytest.mark.parametrize("calls", [1, 3, 5, 7, 8])
def test_the_last_calls_go_to_the_same_branches_whichever_is_slow(calls, serve, invoke):
    def scores(slow):
        def score(request):
            state = re.findall(r"State now: (\w)", request.text)[-1]
            readable = state in "bd" or "could not be used" in request.last
            return Reply({"content": "0" if readable else "Hmm."}, delay=0.05 * (state in slow))

        endpoint, problem = serve(score), replace(maze({"S": "abcde"})[0], score=None)
        graph = tree_of_thoughts(endpoint.model(), problem=problem)
        result = invoke(graph, "Go", max_model_calls=calls)
        assert result["usage"]["model_calls"] == len(endpoint.requests) == calls
        return [node["score"] for node in result["tree"]["nodes"][1:]]

    scored = sum(cost <= calls for cost in itertools.accumulate([2, 1, 2, 1, 2]))
    assert scores("ab") == scores("cde") == [0] * scored + [None] * (5 - scored)


def test_a_failed_branch_lets_the_calls_under_way_finish(invoke, thread):
    problem, log = maze({"S": "ABC"})
    together, outages = threading.Barrier(3, timeout=20), [ConnectionError()]

    def score(state):
        if outages:
            together.wait()
            if state == "B":
                raise outages.pop()
            time.sleep(0.2)
        return problem.score(state)

    graph = tree_of_thoughts(problem=replace(problem, score=score), checkpointer=InMemorySaver())
    with pytest.raises(ConnectionError):
        invoke(graph.with_config(thread), "Go")
    assert graph.invoke(None, thread)["status"] == "failed"
    assert set(Counter(log).values()) == {1}


def test_ctrl_c_starts_no_queued_call_and_the_search_resumes(thread):
    scored, armed = [], [True]

    def score(state):
        scored.append(state)
        if len(scored) == 3:
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        time.sleep(0.2 if armed else 0)
        return 0

    problem = Problem(str, lambda s, t: t, lambda s: False, lambda s: map(str, range(20)), score)
    settings = {"max_concurrency": 2}
    graph = tree_of_thoughts(problem=problem, settings=settings, checkpointer=InMemorySaver())
    try:
        graph.invoke({"task": "Go"}, thread)
    except KeyboardInterrupt:
        assert len(scored) < 10
        armed.clear()
        assert graph.invoke(None, thread)["status"] == "failed"
    assert (armed, sorted(map(int, scored))) == ([], list(range(20)))
