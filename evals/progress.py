"""How far a comparison has come, on stderr."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn

_LINES = 20  # In a log, where no bar can be redrawn.


@contextmanager
def progress_bar(
    title: str, total: int, reused: int, *, shown: bool
) -> Iterator[Callable[[], None]]:
    """Yields the function to call, from any thread, when a run that was not reused has ended."""
    console = Console(stderr=True, force_jupyter=False, quiet=not shown, highlight=False)
    if reused:
        console.print(f"Reusing {reused} of {total} saved runs.")
    columns = (title, BarColumn(), MofNCompleteColumn(), TimeElapsedColumn())
    with Progress(*columns, console=console, redirect_stdout=False, disable=not shown) as bar:
        row, counter = bar.add_task("", total=total, completed=reused), count(reused + 1)

        def advance() -> None:
            bar.advance(row)
            done = next(counter)
            if not console.is_terminal and done < total and done % max(5, total // _LINES) == 0:
                console.print(f"{title} {done}/{total}")

        yield advance
