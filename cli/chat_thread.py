"""A conversation: one saved thread, with its tools held open from message to message."""

import asyncio
import json
import sys
from contextlib import ExitStack, aclosing, suppress
from typing import Any

from mullover.cli import interrupts
from mullover.cli.chat_storage import for_async
from mullover.cli.display import Display, show_ending
from mullover.cli.process import stdout_to_stderr
from mullover.cli.runner import Runner
from mullover.cli.saved import SavedRuns, thread
from mullover.cli.saved_run import GraphOptions, SavedRun
from mullover.cli.terminal import say, tell
from mullover.evals.combinations import builder_of
from mullover.evals.specs import read_spec
from mullover.graphs.builders import Builder
from mullover.runtime.graph.compiled import CompiledPattern
from mullover.state.contract import no_usage
from mullover.tools.mcp_tools import McpTools
from mullover.tools.pauses import Pause


class Conversation(Runner):
    """`stack` closes what it opens. Nothing is saved before the first message."""

    def __init__(
        self,
        saved: SavedRuns,
        run: SavedRun,
        person: interrupts.Person,
        stack: ExitStack,
        *,
        is_saved: bool,
        as_json: bool,
    ) -> None:
        super().__init__(saved, as_json=as_json, by_url=False)
        self._plain = as_json or not (sys.stdin.isatty() and sys.stdout.isatty())
        if self._plain:
            self._output = stdout_to_stderr
        self._person, self._stack, self._options = person, stack, run.options
        self._loop = stack.enter_context(asyncio.Runner())  # Models' clients are tied to one.
        with self._output():
            self._loaded = run.options.keywords()
        self.next = run  # As the next message will run, after any switch of pattern.
        self._next_graph = self._graph(run)
        self._last = (run, self._next_graph) if is_saved else None

    @property
    def has_begun(self) -> bool:
        return self._last is not None

    def _graph(self, run: SavedRun) -> CompiledPattern:
        with self._output():
            graph = for_async(self._saved.attach(run.graph(self._loaded)))
            for options in filter(None, graph.builder.options.family):
                for source in options.toolbox.sources:
                    if isinstance(source, McpTools) and source.held is None:
                        self._stack.enter_context(source)
        return graph

    def switch(self, spec: str, model: str | None, settings: dict[str, Any]) -> None:
        """`model` and `settings` are the command's, which the last spec may have overridden."""
        run, last = self.next.model_copy(deep=True), read_spec(self.next.pattern).values
        run.settings = {k: v for k, v in run.settings.items() if k not in last} | settings
        if "model" in last:
            run.model = run.url_variable = None
        run.pattern, run.options = spec, self._options
        run.take_spec(model)
        if (builder := builder_of(read_spec(spec))).built_in:
            run.options = _taken(self._options, builder)
        self.next, self._next_graph = run, self._graph(run)
        if run.options != self._options:
            tell(f"{spec} runs without the options that it does not take, such as tools.")

    def result(self, *, as_json: bool = True) -> dict[str, Any]:
        if not self._last:
            raise ValueError("There has been no message yet.")
        return self._saved.result(self.next.id, self._last[1], as_json=as_json)

    def spent(self) -> dict[str, Any]:
        if not self._last:
            return self.next.spent_with(no_usage())
        return self._last[0].spent_with(self.result()["usage"])

    def send(self, message: str) -> bool:
        """Whether the turn ends `done`."""
        run, usage = self.next, no_usage()
        if self._last:
            run.spent, usage = self._last[0].spent, self.result()["usage"]
        self._begin_next(run, message, usage)
        if not self._last:
            self._stack.enter_context(self._saved.claim(run.id))
        self._last = run, self._next_graph
        return self.go_on()

    def go_on(self) -> bool:
        if not self._last or self._last[0].ended:
            raise ValueError("No turn is stopped or paused.")
        run, graph = self._last
        with self._output():
            result = self._drive(run, graph, {})
            if not run.ended:
                tell("Not answered. /resume asks again, and a new message withdraws the request.")
            elif run.status != "done":
                show_ending(result)
        if self._as_json:
            print(json.dumps(result), flush=True)
        elif run.status == "done":
            say(result["answer"] if self._plain else f"\n{result['answer']}\n")
        return run.status == "done"

    def _ask(self, requests: list[Pause]) -> interrupts.Answers:
        return interrupts.ask(requests, self._person)

    def _stream(self, graph: CompiledPattern, given: Any, run: SavedRun, display: Display) -> None:
        async def stream() -> None:
            modes = ["custom", "updates", *([] if self._plain else ["messages"])]
            chunks: Any = graph.astream(
                given, thread(run.id), context=run.context(), stream_mode=modes
            )
            async with aclosing(chunks):
                async for mode, chunk in chunks:
                    display.take(mode, chunk)

        self._loop.run(stream())  # Ctrl-C cancels it, and is raised once it has unwound.


def _taken(options: GraphOptions, builder: Builder) -> GraphOptions:
    taken = {}
    for name, value in options.model_dump(exclude_defaults=True).items():
        with suppress(ValueError):
            GraphOptions.model_construct(**{name: value}).check(builder)
            taken[name] = value
    return GraphOptions(**taken)
