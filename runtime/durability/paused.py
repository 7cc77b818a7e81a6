"""What a paused run has done so far. LangGraph keeps nothing of a node until the node ends."""

from collections.abc import Mapping
from typing import Any

from langchain_core.messages import AIMessage
from langchain_core.runnables import RunnableConfig
from langgraph.errors import GraphInterrupt
from langgraph.pregel import Pregel
from langgraph.types import StateSnapshot

from mullover.parsing.text import clip
from mullover.runtime.concurrency.modes import either
from mullover.runtime.durability.journal import entries_of
from mullover.runtime.durability.progress import Pauses
from mullover.runtime.graph import internals
from mullover.runtime.running.node_run import NodeRun
from mullover.state.costs import with_costs
from mullover.tools.pauses import together

WAITING = "I am waiting for your response."


async def save_progress(run: NodeRun, pause: GraphInterrupt) -> None:
    """Hand a pausing node's steps to the run around it; the outermost saves them."""
    steps = [*run.steps, *(step for inner in run.paused_within for step in inner["steps"])]
    at = {namespace: id_ for inner in run.paused_within for namespace, id_ in inner["at"].items()}
    if run.enclosing and (task := run.runtime.execution_info):
        at[internals.graph_namespace(task.checkpoint_ns)] = task.checkpoint_id
        earlier = [] if run.session.paused else run.state.get("steps", [])
        progress = {"steps": [*earlier, *steps] if run.enclosing.shows_steps else [], "at": at}
        run.enclosing.run.paused_within.append(progress)
    else:
        # Another's graph around ours would refuse one list for several interrupts.
        if (task := run.runtime.execution_info) and not internals.graph_namespace(
            task.checkpoint_ns
        ):
            pause.args = (together(pause.args[0]),)
        ids = [request.id for request in pause.args[0]]
        progress = {"ids": ids, "steps": steps, "at": at, "usage": run.budget.usage()}
        pauses = Pauses(run.journal.entries.values())
        base = next((each for each in reversed(pauses.entries) if each.name in run.journal), None)
        await run.journal.append("paused", progress | pauses.stored(steps, base))
    run.session.paused.append(progress)


def note_restart(run: NodeRun) -> None:
    """A node that starts again has lost its steps, but their calls have taken effect."""
    restarted, run.superstep.restarted = run.superstep.restarted, []
    seen = [step for node in restarted for step in node["steps"] if step["kind"] == "observation"]
    made = [step for step in seen if step["data"].get("tool") and not step["data"].get("reused")]
    if calls := dict.fromkeys(
        f"\n{step['data']['tool']}: {clip(step['text'], 200)}" for step in made
    ):
        run.note(
            "warning",
            "update_state made this node start again, after these calls:" + "".join(calls),
        )


async def state_with_progress(
    graph: Pregel[Any, Any, Any, Any], config: RunnableConfig, state: StateSnapshot
) -> StateSnapshot:
    saver = internals.checkpointer(config.get("configurable", {}), graph.checkpointer)
    if not (state.interrupts and saver):
        return state
    pauses = Pauses(entries_of(await either(saver, "get_tuple", state.config)))
    latest = max((entry.epoch for entry in pauses.entries), default=0)
    paused = [e.value | {"steps": pauses.steps(e)} for e in pauses.entries if e.epoch == latest]
    return state._replace(values=with_progress(state.values, paused)) if paused else state


def with_progress(values: Mapping[str, Any], paused: list[dict[str, Any]]) -> dict[str, Any]:
    steps = [*values.get("steps", ()), *(step for node in paused for step in node["steps"])]
    usages = [node["usage"] for node in paused] + [values["usage"]] * ("usage" in values)
    latest = max(usages, key=lambda usage: usage["seconds"])
    return {**_with_waiting(values), "steps": steps, "usage": with_costs(latest)}


def in_history(state: StateSnapshot) -> StateSnapshot:
    """Agent Chat UI reads a thread from its history."""
    waits = any(task.interrupts and task.result is None for task in state.tasks)
    return state._replace(values=_with_waiting(state.values)) if waits else state


def _with_waiting(values: Mapping[str, Any]) -> Mapping[str, Any]:
    """Once a thread has a reply, Agent Chat UI draws a pause only under a last message that is
    the AI's or a tool's. This one is never saved, so no model reads it."""
    messages = values.get("messages") or []
    replies = [getattr(message, "type", None) in ("ai", "tool") for message in messages]
    if not any(replies) or replies[-1]:
        return values
    return {**values, "messages": [*messages, AIMessage(WAITING, id=f"waiting-{messages[-1].id}")]}
