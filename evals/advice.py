"""Which pattern to use: the cheapest that is within noise of the most accurate."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from statistics import fmean
from typing import Any, Literal

from mullover.evals.statistics import paired
from mullover.evals.trial import Trial, marks_by_task

Figures = Mapping[str, Mapping[str, Any]]
Measure = Literal["cost", "tokens", "model_calls"]

_FEW_TASKS = 30
# If the interval allows a loss of this much accuracy, "within noise" says little.
_LARGE_LOSS = 0.1


def difference(old: Sequence[Trial], new: Sequence[Trial]) -> dict[str, Any] | None:
    """`new` against `old`, on the tasks that were graded for both."""
    before, after = marks_by_task(old), marks_by_task(new)
    pairs = [(fmean(before[task]), fmean(after[task])) for task in before if task in after]
    if not pairs:
        return None
    test = paired(*zip(*pairs, strict=True))
    return asdict(test) | {"interval": list(test.interval), "tasks": len(pairs)}


def costs(patterns: Figures) -> tuple[Measure, dict[str, float], str]:
    """One measure for all graded patterns, each one's mean in it, and why it is not money."""
    means = {label: f["means"] for label, f in patterns.items() if f["accuracy"] is not None}
    unknown = [label for label, mean in means.items() if mean["cost"] is None]
    if not unknown and any(mean["cost"] for mean in means.values()):
        return "cost", {label: mean["cost"] for label, mean in means.items()}, ""
    why = f"the price of {', '.join(unknown)} is unknown" if unknown else "no run cost money"
    if len(unknown) == len(means) > 1:
        why = "every pattern's price is unknown"
    if all(mean["input_tokens"] or not mean["model_calls"] for mean in means.values()):
        tokens = {label: m["input_tokens"] + m["output_tokens"] for label, m in means.items()}
        return "tokens", tokens, f"Cost is counted in tokens, because {why}."
    calls = {label: mean["model_calls"] for label, mean in means.items()}
    return "model_calls", calls, f"Cost is counted in model calls, because {why}."


def recommend(patterns: Figures, trials: Mapping[str, Sequence[Trial]]) -> dict[str, Any] | None:
    """None with fewer than two patterns to choose from."""
    measure, cost, note = costs(patterns)
    # Nobody has the expected answers when the pattern is put to use.
    told = [label for label in cost if patterns[label]["judge"] == "expected"]
    labels = [label for label in cost if label not in told]
    labels.sort(key=lambda label: (cost[label], -patterns[label]["accuracy"]))
    if len(labels) < 2:
        return None
    best = max(labels, key=lambda label: patterns[label]["accuracy"])
    tests = ((label, difference(trials[best], trials[label])) for label in labels)
    chosen, test = next((label, test) for label, test in tests if test and test["within_noise"])

    def price(label: str) -> str:
        if measure == "cost":
            return dollars(cost[label])
        return f"{cost[label]:,.0f} tokens" if measure == "tokens" else f"{cost[label]:.1f} calls"

    own = f"{patterns[chosen]['accuracy']:.1%} for {price(chosen)} a task"
    top = patterns[best]["accuracy"]
    tied = ", ".join(name for name in labels if name != best and patterns[name]["accuracy"] == top)
    rank = f"ties with {tied} on accuracy" if tied else "is the most accurate"
    text = f"Use {chosen}: it {rank}, and no cheaper pattern is within noise ({own})."
    if chosen != best:
        leader = f"{best}, which ties with {tied} for the best" if tied else f"the best, {best}"
        text = (
            f"Use {chosen}: it is the cheapest pattern within noise of {leader} "
            f"({own}, against {top:.1%} for {price(best)})."
        )
    if told:
        text += f" Left out for being told the expected answers: {', '.join(told)}."
    tasks, loss, caution = test["tasks"], -test["interval"][0] * (chosen != best), ""
    if tasks < _FEW_TASKS or loss > _LARGE_LOSS:
        risk = f": {chosen} may be up to {100 * loss:.0f} points below {best}" if loss > 0 else ""
        caution = f"Caution: {tasks} task{' is' if tasks == 1 else 's are'} too few to tell{risk}."
    return {
        "pattern": chosen,
        "best": best,
        "measure": measure,
        "difference": None if chosen == best else test,
        "text": f"{text} {note}".strip(),
        "caution": caution or None,
    }


def dollars(amount: float) -> str:
    return (
        f"${amount:,.2f}"
        if amount >= 0.1 or not amount
        else f"${float(f'{amount:.2g}'):.10f}".rstrip("0")
    )
