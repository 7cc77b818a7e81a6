import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mullover.tools import game24, time_travel

RECORDED = Path(__file__).parents[3] / "shared/data/game24-gpt4.json"
GAME, TRAVEL = game24(), time_travel()


@pytest.mark.parametrize(
    ("task", "state"),
    [
        ("10 4 6 5", "4 5 6 10"),
        ("Use 4, 5, 6 and 10 to make 24.", "4 5 6 10"),
        ("Game of 24: make 24 from the 4 numbers 4,5,6,10 with + - * /", "4 5 6 10"),
        ("24: 4-5-6-10", "4 5 6 10"),
        ("用4、5、6、10算24点", "4 5 6 10"),
        ("24点游戏：用４，５，６，１０这4个数得到24", "4 5 6 10"),
        ("1 2 3 24", "1 2 3 24"),
        ("Use 24, 24, 1 and 2 to make 24", "1 2 24 24"),
        ("用24、1、2、3算24点", "1 2 3 24"),
        ("-1 0.5 2/4 3", "-1 1/2 1/2 3"),
    ],
)
def test_game24_reads_the_task(task: str, state: str) -> None:
    assert GAME.start(task) == state


@pytest.mark.parametrize(
    "task", ["", "Use 4, 5 and 6 to make 24", "1 2 3 4 5", "Use 1 2 3 4 to make 10", "1/0 2 3 4"]
)
def test_game24_refuses_other_tasks(task: str) -> None:
    with pytest.raises(ValueError, match="four numbers"):
        GAME.start(task)


@pytest.mark.parametrize(
    ("state", "thought", "after"),
    [
        ("4 5 6 10", "4 + 5 = 9 (left: 1 2 3)", "6 9 10"),
        ("4 5 6 10", "1. 4 × 5 = 20.", "6 10 20"),
        ("4 5 6 10", "- **4x5=20**", "6 10 20"),
        ("4 5 6 10", "Step 2: 10 ÷ 4 = 5/2 = 2.5", "5/2 5 6"),
        ("4 5 6 10", "(1) 6/4=1.5", "3/2 5 10"),
        ("4 5 6 10", "1、４乘以５等于２０（剩余：6 10 20）", "6 10 20"),
        ("-1 6", "6 - (-1) = 7", "7"),
        ("-1 6", "-1 * 6 = -6", "-6"),
        ("-1 6", "(-1) - 6 = (-7)", "-7"),
        ("1/3 8", "8 / 1/3 = 24", "24"),
        ("1/3 8", "8 / (1/3) = 24", "24"),
        ("2 8/3", "8/3/2 = 4/3", "4/3"),
        ("4 4", "4 * 4 = 16", "16"),
        ("4 5", "4 * 4 = 16", None),
        ("4 5", "4 + 5 = 10", None),
        ("4 5", "4 + 5 = 96 + 1", None),
        ("4 5", "14 + 5 = 9", None),
        ("4 5", "4 + 5", None),
        ("4 5 6", "6 - 4 + 5 = 9", None),
        ("4 5 6", "4 + 5 = 9, 9 + 6 = 15", None),
        ("3 8", "8 / 3 = 2.67", None),
        ("0 8", "8 / 0 = 0", None),
        ("0 8", "8 + 0 = 8/0", None),
        pytest.param("4 5", "4 + 5 = " + "9" * 50_000, None, id="long"),
    ],
)
def test_game24_checks_a_step(state: str, thought: str, after: str | None) -> None:
    assert GAME.apply(state, thought) == after


def test_game24_is_solved_only_when_every_number_is_used() -> None:
    assert [GAME.solved(state) for state in ("24", "1 24", "-24")] == [True, False, False]


@pytest.mark.skipif(not RECORDED.exists(), reason="needs the shared data")
def test_game24_finds_the_43_recorded_solutions() -> None:
    data = json.loads(RECORDED.read_text("utf-8"))

    def solvable(state: str) -> bool:
        children = (GAME.apply(state, thought) for thought in data["proposals"].get(state, []))
        return GAME.solved(state) or any(solvable(child) for child in children if child)

    assert sum(solvable(GAME.start(puzzle)) for puzzle in data["puzzles"]) == 43


@pytest.mark.parametrize(
    ("task", "jumps"),
    [
        ("Travel from 2025 to exactly 1800 by jumps of -100 and -30", "-100 -30"),
        ("Reach the year 1800, starting in 2025. Jumps: −100, −30.", "-100 -30"),
        ("Travel back from 2025 to 1800 by jumps of -100 and 30", "-100 +30"),
        ("Go from 2025 back to 1800 in jumps of 100 or 30 years", "-100 -30"),
        ("From 2025 to 1800, jumping 100 years back or 30 years forward", "-100 +30"),
        ("Travel back from 2025 to 1800, going forward 30 or back 100", "-100 +30"),
        ("From 2025 to 1800, forward or back by 75", "-75 +75"),
        ("From 2025 to 1800 by ±75", "-75 +75"),
        ("从2025年穿越到恰好1800年，每次跳跃-100年或-30年", "-100 -30"),
        ("从2025年回到1800年，每次只能跳100年或30年", "-100 -30"),
        ("从２０２５年出发，每次后退100年或前进30年，正好到达1800年", "-100 +30"),
        ("从2025年出发，每次后退100年或前进30年，回到1800年", "-100 +30"),
        ("Starting in 2025, jump forward 30 or back 100 to get back to 1800", "-100 +30"),
    ],
)
def test_time_travel_reads_the_task(task: str, jumps: str) -> None:
    assert TRAVEL.start(task).startswith(f"year 2025; target 1800; jumps {jumps}; range")


@pytest.mark.parametrize(
    "task",
    [
        "Travel in time",
        "From 2025 to 1800",
        "From 2025 to 1800 by 0",
        "From 2025 to 1800 by -2.5",
        "From 2025 to 1800 by -10,000",
        "From 2025 to 44 BC by -1",
        "From 2025 to 1800 by -25 in at most 9 jumps",
    ],
)
def test_time_travel_refuses_other_tasks(task: str) -> None:
    with pytest.raises(ValueError, match="Write a task such as"):
        TRAVEL.start(task)


def test_time_travel_checks_a_step() -> None:
    state = TRAVEL.start("From 2025 to 1950 by -100 and -30")
    for thought in ("Jump -30 to 1995", "-30", "2025 - 30 = 1995", "2025 -> 1995"):
        assert TRAVEL.apply(state, thought) == state.replace("year 2025", "year 1995")
    for thought in ("Jump -100 to 1925", "Jump -30 to 1950", "-75", "+30", ""):
        assert TRAVEL.apply(state, thought) is None


def fewest_jumps(task: str) -> int | None:
    """Walks the whole state space, so it ends only if that is finite."""
    depths = {TRAVEL.start(task): 0}
    queue = list(depths)
    for state in queue:
        assert 0.5 <= TRAVEL.score(state) <= 1
        for thought in TRAVEL.propose(state):
            child = TRAVEL.apply(state, thought)
            assert child is not None
            if child not in depths:
                depths[child] = depths[state] + 1
                queue.append(child)
    return next((depth for state, depth in depths.items() if TRAVEL.solved(state)), None)


def test_1805_can_be_reached_and_1800_cannot() -> None:
    task = "Travel from 2025 to exactly {} by jumps of -100 and -30"
    assert fewest_jumps(task.format(1805)) == 5
    assert fewest_jumps(task.format(1800)) is None


@settings(derandomize=True, deadline=None, database=None)
@given(*[st.integers(-15, 15)] * 2, st.sets(st.integers(-9, 9).filter(bool), min_size=1))
def test_the_range_loses_no_shortest_solution(year: int, target: int, jumps: set[int]) -> None:
    expected, years = None, {year}
    for count in range(45):
        if target in years:
            expected = count
            break
        years = {year + jump for year in years for jump in jumps}
    assert fewest_jumps(f"From {year} to {target} by jumps of {sorted(jumps)}") == expected
