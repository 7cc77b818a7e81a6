from itertools import product
from math import comb, log, sqrt

import pytest

from mullover.evals.statistics import Paired, interval, paired

Z = 1.959964


def compare(gained: int, lost: int, same: int) -> Paired:
    a = [False] * gained + [True] * (lost + same)
    b = [True] * gained + [False] * lost + [True] * same
    return paired(a, b)


@pytest.mark.parametrize(
    ("correct", "total", "limits"),
    [(81, 263, (0.2553, 0.3662)), (15, 148, (0.0624, 0.1605)), (0, 20, (0, 0.1611))],
)
def test_wilson(correct: int, total: int, limits: tuple[float, float]) -> None:
    assert interval(correct, total) == pytest.approx(limits, abs=1e-4)
    for limit in filter(None, interval(correct, total)):
        assert abs(correct / total - limit) == pytest.approx(Z * sqrt(limit * (1 - limit) / total))


def test_edges() -> None:
    assert (interval(0, 7)[0], interval(7, 7)[1], interval(0, 0)) == (0, 1, (0, 1))
    assert paired([], []) == Paired(0, (-1, 1), 1, within_noise=True)


def test_impossible_counts() -> None:
    with pytest.raises(ValueError, match="3 of 2"):
        interval(3, 2)
    with pytest.raises(ValueError, match="same tasks"):
        paired([True], [])


def test_small_sample() -> None:
    result = compare(gained=1, lost=7, same=13)
    assert result.difference == -6 / 21
    assert result.interval == pytest.approx((-0.517, -0.026), abs=1e-3)
    assert result.p_value == 2 * (1 + 8) / 2**8
    assert result.within_noise


def test_agreement_on_every_task_leaves_doubt() -> None:
    reach = Z**2 / (30 + Z**2)
    assert compare(0, 0, 30).interval == pytest.approx((-reach, reach))
    assert compare(0, 0, 30).p_value == 1


def test_six_wins_are_the_fewest_beyond_noise() -> None:
    assert compare(5, 0, 25).within_noise
    assert not compare(6, 0, 24).within_noise


def test_large_sample() -> None:
    exact = 2 * sum(comb(2100, count) for count in range(1001)) / 2**2100
    assert compare(1100, 1000, 500).p_value == pytest.approx(exact)


def test_limits_agree_with_a_search_for_the_likeliest_rates() -> None:
    gained, lost, same = 12, 2, 36
    for delta in compare(gained, lost, same).interval:
        _, rate = max(
            (gained * log(q + delta) + lost * log(q) + same * log(1 - 2 * q - delta), q)
            for q in (step / 100_000 for step in range(1, 20_000))
        )
        score = (gained - lost - 50 * delta) / sqrt(50 * (2 * rate + delta - delta**2))
        assert abs(score) == pytest.approx(Z, abs=1e-3)


def test_every_small_table() -> None:
    for gained, lost, same in product(range(9), range(9), range(3)):
        result = compare(gained, lost, same)
        low, high = result.interval
        assert -1 <= low <= result.difference <= high <= 1
        assert low < high
        assert compare(lost, gained, same).interval == (-high, -low)
        assert result.within_noise or low > 0 or high < 0
