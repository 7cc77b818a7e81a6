"""The embedded model on ten easy Game of 24 puzzles: tree search beside chain of thought."""

import re
import sys
from collections import Counter

import mullover
from mullover.models.embedded import DEFAULT
from mullover.tools import calculator, game24

PUZZLES = ["1 1 4 6", "1 1 3 8", "1 2 3 4", "6 6 6 6", "2 2 2 3"]
PUZZLES += ["4 4 8 8", "1 1 2 12", "3 5 7 9", "1 1 11 11", "2 4 8 10"]
TASK = "Use {} with + - * / to make 24. Use each number once."


def makes_24(puzzle, answer):
    expression = answer.partition("=")[0]
    try:
        value = calculator(expression)
    except ValueError:
        return False
    return value == "24" and sorted(re.findall(r"\d+", expression)) == sorted(puzzle.split())


def main():
    model = mullover.load_model(f"local:{DEFAULT}", max_tokens=200)
    tree, cot = mullover.tree_of_thoughts(model, problem=game24()), mullover.chain_of_thought(model)
    solved, calls = Counter(), Counter()
    for puzzle in PUZZLES:
        task = TASK.format(puzzle)
        searched = tree.invoke({"task": task}, context={"max_depth": 3, "max_model_calls": 15})
        reasoned = cot.invoke(
            {"task": f"{task} Answer with the expression."}, context={"max_model_calls": 1}
        )
        solved.update(tree=searched["status"] == "done", cot=makes_24(puzzle, reasoned["answer"]))
        calls.update(tree=searched["usage"]["model_calls"], cot=reasoned["usage"]["model_calls"])
        print(
            puzzle,
            searched["status"],
            repr(searched["answer"]),
            repr(reasoned["answer"]),
            file=sys.stderr,
        )
    for name in ("tree", "cot"):
        print(f"{name}: {solved[name]}/{len(PUZZLES)} solved, {calls[name]} model calls")


if __name__ == "__main__":
    main()
