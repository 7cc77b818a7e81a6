"""Reflexion beside plain retries on the embedded model, with three attempts each."""

import sys
from collections import Counter

import mullover
from mullover.models.embedded import DEFAULT

ATTEMPTS = 3
# Model-written.
TASKS = {
    "From 2025 a traveller jumps back 100 years, then forward 30. What year is it?": 1955,
    "Ann is 30 in 2020. She jumps to 1990 and stays 4 years. How old is she now?": 34,
    "A bat and a ball cost 110 cents. The bat costs 100 cents more. What does the ball cost?": 5,
    "A fence 20 m long has a post every 4 m, with one at each end. How many posts?": 6,
    "Tom has twice as many cards as Sue. Together they have 36. How many has Tom?": 24,
    "A coat costs 80 after a discount of 20%. What did it cost before?": 100,
    "3 cats catch 3 mice in 3 minutes. How many minutes do 9 cats need for 9 mice?": 3,
    "A log is cut into 5 pieces, and a cut takes 2 minutes. How many minutes in all?": 8,
    "Of 45 pupils, two thirds walk and the rest cycle. How many cycle?": 15,
    "A book is read from page 12 to page 30, both included. How many pages is that?": 19,
}


def main():
    # Sampled, or a plain retry would only repeat itself.
    model = mullover.load_model(f"local:{DEFAULT}", temperature=0.7, max_tokens=200)
    plain, solved, calls = mullover.chain_of_thought(model), Counter(), Counter()
    for task, expected in TASKS.items():
        judge = mullover.match_judge(expected)
        result = mullover.reflexion(model, judge=judge).invoke(
            {"task": task}, context={"max_attempts": ATTEMPTS}
        )
        solved["reflexion"] += result["status"] == "done"
        calls["reflexion"] += result["usage"]["model_calls"]
        # Both start from the same first attempt, so only what follows a failure differs.
        passed = next(step["data"]["score"] for step in result["steps"] if step["kind"] == "review")
        solved["first attempt"] += bool(passed)
        first = result["usage"]["parts"]["attempt 1 / think"]["model_calls"]
        calls.update({"first attempt": first, "retries": first})
        for _ in range(ATTEMPTS - 1):
            if not passed:
                retry = plain.invoke({"task": task})
                calls["retries"] += retry["usage"]["model_calls"]
                passed = judge(task, retry["answer"]).score
        solved["retries"] += bool(passed)
        print(
            task,
            result["status"],
            passed,
            [s["text"] for s in result["steps"] if s["kind"] == "lesson"],
            file=sys.stderr,
        )
    for name in ("first attempt", "retries", "reflexion"):
        print(f"{name}: {solved[name]}/{len(TASKS)} solved, {calls[name]} model calls")


if __name__ == "__main__":
    main()
