"""`mullover runs`, `mullover lessons` and `mullover tools`."""

from datetime import datetime
from typing import Annotated

import typer

from mullover.cli.options import DatabaseOption, JsonOption
from mullover.cli.terminal import one_line, say, say_json, tell
from mullover.state.settings import SHARED


def runs(
    delete: Annotated[
        list[str] | None, typer.Option(metavar="ID", help="Delete this run. Repeatable.")
    ] = None,
    database: DatabaseOption = None,
    as_json: JsonOption = False,
) -> None:
    """List the saved runs, newest first, or delete some."""
    from mullover.cli.saved import open_saved
    from mullover.tools.home import PROMPTS, home

    with open_saved(database) as saved:
        if delete:
            for run_id in delete:
                saved.delete(run_id)
                tell(f"Deleted run {run_id}.")
            for file in (home() / PROMPTS).glob("*"):  # It may be that run's.
                file.unlink()
            return
        rows = []
        for run in saved.all():
            stopped = run.status == "running" and not saved.is_claimed(run.id)
            row = {"id": run.id, "started": _date(run.started)}
            row["status"] = "stopped" if stopped else run.status
            rows.append(row | run.model_dump(include={"pattern", "model", "task"}))
    if as_json:
        say_json(rows)
    elif rows:
        keys = ["id", "started", "status", "pattern", "model", "task"]
        cells = [[one_line(row[key] or "-", 60) for key in keys] for row in rows]
        _table([[key.upper() for key in keys], *cells])
    else:
        tell("No runs are saved.")


def lessons(
    namespace: Annotated[str, typer.Option(help="Whose lessons.")] = SHARED,
    forget: Annotated[
        list[str] | None, typer.Option(metavar="ID", help="Forget this lesson. Repeatable.")
    ] = None,
    forget_all: Annotated[
        bool, typer.Option("--forget-all", help="Forget the namespace's lessons and examples.")
    ] = False,
    database: DatabaseOption = None,
    as_json: JsonOption = False,
) -> None:
    """List, export (--json) or forget what Reflexion has learned."""
    from mullover.cli.saved import open_saved
    from mullover.runtime.context.memory import Memory

    if not namespace:
        raise ValueError("The namespace is empty.")
    with open_saved(database) as saved:
        memory = Memory(saved.store, namespace)
        for lesson_id in forget or ():
            if not memory.forget(lesson_id):
                raise ValueError(f"There is no lesson {lesson_id!r} in {namespace!r}.")
            tell(f"Forgot lesson {lesson_id}.")
        if forget_all:
            tell(f"Forgot {memory.forget()} of {namespace!r}'s lessons and examples: none is left.")
        if forget or forget_all:
            return
        found = memory.lessons()
    if as_json:
        say_json(found)
    elif found:
        for lesson in found:
            say(f"{lesson['id']}  {_date(lesson['learned'])}  {one_line(lesson['tasks'][0], 60)}")
            say(f"    {one_line(lesson['lesson'])}")
    else:
        tell(f"There are no lessons in {namespace!r}.")


def tools() -> None:
    """List the ready tools."""
    from mullover.tools.catalog import READY

    _table([*map(list, READY.items()), ["MODULE:NAME", "Your own function, tool or list of them."]])


def _date(timestamp: float) -> str:
    return datetime.fromtimestamp(timestamp).strftime("%Y-%m-%d %H:%M")


def _table(rows: list[list[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        say("  ".join(map(str.ljust, row, widths)).rstrip())
