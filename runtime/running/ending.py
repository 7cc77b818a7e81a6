"""How a run ends: its status, its last message, and its typed output."""

import uuid
from types import EllipsisType
from typing import Any

from langchain_core.messages import AIMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import var_child_runnable_config
from langgraph.graph.message import push_message

from mullover.parsing.errors import FormatError
from mullover.parsing.schemas.typed import Typed
from mullover.parsing.text import as_text
from mullover.runtime.concurrency.modes import setting
from mullover.runtime.context.examples import warn_of_unknown_roles
from mullover.runtime.context.reading import reader
from mullover.runtime.environments.tries import START, Tries
from mullover.runtime.graph import internals
from mullover.runtime.graph.names import unseen_tools, unused_roles
from mullover.runtime.model_calls.asking import ask
from mullover.runtime.model_calls.finish_reasons import with_last_stop
from mullover.runtime.model_calls.model import ModelLike
from mullover.runtime.model_calls.request import Question
from mullover.runtime.nesting.effects import note_if_outdated
from mullover.runtime.running.budget import BudgetExceeded
from mullover.runtime.running.node_run import NodeRun
from mullover.state.contract import Status, Update
from mullover.state.seen_calls import calls_as_seen
from mullover.state.turns import CALLS, NOTED, WRITTEN, correction

OUTPUT_PROMPT = "Give the answer to the task as one JSON object that fits this schema."


class Unfit(FormatError):
    """An answer could not be made to fit `output_type`."""


async def fit(run: NodeRun, answer: str, model: ModelLike = None) -> tuple[str, Any]:
    """The answer as it would be returned, and its output: what a judge must be shown.

    Raises Unfit or BudgetExceeded.
    """
    if not (output_type := wanted_type(run)):
        return answer, None
    try:
        return await _typed(run, output_type, answer, model)
    except BudgetExceeded as spent:
        raise BudgetExceeded(f"{spent} before the answer fitted output_type") from spent
    except FormatError as fault:
        raise Unfit(f"the answer kept failing output_type: {fault}") from fault


def wanted_type(run: NodeRun) -> Typed | None:
    """The run's own `output_type`, else that of the nearest run which may return its answer."""
    for level in run.levels():
        if level.options.output_type or not (level.enclosing and level.enclosing.gives_answer):
            break
    return level.options.output_type


async def finish(
    run: NodeRun,
    status: Status,
    answer: str,
    reason: str = "",
    *,
    streamed: bool | str = False,
    checked: bool = False,
    confidence: float | EllipsisType | None = ...,
    output: Any = None,
    kept: dict[str, Any] | None = None,
    model: ModelLike = None,
) -> Update:
    """The update that ends a run: see `Run.finish`."""
    given = answer
    if failure := run.root.session.states.failure:
        status, reason = "failed", failure
    if confidence is ...:
        confidence = run.state.get("confidence") if answer == run.state.get("answer") else None
    if status == "done" and run.options.output_type and output is None:
        try:
            answer, output = await fit(run, answer, model)
        except (BudgetExceeded, Unfit) as fault:
            status, reason = "exhausted", str(fault)
    elif status != "done" and not failure:
        kept = run.state.get("kept_answer", {}) if kept is None else kept
        await _go_back(run, kept, answer)
        reason = "; ".join(filter(None, [reason, note_if_outdated(run, kept, answer)]))
    run.session.holds.release()
    checked = bool(checked) and status == "done" and answer == given
    if checked and run.enclosing:
        run.enclosing.passed.add(answer)
    if confidence is not None and run.enclosing:
        run.enclosing.voted[answer] = confidence
    if status != "done":
        reason = with_last_stop(reason, [*run.state.get("steps", ()), *run.steps])
    if run.root is run and (unused := unused_roles(run.settings.prompts, run.budget.usage())):
        text = f"`prompts` has text for {', '.join(map(repr, unused))}, but no call had that role."
        run.note("warning", text, roles=unused)
    if unseen := unseen_tools(
        run.options, [*run.session.tools_met, *run.budget.usage()["tool_calls"]]
    ):
        text = f"`once` or `approve` names {unseen}, but the run met no such tool."
        run.note("warning", text, tools=unseen)
    warn_of_unknown_roles(run)
    _for_learning(run, status, answer)
    streamed = not run.reply_altered and streamed
    id_ = streamed if isinstance(streamed, str) else str(uuid.uuid4())
    message = AIMessage(answer, id=run.message_id(id_))
    if run.root is run and answer and (not streamed or run.options.output_type):
        metadata = {**run.config["metadata"], "mullover_answer": True}
        config: RunnableConfig = {**run.config, "metadata": metadata}
        with setting(var_child_runnable_config, config):
            push_message(message, state_key=None)
    upto = (run.superstep.compaction or run.state.get("compaction") or {}).get("upto")
    kept_with = _calls(run) | ({NOTED: upto} if upto else {})
    return {
        "status": status,
        "answer": answer,
        "reason": reason,
        "checked": checked,
        "confidence": confidence,
        "output": output if status == "done" else None,
        # As a dict, which LangGraph does not stream a second time.
        "messages": [
            {"type": "ai", "content": answer, "id": message.id, "response_metadata": kept_with}
        ],
    }


async def _go_back(run: NodeRun, kept: dict[str, Any], answer: str) -> None:
    """Put each environment in the state that `answer` left, which with no answer is the first."""
    tries, label = Tries(run), kept.get("source") if answer else START
    if tries.labels and (not answer or (kept.get("answer") == answer and label in tries.labels)):
        for step in await tries.go_back(str(label), keep=False):
            run.steps.append(step)
            run.stream(step)


def _for_learning(run: NodeRun, status: Status, answer: str) -> None:
    if internals.PRACTICE in run.config["configurable"]:
        known = run.options.toolbox.known(run.session.connections)
        run.for_learning(
            "end",
            status=status,
            task=run.bare_task,
            notes=run.task.removeprefix(run.bare_task),
            roles=sorted(run.options.roles or ()),
            answer=answer,
            is_try=bool(run.enclosing and run.enclosing.gives_answer),
            tools={tool.name: tool.types for tool in known},
        )


def _calls(run: NodeRun) -> dict[str, Any]:
    """What tools said, for a follow-up, unless the pattern has put that in `messages` itself."""
    own = run.state["messages"][run.state["asked_at"] :]
    if run.outer or any(m.type == "tool" and WRITTEN not in m.response_metadata for m in own):
        return {}
    steps, in_messages = (
        [*run.state.get("steps", ()), *run.steps],
        any(m.type == "tool" for m in own),
    )
    calls = calls_as_seen(steps, _read_only(run), own_blocks=not in_messages)
    return {CALLS: calls} if calls else {}


def _read_only(run: NodeRun) -> set[str]:
    """The names that no tool which may write has, in this graph or one within."""
    boxes = [options.toolbox for options in run.options.family if options]
    tools = [reader(), *(tool for box in boxes for tool in box.known(run.session.connections))]
    return {tool.name for tool in tools} - {tool.name for tool in tools if not tool.read_only}


async def _typed(
    run: NodeRun, output_type: Typed, answer: str, model: ModelLike
) -> tuple[str, Any]:
    read = output_type.read_json
    try:
        return answer, read(answer)
    except FormatError as fault:
        rejected = correction(answer, str(fault))
    schema = output_type.object_schema
    question = Question(
        "output",
        lambda: [*run.dialogue("", run.task), AIMessage(answer), rejected[1]],
        OUTPUT_PROMPT,
        [as_text(schema)],
        read,
        model,
        schema,
    )
    output = await ask(run, question)
    # The earlier text is what the validators turned down, so it must not stand as the answer.
    return as_text(output), output
