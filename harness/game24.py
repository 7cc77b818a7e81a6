"""Replays recorded Game of 24 proposals and scores through a search."""

from dataclasses import replace

from mullover import tree_of_thoughts
from mullover.tools import game24


def replay(recording, strategy, beam_width):
    """How many puzzles were solved, and the mean of proposal and score calls a puzzle."""
    calls = []

    def propose(state):
        calls.append(state)
        return recording["proposals"].get(state, [])

    def score(state):
        calls.append(state)
        return recording["scores"].get(state, 1 / 60)

    graph = tree_of_thoughts(problem=replace(game24(), propose=propose, score=score))
    settings = {"strategy": strategy, "beam_width": beam_width, "max_depth": 3, "min_score": 0}
    results = [graph.invoke({"task": task}, context=settings) for task in recording["puzzles"]]
    return sum(result["status"] == "done" for result in results), len(calls) / len(results)
