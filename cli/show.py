"""`mullover show`."""

from pathlib import Path
from typing import Annotated

import typer

from mullover.cli.options import DatabaseOption
from mullover.cli.terminal import say


def show(
    run_id: Annotated[str, typer.Argument(metavar="ID", help="`mullover runs` lists them.")],
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="The file. Default: mullover-ID.html.")
    ] = None,
    launch: Annotated[bool, typer.Option("--open", help="Open it in the browser.")] = False,
    database: DatabaseOption = None,
) -> None:
    """Write a saved run as one HTML page, and print the file's path."""
    from mullover.cli.saved import open_saved
    from mullover.views.view import view

    with open_saved(database) as saved:
        result = saved.result(run_id, as_json=False)
    file = view(result).save(output or f"mullover-{run_id}.html").resolve()
    say(str(file))
    if launch:
        typer.launch(file.as_uri())
