"""ReAct's nodes: reason, act, observe."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, ToolMessage
from langgraph.errors import GraphInterrupt
from langgraph.types import Overwrite

from mullover.nodes.react import loops
from mullover.nodes.react.blocks import turn_with
from mullover.nodes.react.guard import hold_doubtful
from mullover.nodes.react.protocols import Protocol, choose
from mullover.nodes.react.transcript import transcript
from mullover.parsing.calls.markup import find_markup
from mullover.parsing.calls.moves import CheckedCall, Move
from mullover.parsing.errors import FormatError
from mullover.parsing.labels import find_labels
from mullover.parsing.text import as_text, clip, digest, plain
from mullover.runtime.concurrency.scheduler import gather
from mullover.runtime.context.reading import with_reader
from mullover.runtime.model_calls.asking import correction
from mullover.runtime.model_calls.calling import call_model, loaded
from mullover.runtime.model_calls.exchange import ToolsRefused
from mullover.runtime.model_calls.reply import Reply
from mullover.runtime.model_calls.request import Request
from mullover.runtime.run import Run
from mullover.runtime.running.budget import BudgetExceeded
from mullover.runtime.running.ending import finish
from mullover.runtime.tool_calls.calling import note_action, outcome_data, stored_outcome
from mullover.runtime.tool_calls.tool import Outcome
from mullover.runtime.tool_calls.toolbox import Tools
from mullover.state.attachments import with_text
from mullover.state.contract import Step, Update
from mullover.state.examples import Example
from mullover.state.react import Pending, Progress, ReActState
from mullover.state.turns import CORRECTIONS, REMINDER

REPEATED = (
    "\n\nWarning: you have already made this same call and got this same result. Do not repeat "
    "it: do something different, or give your answer."
)
LAST_WORD = (
    "You cannot use tools any more. Give your best final answer from what you have so far, and "
    "say what is still unknown."
)
FEW_TURNS = "\n\nNote: few turns are left ({left}). Do only what is essential, and then answer."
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
            return await finish(run, "exhausted", await self._last_word(state, run), why)
        protocol, reply = await self._ask(state, run)
        progress = progress | {"turns": progress["turns"] + 1}
        try:
            move = protocol.read(reply)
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
            ending = await finish(
                run, "done", move.answer, streamed=as_streamed and _message_id(state, run, reply)
            )
            ending["messages"][0]["response_metadata"] |= _corrections(state)
            return ending
        if protocol.profile.guarded:
            hold_doubtful(run, move.calls, protocol.tools, progress)
        usable = any(not call["fault"] for call in move.calls)
        progress |= {"strikes": 0 if usable else progress["strikes"] + 1, "mistakes": []}
        pending = _pending(state, run, reply, move)
        for call in pending["calls"]:
            if not call["fault"]:
                note_action(
                    run, call["id"], protocol.tools[call["name"]], call["args"], id=call["id"]
                )
        return {"progress": progress, "pending": pending}

    async def act(self, state: ReActState, run: Run) -> Update:
        pending, tools = state["pending"], with_reader(run, await run.tools())
        assert pending is not None
        # A tool that reads the state finds its own call last, as under LangGraph's ToolNode.
        asked = [{"name": c["name"], "args": c["args"], "id": c["id"]} for c in pending["calls"]]
        run.state = {**state, "messages": [*state["messages"], AIMessage("", tool_calls=asked)]}

        async def perform(call: CheckedCall) -> Any:
            if call["fault"]:
                text = f"Error: the call was not run, because {call['fault']}."
                return Outcome(status="error", value=text, args=call["args"])
            outcome = await stored_outcome(run, tools[call["name"]], call["args"], call["id"])
            direct = tools[call["name"]].return_direct and outcome["status"] == "ok"
            answer = {"answer": as_text(run.results.value(outcome["value"]))} if direct else {}
            return {**outcome, "value": run.shown(outcome["value"]), **answer}

        ended: dict[str, Outcome] = {}

        async def job(call: CheckedCall) -> Outcome:
            ended[call["id"]] = await run.journal.durable(call["id"], partial(perform, call))
            return ended[call["id"]]

        jobs = [partial(job, call) for call in pending["calls"]]
        alone = [not c["fault"] and run.runs_alone(tools[c["name"]]) for c in pending["calls"]]
        try:
            outcomes = await gather(jobs, run.settings.max_concurrency, alone)
        except GraphInterrupt:  # For the paused result; `observe` adds them for good.
            for call in pending["calls"]:
                if call["id"] in ended:
                    _add_observation(run, call, ended[call["id"]])
            raise
        return {"pending": pending | {"outcomes": outcomes}}

    async def observe(self, state: ReActState, run: Run) -> Update:
        pending, progress = state["pending"], state["progress"]
        assert pending is not None
        calls, results = [], []
        seen: dict[str, int] = {}  # Equal calls of one reply count once.
        for call, outcome in zip(pending["calls"], pending["outcomes"], strict=True):
            name, text, status = call["name"], outcome["value"], outcome["status"]
            asked = digest(name, outcome["args"])
            if (mark := asked + digest(text)) not in seen:
                seen[mark] = loops.repeats([*state["seen"], *seen], asked, mark)
            if (repeats := seen[mark]) >= 2:
                progress = progress | {"loop": name}
            run.stream(_add_observation(run, call, outcome))
            calls.append({"name": name, "args": outcome["args"], "id": call["id"]})
            results.append(
                ToolMessage(
                    (text or "(no output)") + (REPEATED if repeats else ""),
                    tool_call_id=call["id"],
                    name=name,
                    artifact={"images": outcome["images"]} if "images" in outcome else None,
                    status="success" if status == "ok" else "error",
                    id=run.message_id(str(run.journal.id_for(call["id"]))),
                )
            )
        left = min(run.settings.max_steps - progress["turns"], run.budget.calls_left() - 1)
        if 0 < left <= _FEW_TURNS:
            results[-1].response_metadata[REMINDER] = FEW_TURNS.format(left=int(left))
        messages = [turn_with(pending["message"], calls), *results]
        update = {"messages": messages, "seen": list(seen), "pending": None, "progress": progress}
        if answers := [each["answer"] for each in pending["outcomes"] if each.get("answer")]:
            run.state = {**state, "messages": [*state["messages"], *messages]}
            ending = await finish(run, "done", "\n\n".join(answers))
            return update | ending | {"messages": [*messages, *ending["messages"]]}
        return update

    async def _protocol(self, run: Run, name: str) -> Protocol:
        run.budget.check()
        _, traits = await loaded(run, run.options.model)
        return choose(name, with_reader(run, await run.tools()), self.thoughts, traits)

    async def _ask(self, state: ReActState, run: Run) -> tuple[Protocol, Reply]:
        protocol, progress = await self._protocol(run, self.protocol), state["progress"]
        stuck = _stuck_on(state) if protocol.constrained else set()
        mistakes = progress["mistakes"]

        def schema(tools: Tools) -> dict[str, Any] | None:
            if mistakes and not mistakes[-1][0]:  # DeepSeek's JSON mode can come back empty.
                return None
            return protocol.schema(tools.keys() - stuck)

        corrections = [m for reply, fault in mistakes for m in correction(reply, fault)]
        request = Request(
            run.options.model,
            "reason",
            lambda: [*transcript(run, protocol, self.examples), *corrections],
            tools=protocol.tools,
            native=protocol.native,
            schema=schema,
            stop=protocol.stop,
            has_turns=True,
            takes_examples=protocol.constrained,
            is_answer=protocol.native,
        )
        try:
            return protocol, await call_model(run, request)
        except ToolsRefused:
            if self.protocol != "auto":
                raise
            return await self._ask(state, run)

    async def _last_word(self, state: ReActState, run: Run) -> str:
        """The best answer so far, from one call without tools if the budget has one left."""
        try:
            protocol = await self._protocol(run, self.protocol)
            if protocol.native:  # Some providers reject earlier calls in a request with no tools.
                protocol = await self._protocol(run, "text")

            def render() -> list[BaseMessage]:
                *earlier, last = transcript(run, protocol, ())
                return [*earlier, with_text(last, f"{last.text}\n\n{LAST_WORD}")]

            schema = protocol.schema(())
            request = Request(
                run.options.model,
                "reason",
                render,
                protocol.tools,
                schema=schema,
                has_turns=True,
                takes_examples=protocol.constrained,
            )
            reply = await call_model(run, request)
        except BudgetExceeded:
            return ""
        try:
            return protocol.read(reply).answer or ""
        except FormatError:
            prose = not (reply.cut or find_labels(reply.text) or reply.text.startswith(("{", "<")))
            return reply.text if prose and not find_markup(reply.text) else ""


def _add_observation(run: Run, call: CheckedCall, outcome: Outcome) -> Step:
    run.steps += outcome.get("steps", ())
    data = {"tool": call["name"], "id": call["id"], **outcome_data(outcome)}
    return run.add_step("correction" if call["fault"] else "observation", outcome["value"], data)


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


def _message_id(state: ReActState, run: Run, reply: Reply) -> str:
    """The reply's own, under which it was streamed, unless it would replace an earlier message."""
    id_ = reply.message.id and run.message_id(reply.message.id)
    usable = id_ and all(message.id != id_ for message in state["messages"])
    return id_ if id_ and usable else run.message_id(str(run.journal.id_for("message")))


def _pending(state: ReActState, run: Run, reply: Reply, move: Move) -> Pending:
    """The turn as history will hold it, with an id for each call that no other call has."""
    taken = {m.tool_call_id for m in state["messages"] if isinstance(m, ToolMessage)}
    for index, call in enumerate(move.calls):
        if not call["id"] or call["id"] in taken:
            call["id"] = run.journal.call_id(str(index))
        taken.add(call["id"])
    original = reply.message
    # Blocks and extra fields may be reasoning that the provider wants back unchanged.
    keeps_blocks = reply.calls and isinstance(original.content, list)
    extras = {k: v for k, v in original.additional_kwargs.items() if v and k != "tool_calls"}
    message: dict[str, Any] = {
        "content": original.content if keeps_blocks else move.thought,
        "additional_kwargs": plain(extras),
        "id": _message_id(state, run, reply),
    }
    if keeps_blocks:  # It says which format the blocks are in.
        message["response_metadata"] = plain(original.response_metadata)
    if corrections := _corrections(state):
        message["response_metadata"] = message.get("response_metadata", {}) | corrections
    return Pending(message=message, calls=move.calls, outcomes=[])
