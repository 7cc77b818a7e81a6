"""`mullover compare`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from mullover.cli import options
from mullover.cli.process import exit_on_interrupt, no_child_left, stdout_to_stderr
from mullover.cli.terminal import one_line, say, say_json, tell

if TYPE_CHECKING:
    from mullover.evals.report import Comparison

_STOPPED = "Stopped. Repeat the command, without --fresh, to reuse the runs that were saved."


@options.with_settings
def compare(
    file: Annotated[
        Path, typer.Argument(help="Tasks and answers: JSON Lines, JSON, CSV, TSV or .xlsx.")
    ],
    pattern: Annotated[
        list[str] | None,
        typer.Option(
            metavar="[LABEL=]PATTERN[,key=value...]",
            help="A built-in name or file.py:graph. Repeatable; the first is the baseline. "
            "Default: direct and cot, and react if there are tools.",
        ),
    ] = None,
    model: options.ModelOption = None,
    tool: options.ToolOption = None,
    mcp: options.McpOption = None,
    judge: options.JudgeOption = None,
    problem: options.ProblemOption = None,
    limit: Annotated[int | None, typer.Option(min=1, help="Use only the first tasks.")] = None,
    workers: Annotated[int, typer.Option(min=1, help="How many runs go in parallel.")] = 4,
    fresh: Annotated[
        bool, typer.Option("--fresh", help="Discard these runs' saved results.")
    ] = False,
    revision: Annotated[
        str | None,
        typer.Option(help="Your code's version. Your own patterns' results are saved under it."),
    ] = None,
    template: Annotated[
        str | None,
        typer.Option(help='Build each task from columns, as in "{Body} {Question}".'),
    ] = None,
    encoding: Annotated[
        str | None, typer.Option(help="The file's encoding, such as cp1250. Default: detected.")
    ] = None,
    as_json: options.JsonOption = False,
    csv: Annotated[Path | None, typer.Option(help="Write one row a run to this file.")] = None,
    html: Annotated[Path | None, typer.Option(help="Write a page to this file.")] = None,
    *,
    settings: dict[str, Any],
) -> None:
    """Compare the accuracy and cost of patterns on your tasks."""
    for path in filter(None, (csv, html)):
        if path.is_dir() or not path.parent.is_dir():
            raise ValueError(f"Cannot write {path}: name a file in a folder that exists.")
        if path.exists() and path.samefile(file):
            raise ValueError(f"Writing {path} would overwrite the tasks: name another file.")
    with exit_on_interrupt(_STOPPED), stdout_to_stderr(), no_child_left():
        from mullover.evals.comparison import compare

        given = options.resolve(tool, mcp, judge, problem)
        patterns = pattern or ["direct", "cot", *(["react"] if given["tools"] else [])]
        given |= {"limit": limit, "workers": workers, "fresh": fresh, "revision": revision}
        # A shell passes \n on as two characters.
        given |= {"template": template and template.replace("\\n", "\n"), "encoding": encoding}
        comparison = compare(file, patterns, model=model, settings=settings, **given)
    if as_json:
        say_json(comparison.to_dict())
    else:
        _print(comparison)
    if csv:  # With a byte order mark, or Excel takes it for the system's code page.
        csv.write_text(comparison.to_csv(), "utf-8-sig", errors="replace", newline="")
        tell(f"Wrote {csv}")
    if html:
        from mullover.views.view import view

        tell(f"Wrote {view(comparison).save(html)}")


def _print(comparison: "Comparison") -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table

    names = ("Correct", "Accuracy", "95% interval", "Calls", "Tokens", "Seconds")
    table = Table(
        Column("Pattern", overflow="fold"),
        *(Column(name, justify="right", no_wrap=True) for name in names),
        box=box.SIMPLE_HEAD,
        show_edge=False,
        pad_edge=False,
    )
    for label, figures in comparison.patterns.items():
        table.add_row(one_line(label), *_cells(figures))
    Console(markup=False, emoji=False, highlight=False).print(table)
    say("\nCalls, tokens and seconds are means for one task.")
    if any(figures["errors"] for figures in comparison.patterns.values()):
        say("They leave out the runs that ended in an error.")
    for label, figures in comparison.patterns.items():
        ended = _counts(figures["statuses"])
        tools = _counts(figures["means"]["tool_calls"]) if figures["means"] else ""
        say(one_line(f"{label}: {ended}{f'; tool calls for one task: {tools}' if tools else ''}."))
    say("")
    for finding in comparison.findings:
        say(one_line(finding))
    for trial in comparison.ambiguous:
        answer, expected = trial.result["answer"], trial.task.expected
        shown = answer if len(answer) <= 120 else f"...{answer[-117:]}"
        say(one_line(f"Ambiguous: {trial.label}, task {trial.number}, for {expected}: {shown}"))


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
