"""Eight model-written jobs in a stock room, graded by final state, with and without retries."""

import mullover
from benchmarks import live
from mullover.tools import read_only

START = {"A": {"bolt": 10, "nut": 4}, "B": {"bolt": 2, "gear": 6}, "C": {}}
# Each job, and the shelves that it changes, as they should end.
JOBS = [
    ("Put 5 washers on shelf C.", {"C": {"washer": 5}}),
    ("Take 3 bolts off shelf A.", {"A": {"bolt": 7, "nut": 4}}),
    ("Move 2 gears from shelf B to shelf C.", {"B": {"bolt": 2, "gear": 4}, "C": {"gear": 2}}),
    ("Move all the nuts from shelf A to shelf C.", {"A": {"bolt": 10}, "C": {"nut": 4}}),
    ("Top shelf B up so that it has 9 bolts.", {"B": {"bolt": 9, "gear": 6}}),
    ("Throw away every bolt, on whatever shelf.", {"A": {"nut": 4}, "B": {"gear": 6}}),
    (
        "If shelf B has more than 5 gears, take one off. If not, add one.",
        {"B": {"bolt": 2, "gear": 5}},
    ),
    ("把 A 货架上一半的 bolt 移到 C 货架。", {"A": {"bolt": 5, "nut": 4}, "C": {"bolt": 5}}),
]
PATTERNS = {"react": "react", "reflexion": "reflexion,judge=grader,max_attempts=3"}


def stock_room(row):
    shelves = row["start"]

    @read_only
    def look() -> dict[str, dict[str, int]]:
        """List how many of each item are on each shelf."""
        return shelves

    def add(shelf: str, item: str, count: int) -> dict[str, int]:
        """Put new items on shelf A, B or C. An item's name is singular, such as bolt."""
        if shelf not in shelves:
            raise ValueError("The shelves are A, B and C.")
        shelves[shelf][item] = shelves[shelf].get(item, 0) + count
        return shelves[shelf]

    def remove(shelf: str, item: str, count: int) -> dict[str, int]:
        """Take items off a shelf, and out of the stock."""
        if shelves.get(shelf, {}).get(item, 0) < count:
            raise ValueError(f"Shelf {shelf} holds only {shelves.get(shelf, {})}.")
        return add(shelf, item, -count)

    def move(item: str, count: int, source: str, target: str) -> dict[str, dict[str, int]]:
        """Move items from one shelf to another."""
        add(target, item, 0)  # Refuses a wrong shelf before anything is taken.
        return {source: remove(source, item, count), target: add(target, item, count)}

    def snapshot():
        return {name: {k: n for k, n in items.items() if n} for name, items in shelves.items()}

    return mullover.Environment([look, add, remove, move], snapshot, shelves.update)


def judge(task, answer, row, state):
    return state == row["start"] | row["changed"]


if __name__ == "__main__":
    args = live.parser(__doc__, PATTERNS, len(JOBS)).parse_args()
    found = mullover.compare(
        [{"task": task, "start": START, "changed": changed} for task, changed in JOBS],
        {name: PATTERNS[name] for name in args.agent or PATTERNS},
        model=live.model(args),
        setup=stock_room,
        judge=judge,
        settings={"max_steps": 5},
        limit=args.count,
        workers=args.workers,
        fresh=True,
    )
    for name in found.patterns:
        trials = [trial for trial in found.trials if trial.label == name]
        marks = [trial.grade == "correct" for trial in trials]
        for right, trial in zip(marks, trials, strict=True):
            live.show(right, f"{name}: {trial.task.task}", trial.result)
        restores = sum(len(trial.steps_of("restore")) for trial in trials)
        cost = live.cost([trial.result for trial in trials])
        print(f"{name}: {live.share(marks)}, {cost}, {restores} restores")
