import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mullover.parsing.answers.matching import matches, vote_key
from mullover.state.tally import Tally

GSM8K = Path(__file__).parents[3] / "shared/data/gsm8k-200.jsonl"
Expected = str | int | float


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        ("The answer is $1,250.00", 1250),
        ("1250", "$1,250"),
        ("17 * 24 + 35 = 443 pens", 443),
        ("It is −5 degrees", -5),
        ("-$5", -5),
        ("10-3=7", 7),
        ("3/4", 0.75),
        (".5", "1/2"),
        ("1½ cups", 1.5),
        ("0.333", "1/3"),
        ("25 percent", 0.25),
        ("0.25", "25%"),
        ("４４３", 443),
        (r"So \boxed{\frac{1}{2}} of the 8 are left", 0.5),
        (r"$\boxed{1{,}250 \text{ pens}}$", 1250),
        ("**Answer:** 18\n\nThat took 3 steps.", 18),
        ("3 * 6 = 18\n#### 18", "18"),
        ("16 - 7 = 9 eggs. So she makes $18.", 18),
        ("18, because she sells 9", 18),
        ("12, not 13", 12),
        ("The answer is 12. No, the answer is 13.", 13),
        ("12 cm²", 12),
        ("3 × 10^8 m/s", 300_000_000),
        ("$1.5 million", 1_500_000),
        ("0.30000000000000004", 0.3),
        ("0", 0),
        ("$70k", 70_000),
        ("2 and a half hours", 2.5),
        ("5 - 8 = - 3", -3),
        ("答案是443支", 443),
        ("1.2万", 12000),
        ("3万5千", 35000),
        ("一共有四百四十三支", 443),
        ("一万二", 12000),
        ("一百零五", 105),
        ("负三点五", -3.5),
        ("三分之一", "1/3"),
        ("百分之二十五", "25%"),
        ("5千克", 5),
        ("Twenty-six", 26),
        ("one hundred and five apples", 105),
        ("26", "26 years"),
        ("He is 26.0 years old", "26 years"),
        ("The answer is: **Paris**.", "paris"),
        ("The answer is Paris. It lies on the Seine.", "Paris"),
        ("the  Beatles!", "Beatles"),
        ("U.S.A.", "USA"),
        ("答案是：北京。", "北京"),
        ("ｃ＋＋", "C++"),
        ("(A)", "a"),
        ("cafe\u0301", "Café"),
        ("True.", True),
    ],
)
def test_right(answer: str, expected: Expected) -> None:
    assert matches(answer, expected) is True


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        ("12501", 1250),
        ("-5", 5),
        ("2.6", 26),
        ("", 0),
        ("No one knows", 1),
        ("不一定", 1),
        ("H2O", 2),
        ("17 * 24 + 35 = 443", 35),
        ("17 * 24 + 35", 35),
        ("She makes $18 a day from 9 eggs", 9),
        ("not 12", 12),
        ("The answer is not 12", 12),
        ("more than 12", 12),
        ("1/0", 0),
        ("0.3", "1/3"),
        ("25%", "0.25%"),
        ("10²", 102),
        ("3:30", 30),
        ("100000000000000000001", 10**20),
        ("26 months", "26 years"),
        ("4 June", "4 July"),
        ("not Paris", "Paris"),
        ("The answer is Paris or Rome", "Paris"),
        ("不是北京", "北京"),
        ("C", "C++"),
        ("C", "C#"),
        ("B", "B-"),
        ("Vitamin", "Vitamin A"),
        ("4", "四川"),
        ("1", "One Direction"),
        ("66", "Route 66"),
        ("1.23", "1.2.3"),
        ("", "?"),
    ],
)
def test_wrong(answer: str, expected: Expected) -> None:
    assert matches(answer, expected) is False


@pytest.mark.parametrize(
    "hedge",
    [
        "12 or 13",
        "The answer is 12 or maybe 13.",
        "12 pens or 13 pens",
        "12 (or 13)",
        "**12** or **13**",
        r"\boxed{12} or \boxed{13}",
        "x = 12 or x = 13",
        "It is 12. Or maybe 13.",
        "12-13",
        "12, 13",
        "between 12 and 13",
        "twelve or thirteen",
        "12或13",
    ],
)
def test_a_hedge_gives_neither_number(hedge: str) -> None:
    assert (matches(hedge, 12), matches(hedge, 13)) == (False, False)


@pytest.mark.parametrize("expected", ["", " ", float("nan"), float("inf")])
def test_nothing_to_compare_with(expected: Expected) -> None:
    assert matches("12", expected) is None


def test_huge_numbers_are_exact() -> None:
    assert matches("1" + "0" * 10_000, 10**10_000)
    assert not matches("1" + "0" * 9_999 + "1", 10**10_000)
    assert matches("10e999998", "1e999999")
    assert vote_key("10e999998") == vote_key("1e999999") != vote_key("1e999998")
    assert not matches("1e" + "9" * 10_000, 1)


@pytest.mark.parametrize("piece", ["1,", "9", "(", " ", "*", "一", "\\boxed{", "\u0301\u0316"])
def test_long_repetition(piece: str) -> None:
    assert matches(piece * 10_000, 7) is False
    assert vote_key(piece * 10_000) != vote_key("7")


@pytest.mark.parametrize(
    "same",
    [
        ["26", "26.0", "26 years", "26岁", "The answer is 26.", "**26**", "二十六岁", "52/2"],
        ["20 + 6 = 26", r"\boxed{26}", "twenty-six", "$26", "26 dollars"],
        ["0.5", "1/2", "50%", r"$\frac{1}{2}$", ".50"],
        ["3 小时", "3 hours", "三个小时", "3h"],
        ["12", "12 apples"],
        ["30°", r"30^\circ", "30 degrees"],
        ["The answer is Paris.", "paris"],
        ["-0", "0.0"],
    ],
)
def test_one_vote(same: list[str]) -> None:
    assert Tally(same).groups == [list(range(len(same)))]


@pytest.mark.parametrize(
    "apart",
    [
        ["5 degrees warmer", "5 degrees colder", "5"],
        ["5 fewer", "5"],
        ["Alice has 3", "Bob has 3", "3"],
        ["10 hours", "10 days", "10"],
        ["3 小时", "3 分钟"],
        ["50%", "50"],
        ["$5", "€5", "£5"],
        ["x = 3", "y = 3"],
        ["[1, 2)", "[1, 2]", "(1, 2)"],
        ["x/y", "xy", "x-y", "(x+1)*2", "x+1*2"],
        ["Answer: Go left. Then right.", "Answer: Go left. Then left."],
        ["A. Smith", "A. Jones"],
    ],
)
def test_another_unit_subject_or_direction_is_another_vote(apart: list[str]) -> None:
    assert len(Tally(apart).groups) == len(apart)


def test_separate_votes() -> None:
    apart = ["26", "-26", "260", "2.6", "2 6", "not 26", "26 or 27", "25 or 26", "26 million"]
    apart += ["Route 66", "Apollo 66", "66", "x = 1, y = 2", "x = 3, y = 2", "2", "4", "四川"]
    apart += ["4 June", "4 July", "4 am", "4 pm", "4x", "C", "C++", "", "?", "5 - 8", "58"]
    assert len(Tally(apart).groups) == len(apart)


PIECES = [*"0123.,-/e%=()*$ \n万亿十二点负٣½²", "or", "one", " hundred", "\\boxed{", "}", "answer:"]


@settings(derandomize=True, database=None, deadline=None, max_examples=300)
@given(st.lists(st.sampled_from(PIECES)).map("".join) | st.text())
def test_any_text_matches_itself(text: str) -> None:
    assert matches(text, text) is not False
    assert matches(text, "1/3") in (True, False)
    assert vote_key(text) == vote_key(f" {text} ")


@settings(derandomize=True, database=None, deadline=None)
@given(st.integers())
def test_integers_match_only_themselves(number: int) -> None:
    assert matches(f"The answer is {number:,}.", number)
    assert not matches(f"The answer is {number:,}.", number + 1)


@pytest.mark.skipif(not GSM8K.exists(), reason="needs the GSM8K sample")
def test_published_solutions_are_right() -> None:
    for line in GSM8K.read_text(encoding="utf-8").splitlines():
        solution = json.loads(line)["answer"]
        assert matches(solution, solution.rpartition("####")[2]), solution
