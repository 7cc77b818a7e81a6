"""Worked examples, shown to a role as the first turns of its conversation."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage

from mullover.parsing.errors import FormatError
from mullover.parsing.text import clip
from mullover.runtime.context.similarity import overlap, words
from mullover.runtime.context.window import prompt_limit
from mullover.runtime.graph import internals
from mullover.runtime.model_calls.cache_marks import ending_shared_start
from mullover.runtime.model_calls.model import Loaded
from mullover.runtime.model_calls.request import Request
from mullover.runtime.model_calls.tokens import estimate
from mullover.runtime.running.node_run import NodeRun
from mullover.state.attachments import with_text
from mullover.state.learned import Work, chosen, same_task, tools_called

SHARE = 0.3  # Of the tokens that a prompt may have.
ABOUT = (
    "The conversation starts with worked examples. They are other tasks, so take no result from "
    "them."
)
_USUAL_LIMIT = 16_000  # Where the window is unknown, or larger than this.


@dataclass(frozen=True)
class _Shown:
    task: str
    messages: list[BaseMessage]


async def with_examples(run: NodeRun, request: Request, model: Loaded) -> Request:
    """`request` with the role's learned examples, or else with those of the model's profile."""
    if learned := await _learned(run, request, model):
        return replace(request, render=partial(_after_learned, learned, request))
    if request.takes_examples and (pairs := model[1].profile.examples.get(request.role)):
        shown = [m for text, reply in pairs for m in (HumanMessage(text), AIMessage(reply))]
        return replace(request, render=partial(_after, shown, request.render))
    return request


def _after(
    shown: Sequence[BaseMessage], render: Callable[[], list[BaseMessage]]
) -> list[BaseMessage]:
    messages = render()
    start = int(isinstance(messages[0], SystemMessage))
    return [*messages[:start], *shown, *messages[start:]]


def _after_learned(shown: list[BaseMessage], request: Request) -> list[BaseMessage]:
    """What every task starts with, such as a list of tools, is said once, before the first."""
    messages, head = request.render(), "".join(request.preface.rpartition("\n\n")[:2])
    system = messages.pop(0).text if isinstance(messages[0], SystemMessage) else ""
    own = [
        with_text(m, m.text.removeprefix(head)) if head and m.text.startswith(head) else m
        for m in messages
    ]
    first = with_text(shown[0], head + shown[0].text)
    return [SystemMessage(f"{system}\n\n{ABOUT}".strip()), first, *shown[1:], *own]


async def _learned(run: NodeRun, request: Request, model: Loaded) -> list[BaseMessage]:
    keys = run.config["configurable"]
    if not (examples := [e for e in keys.get(internals.LEARNED, ()) if request.role in e["roles"]]):
        return []
    own = same_task(run.root.task) if keys.get(internals.MEASURED) else None
    tools = {name: tool.types for name, tool in (await run.tools()).items()}
    usable, left_out = list[_Shown](), list[str]()
    for example in (each for each in examples if same_task(each["task"]) != own):
        work = (
            Work(task=example["task"], answer=example.get("answer", ""))
            | example["roles"][request.role]
        )
        stale = sorted(
            {name for name, types in work.get("tools", {}).items() if tools.get(name) != types}
            | (tools_called(work) - tools.keys())
        )
        try:
            if stale:
                raise FormatError(f"its tool {', '.join(stale)} has gone or changed")
            if not (work.get("turns") or (request.example and work.keys() & {"steps", "plan"})):
                raise FormatError("it has no work in a form that this role takes")
            if messages := _messages(request, work):
                usable.append(_Shown(example["task"], messages))
        except FormatError as fault:
            left_out.append(f"{clip(example['task'], 60)!r}: {fault}")
    _warn(run, request.role, left_out)
    sizes, asked = [estimate(each.messages) for each in usable], words(run.bare_task)
    limit = min(await prompt_limit(run, model, sum(sizes)) or _USUAL_LIMIT, _USUAL_LIMIT)
    groups = chosen(sizes, limit * SHARE, lambda at: overlap(asked, words(usable[at].task)))
    shared, near = ([m for at in group for m in usable[at].messages] for group in groups)
    return [*shared[:-1], *map(ending_shared_start, shared[-1:]), *near]


def _messages(request: Request, work: Work) -> list[BaseMessage]:
    label = request.preface.rpartition("\n\n")[2]
    messages: list[BaseMessage] = [
        message
        for turn in work.get("turns", ())
        for message in (HumanMessage(turn["request"]), AIMessage(turn["reply"] or "(empty)"))
    ]
    if not messages and request.example:
        messages = request.example(work)
    return [with_text(messages[0], label + messages[0].text), *messages[1:]] if messages else []


def warn_of_unknown_roles(run: NodeRun) -> None:
    """Examples from another pattern, or under a misspelt role, would do nothing in silence."""
    examples = run.config["configurable"].get(internals.LEARNED)
    around = run.outer.config["configurable"].get(internals.LEARNED) if run.outer else None
    if not examples or examples == around:
        return
    known = {part.rpartition(" / ")[2] for part in run.budget.usage()["parts"]}
    known = known.union(*(each.roles or () for each in run.options.family if each))
    if roles := sorted({role for example in examples for role in example["roles"]} - known):
        listed = clip(", ".join(map(repr, roles)), 1000)
        text = (
            f"There are learned examples for {listed}, but no call of this pattern had that role."
        )
        run.note("warning", text, roles=roles)


def _warn(run: NodeRun, role: str, left_out: list[str]) -> None:
    if left_out and role not in run.root.session.warned:
        run.root.session.warned.add(role)
        listed = clip("; ".join(left_out), 1000)
        text = f"{len(left_out)} learned examples of the role {role} were left out: {listed}."
        run.note("warning", text, role=role)
