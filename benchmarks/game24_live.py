"""Tree search on easy Game of 24 puzzles: the model's scores beside random ones."""

import random
from dataclasses import replace
from functools import cache, partial
from itertools import combinations_with_replacement
from statistics import fmean

import mullover
from benchmarks import live
from mullover.tools import game24

GAME = game24()
TASK = "Use {} with + - * / to make 24. Use each number once."
SEARCH = {"max_depth": 3, "branches": 3, "beam_width": 2, "min_score": 0, "scoring": "vote"}
EASY = 0.03  # The share of random games that reach 24.


def random_score(state):
    return random.Random(state).random()


def random_moves(state):
    moves = GAME.moves(state)
    return random.Random(state).sample(moves, min(len(moves), SEARCH["branches"]))


PROBLEMS = {
    "model": GAME,
    "random_scores": replace(GAME, score=random_score),
    "random_moves_and_scores": replace(GAME, score=random_score, propose=random_moves),
}


@cache
def chance(state):
    moves = GAME.moves(state)
    return fmean(chance(GAME.apply(state, move)) for move in moves) if moves else GAME.solved(state)


def puzzles(count):
    hands = [" ".join(map(str, hand)) for hand in combinations_with_replacement(range(1, 14), 4)]
    random.Random(0).shuffle(hands)
    easy = (hand for hand in hands if chance(hand) >= EASY)
    return [hand for _, hand in zip(range(count), easy, strict=False)]


def solve(graph, puzzle):
    result = graph.invoke({"task": TASK.format(puzzle)}, context=SEARCH | {"max_model_calls": 8})
    live.show(result["status"] == "done", puzzle, result)
    return result


def main():
    args = live.parser(__doc__, PROBLEMS, count=20).parse_args()
    model, cases = live.model(args), puzzles(args.count)
    for name in args.agent or PROBLEMS:
        graph = mullover.tree_of_thoughts(model, problem=PROBLEMS[name])
        results = live.run_all(partial(solve, graph), cases, args.workers)
        solved = live.share([result["status"] == "done" for result in results])
        print(f"{name}: {solved} solved; {live.cost(results)}", flush=True)


if __name__ == "__main__":
    main()
