"""`mullover run` and `mullover resume`."""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from mullover.cli import options
from mullover.parsing.text import plain

_PATTERNS = (
    "cot, react, plan, program, tree, reflexion, deliberate, auto, direct or act; "
    "your own, as file.py:graph or module:name; or vote(A,B) or cascade(A,B) over any of them. "
    "Each may end in :key=value. Default: react, or auto for a small model."
)


def _option(metavar: str, help: str) -> Any:
    return typer.Option(metavar=metavar, help=help)


@options.with_settings
def run(
    task: Annotated[
        str, typer.Argument(metavar="TASK", help="What to do or answer. Piped text is added.")
    ] = "",
    pattern: Annotated[str | None, _option("SPEC", _PATTERNS)] = None,
    model: options.ModelOption = None,
    tool: options.ToolOption = None,
    mcp: options.McpOption = None,
    read_only: options.ReadOnlyOption = None,
    idempotent: options.IdempotentOption = None,
    workspace: options.WorkspaceOption = None,
    sqlite: options.SqliteOption = None,
    write: options.WriteOption = False,
    judge: options.JudgeOption = None,
    problem: options.ProblemOption = None,
    approve: Annotated[
        list[str] | None, _option("NAME", "Ask before each call of this tool. Repeatable.")
    ] = None,
    once: Annotated[
        list[str] | None, _option("NAME", "Never repeat a call of this tool. Repeatable.")
    ] = None,
    review_plan: Annotated[
        bool, typer.Option("--review-plan", help="Ask before a plan is run.")
    ] = False,
    protocol: Annotated[
        str | None, _option("NAME", "How ReAct calls tools: auto, native, json, text or brackets.")
    ] = None,
    refine: Annotated[
        bool, typer.Option("--refine", help="Reflexion improves its draft, and does not restart.")
    ] = False,
    learned: options.LearnedOption = None,
    stdin: Annotated[
        bool | None,
        typer.Option(help="Add stdin to the task. Default: a pipe, unless the run may ask you."),
    ] = None,
    follow: Annotated[
        str | None, _option("ID", "Ask a follow-up to this saved run, with its options.")
    ] = None,
    database: options.DatabaseOption = None,
    as_json: options.JsonOption = False,
    *,
    settings: dict[str, Any],
) -> None:
    """Run a pattern on a task. The exit status is 0 only if it ends done."""
    from mullover.cli.piped import with_piped_text
    from mullover.cli.runner import Runner
    from mullover.cli.saved import open_saved
    from mullover.cli.saved_run import GraphOptions, SavedRun, default_pattern

    def whole_task(run: SavedRun) -> str:
        text = with_piped_text(plain(task), stdin, may_ask=bool(task) and run.may_ask)
        if not text.strip():
            raise ValueError("The task is empty.")
        return text

    given = GraphOptions(
        tool=tool or [],
        mcp=mcp,
        read_only=read_only or [],
        idempotent=idempotent or [],
        workspace=workspace,
        sqlite=sqlite,
        write=write,
        judge=judge,
        problem=problem,
        approve=approve or [],
        once=once or [],
        review_plan=review_plan,
        protocol=protocol,
        refine=refine,
        learned=learned,
    ).from_here()
    with open_saved(database) as saved:
        runner = Runner(saved, as_json=as_json, by_url=bool(database))
        if follow is None:
            name, folder = pattern or default_pattern(model, given), str(Path.cwd())
            run = SavedRun(task="", pattern=name, folder=folder, options=given, settings=settings)
            run.take_spec(model)
            run.task = whole_task(run)
            raise typer.Exit(runner.start(run))
        with saved.claim(follow) as run:
            if pattern not in (None, run.pattern):
                raise ValueError(f"A follow-up keeps its run's pattern, {run.pattern}.")
            run.enter_folder()
            run.extend(given, settings, model)
            raise typer.Exit(runner.follow(run, whole_task(run)))


def resume(
    run_id: Annotated[str, typer.Argument(metavar="ID", help="As `mullover runs` lists it.")],
    decision: Annotated[
        Literal["approve", "edit", "reject", "respond"] | None,
        typer.Option(help="Answer the approval requests that the run is paused at."),
    ] = None,
    request: Annotated[
        list[str] | None, _option("ID", "Answer only this request. Repeatable.")
    ] = None,
    edit: Annotated[
        str | None, _option("JSON", "With --decision edit: the new arguments or plan.")
    ] = None,
    feedback: Annotated[
        str | None, _option("TEXT", "With --decision reject: what the model is told.")
    ] = None,
    message: Annotated[
        str | None, _option("TEXT", "With --decision respond: the call's result.")
    ] = None,
    answer: Annotated[
        str | None,
        _option("VALUE", "Answer ask_user with text, or your own interrupt() with JSON or text."),
    ] = None,
    read_only: options.ReadOnlyOption = None,
    idempotent: options.IdempotentOption = None,
    workspace: options.WorkspaceOption = None,
    sqlite: options.SqliteOption = None,
    write: options.WriteOption = False,
    database: options.DatabaseOption = None,
    as_json: options.JsonOption = False,
) -> None:
    """Continue a run that was stopped or paused."""
    from mullover.cli.interrupts import from_flags
    from mullover.cli.runner import Runner
    from mullover.cli.saved import open_saved
    from mullover.cli.saved_run import GraphOptions

    with open_saved(database) as saved, saved.claim(run_id) as run:
        waiting = [r for r in saved.result(run_id).get("__interrupt__", ()) if r["id"] in run.asked]
        answers = from_flags(waiting, decision, request or [], edit, feedback, message, answer)
        runner = Runner(saved, as_json=as_json, by_url=bool(database))
        more = GraphOptions(
            read_only=read_only or [],
            idempotent=idempotent or [],
            workspace=workspace,
            sqlite=sqlite,
            write=write,
        ).from_here()
        if more != GraphOptions():
            run.enter_folder()
            run.options = run.options.extended(more)
        raise typer.Exit(runner.resume(run, answers))
