"""The messages that ask for ReAct's next step."""

from collections.abc import Mapping, Sequence
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage

from mullover.nodes.react.protocols import Calls, Json, Protocol
from mullover.nodes.react.small import examples_for
from mullover.parsing.text import as_text, clip
from mullover.runtime.ending import output_hint
from mullover.runtime.run import Run
from mullover.state.examples import Example, steps_of

REASON_PROMPT = (
    "Solve the task step by step. Use the tools for facts and arithmetic, and never make up a "
    "result. Answer in the language of the task."
)
PARALLEL = (
    "The tool calls of one reply run in parallel, so make a call that depends on another in a "
    "later reply."
)
IN_ORDER = "But a call of {names} runs alone, after the calls before it and before those after it."
REMINDER = "Task: {task}"


def transcript(
    run: Run, protocol: Protocol, examples: Sequence[Example], room: int | None
) -> list[BaseMessage]:
    shown = "\n\n".join(_example_text(protocol, example) for example in examples)
    parts = protocol.instructions(), _order(protocol), shown and f"Examples:\n\n{shown}"
    system = run.prompt("reason", REASON_PROMPT, *parts, output_hint(run))
    question, *turns = run.state["messages"][run.state["asked_at"] :]
    for message in run.state["messages"]:  # They may be from before a resume.
        if isinstance(artifact := getattr(message, "artifact", None), dict):
            images = artifact.get("images")
            run.session.images.update(images if isinstance(images, dict) else {})
    turns = _shortened(turns, room)
    if protocol.native:
        return [*run.dialogue(system, question, room), *turns]
    if not (protocol.small and isinstance(protocol, Json)):
        return [*run.dialogue(system, question, room), *_as_text(protocol, turns, "")]
    first, *rest = run.dialogue(system, _small_task(protocol.tools.listing, run.task), room)
    lessons = [m for example in examples_for(run.task) for m in _example_turns(protocol, example)]
    return [first, *lessons, *rest, *_as_text(protocol, turns, run.task)]


def _order(protocol: Protocol) -> str:
    if not protocol.tools or (protocol.small and isinstance(protocol, Json)):
        return ""  # That schema allows only one call in a reply.
    names = " or ".join(name for name, tool in protocol.tools.items() if tool.sequential)
    return f"{PARALLEL} {IN_ORDER.format(names=names)}" if names else PARALLEL


def _small_task(tools: str, task: str) -> str:
    return f"Tools:\n{tools}\n\n{REMINDER.format(task=task)}"


def _shortened(turns: list[BaseMessage], room: int | None) -> list[BaseMessage]:
    """Older observations cut to `room`; the latest keep more. With no room, old turns go."""
    starts = [index for index, message in enumerate(turns) if message.type == "ai"]
    if room is None or not starts:
        return turns
    first = starts[-3:][0] if room == 0 else 0
    return [
        m.model_copy(update={"content": clip(m.text, room if i < starts[-1] else room * 8 + 200)})
        if m.type == "tool"
        else m
        for i, m in enumerate(turns[first:], first)
    ]


def _as_text(protocol: Protocol, turns: list[BaseMessage], task: str) -> list[BaseMessage]:
    messages: list[BaseMessage] = []
    at = 0
    while at < len(turns):
        step, number = turns[at], len(messages) // 2 + 1
        assert isinstance(step, AIMessage)
        results = turns[at + 1 : at + 1 + len(step.tool_calls)]
        at += 1 + len(results)
        messages.append(AIMessage(protocol.write_calls(number, step.text, step.tool_calls)))
        texts = [str(result.text) for result in results]
        messages.append(_observations(protocol, number, step.tool_calls, texts, task))
    return messages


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
    messages: list[BaseMessage] = [HumanMessage(_small_task(tools, task) if tools else task)]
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


def _example_text(protocol: Protocol, example: Example) -> str:
    if isinstance(example, str):
        return example
    return "Task: " + "\n".join(message.text for message in _example_turns(protocol, example))
