"""Reflexion beside plain retries, with an exact judge and the same number of calls.

On GSM8K the judge says only that an answer is wrong. Without a file, each task is to use eight
words in one sentence, and the judge says which are missing. Those words are model-written.
"""

import random
import re
from functools import partial
from pathlib import Path

import mullover
from benchmarks import gsm8k, live
from mullover.graphs.direct import direct

CALLS = 3
WORDS = """anchor bakery candle drummer engine feather glacier hammock island jacket kettle ladder
magnet napkin orchard pencil quarry ribbon saddle tunnel umbrella violin wallet yogurt zipper borrow
climb forget polish whisper"""


def sentence(seed):
    words = random.Random(seed).sample(WORDS.split(), 8)

    def judge(task, answer):
        missing = [word for word in words if not re.search(rf"\b{word}", answer, re.I)]
        said = f"The sentence lacks these words: {', '.join(missing)}." if missing else ""
        return mullover.Verdict(float(not missing), said)

    return f"Write one sentence that uses all of these words: {', '.join(words)}.", judge


def solve(actor, model, case):
    """Both start from the same first attempt, so only what follows a failure differs."""
    task, judge = case
    result = mullover.reflexion(model, actor=actor(model), judge=judge).invoke(
        {"task": task}, context={"max_attempts": CALLS, "max_model_calls": CALLS}
    )
    live.show(result["status"] == "done", task[:40], result)
    first = any(
        s["data"]["score"] for s in [s for s in result["steps"] if s["kind"] == "review"][:1]
    )
    # Sampled, or a plain retry would only repeat itself.
    plain = actor(model.model_copy(update={"temperature": 0.7}))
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
    options.add_argument("file", type=Path, nargs="?", help="GSM8K, as JSON lines")
    args = options.parse_args()
    actor, cases = direct, list(map(sentence, range(args.count)))
    if args.file:
        actor, rows = mullover.chain_of_thought, gsm8k.problems(args.file)[: args.count]
        cases = [(task, mullover.match_judge(expected)) for task, expected in rows]
    results = live.run_all(partial(solve, actor, live.model(args)), cases, args.workers)
    for name in results[0]:
        print(f"{name}: {live.share([result[name] for result in results])}")


if __name__ == "__main__":
    main()
