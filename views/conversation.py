"""A thread's messages as the user's turns, and how far notes have replaced them in prompts."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from langchain_core.messages import AIMessage, convert_to_messages

from mullover.state.turns import CALLS, NOTED


@dataclass
class Exchange:
    question: str
    answer: str = ""
    tools: list[str] = field(default_factory=list)
    noted: str = ""  # On the last that notes replace: "all" of it, or a "part".


def exchanges(result: Mapping[str, Any]) -> list[Exchange]:
    messages = convert_to_messages(result.get("messages") or ())
    keys = {message.response_metadata.get(NOTED) for message in messages}
    compactions = (step for step in result["steps"] if step["kind"] == "compaction")
    keys |= {str((step.get("data") or {}).get("upto")) for step in compactions}
    # The key of a call that is only recorded on a message is that message's id and a number.
    within = {key.rpartition(" ")[0] for key in keys if key}
    found: list[Exchange] = []
    reached, is_whole = -1, False
    for message in messages:
        if message.type == "human":
            found.append(Exchange(str(message.text)))
        if not found:
            continue
        own, is_answer = found[-1], isinstance(message, AIMessage) and not message.tool_calls
        if is_answer:
            own.answer = str(message.text)
            own.tools += [c.partition("(")[0] for c, _ in message.response_metadata.get(CALLS, ())]
        elif isinstance(message, AIMessage):
            own.tools += [call["name"] for call in message.tool_calls]
        if message.id and message.id in keys:
            reached, is_whole = len(found) - 1, is_answer
        elif message.id and message.id in within:
            reached, is_whole = len(found) - 1, False
    if reached >= 0:
        found[reached].noted = "all" if is_whole else "part"
    return found
