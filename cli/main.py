"""The `mullover` command.

A command imports LangGraph inside its body, so that `--help` answers at once. It reports an
expected failure by raising ValueError, ModelError, OSError or, for a missing extra, ImportError,
and may `add_note` what to do next.
"""

import io
import os
import sys
from typing import Any

import typer
from typer.core import TyperGroup

from mullover.cli import chat, compare, learn, lists, run, serve, show
from mullover.cli.environment import load_env
from mullover.cli.process import INTERRUPTED
from mullover.cli.terminal import one_line, tell


class _Commands(TyperGroup):
    def invoke(self, ctx: Any) -> Any:
        try:
            load_env()
            return super().invoke(ctx)
        except (typer.Exit, BrokenPipeError):
            raise  # Typer ends quietly on both.
        except Exception as error:
            from mullover.models.errors import ModelError

            if not isinstance(error, ValueError | ModelError | OSError | ImportError):
                raise
            tell(one_line(" ".join(["Error:", str(error), *getattr(error, "__notes__", ())])))
            raise typer.Exit(1) from error


app = typer.Typer(
    cls=_Commands,
    help="Run a reasoning pattern on a task, and watch it think.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
for command in (
    run.run,
    run.resume,
    chat.chat,
    serve.serve,
    show.show,
    compare.compare,
    learn.learn,
    lists.runs,
    lists.lessons,
    lists.tools,
):
    app.command()(command)


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="mullover")
    except SystemExit as end:
        if end.code == INTERRUPTED:  # A normal exit would wait for threads that may hang.
            sys.stdout.flush()
            os._exit(INTERRUPTED)
        raise
