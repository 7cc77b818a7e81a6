"""Taking a saved run as far as it can go: to its end, or to a pause that nobody answers."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from typing import Any

from langgraph.types import Command

from mullover.cli import pauses
from mullover.cli.display import Display, show_ending
from mullover.cli.process import exit_on_interrupt, in_thread, no_child_left, stdout_to_stderr
from mullover.cli.record import Record
from mullover.cli.saved import Saved, thread
from mullover.cli.terminal import say_json, tell
from mullover.runtime.pattern import Graph
from mullover.state.settings import Settings


class Driver:
    """`start`, `follow` and `resume` return the command's exit status."""

    def __init__(self, saved: Saved, *, as_json: bool, by_url: bool) -> None:
        self._saved, self._as_json, self._by_url = saved, as_json, by_url
        self._output = stdout_to_stderr if as_json else nullcontext

    def start(self, record: Record) -> int:
        graph = self._graph(record)  # First, so that a mistyped option saves nothing.
        self._saved.put(record)
        with self._saved.claim(record.id):
            return self._drive(record, graph, {})

    def follow(self, record: Record, task: str) -> int:
        if not record.ended and self._has_begun(record):
            raise ValueError(f"Run {record.id} has not ended. {self._hint(record)}")
        graph = self._graph(record)
        record.task, record.status = task, "running"
        record.after = self._saved.last_checkpoint(record.id)
        self._saved.put(record)
        return self._drive(record, graph, {})

    def resume(self, record: Record, answers: pauses.Answers) -> int:
        if record.ended:
            return self._report(record, self._saved.result(record.id))
        record.enter_folder()
        return self._drive(record, self._graph(record), answers)

    def _graph(self, record: Record) -> Graph:
        with self._output():
            return record.graph(checkpointer=self._saved.checkpointer, store=self._saved.store)

    def _drive(self, record: Record, graph: Graph, answers: pauses.Answers) -> int:
        with self._output(), self._resumable(record):
            tell(f"Run {record.id}: {record.pattern} on {record.model}")
            result = self._saved.result(record.id)
            display = Display(result["steps"])
            while not record.ended:
                if record.status == "paused" and not answers:
                    answers = pauses.ask(result["__interrupt__"])
                    if not answers:
                        break
                result = self._advance(record, graph, answers, display)
                answers = {}
        return self._report(record, result)

    def _advance(
        self, record: Record, graph: Graph, answers: pauses.Answers, display: Display
    ) -> dict[str, Any]:
        """Run to the next pause or the end."""
        given: Any = Command(resume=answers) if answers else None
        if self._saved.last_checkpoint(record.id) == record.after:
            given = {"task": record.task}
        if record.status == "paused":
            record.status = "running"
            self._saved.put(record)
        with display.live():
            try:
                in_thread(partial(_stream, graph, given, record, display))
            except KeyboardInterrupt:
                self._saved.freeze()
                raise
        result = self._saved.result(record.id)
        record.asked = [request["id"] for request in result.get("__interrupt__", ())]
        record.status = "paused" if record.asked else result["status"]
        self._saved.put(record)
        return result

    @contextmanager
    def _resumable(self, record: Record) -> Iterator[None]:
        with (
            exit_on_interrupt(f"\nStopped. {self._hint(record)}"),
            no_child_left() if record.recipe.mcp else nullcontext(),
        ):
            try:
                yield
            except Exception as error:
                # A task that was refused at the start would only be refused again.
                if not isinstance(error, ValueError) or self._has_begun(record):
                    error.add_note(self._hint(record))
                raise

    def _has_begun(self, record: Record) -> bool:
        return bool(self._saved.result(record.id)["messages"])

    def _report(self, record: Record, result: dict[str, Any]) -> int:
        if self._as_json:
            say_json(result)
        if record.ended:
            with self._output():
                show_ending(result)
        else:
            tell(f"Paused. {self._hint(record)} [--decision approve|reject]")
        return 0 if record.status == "done" else 1

    def _hint(self, record: Record) -> str:
        database = " --database URL" if self._by_url else ""  # The real one may hold a password.
        return f"To go on: mullover resume {record.id}{database}"


def _stream(graph: Graph, given: Any, record: Record, display: Display) -> None:
    chunks: Iterator[Any] = graph.stream(
        given,
        thread(record.id),
        context=Settings(**record.settings),
        stream_mode=["custom", "updates"],
    )
    for mode, chunk in chunks:
        if mode == "custom":
            display.show(chunk)
        elif finished := chunk.get("executor"):
            display.catch_up(finished.get("steps", ()))
