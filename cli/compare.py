"""`mullover compare`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from mullover.cli import options
from mullover.cli.process import exit_on_interrupt, no_child_left, stdout_to_stderr
from mullover.cli.terminal import say_json, tell

STOPPED = "Stopped. Repeat the command, without --fresh, to reuse the runs that were saved."


@options.with_settings
def compare(
    file: Annotated[
        Path, typer.Argument(help="Tasks and answers: JSON Lines, JSON, CSV, TSV or .xlsx.")
    ],
    pattern: Annotated[
        list[str] | None,
        typer.Option(
            metavar="[LABEL=]PATTERN[,key=value...]",
            help="A built-in name, file.py:graph, vote(A,B) or cascade(A,B). Repeatable; the first "
            "is the baseline. "
            "Default: direct and cot, and react if there are tools.",
        ),
    ] = None,
    model: options.ModelOption = None,
    tool: options.ToolOption = None,
    mcp: options.McpOption = None,
    read_only: options.ReadOnlyOption = None,
    idempotent: options.IdempotentOption = None,
    workspace: options.WorkspaceOption = None,
    sqlite: options.SqliteOption = None,
    write: options.WriteOption = False,
    judge: options.JudgeOption = None,
    grading_model: Annotated[
        str | None, typer.Option(metavar="SPEC", help="A model to grade the ambiguous answers.")
    ] = None,
    problem: options.ProblemOption = None,
    limit: options.LimitOption = None,
    workers: options.WorkersOption = 4,
    fresh: options.FreshOption = False,
    revision: options.RevisionOption = None,
    template: options.TemplateOption = None,
    encoding: options.EncodingOption = None,
    by: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="Break the results down by this column.")
    ] = None,
    setup: options.SetupOption = None,
    user: Annotated[
        str | None,
        typer.Option(
            metavar="FILE.py:NAME",
            help="A function of the row and the messages, which returns the next one or None.",
        ),
    ] = None,
    repeats: Annotated[int, typer.Option(min=1, help="Run each task this often, for pass^k.")] = 1,
    as_json: options.JsonOption = False,
    csv: Annotated[Path | None, typer.Option(help="Write one row a run to this file.")] = None,
    html: Annotated[Path | None, typer.Option(help="Write a page to this file.")] = None,
    *,
    settings: dict[str, Any],
) -> None:
    """Compare the accuracy and cost of patterns on your tasks."""
    for path in filter(None, (csv, html)):
        check_output(path, file)
    with exit_on_interrupt(STOPPED), stdout_to_stderr(), no_child_left():
        from mullover.evals.comparison import compare

        given = options.resolve(
            tool, mcp, judge, problem, read_only, idempotent, workspace, sqlite, write
        )
        patterns = pattern or ["direct", "cot", *(["react"] if given["tools"] or setup else [])]
        comparison = compare(
            file,
            patterns,
            model=model,
            grading_model=grading_model,
            settings=settings,
            limit=limit,
            workers=workers,
            fresh=fresh,
            revision=revision,
            # A shell passes \n on as two characters.
            template=template and template.replace("\\n", "\n"),
            encoding=encoding,
            by=by,
            setup=function_named("setup", setup),
            user=function_named("user", user),
            repeats=repeats,
            **given,
        )
    if as_json:
        say_json(comparison.to_dict())
    else:
        from mullover.cli.comparison_tables import print_comparison

        print_comparison(comparison)
    if csv:  # With a byte order mark, or Excel takes it for the system's code page.
        csv.write_text(comparison.to_csv(), "utf-8-sig", errors="replace", newline="")
        tell(f"Wrote {csv}")
    if html:
        from mullover.views.view import view

        tell(f"Wrote {view(comparison).save(html)}")


def function_named(option: str, name: str | None) -> Any:
    from mullover.tools.catalog import load_object

    if name is None:
        return None
    if not callable(function := load_object(name)):
        raise ValueError(f"--{option} {name} is not a function.")
    return function


def check_output(path: Path, file: Path) -> None:
    if path.is_dir() or not path.parent.is_dir():
        raise ValueError(f"Cannot write {path}: name a file in a folder that exists.")
    if path.exists() and path.samefile(file):
        raise ValueError(f"Writing {path} would overwrite the tasks: name another file.")
