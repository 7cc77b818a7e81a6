"""Ask a model for something that can be read, and ask again, with the fault, when it cannot."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage

from mullover.parsing.calls.markup import calls_in_markup
from mullover.parsing.calls.moves import checked, from_json
from mullover.parsing.errors import CUT_OFF, EMPTY, FormatError
from mullover.parsing.text import as_text
from mullover.runtime.concurrency.scheduler import gather
from mullover.runtime.context.excerpts import Entry, Excerpts
from mullover.runtime.context.reading import reader
from mullover.runtime.graph import internals
from mullover.runtime.model_calls.calling import call_model
from mullover.runtime.model_calls.reply import Reply
from mullover.runtime.model_calls.request import Question, Request
from mullover.runtime.running.budget import BudgetExceeded
from mullover.runtime.running.node_run import NodeRun
from mullover.runtime.tool_calls.access import ToolAccess
from mullover.runtime.tool_calls.tool import ToolCall
from mullover.runtime.tool_calls.toolbox import Tools
from mullover.state.turns import USED_TOOLS, correction

T = TypeVar("T")

_READS = 10  # Turns in which one reply may call read_result.
CALLS_A_TOOL = "it is a tool call, and no tool can be called here (to show one, use a code fence)"


async def ask(run: NodeRun, question: Question[T], tries: int = 3, name: str = "") -> T:
    """Raises FormatError after `tries` replies, or BudgetExceeded. The replies are saved under
    `name`, by default the role, which must be new in this node."""
    [result] = (await ask_each(run, {name or question.role: question}, tries)).values()
    if isinstance(result, FormatError | BudgetExceeded):
        raise result
    return result


async def ask_each(
    run: NodeRun, questions: Mapping[str, Question[T]], tries: int = 2
) -> dict[str, T | FormatError | BudgetExceeded]:
    """Ask in parallel. Replies are saved by name as they come, and are not paid for twice.

    Second tries wait for all first ones, and calls that the budget cannot cover are taken from
    the end, so that the outcome does not depend on which reply comes first.
    """
    results: dict[str, T | FormatError | BudgetExceeded] = {}
    requests = {name: Request.of(run, question) for name, question in questions.items()}
    for attempt in range(tries):
        keys = {name: f"reply {attempt}/{name}" for name in requests}
        unpaid = [name for name in requests if keys[name] not in run.journal]
        for name in unpaid[max(0, int(min(run.budget.calls_left(), len(unpaid)))) :]:
            results[name] = run.budget.out_of_calls()
            del requests[name]
        jobs = [partial(_reply, run, keys[name], request) for name, request in requests.items()]
        replies = await gather(jobs, run.settings.max_concurrency)
        for (name, request), reply in zip(list(requests.items()), replies, strict=True):
            del requests[name]
            if isinstance(reply, dict) and reply.get("blocked"):
                text = f"A reply of the role {request.role} was not used: {reply['cut']}"
                run.note("warning", text, keys[name], role=request.role, stopped=reply["cut"])
            heard = questions[name].on_reasoning
            if heard and isinstance(reply, dict) and reply.get("reasoning"):
                heard(reply["reasoning"])
            results[name] = result = _read(reply, questions[name].read)
            if isinstance(result, FormatError) and not isinstance(reply, BudgetExceeded):
                requests[name] = _again(request, reply["text"], str(result))
                if told := questions[name].on_fault:
                    told(result)
            elif isinstance(reply, dict):
                _for_learning(run, questions[name], reply["text"])
    return {name: results[name] for name in questions}


def _for_learning(run: NodeRun, question: Question[Any], reply: str) -> None:
    if internals.PRACTICE in run.config["configurable"]:
        text = question.text() if callable(question.text) else question.text
        if isinstance(text, str):  # Without the lessons or notes that came with the task.
            text = text.removeprefix(question.preface).replace(run.task, run.bare_task)
        request = text if isinstance(text, str) else None
        run.for_learning("reply", role=question.role, request=request, reply=reply)


async def _reply(run: NodeRun, key: str, request: Request) -> dict[str, Any] | BudgetExceeded:
    if key in run.journal:
        return dict(run.journal[key])
    async with run.slot():
        try:
            reply = await _after_reading(run, key, replace(request, draw=key))
        except BudgetExceeded as spent:
            return spent
        text = "" if reply.blocked else reply.text
        saved = {"text": text, "cut": reply.cut, "blocked": reply.blocked}
        if reply.reasoning and not reply.blocked:
            saved["reasoning"] = reply.reasoning
        await run.journal.put(key, saved)
    return saved


async def _after_reading(run: NodeRun, key: str, request: Request) -> Reply:
    """The reply of a role that may first read what its prompt had no room for."""
    excerpts, read = request.excerpts or Excerpts(), list[Entry]()

    def render() -> list[BaseMessage]:
        found = [AIMessage(USED_TOOLS), HumanMessage(excerpts.text(key, read))] if read else []
        return [*request.render(), *found]

    for number in range(_READS):
        if (name := f"{key} read {number}") in run.journal:
            calls = run.journal[name]
        else:
            reply = await call_model(
                run, replace(request, render=render, excerpts=excerpts, may_read=True)
            )
            if reply.cut or not (reply.calls and run.results):
                return reply
            await run.journal.put(name, calls := [[c.name, c.arguments] for c in reply.calls])
        for place, (tool, arguments) in enumerate(calls):
            read.append(await _read_for(run, f"{name} {place}", tool, arguments))
    return await call_model(run, replace(request, render=render, excerpts=excerpts))


async def _read_for(run: NodeRun, work: str, name: str, arguments: Any) -> Entry:
    """Make a call for a role that has no tool but `read_result`."""
    call = checked(Tools([reader()]), name, partial(from_json, arguments))
    if call["fault"]:
        run.note("correction", text := f"Error: {call['fault']}.", work, tool=call["name"])
        return Entry(call["name"], text)
    args = call["args"]
    outcome = await ToolAccess(run).use(ToolCall(reader(), args, run.journal.call_id(work), work))
    return Entry(f"read_result({as_text(args)})", run.shown(outcome["value"]))


def _read(
    reply: dict[str, Any] | BudgetExceeded, read: Callable[[str], T]
) -> T | FormatError | BudgetExceeded:
    if isinstance(reply, BudgetExceeded):
        return reply
    if reply["cut"] or not reply["text"]:
        # The first release saved only whether a reply was cut.
        return FormatError(CUT_OFF if reply["cut"] is True else reply["cut"] or EMPTY)
    if calls_in_markup(reply["text"]):
        return FormatError(CALLS_A_TOOL)
    try:
        return read(reply["text"])
    except FormatError as fault:
        return fault


def _again(request: Request, reply: str, fault: str) -> Request:
    return replace(
        request,
        render=lambda: [*request.render(), *correction(reply, fault)],
        schema=request.schema if reply else None,  # DeepSeek's JSON mode can come back empty.
        varied=True,
    )
