"""Taking a saved run as far as it can go: to its end, or to a pause that nobody answers."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from typing import Any

from langgraph.types import Command

from mullover.cli import interrupts
from mullover.cli.display import Display, show_ending
from mullover.cli.process import exit_on_interrupt, no_child_left, stdout_to_stderr
from mullover.cli.saved import SavedRuns, thread
from mullover.cli.saved_run import SavedRun
from mullover.cli.terminal import say_json, tell
from mullover.evals.waiting import interruptibly
from mullover.models.saved_prompts import keeping
from mullover.runtime.graph.compiled import CompiledPattern
from mullover.state.contract import Usage
from mullover.tools.home import PROMPTS, home
from mullover.tools.pauses import Pause

_STUCK = (
    "The graph stopped without a result: it reached a breakpoint, or it no longer has the nodes "
    "that this run was saved with."
)


class Runner:
    """`start`, `follow` and `resume` return the command's exit status."""

    def __init__(self, saved: SavedRuns, *, as_json: bool, by_url: bool) -> None:
        self._saved, self._as_json, self._by_url = saved, as_json, by_url
        self._output = stdout_to_stderr if as_json else nullcontext

    def start(self, run: SavedRun) -> int:
        with keeping(home() / PROMPTS):
            graph = self._graph(run)  # First, so that a mistyped option saves nothing.
            self._saved.put(run)
            with self._saved.claim(run.id):
                return self._run(run, graph, {})

    def follow(self, run: SavedRun, task: str) -> int:
        if not run.ended and self._has_begun(run):
            raise ValueError(f"Run {run.id} has not ended. {self._hint(run)}")
        with keeping(home() / PROMPTS):
            graph = self._graph(run)
            self._begin_next(run, task, self._saved.result(run.id, graph)["usage"])
            return self._run(run, graph, {})

    def _begin_next(self, run: SavedRun, task: str, last: Usage) -> None:
        run.task, run.status, run.spent = task, "running", run.spent_with(last)
        run.after = self._saved.last_checkpoint(run.id)
        self._saved.put(run)

    def resume(self, run: SavedRun, answers: interrupts.Answers) -> int:
        if run.ended:
            return self._report(run, self._saved.result(run.id))
        run.enter_folder()
        return self._run(run, self._graph(run), answers)

    def _graph(self, run: SavedRun) -> CompiledPattern:
        with self._output():
            return self._saved.attach(run.graph())

    def _run(self, run: SavedRun, graph: CompiledPattern, answers: interrupts.Answers) -> int:
        with self._output(), self._resumable(run, graph):
            tell(f"Run {run.id}: {run.pattern} on {run.model or 'its own model'}")
            result = self._drive(run, graph, answers)
        return self._report(run, result)

    def _drive(
        self, run: SavedRun, graph: CompiledPattern, answers: interrupts.Answers
    ) -> dict[str, Any]:
        result = self._saved.result(run.id, graph)
        display = Display(result["steps"])
        if run.status == "paused" and "__interrupt__" not in result:
            raise ValueError(_STUCK)
        while not run.ended:
            if run.status == "paused" and not answers:
                answers = self._ask(result["__interrupt__"])
                if not answers:
                    break
            result = self._advance(run, graph, answers, display)
            answers = {}
        return result

    def _ask(self, requests: list[Pause]) -> interrupts.Answers:
        return interrupts.ask(requests, interrupts.Person())

    def _advance(
        self, run: SavedRun, graph: CompiledPattern, answers: interrupts.Answers, display: Display
    ) -> dict[str, Any]:
        """Run to the next pause or the end."""
        given: Any = Command(resume=answers) if answers else None
        if self._saved.last_checkpoint(run.id) == run.after:
            given = {"task": run.task}
        if run.status == "paused":
            run.status = "running"
            self._saved.put(run)
        with display.live():
            self._stream(graph, given, run, display)
        result = self._saved.result(run.id, graph)
        run.asked = [request["id"] for request in result.get("__interrupt__", ())]
        run.status = "paused" if run.asked else result["status"]
        self._saved.put(run)
        if run.status == "running":
            raise ValueError(_STUCK)
        return result

    def _stream(self, graph: CompiledPattern, given: Any, run: SavedRun, display: Display) -> None:
        try:
            interruptibly(partial(_stream, graph, given, run, display))
        except KeyboardInterrupt:
            self._saved.freeze()
            raise

    @contextmanager
    def _resumable(self, run: SavedRun, graph: CompiledPattern) -> Iterator[None]:
        with (
            exit_on_interrupt(f"\nStopped. {self._hint(run)}"),
            no_child_left() if run.options.mcp else nullcontext(),
        ):
            try:
                yield
            except Exception as error:
                # A task that was refused at the start would only be refused again.
                if not isinstance(error, ValueError) or self._has_begun(run, graph):
                    error.add_note(self._hint(run))
                raise

    def _has_begun(self, run: SavedRun, graph: CompiledPattern | None = None) -> bool:
        return bool(self._saved.result(run.id, graph)["messages"])

    def _report(self, run: SavedRun, result: dict[str, Any]) -> int:
        if self._as_json:
            say_json(result)
        if run.ended:
            with self._output():
                show_ending(result)
        else:
            own = any(map(interrupts.takes_answer, result["__interrupt__"]))
            flags = "--answer VALUE" if own else "--decision approve|reject"
            if not own and any("why" in request for request in result["__interrupt__"]):
                flags += ", or --decision respond --message RESULT"
            tell(f"Paused. {self._hint(run)} [{flags}]")
        return 0 if run.status == "done" else 1

    def _hint(self, run: SavedRun) -> str:
        database = " --database URL" if self._by_url else ""  # The real one may hold a password.
        return f"To go on: mullover resume {run.id}{database}"


def _stream(graph: CompiledPattern, given: Any, run: SavedRun, display: Display) -> None:
    chunks: Iterator[Any] = graph.stream(
        given,
        thread(run.id),
        context=run.context(),
        stream_mode=["custom", "updates"],
    )
    for mode, chunk in chunks:
        display.take(mode, chunk)
