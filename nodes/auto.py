"""Auto's nodes: choose a pattern, run it, and move up to a stronger one if it fails."""

import re
from dataclasses import dataclass
from functools import partial

from mullover.parsing.lenient_json import FormatError, find_object
from mullover.parsing.text import as_text
from mullover.runtime.asking import ask
from mullover.runtime.effects import earlier_calls, keep
from mullover.runtime.ending import finish, finish_as, output_hint
from mullover.runtime.nesting import run_graph
from mullover.runtime.options import Subgraph
from mullover.runtime.request import Request
from mullover.runtime.run import Run
from mullover.state import schemas
from mullover.state.auto import AutoState
from mullover.state.combined import passed_on
from mullover.state.contract import Update

ROUTER_PROMPT = "Pick the cheapest way of working that can do the task. The first is the cheapest."
FORM = 'Reply in JSON: {"pattern": "its name", "why": "a few words"}'
# What each pattern suits, and the fewest model calls with which it is worth starting.
_PATTERNS = {
    "cot": ("one line of reasoning is enough", 1),
    "react": ("a few tool calls, each chosen after the last", 1),
    "plan": ("many tool calls that can be planned ahead, or run in parallel", 4),
    "program": ("filtering, joining or arithmetic over many or large tool results, in code", 4),
    "tree": ("a puzzle where several ways must be tried", 12),
    "reflexion": ("an answer that should be checked and revised", 4),
    "deliberate": ("a hard task where the choice of approach matters most", 10),
}
_WORTH_ASKING = 8  # With fewer calls than this, none goes to choosing.


async def begin(state: AutoState, run: Run) -> Update:
    return {"pattern": "", "plan": None, "tree": None}


@dataclass(frozen=True)
class Auto:
    ladder: dict[str, Subgraph]  # From cheap to strong.
    judged: bool
    missing: frozenset[str]  # Never chosen.

    async def choose(self, state: AutoState, run: Run) -> Update:
        pattern, why = next(iter(self.ladder)), "it is the cheapest that suits the tools"
        if self.judged:
            why = "there is a judge, so a cheap attempt can be checked and tried again"
        elif run.budget.calls_left() < _WORTH_ASKING:
            why = "the budget allows only a few model calls"
        else:
            try:
                pattern, why = await self._ask(run)
            except FormatError as fault:
                why += f", and the model's choice was unreadable: {fault}"
        run.note("choice", f"Using {pattern}: {why}", pattern=pattern)
        return {"pattern": pattern}

    async def follow(self, state: AutoState, run: Run) -> Update:
        pattern = state["pattern"]
        notes = "\n\n".join(filter(None, [earlier_calls(run, state["steps"]), output_hint(run)]))
        graph = self.ladder[pattern]
        result = await run_graph(run, graph, pattern, run.task, notes, gives_answer=True)
        run.steps += result["steps"]
        update: Update = {}
        if result["answer"] or result["status"] == "done" or not state["answer"]:
            kept = keep(run, result["answer"], pattern, result["steps"])
            update = passed_on(result) | {"kept_answer": kept}
        names = list(self.ladder)
        stronger = [
            name for name in self._affordable(run) if names.index(name) > names.index(pattern)
        ]
        if result["status"] == "done" or not stronger or run.budget.why_spent():
            if update:
                return update | await finish_as(run, result)
            return await finish(run, result["status"], state["answer"], result["reason"])
        why = f"{pattern} ended {result['status']} ({result['reason']}), and budget is left"
        if used := run.budget.usage()["tool_calls"]:
            why += f". The calls of {', '.join(used)} are not undone; {stronger[0]} is told of them"
        run.note("choice", f"Moving up to {stronger[0]}: {why}", pattern=stronger[0])
        return update | {"pattern": stronger[0]}

    def _affordable(self, run: Run) -> list[str]:
        usable = (name for name in self.ladder if name not in self.missing)
        return [name for name in usable if _PATTERNS[name][1] <= run.budget.calls_left()]

    async def _ask(self, run: Run) -> tuple[str, str]:
        names, tools = self._affordable(run), await run.tools()
        listed = "\n".join(f"- {name}: {_PATTERNS[name][0]}" for name in names)
        system = run.prompt("router", ROUTER_PROMPT, listed, f"Tools:\n{tools.listing}", FORM)
        schema = schemas.closed(pattern={"enum": names}, why=schemas.text(120))

        def read(text: str) -> tuple[str, str]:
            reply = find_object(text, "pattern") if "{" in text else {"pattern": text}
            name = re.sub(r"\W", "", as_text(reply["pattern"]).lower())
            if name not in names:
                raise FormatError(f"it names none of {', '.join(names)}")
            return name, as_text(reply.get("why") or _PATTERNS[name][0])

        render = partial(run.dialogue, system, f"Task: {run.task}")
        return await ask(
            run, Request(run.options.model, "router", render, tools, schema=schema), read, 1
        )
