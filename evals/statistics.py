"""How far an accuracy, and the difference between two, can be trusted."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import comb, sqrt
from statistics import fmean

_Z = 1.959963984540054  # 95%, two-sided


def interval(correct: float, total: int) -> tuple[float, float]:
    """The 95% Wilson interval of an accuracy. With no tasks it is 0 to 1."""
    if not 0 <= correct <= total:
        raise ValueError(f"correct must be from 0 to total, not {correct} of {total}")
    if total == 0:
        return 0.0, 1.0
    centre = correct + _Z**2 / 2
    spread = _Z * sqrt(correct * (total - correct) / total + _Z**2 / 4)
    scale = total + _Z**2
    low = (centre - spread) / scale if correct else 0.0
    high = (centre + spread) / scale if correct < total else 1.0
    return low, high


@dataclass(frozen=True)
class Paired:
    """Two patterns compared on the same tasks."""

    difference: float
    """The accuracy of b minus that of a."""
    interval: tuple[float, float]
    """Tango's 95% score interval for the difference."""
    p_value: float
    """McNemar's exact two-sided test."""
    within_noise: bool
    """`p_value` is 0.05 or more. That test is stricter than the interval, which may just miss 0."""


def pass_k(tasks: Sequence[Sequence[bool]], k: int) -> float | None:
    """The chance that k runs of a task are all right (Yao et al., 2024), as the mean over the
    tasks that have k runs or more."""
    chances = [comb(sum(runs), k) / comb(len(runs), k) for runs in tasks if len(runs) >= k]
    return fmean(chances) if chances else None


def paired(a: Sequence[float], b: Sequence[float]) -> Paired:
    """Compare which tasks `a` and `b` got right, given in the same order.

    A task that was run several times has the share of its runs that were right. McNemar's test
    is then the sign test, and the interval is wider than it need be.
    """
    if len(a) != len(b):
        raise ValueError(f"both must cover the same tasks, but have {len(a)} and {len(b)} results")
    total = len(a)
    if total == 0:
        return Paired(0.0, (-1.0, 1.0), 1.0, within_noise=True)
    gains = [new - old for old, new in zip(a, b, strict=True) if new > old]
    losses = [old - new for old, new in zip(a, b, strict=True) if old > new]
    gained, lost, p_value = sum(gains), sum(losses), _mcnemar(len(gains), len(losses))
    return Paired(
        difference=(gained - lost) / total,
        interval=(-_upper_limit(lost, gained, total), _upper_limit(gained, lost, total)),
        p_value=p_value,
        within_noise=p_value >= 0.05,
    )


def _mcnemar(gained: int, lost: int) -> float:
    changed = gained + lost
    tail, ways = 0, 1
    for count in range(min(gained, lost) + 1):
        tail += ways
        ways = ways * (changed - count) // (count + 1)
    return min(1.0, 2 * tail / (1 << changed))


def _upper_limit(gained: float, lost: float, total: int) -> float:
    """The largest difference that Tango's score test does not reject.

    Unlike the usual normal interval, it keeps a width when the two agree on every task, and
    stays within -1 to 1.
    """
    low, high = (gained - lost) / total, 1.0
    for _ in range(60):
        delta = (low + high) / 2
        # The likeliest rate of lost tasks, were the true difference delta.
        linear = (2 * total - gained + lost) * delta - gained - lost
        root = sqrt(max(0.0, linear**2 + 8 * total * lost * delta * (1 - delta)))
        rate = (root - linear) / (4 * total)
        variance = max(0.0, total * (2 * rate + delta * (1 - delta)))
        if total * delta - (gained - lost) > _Z * sqrt(variance):
            high = delta
        else:
            low = delta
    return high
