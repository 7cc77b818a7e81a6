"""A run's steps as they come: lines, and in a terminal also live trees."""

import re
import sys
import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from rich.console import Console, Group
from rich.live import Live
from rich.spinner import Spinner
from rich.syntax import Syntax
from rich.text import Text

from mullover.cli.process import relayed
from mullover.cli.terminal import one_line, safe
from mullover.cli.trees import LiveTree, PlanTree, SearchTree
from mullover.evals.advice import dollars
from mullover.parsing.text import clip
from mullover.state.contract import Step
from mullover.views.calls import call_id, event
from mullover.views.labels import confidence
from mullover.views.steps import drawn_as, notes
from mullover.views.votes import rungs, tally

StepPath = tuple[str, ...]

_LONGEST = 1200  # Characters of one step. The saved run has them all.
_LONGEST_CODE = 20_000  # Whoever approves a call should see the code that makes it.
_COLOURS = re.compile(r"\x1b\[[\d;]*m")
_TREES: dict[str, type[LiveTree]] = {"plan": PlanTree, "search": SearchTree}
_STYLES = {"thought": "cyan", "action": "yellow", "observation": "green", "correction": "red"}


class Display:
    def __init__(self, earlier: Iterable[Step] = ()) -> None:
        """`earlier` are the steps from before a resume, which the trees grow on from."""
        # Under --json, descriptor 1 leads to stderr too, and unlike 2 it is not relayed.
        self._console = Console(file=sys.__stdout__ if sys.stdout is sys.__stderr__ else sys.stdout)
        self._trees: dict[StepPath, LiveTree] = {}
        self._growing: dict[StepPath, LiveTree] = {}
        self._calls: dict[tuple[StepPath, str | None], Step] = {}  # Those without a result yet.
        self._last: Step | None = None
        self._draft: tuple[str | None, list[str]] = None, []  # A message's id, and its tokens.
        self._lock = threading.Lock()  # Rich redraws from a thread of its own.
        self._spinner = Spinner("dots", Text("working", "dim"))
        for step in earlier:
            self._grow(step)
        self._growing.clear()

    @contextmanager
    def live(self) -> Iterator[None]:
        if not self._console.is_interactive:
            yield
            return
        live = Live(
            console=self._console,
            get_renderable=self._frame,
            transient=True,
            redirect_stdout=False,  # Rich's own relay would obey escapes and markup.
            redirect_stderr=False,
        )
        try:
            with live, relayed(self._log):
                yield
        finally:
            self._settle(())

    def take(self, mode: str, chunk: Any) -> None:
        """A chunk of the stream mode `custom`, `updates` or `messages`."""
        if mode == "custom":
            self.show(chunk)
        elif mode == "messages":
            message, about = chunk
            if about.get("mullover_answer"):
                if message.id != self._draft[0]:
                    self._draft = message.id, []
                self._draft[1].append(message.text)
        elif isinstance(finished := chunk.get("executor"), dict):
            self._catch_up(finished.get("steps", ()))

    def show(self, step: Any) -> None:
        if not (isinstance(step, dict) and step.keys() >= Step.__required_keys__):
            step = Step(kind="progress", text=str(step), path=[], data={})  # A tool's own stream.
        if step["kind"] == "action":  # So the text before it was no answer.
            self._draft = None, []
        if self._console.is_interactive:
            if self._grow(step):
                return
            if "id" not in step["data"]:  # With an id, it is about one node of a growing tree.
                self._settle(tuple(step["path"]))
        line = _line(step, self._call_of(step), numbered=self._console.is_interactive)
        self._console.print(line, soft_wrap=True)

    def _call_of(self, step: Step) -> str:
        """The call that a result answers, unless that is the one call on the line above."""
        key, above, self._last = (tuple(step["path"]), call_id(step)), self._last, step
        if key[1] and step["kind"] == "action":
            self._calls[key] = step
        elif step["kind"] == "observation" and (call := self._calls.pop(key, None)):
            is_clear = call is above and not self._calls
            return "" if is_clear else one_line(str(call["text"]), 100)
        return ""

    def _catch_up(self, steps: Iterable[Step]) -> None:
        """Take in how a plan's steps ended: those from before a resume are not streamed again."""
        for step in steps:
            if step["kind"] == "observation" and not step["path"]:
                self._grow(step)

    def _log(self, line: str) -> None:
        self._console.print(Text(safe(_COLOURS.sub("", line)), "dim"), soft_wrap=True)

    def _grow(self, step: Step) -> bool:
        path = tuple(step["path"])
        with self._lock:
            if path not in self._trees and (kind := _TREES.get(drawn_as(step))):
                self._trees[path] = kind(_where(step))
            if not (path in self._trees and self._trees[path].take(step)):
                return False
            self._growing[path] = self._trees[path]
            return True

    def _settle(self, path: StepPath) -> None:
        """Move the trees at or below `path` from the live region into the scrollback."""
        with self._lock:
            ended = [key for key in self._growing if key[: len(path)] == path]
            lines = [line for key in ended for line in self._growing.pop(key).lines()]
        if lines:
            self._console.print(_unwrapped(lines))

    def _frame(self) -> Group:
        with self._lock:
            height = (self._console.height - 2) // max(len(self._growing), 1)
            lines = [line for tree in self._growing.values() for line in tree.lines(height)]
        # An answer may yet be taken back, so it grows here and not in the scrollback.
        if room := max(self._console.height - 2 - len(lines), 0) if self._draft[1] else 0:
            text = safe("".join(self._draft[1])[-room * self._console.width :])
            lines += list(Text(text).wrap(self._console, self._console.width))[-room:]
        return Group(_unwrapped(lines), self._spinner)


def show_ending(result: dict[str, Any]) -> None:
    usage, status, console = result["usage"], result["status"], Console(soft_wrap=True)
    if result["answer"]:
        label = "Answer" if status == "done" else "Best so far"
        console.print(Text.assemble((f"\n{label}: ", "bold"), safe(result["answer"])))
    reason = f" ({one_line(result['reason'])})" if result["reason"] else ""
    style = "green" if status == "done" else "red"
    console.print(Text.assemble(("Status: ", "bold"), (status, style), reason))
    if status == "done":
        console.print(Text.assemble(("Checked: ", "bold"), "yes" if result["checked"] else "no"))
    if isinstance(sure := result.get("confidence"), float):
        console.print(Text.assemble(("Confidence: ", "bold"), confidence(sure)))
    if ladder := rungs(result):
        ran = (f"{r.name} ({'answered' if r.status == 'done' else r.status})" for r in ladder)
        console.print(Text.assemble(("Cascade: ", "bold"), one_line(", then ".join(ran))))
    console.print(Text.assemble(("Usage: ", "bold"), (usage_line(usage), "dim")))


def usage_line(usage: Mapping[str, Any]) -> str:
    calls, cost = usage["model_calls"], usage.get("cost")
    cached = f" ({usage['cached_tokens']:,} cached)" if usage.get("cached_tokens") else ""
    parts = [
        f"{calls} model call{'' if calls == 1 else 's'}",
        f"{usage['input_tokens']:,} tokens in{cached}, {usage['output_tokens']:,} out",
        *(f"{one_line(name)} x{count}" for name, count in usage["tool_calls"].items()),
        f"{usage['seconds']:.1f} s",
        "cost unknown" if cost is None else dollars(cost),
    ]
    return "; ".join(parts)


def _unwrapped(lines: list[Text]) -> Group:
    return Group(*(Text.assemble(line, no_wrap=True, overflow="ellipsis") for line in lines))


def _where(step: Step) -> str:
    path = step["path"]
    return f"{'  ' * len(path)}[{one_line(' > '.join(path))}] " if path else ""


def _line(step: Step, call: str, *, numbered: bool) -> Text:
    data, shown = step["data"], notes(step)
    if step["kind"] == "thought" and drawn_as(step):
        shown.insert(0, f"#{data['id']} from #{data['parent']}")
        shown += [] if data["fate"] == "new" else [data["fate"]]
    elif step["kind"] == "observation" and data.keys() >= {"id", "status", "started"}:
        state = "held" if data.get("held") else data["status"]
        shown = [f"{data['id']} {state}", *(["reused"] if data.get("reused") else [])]
    elif call:
        shown.insert(0, f"of {call}")
    kind = (event(step) if step["kind"] == "warning" else "") or step["kind"]
    label = kind.capitalize() + (f" ({', '.join(shown)})" if shown else "")
    label = one_line(label, _LONGEST)
    # Later lines are indented, so that none can pass for a step or for the answer.
    indent = "\n    " + "  " * len(step["path"])
    style = f"bold {_STYLES.get(step['kind'], 'magenta')}"
    if drawn_as(step) == "code":
        code = safe(clip(str(step["text"]), _LONGEST_CODE))
        lines = Syntax(code, "python", theme="ansi_dark").highlight(code).split()
        margin = f"{{:>{len(str(len(lines)))}}}  " if numbered else ""  # A pipe gets bare code.
        body = (Text.assemble((margin.format(n), "dim"), x) for n, x in enumerate(lines, 1))
        head = Text.assemble((_where(step), "dim"), (f"{label}:", style))
        return Text(indent).join([head, *body])
    text = safe(clip(str(step["text"]), _LONGEST)).replace("\n", indent)
    if len(counts := tally(step)) > 1:
        text += "".join(f"{indent}{n} vote{'s' * (n > 1)}: {one_line(a, 100)}" for a, n in counts)
    return Text.assemble((_where(step), "dim"), (f"{label}: ", style), text)
