"""Reflexion beside plain retries on GSM8K, with an exact judge and the same number of calls."""

import json
from functools import partial
from pathlib import Path

import mullover
from benchmarks import live

CALLS = 3  # Three attempts, or an attempt, a lesson and another attempt.


def solve(model, row):
    """Both start from the same first attempt, so only what follows a failure differs."""
    task, judge = row["question"], mullover.match_judge(row["answer"].rpartition("####")[2].strip())
    result = mullover.reflexion(model, judge=judge).invoke(
        {"task": task}, context={"max_attempts": CALLS, "max_model_calls": CALLS}
    )
    live.show(result["status"] == "done", task[:40], result)
    first = any(
        s["data"]["score"] for s in [s for s in result["steps"] if s["kind"] == "review"][:1]
    )
    # Sampled, or a plain retry would only repeat itself.
    plain = mullover.chain_of_thought(model.model_copy(update={"temperature": 0.7}))
    retries = (
        plain.invoke({"task": task}, context={"max_model_calls": 1}) for _ in range(CALLS - 1)
    )
    return {
        "first attempt": first,
        "plain retries": first or any(judge(task, retry["answer"]).score for retry in retries),
        "reflexion": result["status"] == "done",
    }


def main():
    options = live.parser(__doc__, (), count=30)
    options.add_argument("file", type=Path, help="GSM8K, as JSON lines")
    args = options.parse_args()
    rows = [json.loads(line) for line in args.file.read_bytes().splitlines()[: args.count]]
    results = live.run_all(partial(solve, live.model(args)), rows, args.workers)
    for name in results[0]:
        print(f"{name}: {live.share([result[name] for result in results])}")


if __name__ == "__main__":
    main()
