"""Running another graph inside a run: one of ours, one with our contract, or an agent."""

from collections.abc import Sequence
from functools import partial
from typing import Any, cast

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, convert_to_messages
from langchain_core.runnables import RunnableWithFallbacks
from langgraph.prebuilt import ToolNode
from langgraph.pregel import Pregel

from mullover.parsing.text import as_text, plain
from mullover.runtime.concurrency.modes import either
from mullover.runtime.context.excerpts import Entry, Quotation
from mullover.runtime.graph import internals
from mullover.runtime.graph.options import Subgraph, options_of, tools_in, unbound
from mullover.runtime.middleware.hooks import rewritten
from mullover.runtime.middleware.outside_calls import OutsideCalls
from mullover.runtime.middleware.redaction import Redaction
from mullover.runtime.model_calls.caching import marked
from mullover.runtime.model_calls.calling import make_fit
from mullover.runtime.model_calls.hidden import hiding
from mullover.runtime.model_calls.reply import Reply
from mullover.runtime.model_calls.request import Question, Request
from mullover.runtime.running.ending import wanted_type
from mullover.runtime.running.node_run import Enclosing, NodeRun
from mullover.tools.pauses import PauseError

# Our own graphs stop at max_seconds by themselves, and hand back what they have.
_GRACE = 0.4
_NO_ATTACHMENTS = "The task's attachments did not reach {label}, whose graph takes no `messages`."
_NO_MIDDLEWARE = "Middleware did not run around the calls of {label}, which is no mullover graph."


def input_for(run: NodeRun, task: str, *, copy_history: bool = True) -> dict[str, Any]:
    """A nested graph's input: `task`, with the run's earlier turns and its attachments."""
    messages = [*run.system_messages, *run.earlier_turns()] if copy_history else []
    messages += [run.question(task)] if run.attachments else []
    return {"task": task} | ({"messages": messages} if messages else {})


async def run_graph(
    run: NodeRun,
    graph: Subgraph,
    label: str,
    task: str,
    notes: str = "",
    *,
    history: bool = True,
    gives_answer: bool = False,
    is_sample: bool = False,
    is_retry: bool = False,
    quoted: Sequence[Entry] = (),
) -> dict[str, Any]:
    """The result of `graph` on `task` followed by `notes`, and by `quoted`, which is compacted
    if room is short. The caller keeps its steps."""
    text = f"{task}\n\n{notes}" if notes else task
    direct = options_of(graph) is not None
    quotation = Quotation(quoted) if quoted else None
    if quotation:
        if not direct:
            await _fit_ahead(run, text, quotation)
        text += f"\n{quotation.given}"
    request = input_for(run, text, copy_history=not direct) if history else {"task": text}
    enclosing = Enclosing(
        run,
        label,
        run.bare_task if task == run.task else task,
        quotation=quotation,
        gives_answer=gives_answer,
        is_sample=is_sample,
        is_retry=is_retry,
        direct=direct,
        shares_history=direct and history,
    )
    with enclosing():
        if direct:
            result = await run.budget.in_time(partial(either, graph, "invoke", request), _GRACE)
        else:
            with hiding():
                result = await _run_foreign(enclosing, graph, request)
    kept = {key: result.get(key) for key in ("status", "output", "plan", "tree", "usage")}
    texts = {key: plain(str(result.get(key) or "")) for key in ("answer", "reason")}
    # Another's graph may have changed the answer, or mean something else by the key.
    ours = direct and result.get("checked")
    kept["checked"] = kept["status"] == "done" and bool(ours or texts["answer"] in enclosing.passed)
    voted = enclosing.voted.get(texts["answer"])
    kept["confidence"] = result.get("confidence") if direct else voted
    own = options_of(graph) if gives_answer else None
    untyped = bool(own and all(each and not each.output_type for each in own.family))
    if gives_answer:  # Its output may be of another type than the one that `run` wants.
        kept["fitted"] = untyped and kept["output"] is not None
        kept["output"] = kept["output"] if untyped or not wanted_type(run) else None
    return kept | texts | {"steps": result.get("steps", [])}


async def _fit_ahead(run: NodeRun, text: str, quotation: Quotation) -> None:
    """Another's graph compacts nothing, so its task is fitted to the window of the run's model."""

    def shown() -> str:
        return f"{text}\n{quotation.text()}"

    if len(quotation.given) > run.settings.max_observation:
        request = Request.of(run, Question("", shown, excerpts=quotation.excerpts))
        await make_fit(run, request)
        quotation.given = quotation.text()


async def _run_foreign(
    enclosing: Enclosing, graph: Subgraph, request: dict[str, Any]
) -> dict[str, Any]:
    run, label, inner = enclosing.run, enclosing.label, unbound(graph)
    while isinstance(inner, RunnableWithFallbacks):
        inner = unbound(inner.runnable)
    _check_guards(run, inner, label)
    attached = "messages" in request and bool(run.attachments)
    if attached and isinstance(inner, Pregel) and "messages" not in inner.channels:
        run.note("warning", _NO_ATTACHMENTS.format(label=label))
    run.budget.check()
    async with OutsideCalls(run, label, own=tools_in(graph)) as seen:
        if isinstance(inner, Pregel) and inner.channels.keys() & {"task", "messages"} == {
            "messages"
        }:
            asked = list(request.get("messages", ()))
            asked += [] if attached else [HumanMessage(request["task"])]
            if enclosing.is_sample or run.in_vote:
                asked = marked(asked, " / ".join([*run.path, label]))
            request = {"messages": await rewritten(run, "before_model", asked)}
        redaction = Redaction(run)
        hidden = {"task": redaction.task, "messages": redaction.messages}
        request = {key: cast(Any, hidden[key])(given) for key, given in request.items()}
        result = await run.budget.in_time(partial(either, graph, "invoke", request), _GRACE)
    if isinstance(result, dict) and "status" not in result and result.get("messages"):
        result = _from_messages(run, convert_to_messages(result["messages"]), result)
    if not isinstance(result, dict) or not {"answer", "status"} <= result.keys():
        raise TypeError(
            f"The graph for {label} must return `answer` and `status`, or `messages`, in a dict."
        )
    if run.middleware and (seen.usage["model_calls"] or seen.usage["tool_calls"]):
        run.note("warning", _NO_MIDDLEWARE.format(label=label))
    if enclosing.entered:  # It wraps a graph of ours, which has counted and streamed for itself.
        return result
    # What it reports beyond what LangChain showed of it is counted now.
    reported, counted = result.get("usage", {}), dict[str, Any](seen.usage)
    more = _beyond(
        reported, counted, "model_calls", "input_tokens", "output_tokens", "cached_tokens"
    )
    if any(more.values()):
        known = isinstance(reported.get("cost"), int | float) and counted["cost"] is not None
        more |= {"model": label} | (_beyond(reported, counted, "cost") if known else {})
    calls = reported.get("tool_calls", {})
    more["tool_calls"] = _beyond(calls, counted["tool_calls"], *calls)
    await run.budget.record(more | {"part": " / ".join([*run.path, label])})
    steps: list[Any] = [
        {"data": {}, **step, "path": [*run.path, label, *(step.get("path") or ())]}
        for step in result.get("steps", ())
    ]
    for step in steps:
        run.stream(step)
    return result | {"steps": steps}


def _check_guards(run: NodeRun, graph: Subgraph, label: str) -> None:
    """A tool that needs approval must not run unasked in an agent's own tool node."""
    nodes = internals.node_bodies(graph) if isinstance(graph, Pregel) else []
    tools = {name for node in nodes if isinstance(node, ToolNode) for name in node.tools_by_name}
    if names := sorted(
        {name for level in run.levels() for name in level.options.controlled & tools}
    ):
        raise PauseError(
            f"The graph for {label} runs {names} itself, where `approve` and `once` cannot reach. "
            "Use mullover.react in its place, or give the agent its own middleware for that."
        )


def _beyond(reported: dict[str, Any], counted: dict[str, Any], *keys: str) -> dict[str, Any]:
    return {key: max(reported.get(key, 0) - counted.get(key, 0), 0) for key in keys}


def _from_messages(
    run: NodeRun, messages: list[BaseMessage], raw: dict[str, Any]
) -> dict[str, Any]:
    """An agent's messages as a result."""
    start = max((i for i, message in enumerate(messages) if message.type == "human"), default=-1)
    steps: list[dict[str, Any]] = []
    for message in messages[start + 1 :]:
        if isinstance(message, AIMessage) and (reasoning := Reply.of(message, []).reasoning):
            steps.append({"kind": "thought", "text": reasoning})
        if message.type == "tool":
            data = {"tool": message.name, "id": getattr(message, "tool_call_id", None)}
            data["status"] = "error" if getattr(message, "status", "") == "error" else "ok"
            text = run.shown(plain(str(message.text)))
            steps.append({"kind": "observation", "text": text, "data": data})
        elif calls := plain(getattr(message, "tool_calls", [])):
            said = Reply.of(AIMessage(message.text), []).text
            steps += [{"kind": "thought", "text": said}] if said else []
            for call in calls:
                data = {"tool": call["name"], "args": call["args"], "id": call["id"]}
                text = f"{call['name']}({as_text(call['args'])})"
                steps.append({"kind": "action", "text": text, "data": data})
    last, output = messages[-1], plain(raw.get("structured_response"))
    reply = Reply.of(last if isinstance(last, AIMessage) else AIMessage(last.content), [])
    answer = reply.text if output is None else as_text(output)
    if start == len(messages) - 1 or reply.cut or reply.calls or not answer:
        reason = "the agent's last message is cut off" if reply.cut else "the agent gave no answer"
        return {"status": "failed", "answer": "", "reason": reason, "steps": steps}
    return {"status": "done", "answer": answer, "output": output, "steps": steps}
