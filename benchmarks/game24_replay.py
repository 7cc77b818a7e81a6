"""GPT-4's recorded Game of 24 proposals and scores, replayed through each strategy."""

import json
import sys
from dataclasses import replace
from pathlib import Path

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


if __name__ == "__main__":
    data = json.loads(Path(sys.argv[1]).read_bytes())
    for name, width in [
        ("best_first", 2),
        ("beam", 2),
        ("beam", 5),
        ("depth_first", 1),
        ("mcts", 2),
    ]:
        solved, mean = replay(data, name, width)
        print(
            f"{name}, beam_width={width}: {solved}/{len(data['puzzles'])} solved, "
            f"{mean:.1f} calls a puzzle"
        )
