"""Tree search where the model can tell a good step from a bad one: its scores beside random ones.

Each task is to take one thing of a kind from each of three shelves. The words are model-written.
"""

import random
from dataclasses import replace
from functools import partial

import mullover
from benchmarks import live

KINDS = {
    "fruit": "apple mango pear cherry plum lemon",
    "animal": "otter camel goat tiger heron frog",
    "tool": "hammer chisel wrench saw drill pliers",
    "colour": "purple yellow green blue beige crimson",
    "country": "Peru Kenya Norway Japan Canada Egypt",
}
# A beam of one cannot go back, so only the scores decide.
SEARCH = {"strategy": "beam", "beam_width": 1, "max_depth": 3, "min_score": 0, "scoring": "vote"}


def case(seed):
    rng, kind = random.Random(seed), list(KINDS)[seed % len(KINDS)]
    good = rng.sample(KINDS[kind].split(), 3)
    bad = rng.sample([w for other in KINDS if other != kind for w in KINDS[other].split()], 6)
    shelves = [rng.sample([word, *bad[2 * n : 2 * n + 2]], 3) for n, word in enumerate(good)]

    def taken(state):
        return state.split()[1:]

    problem = mullover.Problem(
        start=lambda task: "Basket:",
        apply=lambda state, thought: f"{state} {thought}",
        solved=lambda state: taken(state) == good,
        propose=lambda state: shelves[len(taken(state))],
    )
    return f"Fill a basket with three words. Each must name a {kind}.", problem


def solve(model, scores, seed):
    task, problem = case(seed)
    if scores == "random":
        problem = replace(problem, score=lambda state: random.Random(f"{seed}{state}").random())
    graph = mullover.tree_of_thoughts(model, problem=problem)
    result = graph.invoke({"task": task}, context=SEARCH | {"max_model_calls": 4})
    live.show(result["status"] == "done", task, result)
    return result


def main():
    args = live.parser(__doc__, ("model", "random"), count=15).parse_args()
    model = live.model(args)
    for name in args.agent or ("model", "random"):
        results = live.run_all(partial(solve, model, name), range(args.count), args.workers)
        solved = live.share([result["status"] == "done" for result in results])
        print(f"{name}: {solved} solved; {live.cost(results)}", flush=True)


if __name__ == "__main__":
    main()
