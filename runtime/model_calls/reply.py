"""A model's reply, with what every reader of it needs."""

import re
from dataclasses import dataclass, field
from typing import Any

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage

from mullover.parsing.calls.markup import calls_in_markup
from mullover.parsing.errors import CUT_OFF
from mullover.parsing.text import plain
from mullover.runtime.model_calls.finish_reasons import why_unfinished

_THINKING = ("thinking", "reasoning", "reasoning_content")
_OPEN_THOUGHT = re.compile(r"\s*<(think|thinking)>")
_CLOSED_AGAIN = re.compile(r"\A(?:\s*+</think>)++")  # By a model whose template had closed it.


@dataclass
class RawCall:
    """A tool call as it was written: nothing about it has been checked."""

    name: str
    arguments: Any  # An object, or text that is still to be read.
    id: str | None = None


@dataclass
class Reply:
    message: AIMessage
    text: str  # Without any <think> block.
    reasoning: str
    cut: str  # Why it is not whole, if it is not.
    calls: list[RawCall] = field(default_factory=list)

    @classmethod
    def of(cls, message: AIMessage, streamed: list[RawCall]) -> "Reply":
        thinking, text = _split_thinking(plain(str(message.text)))
        reasoning = plain(
            message.additional_kwargs.get("reasoning_content")
            or _thinking_blocks(message)
            or thinking
        )
        written: list[Any] = [*message.tool_calls, *message.invalid_tool_calls]
        calls = streamed or [RawCall(c["name"] or "", c["args"] or "", c["id"]) for c in written]
        return cls(message, text.strip(), reasoning.strip(), why_unfinished(message), calls)

    @property
    def blocked(self) -> bool:
        """Whether something other than the token limit stopped it. No part of it may be used."""
        return self.cut not in ("", CUT_OFF)

    @property
    def is_plain_text(self) -> bool:
        """Whether it is whole, and calls no tool."""
        return bool(self.text) and not (self.cut or self.calls or calls_in_markup(self.text))

    def continuing(self, earlier: AIMessage) -> "Reply":
        """This reply, joined to the part that came before the provider paused."""
        first, rest = earlier.content, self.message.content
        apart = earlier.text[-1:].strip() and self.message.text[:1].strip()
        content: Any
        if isinstance(first, str) and isinstance(rest, str):
            content = f"{first}\n{rest}" if apart else first + rest
        else:
            content = [*_blocks(first), *_blocks(rest)]
        return Reply.of(self.message.model_copy(update={"content": content}), self.calls)


def _blocks(content: str | list[Any]) -> list[Any]:
    if isinstance(content, list):
        return content
    return [{"type": "text", "text": content}] if content else []


def _thinking_blocks(message: AIMessage) -> str:
    """Anthropic's and Gemini's `thinking`, and `reasoning` as Responses or LangChain writes it."""
    parts: list[Any] = []
    for block in [*_blocks(message.content), message.additional_kwargs.get("reasoning")]:
        if isinstance(block, dict) and block.get("type") in _THINKING:
            found = block.get(block["type"]) or block.get("summary") or block.get("content")
            parts += found if isinstance(found, list) else [found]
    texts = (part.get("text") if isinstance(part, dict) else part for part in parts)
    return "\n\n".join(text for text in texts if text and isinstance(text, str))


def _split_thinking(text: str) -> tuple[str, str]:
    thoughts, at = [], 0
    while opened := _OPEN_THOUGHT.match(text, at):
        closing = f"</{opened[1]}>"
        end = text.find(closing, opened.end())
        thoughts.append(text[opened.end() : end if end >= 0 else None])
        at = end + len(closing) if end >= 0 else len(text)
    if thoughts:
        return "\n".join(thoughts), _CLOSED_AGAIN.sub("", text[at:])
    # Some chat templates open the block in the prompt. A tag in quotes or code is only text.
    before, closed, after = text.partition("</think>")
    line = before.rpartition("\n")[2]
    quoted = line.count('"') % 2 or line.count("`") % 2 or before.count("```") % 2
    return (before, after) if closed and not quoted and "<think>" not in before else ("", text)


class StreamedCalls(BaseCallbackHandler):
    """Collects tool calls as they stream. LangChain's own merge completes cut-off arguments."""

    run_inline = True
    ignore_chain = ignore_chat_model = True

    def __init__(self) -> None:
        self._calls: list[RawCall] = []
        self._latest: dict[int | None, RawCall] = {}

    def on_llm_new_token(self, token: Any, *, chunk: Any = None, **_: Any) -> None:
        for part in getattr(getattr(chunk, "message", None), "tool_call_chunks", ()):
            call = self._latest.get(part["index"])
            if call is None or _starts_another(call, part):
                call = self._latest[part["index"]] = RawCall("", [], part["id"])
                self._calls.append(call)
            call.name, call.id = call.name or part["name"] or "", call.id or part["id"]
            call.arguments += [part["args"]] if part["args"] else []

    def calls(self) -> list[RawCall]:
        return [RawCall(call.name, "".join(call.arguments), call.id) for call in self._calls]


def _starts_another(call: RawCall, part: dict[str, Any]) -> bool:
    """Some servers give every call the index 0, and some repeat the name in every chunk."""
    if not (part["name"] and call.name):
        return False
    complete = bool(call.arguments) and call.arguments[-1].rstrip().endswith("}")
    if complete and (part["args"] or "{").lstrip().startswith("{"):
        return True
    return bool(part["name"] != call.name or (part["id"] and call.id and part["id"] != call.id))
