"""The messages that ask for ReAct's next step."""

from collections.abc import Callable, Mapping, Sequence
from datetime import date
from functools import partial
from itertools import groupby
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolMessage

from mullover.nodes.react.protocols import Calls, Protocol
from mullover.parsing.text import as_text, clip, digest
from mullover.runtime.run import Question, Run
from mullover.state.attachments import with_text
from mullover.state.examples import Example, steps_of
from mullover.state.learned import Work
from mullover.state.turns import TODAY, Turn, as_prose

REASON_PROMPT = (
    "Solve the task step by step. Use the tools for facts and arithmetic, and never make up a "
    "result. Answer in the language of the task."
)
NO_TOOLS = "Solve the task step by step. Answer in the language of the task."
# Asked to think first, a small model describes its look-ups, or says that it cannot make them.
SHORT = (
    "Use the tools for facts and arithmetic, with no text before a call. As soon as a tool's "
    "result gives the answer, reply with it in one sentence, in the language of the task."
)
# With only a calculator, the task holds all its facts, and a call at once would skip the reasoning.
# Given the words to end with, the model writes only those.
THINK_FIRST = (
    "Think first: work through the task step by step. Call a tool whenever you need a fact or a "
    "hard calculation. End with the answer in one sentence, in the language of the task."
)
PARALLEL = (
    "The tool calls of one reply run in parallel, so make a call that depends on another in a "
    "later reply."
)
IN_ORDER = "But a call of {names} runs alone, after the calls before it and before those after it."
ONLY_GIVEN = "Leave out each optional argument for which the task gives no value."
TRY_AGAIN = "Correct the arguments and call the tool again, or first call another tool for them."
REMINDER = "Task: {task}"


def question(
    protocol: Protocol,
    examples: Sequence[Example],
    text: Callable[[], list[BaseMessage]],
    **how: Any,
) -> Question:
    shown = "\n\n".join(_example_text(protocol, example) for example in examples)
    examples_text, today = shown and f"Examples:\n\n{shown}", TODAY.format(day=date.today())
    form = protocol.instructions() if protocol.tools else protocol.how_to_answer()
    parts = form, _advice(protocol), examples_text, today
    own = REASON_PROMPT
    if protocol.profile.constrained and protocol.native:
        own = THINK_FIRST if protocol.tools.keys() <= {"calculator", "read_result"} else SHORT
    own = own if protocol.tools else NO_TOOLS
    how |= {"has_turns": True, "gives_answer": True, "takes_examples": protocol.constrained}
    how["example"] = partial(_learned_turns, protocol)
    how["preface"] = _with_tools(protocol.tools.typed_listing, "") if protocol.constrained else ""
    return Question("reason", text, own, parts, tools=protocol.tools, **how)


def transcript(run: Run, protocol: Protocol) -> list[BaseMessage]:
    shared, before, after = run.history.around_task()
    task = run.task if protocol.constrained else ""
    asked = run.history.question(_with_tools(protocol.tools.typed_listing, task) if task else None)
    return [*shared, *_written(protocol, before, ""), asked, *_written(protocol, after, task)]


def _advice(protocol: Protocol) -> str:
    if not protocol.tools:
        return ""
    if protocol.profile.constrained:  # It seldom makes two calls in a reply, and invents values.
        return ONLY_GIVEN
    names = " or ".join(name for name, tool in protocol.tools.items() if tool.sequential)
    return f"{PARALLEL} {IN_ORDER.format(names=names)}" if names else PARALLEL


def _with_tools(tools: str, task: str) -> str:
    return f"Tools:\n{tools}\n\n{REMINDER.format(task=task)}"


def _written(protocol: Protocol, turns: list[Turn], task: str) -> list[BaseMessage]:
    """Turns in the protocol's form."""
    if protocol.native and not protocol.tools:  # Some providers reject calls in such a request.
        return as_prose(turns)
    messages: list[BaseMessage] = []
    number = 0
    for text_only, group in groupby(turns, key=lambda turn: turn.message is None):
        for turn in () if text_only else group:
            messages += turn.corrections
            step, number = turn.message, number + 1 if turn.results else 0
            results = [_advised(r) if protocol.profile.guarded else r for r in turn.results]
            if protocol.native or not (isinstance(step, AIMessage) and results):
                messages += [*filter(None, [step]), *results]
                continue
            texts = [str(result.text) for result in results]
            messages.append(AIMessage(protocol.write_calls(number, step.text, step.tool_calls)))
            messages.append(_observations(protocol, number, step.tool_calls, texts, task))
        messages += as_prose(group) if text_only else []
    return messages


def _advised(result: BaseMessage) -> BaseMessage:
    """A small model gives up at the first error, or makes a result up."""
    failed = getattr(result, "status", "") == "error" and result.text.startswith("Error")
    return with_text(result, f"{result.text}\n{TRY_AGAIN}") if failed else result


def _observations(
    protocol: Protocol, number: int, calls: Calls, texts: list[str], task: str
) -> HumanMessage:
    """With a `task`, for a small model: it forgets the task, and which call gave which result."""
    if not task:
        return HumanMessage("\n".join(protocol.write_observation(number, text) for text in texts))
    lines = [
        f"{call['name']}({clip(', '.join(map(as_text, call['args'].values())), 100)}) = {text}"
        for call, text in zip(calls, texts, strict=True)
    ]
    return HumanMessage("\n".join([*lines, REMINDER.format(task=clip(task, 600))]))


def _example_turns(protocol: Protocol, example: Mapping[str, Any]) -> list[BaseMessage]:
    task, tools = str(example["task"]), example.get("tools")
    messages: list[BaseMessage] = [HumanMessage(_with_tools(tools, task) if tools else task)]
    thoughts: list[str] = []
    for step in steps_of(example):
        thoughts += [step["thought"]] if step.get("thought") else []
        if step.get("tool"):
            number, call = (
                len(messages) // 2 + 1,
                {"name": step["tool"], "args": step.get("args", {})},
            )
            messages.append(AIMessage(protocol.write_calls(number, " ".join(thoughts), [call])))
            result = as_text(step.get("observation", ""))
            messages.append(
                _observations(protocol, number, [call], [result], task if tools else "")
            )
            thoughts = []
    number, answer = len(messages) // 2 + 1, as_text(example["answer"])
    return [*messages, AIMessage(protocol.write_answer(number, " ".join(thoughts), answer))]


def _learned_turns(protocol: Protocol, work: Work) -> list[BaseMessage]:
    if not protocol.native:
        return _example_turns(protocol, work)
    messages: list[BaseMessage] = [HumanMessage(work["task"])]
    thoughts: list[str] = []
    for step in steps_of(work):
        thoughts += [as_text(step["thought"])] if step.get("thought") and protocol.thoughts else []
        if step.get("tool"):
            id_ = f"example_{digest(work['task'], len(messages))}"
            call = {"name": step["tool"], "args": step.get("args", {}), "id": id_}
            messages.append(AIMessage(" ".join(thoughts), tool_calls=[call]))
            messages.append(ToolMessage(as_text(step.get("observation", "")), tool_call_id=id_))
            thoughts = []
    if len(messages) > 1 and not protocol.tools:
        return []
    return [*messages, AIMessage(work["answer"] or "(no answer)")]


def _example_text(protocol: Protocol, example: Example) -> str:
    if isinstance(example, str):
        return example
    return "Task: " + "\n".join(message.text for message in _example_turns(protocol, example))
