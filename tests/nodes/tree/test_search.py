"""The search itself, on problems with exact rules."""

import itertools
import json
import random
import threading
from dataclasses import replace

import pytest
from langgraph.checkpoint.memory import InMemorySaver

from harness.game24 import replay
from mullover import Problem, tree_of_thoughts, tree_to_mermaid
from mullover.tools import time_travel
from tests.shared_data import shared

strategies = pytest.mark.parametrize("strategy", ["best_first", "beam", "depth_first", "mcts"])


def maze(ways, scores=None, goal="G"):
    """A problem on a map in which a thought names the next state, and the log of its calls."""
    log = []

    def propose(state):
        log.append(f"propose {state}")
        return list(ways.get(state, ""))

    def score(state):
        log.append(f"score {state}")
        return (scores or {}).get(state, 0.5)

    rules = (
        lambda task: "S",
        lambda state, to: None if to == "!" else to,
        lambda state: state == goal,
    )
    return Problem(*rules, propose, score), log


def search(problem, task="Go", **settings):
    return tree_of_thoughts(problem=problem).invoke({"task": task}, context=settings)


def fates(result):
    return {node["state"]: node["fate"] for node in result["tree"]["nodes"]}


@strategies
def test_time_travel(strategy, invoke):
    graph, task = (
        tree_of_thoughts(problem=time_travel()),
        "Travel from 2025 to exactly {} by jumps of -100 and -30",
    )
    impossible = invoke(graph, task.format(1800), strategy=strategy)
    assert impossible["status"] == "failed"
    assert ("dropped" in impossible["reason"]) == (strategy == "beam")
    possible = invoke(graph, task.format(1805), strategy=strategy, beam_width=4)
    assert (possible["status"], len(possible["answer"].splitlines())) == ("done", 5)
    assert possible["usage"]["model_calls"] == 0


@pytest.mark.parametrize(
    ("strategy", "order"),
    [("best_first", "SABDC"), ("beam", "SAC"), ("depth_first", "SACBD"), ("mcts", "SABDC")],
)
def test_each_strategy_has_its_order(strategy, order):
    problem, log = maze({"S": "AB", "A": "C", "B": "D"}, {"A": 0.9, "B": 0.6, "C": 0.2, "D": 0.7})
    search(problem, strategy=strategy, beam_width=1)
    assert "".join(entry[-1] for entry in log if entry.startswith("propose")) == order


def test_no_score_is_paid_that_cannot_matter():
    problem, log = maze({"S": "AB!A", "A": "BC", "B": "CS", "C": "DG"})
    assert search(problem)["answer"] == "A\nC\nG"
    assert sorted(entry[-1] for entry in log if entry.startswith("score")) == ["A", "B", "C"]
    log.clear()
    result = search(problem, max_depth=2)
    assert (result["status"], "score C" in log) == ("exhausted", False)
    assert "max_depth" in result["reason"]


def test_a_shorter_path_reopens_what_was_too_deep():
    ways = {"S": "AB", "A": "C", "C": "D", "D": "E", "B": "D", "E": "G"}
    problem, log = maze(ways, {"B": 0.2})
    assert search(problem, beam_width=1, max_depth=4)["answer"] == "B\nD\nE\nG"
    assert len(log) == len(set(log))


@strategies
def test_lookahead_saves_a_weak_step_with_a_strong_continuation(strategy):
    problem, _ = maze({"S": "AW", "A": "B", "W": "X", "X": "Y", "Y": "G"}, {"W": 0.1, "X": 0.9})
    settings = {"strategy": strategy, "beam_width": 1, "min_score": 0.3}
    blind = search(problem, **settings)
    assert (blind["status"], fates(blind)["W"], "pruned" in blind["reason"]) == (
        "failed",
        "pruned",
        True,
    )
    assert search(problem, lookahead=1, **settings)["answer"] == "W\nX\nY\nG"


def test_a_limit_gives_the_best_path():
    result = search(maze({"S": "AB", "B": "CD"}, {"B": 0.9})[0], max_nodes=4)
    assert (result["status"], result["answer"], len(fates(result))) == ("exhausted", "B", 4)
    assert "max_nodes" in result["reason"]


def test_a_start_that_is_solved():
    assert search(maze({}, goal="S")[0])["status"] == "done"


def test_scores_fan_out_and_the_first_solution_in_node_order_wins(invoke):
    everyone, second_done = threading.Barrier(16, timeout=20), threading.Event()

    def propose(state):
        if state == "S":
            return list("abcdefghijklmnop")
        second_done.set() if state == "b" else second_done.wait(20)
        return [f"G{state}"]

    problem = replace(
        maze({})[0],
        propose=propose,
        score=lambda state: everyone.wait() * 0 + 1,
        solved=lambda state: "G" in state,
    )
    assert invoke(tree_of_thoughts(problem=problem), "Go")["answer"] == "a\nGa"


def test_a_bad_score_is_the_callers_bug():
    with pytest.raises(ValueError, match="from 0 to 1, not 7"):
        search(maze({"S": "A"}, {"A": 7})[0])


def test_a_resume_repeats_no_finished_call_and_a_fork_takes_new_settings(thread):
    problem, log = maze({"S": "AWC", "W": "G"}, {"W": 0.2})
    outages = [ConnectionError()]

    def score(state):
        if state == "C" and outages:
            raise outages.pop()
        return problem.score(state)

    graph = tree_of_thoughts(problem=replace(problem, score=score), checkpointer=InMemorySaver())
    with pytest.raises(ConnectionError):
        graph.invoke({"task": "Go"}, thread, context={"min_score": 0.3})
    assert graph.invoke(None, thread)["status"] == "failed"
    earlier = [state for state in graph.get_state_history(thread) if state.next == ("prune",)][-1]
    assert graph.invoke(None, earlier.config, context={"min_score": 0})["answer"] == "W\nG"
    assert [log.count(f"score {state}") for state in "AWC"] == [1, 1, 1]


def test_mermaid():
    assert tree_to_mermaid(search(maze({"S": "<G"})[0])["tree"]).splitlines() == [
        "flowchart TD",
        '    n0["expanded: S"]',
        '    n1["solved: G"]',
        "    n0 ==> n1",
        '    n2["new: #60;"]',
        "    n0 --> n2",
    ]


@pytest.mark.parametrize("strategy", ["best_first", "depth_first", "mcts"])
def test_random_mazes_are_solved_exactly_when_they_can_be(strategy):
    for seed in range(40):
        rng, states = random.Random(seed), "SABCDEFHIJKG"
        ways = {state: rng.sample(states, rng.randint(1, 3)) for state in states}
        problem, log = maze(ways, {state: rng.random() for state in states})
        depth, reached = rng.randint(2, 5), {"S"}
        for _ in range(depth):
            reached |= {to for state in reached for to in ways[state]}
        settings = {"beam_width": rng.randint(1, 3), "lookahead": rng.randint(0, 2)}
        result = search(problem, strategy=strategy, max_depth=depth, min_score=0, **settings)
        assert (result["status"] == "done") == ("G" in reached)
        path = ["S", *result["answer"].split()]
        assert all(to in ways[state] for state, to in itertools.pairwise(path))
        assert len(path) <= depth + 1 and len(log) == len(set(log))


def test_the_recorded_game_of_24():
    solved, calls = replay(json.loads(shared("game24-gpt4.json")), "best_first", 2)
    assert solved == 43
    assert calls <= 42
