"""Auto's own node: choose the rung at which its cascade starts."""

import re
from dataclasses import dataclass

from mullover.parsing.errors import FormatError
from mullover.parsing.lenient_json import find_object
from mullover.parsing.schemas.arguments import types_of
from mullover.parsing.text import as_text
from mullover.runtime.pattern import Subgraph
from mullover.runtime.run import Question, Run
from mullover.state import schemas
from mullover.state.cascade import CascadeState
from mullover.state.contract import Update

ROUTER_PROMPT = "Pick the cheapest way of working that can do the task. The first is the cheapest."
FORM = 'Reply in JSON: {"pattern": "its name", "why": "a few words"}'
AGREEMENT = "agreement"  # Programs, until enough of them agree. Only a small model is given it.
# What each pattern suits, and the fewest model calls with which it is worth starting.
_PATTERNS = {
    "cot": ("one line of reasoning is enough", 1),
    "react": ("a few tool calls, each chosen after the last", 1),
    "plan": ("many tool calls that can be planned ahead, or run in parallel", 4),
    "program": ("filtering, joining or arithmetic over many or large tool results, in code", 4),
    AGREEMENT: ("", 2),
    "tree": ("a puzzle where several ways must be tried", 12),
    "reflexion": ("an answer that should be checked and revised", 4),
    "deliberate": ("a hard task where the choice of approach matters most", 10),
}
_WORTH_ASKING = 8  # With fewer calls than this, none goes to choosing.


@dataclass(frozen=True)
class Auto:
    ladder: dict[str, Subgraph]  # From cheap to strong.
    judged: bool
    missing: frozenset[str]  # Never chosen.

    async def choose(self, state: CascadeState, run: Run) -> Update:
        pattern, why = next(iter(self.ladder)), "it is the cheapest that suits the tools"
        if self.judged:
            why = "there is a judge, so a cheap attempt can be checked and tried again"
        elif await _guarded(run):
            pattern, why = await self._for_small_model(run)
        elif run.budget.calls_left() < _WORTH_ASKING:
            why = "the budget allows only a few model calls"
        else:
            try:
                pattern, why = await self._ask(run)
            except FormatError as fault:
                why += f", and the model's choice was unreadable: {fault}"
        run.note("choice", f"Using {pattern}: {why}", pattern=pattern)
        return {"pattern": pattern}

    async def worth_moving_to(self, run: Run) -> list[str]:
        """After a failure, a small model's next answer is mostly wrong. Only a judge would tell."""
        return [] if not self.judged and await _guarded(run) else self._affordable(run)

    async def _for_small_model(self, run: Run) -> tuple[str, str]:
        tools = (await run.tools.load()).values()
        gives_data = any(tool.returns and types_of(tool.returns) != {"string"} for tool in tools)
        if gives_data and "program" not in self.missing:
            if run.budget.calls_left() > 1 and not any(tool.may_write for tool in tools):
                return AGREEMENT, "a small model works with data best in code, if samples agree"
            return "program", "a small model works with data best in code"
        return next(iter(self.ladder)), "a small model does best with the simplest pattern"

    def _affordable(self, run: Run) -> list[str]:
        usable = (name for name in self.ladder if name not in (*self.missing, AGREEMENT))
        return [name for name in usable if _PATTERNS[name][1] <= run.budget.calls_left()]

    async def _ask(self, run: Run) -> tuple[str, str]:
        names, tools = self._affordable(run), await run.tools.load()
        listed = "\n".join(f"- {name}: {_PATTERNS[name][0]}" for name in names)
        form = listed, f"Tools:\n{tools.listing}", FORM
        schema = schemas.closed(pattern={"enum": names}, why=schemas.text(120))

        def read(text: str) -> tuple[str, str]:
            reply = find_object(text, "pattern") if "{" in text else {"pattern": text}
            name = re.sub(r"\W", "", as_text(reply["pattern"]).lower())
            if name not in names:
                raise FormatError(f"it names none of {', '.join(names)}")
            return name, as_text(reply.get("why") or _PATTERNS[name][0])

        question = Question(
            "router", run.history.stated_task, ROUTER_PROMPT, form, read, schema=schema, tools=tools
        )
        return await run.model.ask(question, tries=1)


async def _guarded(run: Run) -> bool:
    """With no budget left, the model is not loaded: the first rung ends the run without it."""
    return not run.budget.why_spent() and (await run.profile()).guarded
