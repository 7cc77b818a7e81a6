"""`mullover run` and `mullover resume`."""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from mullover.cli import options
from mullover.parsing.text import plain
from mullover.state.settings import Settings, chosen

_PATTERNS = "cot, react (the default), plan, tree, reflexion, deliberate, auto, direct or act."


def _option(metavar: str, help: str) -> Any:
    return typer.Option(metavar=metavar, help=help)


@options.with_settings
def run(
    task: Annotated[str, typer.Argument(metavar="TASK", help="What to do or answer.")],
    pattern: Annotated[str | None, _option("NAME", _PATTERNS)] = None,
    model: options.ModelOption = None,
    tool: options.ToolOption = None,
    mcp: options.McpOption = None,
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
    follow: Annotated[
        str | None, _option("ID", "Ask a follow-up to this saved run, with its options.")
    ] = None,
    database: options.DatabaseOption = None,
    as_json: options.JsonOption = False,
    *,
    settings: Settings,
) -> None:
    """Run a pattern on a task. The exit status is 0 only if it ends done."""
    from mullover.cli.driver import Driver
    from mullover.cli.record import Recipe, Record, url_variable
    from mullover.cli.saved import open_saved
    from mullover.models.providers import default_spec

    if not task.strip():
        raise ValueError("The task is empty.")
    recipe = Recipe(
        tool=tool or [],
        mcp=mcp,
        judge=judge,
        problem=problem,
        approve=approve or [],
        once=once or [],
        review_plan=review_plan,
        protocol=protocol,
        refine=refine,
    )
    task, values = plain(task), plain(chosen(settings))
    with open_saved(database) as saved:
        driver = Driver(saved, as_json=as_json, by_url=bool(database))
        if follow is None:
            spec = model or default_spec()
            record = Record(
                task=task,
                pattern=pattern or "react",
                model=spec,
                url_variable=url_variable(spec),
                folder=str(Path.cwd()),
                recipe=recipe,
                settings=values,
            )
            raise typer.Exit(driver.start(record))
        with saved.claim(follow) as record:
            if pattern not in (None, record.pattern):
                raise ValueError(f"A follow-up keeps its run's pattern, {record.pattern}.")
            record.enter_folder()
            record.recipe = record.recipe.extended(recipe)
            record.settings |= values
            if model:
                record.model, record.url_variable = model, url_variable(model)
            raise typer.Exit(driver.follow(record, task))


def resume(
    run_id: Annotated[str, typer.Argument(metavar="ID", help="As `mullover runs` lists it.")],
    decision: Annotated[
        Literal["approve", "edit", "reject"] | None,
        typer.Option(help="Answer the requests that the run is paused at. Later ones ask again."),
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
    database: options.DatabaseOption = None,
    as_json: options.JsonOption = False,
) -> None:
    """Go on with a run that was stopped or paused."""
    from mullover.cli.driver import Driver
    from mullover.cli.pauses import from_flags
    from mullover.cli.saved import open_saved

    with open_saved(database) as saved, saved.claim(run_id) as record:
        waiting = [
            r for r in saved.result(run_id).get("__interrupt__", ()) if r["id"] in record.asked
        ]
        answers = from_flags(waiting, decision, request or [], edit, feedback)
        driver = Driver(saved, as_json=as_json, by_url=bool(database))
        raise typer.Exit(driver.resume(record, answers))
