"""The nodes of `program`: write a block, and run it."""

import secrets
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import takewhile
from typing import Any

from langgraph.types import Overwrite

from mullover.nodes.program import guard, prompts
from mullover.nodes.program.build import check_installed
from mullover.nodes.program.code_blocks import find_block
from mullover.nodes.program.execution import Execution, execute
from mullover.nodes.program.functions import Functions
from mullover.parsing.errors import FormatError
from mullover.parsing.text import clip, digest
from mullover.runtime.run import Run
from mullover.state import loops
from mullover.state.contract import Update
from mullover.state.program import Pending, ProgramState
from mullover.state.short_program import NO_ANSWER, SHORT, SHORT_FORM, times_doubted

ROLE = "programmer"
_STRIKES = 3
_WORKED = "ok "  # Begins the mark of a block that did not fail.
_DOUBTED = "doubted "  # And that of an answer that is accepted only if it comes again.


def after_write(state: ProgramState) -> str:
    return "run" if state.get("pending") else "write"


@dataclass(frozen=True)
class Program:
    judge: Callable[[str, str], Any] | None

    async def write(self, state: ProgramState, run: Run) -> Update:
        check_installed()  # Before a model call is paid for.
        if why := _why_stop(state, run):
            answer = state["answer"] or await _last_word(state, run)
            return await run.finish(answer, status="exhausted", reason=why)
        reply = await _ask(state, run, notes=await _notes(state, run))
        update = {"turns": state.get("turns", 0) + 1}
        try:
            block = find_block(reply)
        except FormatError as fault:
            run.note("correction", text := f"The reply could not be used: {fault}.")
            return update | _failed(state, run, reply, text, digest(text))
        if not block:
            return update | await self._answer(state, run, reply, reply)
        if thought := block.before.strip():
            run.note("thought", thought)
        run.note("code", block.code, block=(number := state.get("written", 0) + 1))
        if after := block.after.strip():
            text = f"The {len(after)} characters after the block were left out: it had not yet run."
            run.note("warning", text, block=number)
        kept = reply.removesuffix(block.after)
        pending = Pending(reply=kept, code=block.code, more="```py" in after.lower())
        seed = state.get("seed") or secrets.token_hex(16)
        return {**update, "written": number, "pending": pending, "seed": seed}

    async def run(self, state: ProgramState, run: Run) -> Update:
        pending = state["pending"]
        assert pending is not None
        execution = await execute(state, run, pending["code"])
        outcome, blocks = execution.outcome, [execution.block] if execution.block else []
        update: Update = {"pending": None, "unconfirmed": execution.unconfirmed}
        update["blocks"] = Overwrite(blocks) if execution.forgot else blocks
        if execution.forgot:
            update["inherited"] = 0
            run.note("warning", prompts.FORGOT)
        text = prompts.observation(execution)
        status = "error" if outcome.error else "ok"
        run.note("observation", run.shown(text), block=state["written"], status=status)
        text += f"\n{prompts.MORE}" if pending["more"] else ""
        if outcome.ending == "answer":
            return update | await self._answer(
                state, run, pending["reply"], outcome.answer, text, execution
            )
        if outcome.error:
            mark = digest(pending["code"], outcome.error.rstrip().rpartition("\n")[2])
            return update | _failed(state, run, pending["reply"], text, mark, execution)
        if not outcome.printed and (await run.profile()).guarded:
            mark = digest(pending["code"])
            return update | _failed(state, run, pending["reply"], NO_ANSWER, mark, execution)
        mark = _WORKED + digest(pending["code"], text)
        text += f"\n\n{prompts.SAME_OUTPUT}" if mark in state.get("seen", ()) else ""
        return update | {"messages": _turn(run, pending["reply"], text), "seen": [mark]}

    async def _answer(
        self,
        state: ProgramState,
        run: Run,
        reply: str,
        answer: str,
        output: str = "",
        execution: Execution | None = None,
    ) -> Update:
        """End the run, unless the answer is turned down. `output` is that of the `execution`."""
        mark = _DOUBTED + digest(answer)
        doubt = "" if self.judge else guard.doubt(state, execution)
        doubt = doubt if state.get("seen", []).count(mark) < times_doubted(doubt) else ""
        if doubt and await run.list_tools() and (await run.profile()).guarded:
            run.note("correction", doubt, answer=answer)
            return _failed(state, run, reply, doubt, mark, execution)
        if self.judge:
            answer, verdict = await run.judge(self.judge, answer)
            passed = verdict.score >= run.settings.pass_score
            said = verdict.feedback or ("Passed." if passed else "Failed.")
            run.note("review", said, score=verdict.score, answer=answer)
            if not passed:
                text = f"{output}\n{prompts.REJECTED.format(feedback=verdict.feedback)}".strip()
                update = _failed(state, run, reply, text, digest(reply, answer), execution)
                is_best = verdict.score >= state.get("best_score", 0)
                return update | ({"answer": answer, "best_score": verdict.score} if is_best else {})
        ending = await run.finish(answer, checked=bool(self.judge))
        turn = _turn(run, reply, output) if output else []
        return ending | {"messages": [*turn, *ending["messages"]]}


async def _ask(state: ProgramState, run: Run, prompt: str = "", notes: str = "") -> str:
    functions = Functions(await run.list_tools())
    ask = partial(run.ask_next, notes or prompt, role=ROLE, restart=bool(notes))
    earlier = prompts.KEPT if state.get("inherited") else prompts.GONE
    earlier = f" {earlier}" if run.history.earlier_turns() else ""
    if (await run.profile()).constrained:
        preface = prompts.PREFACE.format(functions=functions.listing or "(none)")
        return await ask(system=SHORT, form=SHORT_FORM + earlier, preface=preface)
    return await ask(system=prompts.PROGRAMMER, form=prompts.form(functions.signatures, earlier))


async def _notes(state: ProgramState, run: Run) -> str:
    """For a fresh start. Once a block has worked, the model needs its turns."""
    if not (setback := state.get("setback")) or any(
        mark.startswith(_WORKED) for mark in state["seen"]
    ):
        return ""
    return guard.notes(setback) if (await run.profile()).guarded else ""


async def _last_word(state: ProgramState, run: Run) -> str:
    """The best answer so far, in words."""
    try:
        reply = await _ask(state, run, prompts.LAST_WORD)
        return "" if find_block(reply) else reply
    except FormatError:
        return ""


def _turn(run: Run, reply: str, observation: str, dead_end: bool = False) -> list[dict[str, Any]]:
    return run.turn(reply, observation, name="python", dead_end=dead_end)


def _failed(
    state: ProgramState,
    run: Run,
    reply: str,
    observation: str,
    mark: str,
    execution: Execution | None = None,
) -> Update:
    setback = guard.setback(state, execution, clip(observation, 2000))
    if _strikes([*state.get("seen", ()), mark]) > 1:
        observation += f"\n\n{prompts.REPEATED}"
    turn = _turn(run, reply, observation, dead_end=True)
    return {"messages": turn, "seen": [mark], "setback": setback}


def _strikes(seen: list[str]) -> int:
    """How often the latest failure has come since a new block worked, which may have fixed it."""
    worked, strikes = set[str](), 0
    for mark in seen:
        if not mark.startswith(_WORKED):
            strikes += mark == seen[-1]
        elif mark not in worked:
            worked.add(mark)
            strikes = 0
    return strikes


def _goes_round(seen: list[str]) -> bool:
    if not seen or not seen[-1].startswith(_WORKED):
        return False
    worked = list(takewhile(lambda mark: mark.startswith(_WORKED), reversed(seen)))[::-1]
    return loops.repeats(seen[:-1], seen[-1], seen[-1]) > 1 or loops.ends_twice(worked)


def _why_stop(state: ProgramState, run: Run) -> str:
    if _strikes(state.get("seen", [])) >= _STRIKES:
        return "a loop: the same code or answer failed in the same way three times"
    if _goes_round(state.get("seen", [])):
        return "a loop: the same code kept giving the same output"
    if state.get("turns", 0) >= run.settings.max_steps:
        return f"max_steps ({run.settings.max_steps}) was reached"
    return ""
