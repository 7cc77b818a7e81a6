"""`mullover chat`."""

import inspect
from typing import Annotated, Any

import typer

from mullover.cli import options
from mullover.cli.run import run

_THREAD = "Take up this conversation or saved run, or start one under this name."


def _chat(
    *,
    thread: Annotated[
        str | None, typer.Option("--thread", "--follow", metavar="ID", help=_THREAD)
    ] = None,
    **given: Any,
) -> None:
    """Talk to a pattern, from a terminal or, with a message a line, from a pipe."""
    from mullover.cli.chat_commands import converse

    raise typer.Exit(converse(thread, given))


_of_run = inspect.signature(inspect.unwrap(run)).parameters.values()
vars(_chat)["__signature__"] = inspect.Signature(
    [
        *(p for p in _of_run if p.name not in ("task", "stdin", "follow")),
        inspect.signature(_chat).parameters["thread"],
    ]
)
chat = options.with_settings(_chat)
chat.__name__ = "chat"
