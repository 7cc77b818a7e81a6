"""ReAct's nodes: reason, act, observe."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, ToolMessage
from langgraph.errors import GraphInterrupt
from langgraph.types import Overwrite

from mullover.nodes.react.blocks import turn_with
from mullover.nodes.react.protocols import CALL_OR_ANSWER, Protocol, choose
from mullover.nodes.react.transcript import question, transcript
from mullover.parsing.calls.markup import calls_in_markup
from mullover.parsing.calls.moves import CheckedCall, Move
from mullover.parsing.errors import FormatError
from mullover.parsing.labels import find_labels
from mullover.parsing.text import clip, digest, plain
from mullover.runtime.run import (
    BudgetExceeded,
    Outcome,
    Reply,
    Run,
    ToolCall,
    Tools,
    ToolsRefused,
)
from mullover.state import loops
from mullover.state.attachments import with_text
from mullover.state.contract import Update
from mullover.state.examples import Example
from mullover.state.message_index import answered_call_ids
from mullover.state.react import Pending, Progress, ReActState
from mullover.state.turns import CORRECTIONS, REMINDER, correction

REPEATED = (
    "\n\nWarning: you have already made this same call and got this same result. Do not repeat "
    "it: do something different, or give your answer."
)
LAST_WORD = (
    "You cannot use tools any more. Give your best final answer from what you have so far, and "
    "say what is still unknown."
)
FEW_TURNS = "\n\nNote: few turns are left ({left}). Do only what is essential, and then answer."
LEFT_OUT = "Left out of the reply, since it follows a call that had no result yet: {text}"
_STRIKES, _FEW_TURNS = 3, 2


async def begin(state: ReActState, run: Run) -> Update:
    progress = Progress(turns=0, strikes=0, mistakes=[], loop="")
    return {"progress": progress, "pending": None, "seen": Overwrite([])}


def after_reason(state: ReActState) -> str:
    return "act" if state["pending"] else "reason"


@dataclass(frozen=True)
class ReAct:
    protocol: str
    examples: Sequence[Example]
    thoughts: bool

    async def reason(self, state: ReActState, run: Run) -> Update:
        progress = state["progress"]
        if why := _why_stop(progress, run):
            return await run.finish(await self._last_word(run), status="exhausted", reason=why)
        protocol, reply = await self._ask(state, run)
        progress = progress | {"turns": progress["turns"] + 1}
        asked = any(fault == CALL_OR_ANSWER for _, fault in progress["mistakes"])
        try:  # A small model repeats its reply whatever it meant.
            move = protocol.read(reply, asked and not protocol.profile.guarded)
        except FormatError as fault:
            text, data = ("", {"stopped": reply.cut}) if reply.blocked else (reply.text, {})
            why = f"The reply could not be used: {fault}"
            run.note("correction", why, reply=clip(text, 2000), **data)
            progress["strikes"] += 1
            progress["mistakes"] = [*progress["mistakes"], [clip(text, 4000), str(fault)]]
            return {"progress": progress}
        for thought in filter(None, (reply.reasoning, move.thought) if self.thoughts else ()):
            run.note("thought", thought)
        if move.answer is not None:
            as_streamed = protocol.native and move.answer == reply.message.text.strip()
            streamed = as_streamed and run.history.message_id("message", reply.message.id)
            ending = await run.finish(move.answer, streamed=streamed)
            ending["messages"][0]["response_metadata"] |= _corrections(state)
            return ending
        if move.left_out:
            run.note("warning", LEFT_OUT.format(text=clip(move.left_out, 2000)))
        usable = any(not call["fault"] for call in move.calls)
        progress |= {"strikes": 0 if usable else progress["strikes"] + 1, "mistakes": []}
        pending = _pending(state, run, reply, move)
        for call in pending["calls"]:
            if not call["fault"]:
                run.tools.announce(_tool_call(protocol.tools, call))
        return {"progress": progress, "pending": pending}

    async def act(self, state: ReActState, run: Run) -> Update:
        pending, tools = state["pending"], await run.tools.load(reader=True)
        assert pending is not None
        calls, ended = {call["id"]: call for call in pending["calls"]}, dict[str, Any]()
        # A tool that reads the state finds its own call last, as under LangGraph's ToolNode.
        asked = [{"name": c["name"], "args": c["args"], "id": c["id"]} for c in pending["calls"]]
        messages = [
            *state["messages"],
            AIMessage("", id=pending["message"]["id"], tool_calls=asked),
        ]

        async def perform(call: CheckedCall) -> Any:
            if call["fault"]:
                text = f"Error: the call was not run, because {call['fault']}."
                return Outcome(status="error", value=text, args=call["args"])
            outcome = await run.tools.call(_tool_call(tools, call), messages)
            if tools[call["name"]].return_direct and outcome["status"] == "ok":
                return {**outcome, "answer": run.results.whole(run.shown(outcome["value"]))}
            return outcome

        usable = (call for call in calls.values() if not call["fault"])
        alone = {call["id"] for call in usable if run.tools.runs_alone(tools[call["name"]])}
        try:
            await run.schedule(
                deque(calls), lambda id_: partial(perform, calls[id_]), ended.__setitem__, alone
            )
        except GraphInterrupt:  # For the paused result; `observe` adds them for good.
            for id_ in filter(ended.__contains__, calls):
                _report(run, calls[id_], ended[id_], stream=False)
            raise
        return {"pending": pending | {"outcomes": [ended[id_] for id_ in calls]}}

    async def observe(self, state: ReActState, run: Run) -> Update:
        pending, progress = state["pending"], state["progress"]
        assert pending is not None
        calls, results = [], []
        seen: dict[str, int] = {}  # Equal calls of one reply count once.
        for call, outcome in zip(pending["calls"], pending["outcomes"], strict=True):
            name, text, status = call["name"], run.shown(outcome["value"]), outcome["status"]
            asked = digest(name, outcome["args"])
            if (mark := asked + digest(text)) not in seen:
                seen[mark] = loops.repeats([*state["seen"], *seen], asked, mark)
            if (repeats := seen[mark]) >= 2:
                progress = progress | {"loop": name}
            _report(run, call, outcome)
            calls.append({"name": name, "args": outcome["args"], "id": call["id"]})
            results.append(
                ToolMessage(
                    "\n\n".join(filter(None, [text or "(no output)", outcome.get("note")]))
                    + (REPEATED if repeats else ""),
                    tool_call_id=call["id"],
                    name=name,
                    artifact={"images": outcome["images"]} if "images" in outcome else None,
                    status="success" if status == "ok" else "error",
                    id=run.history.message_id(call["id"]),
                )
            )
        left = min(run.settings.max_steps - progress["turns"], run.budget.calls_left() - 1)
        if 0 < left <= _FEW_TURNS:
            results[-1].response_metadata[REMINDER] = FEW_TURNS.format(left=int(left))
        messages = [turn_with(pending["message"], calls), *results]
        update = {"messages": messages, "seen": list(seen), "pending": None, "progress": progress}
        if answers := [each["answer"] for each in pending["outcomes"] if each.get("answer")]:
            return update | await run.finish("\n\n".join(answers), messages=messages)
        return update

    async def _protocol(self, run: Run, name: str) -> Protocol:
        run.budget.check()
        traits = await run.model.traits()
        return choose(name, await run.tools.load(reader=True), self.thoughts, traits)

    async def _ask(self, state: ReActState, run: Run) -> tuple[Protocol, Reply]:
        protocol, progress = await self._protocol(run, self.protocol), state["progress"]
        stuck = _stuck_on(state) if protocol.constrained else set()
        mistakes = progress["mistakes"]

        def schema(tools: Tools) -> dict[str, Any] | None:
            if mistakes and not mistakes[-1][0]:  # DeepSeek's JSON mode can come back empty.
                return None
            return protocol.schema({name: tools[name] for name in tools if name not in stuck})

        corrections = [m for reply, fault in mistakes for m in correction(reply, fault)]
        asked = question(
            protocol,
            self.examples,
            lambda: [*transcript(run, protocol), *corrections],
            native=protocol.native,
            schema=schema,
            stop=protocol.stop,
            streams=protocol.native,
        )
        try:
            reply = await run.model.send(asked)
        except ToolsRefused:
            if self.protocol != "auto":
                raise
            return await self._ask(state, run)
        protocol.tools = await run.tools.load(reader=True)  # A compaction may have added one.
        return protocol, reply

    async def _last_word(self, run: Run) -> str:
        """The best answer so far, from one call without tools if the budget has one left."""
        try:
            protocol = await self._protocol(run, self.protocol)
            if protocol.native:  # Some providers reject earlier calls in a request with no tools.
                protocol = await self._protocol(run, "text")

            def render() -> list[BaseMessage]:
                *earlier, last = transcript(run, protocol)
                return [*earlier, with_text(last, f"{last.text}\n\n{LAST_WORD}")]

            reply = await run.model.send(question(protocol, (), render, schema=protocol.schema({})))
        except BudgetExceeded:
            return ""
        try:
            return protocol.read(reply).answer or ""
        except FormatError:
            prose = not (reply.cut or find_labels(reply.text) or reply.text.startswith(("{", "<")))
            return reply.text if prose and not calls_in_markup(reply.text) else ""


def _tool_call(tools: Tools, call: CheckedCall) -> ToolCall:
    return ToolCall(tools[call["name"]], call["args"], call["id"], work=call["id"])


def _report(run: Run, call: CheckedCall, outcome: Outcome, stream: bool = True) -> None:
    name, id_ = call["name"], call["id"]
    if call["fault"]:
        text = run.shown(outcome["value"])
        run.note("correction", text, stream, tool=name, id=id_, status="error")
    else:
        run.tools.report(name, outcome, stream, id=id_)


def _corrections(state: ReActState) -> dict[str, Any]:
    """For the metadata of a usable reply: the corrections before it stay in later prompts."""
    mistakes = state["progress"]["mistakes"]
    pairs = [[str(message.text) for message in correction(*mistake)] for mistake in mistakes]
    return {CORRECTIONS: pairs} if pairs else {}


def _stuck_on(state: ReActState) -> set[str | None]:
    """The tool whose call was just repeated. A small model goes on unless it is kept from it."""
    last = state["messages"][-1]
    return {last.name} if last.text.endswith(REPEATED) else set()


def _why_stop(progress: Progress, run: Run) -> str:
    if progress["loop"]:
        return f"a loop: the same call of {progress['loop']} gave the same result three times"
    if progress["strikes"] >= _STRIKES:
        last = "".join(f"; the last: {clip(fault, 400)}" for _, fault in progress["mistakes"][-1:])
        return f"a loop: {_STRIKES} replies in a row were unreadable or invalid{last}"
    if progress["turns"] >= run.settings.max_steps:
        return f"max_steps ({run.settings.max_steps}) was reached"
    if progress["turns"] and run.budget.calls_left() <= 1:
        return str(run.budget.out_of_calls())
    return ""


def _pending(state: ReActState, run: Run, reply: Reply, move: Move) -> Pending:
    """The turn as history will hold it, with an id for each call that no other call has."""
    taken = answered_call_ids(state["messages"])
    for index, call in enumerate(move.calls):
        if not call["id"] or call["id"] in taken:
            call["id"] = run.tools.call_id(str(index))
        taken.add(call["id"])
    original = reply.message
    # Blocks and extra fields may be reasoning that the provider wants back unchanged.
    keeps_blocks = reply.calls and isinstance(original.content, list)
    extras = {k: v for k, v in original.additional_kwargs.items() if v and k != "tool_calls"}
    message: dict[str, Any] = {
        "content": original.content if keeps_blocks else move.thought,
        "additional_kwargs": plain(extras),
        "id": run.history.message_id("message", reply.message.id),
    }
    if keeps_blocks:  # It says which format the blocks are in.
        message["response_metadata"] = plain(original.response_metadata)
    if corrections := _corrections(state):
        message["response_metadata"] = message.get("response_metadata", {}) | corrections
    return Pending(message=message, calls=move.calls, outcomes=[])
