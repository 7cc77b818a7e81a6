"""Recorded samples of real models, shuffled and replayed through a vote and a cascade.

Usage: python -m benchmarks.votes votes.jsonl [SHUFFLES]
"""

import asyncio
import json
import random
import statistics
import sys
from collections import Counter, defaultdict
from pathlib import Path

from mullover import Settings, cascade, chain_of_thought, program, vote
from mullover.state.tally import Tally
from mullover.testing import scripted_model

CONFIDENCE = 0.95
TASK = {"task": "Which date is it?"}
FORMS = {"text": "Final Answer: {}", "program": "```python\nfinal_answer({})\n```"}
left = {}  # The current question's replies that have not been given, by model.


def recorded(kind):
    form = FORMS.get(kind, FORMS["text"])
    return scripted_model(lambda messages: form.format(left[kind].pop(0)))


def one_at_a_time(samples):
    """Adaptive-Consistency's loop, which tests the rule after every sample."""
    tally = Tally()
    for sample in samples:
        tally.add([str(sample)])
        if tally.confidence >= CONFIDENCE:
            break
    return tally


async def replay(questions, seed):
    """Each measure's mean over one shuffle of every question."""
    # One call at a time, so that sample N gets the Nth reply of the shuffle.
    adaptive = chain_of_thought(
        recorded("text"), settings=Settings(confidence=CONFIDENCE, max_concurrency=1)
    )
    cheap = vote(
        chain_of_thought(recorded("text")),
        program(recorded("program")),
        settings=Settings(samples=4, confidence=CONFIDENCE, max_concurrency=1),
    )
    ladder = cascade(cheap, chain_of_thought(recorded("strong")))
    shuffler, seen = random.Random(seed), defaultdict(list)
    for question in questions:
        text, code = (shuffler.sample(question[k], len(question[k])) for k in ("text", "program"))
        left.update(text=list(text))
        voted = await adaptive.ainvoke(TASK)
        left.update(text=list(text), program=code, strong=[question["strong"]])
        climbed, peer = await ladder.ainvoke(TASK), one_at_a_time(text)
        right, full = voted["answer"] == "0", Counter(text).most_common(1)[0][0] == 0
        for name, value in {
            "full vote of 40, % right": 100 * full,
            "adaptive vote, % right": 100 * right,
            "adaptive vote, points from the full vote": 100 * (right - full),
            "adaptive vote, samples": voted["usage"]["model_calls"],
            "adaptive vote, rounds": voted["steps"][-1]["data"]["rounds"],
            "one at a time, % right": 100 * (peer.leader == "0"),
            "one at a time, samples and rounds": len(peer.answers),
            "strong model, % right": 100 * (question["strong"] == 0),
            "cascade, % right": 100 * (climbed["answer"] == "0"),
            "cascade, % sent to the strong model": 100 * (not left["strong"]),
        }.items():
            seen[name].append(value)
    return {name: statistics.mean(values) for name, values in seen.items()}


if __name__ == "__main__":
    questions = [json.loads(line) for line in Path(sys.argv[1]).read_bytes().splitlines()]
    shuffles = int(sys.argv[2]) if sys.argv[2:] else 3
    runs = [asyncio.run(replay(questions, seed)) for seed in range(shuffles)]
    print(f"{len(questions)} questions, {shuffles} shuffles: mean (lowest to highest shuffle)")
    for name in runs[0]:
        means = [run[name] for run in runs]
        print(f"{name}: {statistics.mean(means):.2f} ({min(means):.2f} to {max(means):.2f})")
