"""A comparison in the terminal."""

from collections.abc import Iterable, Sequence
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Column, Table

from mullover.cli.terminal import one_line, say
from mullover.evals.advice import dollars
from mullover.evals.report import Comparison


def print_comparison(comparison: Comparison) -> None:
    patterns = comparison.patterns
    names = ["Correct", "Accuracy", "95% interval", "Calls", "Tokens", "Seconds"]
    rows = [[label, *_cells(figures)] for label, figures in patterns.items()]
    if any(f["means"] and f["means"]["cost"] is not None for f in patterns.values()):
        names.append("Cost")
        rows = [[*row, _cost(patterns[row[0]])] for row in rows]
    _table(["Pattern"], names, rows)
    say(f"\nCalls, tokens{', cost' * ('Cost' in names)} and seconds are means for one task.")
    if any(figures["errors"] for figures in comparison.patterns.values()):
        say("They leave out the runs that ended in an error.")
    for label, figures in comparison.patterns.items():
        ended = _counts(figures["statuses"])
        tools = _counts(figures["means"]["tool_calls"]) if figures["means"] else ""
        say(one_line(f"{label}: {ended}{f'; tool calls for one task: {tools}' if tools else ''}."))
    _breakdowns(comparison)
    say("")
    for finding in comparison.findings:
        say(one_line(finding))
    for trial in comparison.ambiguous:
        answer, expected = trial.result["answer"], trial.task.expected
        shown = answer if len(answer) <= 120 else f"...{answer[-117:]}"
        say(one_line(f"Ambiguous: {trial.label}, task {trial.number}, for {expected}: {shown}"))
    if comparison.advice:
        say("\n" + "\n".join(map(one_line, comparison.advice)))


def _breakdowns(comparison: Comparison) -> None:
    if comparison.repeats > 1:
        say("\npass^k is the share of tasks solved k times out of k. Intervals count tasks.")
        by_k = zip(*(figures["pass_k"] for figures in comparison.patterns.values()), strict=True)
        shares = (
            [f"pass^{k}", *("-" if share is None else f"{share:.1%}" for share in each)]
            for k, each in enumerate(by_k, 1)
        )
        _table(["", *comparison.patterns], [], shares)
    if comparison.by:
        say("")
        rows = (
            ["" if place else value or "(empty)", label, *_cells(figures)[:3], _cost(figures)]
            for value, patterns in comparison.breakdown.items()
            for place, (label, figures) in enumerate(patterns.items())
        )
        _table([comparison.by, "Pattern"], ["Correct", "Accuracy", "95% interval", "Cost"], rows)
    for label, figures in comparison.patterns.items():
        if levels := figures["confidence"]:
            say("\n" + one_line(f"{label}, by the confidence of its vote:"))
            names = ["Tasks", "Accuracy", "Tasks at or above", "Their accuracy"]
            rows = (
                [f"{at['from']:.2f} to {at['to']:.2f}", *_level(at), *_level(at["at_least"])]
                for at in levels
            )
            _table(["Confidence"], names, rows)


def _table(names: Sequence[str], figures: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    table = Table(
        *(Column(one_line(name), overflow="fold") for name in names),
        *(Column(name, justify="right", no_wrap=True) for name in figures),
        box=box.SIMPLE_HEAD,
        show_edge=False,
        pad_edge=False,
        collapse_padding=len(figures) > 6,
    )
    for row in rows:
        table.add_row(*map(one_line, row))
    Console(markup=False, emoji=False, highlight=False).print(table)


def _level(level: dict[str, Any]) -> list[str]:
    return [f"{level['graded']} ({level['share']:.0%})", f"{level['accuracy']:.1%}"]


def _cost(figures: dict[str, Any]) -> str:
    if not figures["means"]:
        return "-"
    return "unknown" if (cost := figures["means"]["cost"]) is None else dollars(cost)


def _cells(figures: dict[str, Any]) -> list[str]:
    means, (low, high) = figures["means"], figures["interval"]
    accuracy, costs = ["-", "-"], ["-", "-", "-"]
    if figures["graded"]:
        accuracy = [f"{figures['accuracy']:.1%}", f"{low:.0%} to {high:.0%}"]
    if means:
        tokens = means["input_tokens"] + means["output_tokens"]
        costs = [f"{means['model_calls']:.1f}", f"{tokens:,.0f}", f"{means['seconds']:.1f}"]
    return [f"{figures['correct']}/{figures['graded']}", *accuracy, *costs]


def _counts(counts: dict[str, float]) -> str:
    return ", ".join(f"{round(count, 2):g} {name}" for name, count in counts.items())
