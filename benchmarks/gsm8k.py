"""Patterns on the first problems of a GSM8K file, graded by the last numbers in the answer."""

import json
import re
from functools import partial
from pathlib import Path

import mullover
from benchmarks import live
from mullover.graphs.direct import direct
from mullover.tools import calculator

PRACTICE = 130  # Where the rows to practise on begin. Prompts are tuned on rows 100 to 129.
AGENTS = {
    "direct": direct,
    "react": partial(mullover.react, tools=[calculator]),
    "program": mullover.program,
}


def problems(file):
    rows = map(json.loads, file.read_bytes().splitlines())
    return [(row["question"], row["answer"].rpartition("####")[2].strip()) for row in rows]


def is_right(answer, expected):
    """Either of the last two numbers counts, as in "$64 for the 16 glasses"."""
    numbers = re.findall(r"-?\d+(?:\.\d+)?", answer.replace(",", ""))
    return any(abs(float(n) - float(expected.replace(",", ""))) < 1e-6 for n in numbers[-2:])


def solve(graph, problem):
    task, expected = problem
    result = graph.invoke({"task": task}, context={"max_model_calls": 3})
    right = result["status"] == "done" and is_right(result["answer"], expected)
    live.show(right, f"{task[:40]} [{expected}]", result)
    return result | {"right": right}


def main():
    options = live.parser(__doc__, AGENTS, count=30)
    options.add_argument("file", type=Path, help="GSM8K, as JSON lines")
    options.add_argument("--learn", type=int, metavar="N", help="first practise on N other rows")
    args = options.parse_args()
    model, rows = live.model(args), problems(args.file)
    for name in args.agent or AGENTS:
        graph = AGENTS[name](model)
        if args.learn:
            learned = mullover.learn(
                graph,
                rows[PRACTICE : PRACTICE + args.learn],
                settings={"max_model_calls": 1},
                holdout=0,
                rounds=1,
                workers=args.workers,
                fresh=True,
            )
            graph = graph.with_learned(learned)
        results = live.run_all(partial(solve, graph), rows[: args.count], args.workers)
        print(f"{name}: {live.share([r['right'] for r in results])}; {live.cost(results)}")


if __name__ == "__main__":
    main()
