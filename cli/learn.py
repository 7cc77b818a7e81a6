"""`mullover learn`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from mullover.cli import options
from mullover.cli.compare import STOPPED, check_output, function_named
from mullover.cli.process import exit_on_interrupt, no_child_left, stdout_to_stderr
from mullover.cli.terminal import say, tell


@options.with_settings
def learn(
    file: Annotated[Path, typer.Argument(help="Tasks and answers, as for compare.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="Where the examples go.")] = Path(
        "learned.json"
    ),
    pattern: Annotated[
        str | None, typer.Option(metavar="SPEC", help="The pattern. Default: that of run.")
    ] = None,
    holdout: Annotated[
        float, typer.Option(help="The share of the tasks to test on. 0 turns the test off.")
    ] = 0.3,
    rounds: Annotated[int, typer.Option(min=1, help="How often a task may be tried.")] = 3,
    model: options.ModelOption = None,
    tool: options.ToolOption = None,
    mcp: options.McpOption = None,
    read_only: options.ReadOnlyOption = None,
    idempotent: options.IdempotentOption = None,
    workspace: options.WorkspaceOption = None,
    sqlite: options.SqliteOption = None,
    write: options.WriteOption = False,
    judge: options.JudgeOption = None,
    setup: options.SetupOption = None,
    limit: options.LimitOption = None,
    workers: options.WorkersOption = 4,
    fresh: options.FreshOption = False,
    revision: options.RevisionOption = None,
    template: options.TemplateOption = None,
    encoding: options.EncodingOption = None,
    *,
    settings: dict[str, Any],
) -> None:
    """Learn worked examples from right runs. The exit status is 0 only if some are kept."""
    check_output(output, file)
    with exit_on_interrupt(STOPPED), stdout_to_stderr(), no_child_left():
        from mullover.cli.saved_run import default_pattern
        from mullover.evals.learning import learn

        given = options.resolve(
            tool, mcp, judge, None, read_only, idempotent, workspace, sqlite, write
        )
        learned = learn(
            pattern or default_pattern(model),
            file,
            holdout=holdout,
            rounds=rounds,
            model=model,
            tools=given["tools"],
            judge=given.get("judge"),
            setup=function_named("setup", setup),
            settings=settings,
            template=template and template.replace("\\n", "\n"),
            encoding=encoding,
            limit=limit,
            workers=workers,
            fresh=fresh,
            revision=revision,
        )
    if not learned.examples and output.exists():
        tell(f"{output} is left as it was.")
    else:
        say(f"Wrote {learned.save(output)}")
    raise typer.Exit(0 if learned.examples else 1)
